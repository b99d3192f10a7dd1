; Calls from Python. Every function here is entered with the GIL held.
;
; The JIT supplies the addresses of the @python.* objects, and of two functions of NumPy's C API.
; `runtime.py` adds @object_bytes, the size of the header of every Python object.

@python.ndarray = external global i8
@python.raise = external global i8 ; called with (message, file, line, column)
@PyLong_Type = external global i8
@PyFloat_Type = external global i8
@_Py_TrueStruct = external global i8
@_Py_FalseStruct = external global i8

declare ptr @PyArray_NewFromDescr(ptr, ptr, i32, ptr, ptr, ptr, i32, ptr)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyErr_CheckSignals()
declare ptr @PyErr_NoMemory()
declare void @PyErr_Clear()
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare double @PyFloat_AsDouble(ptr)
declare i64 @PyLong_AsLongLongAndOverflow(ptr, ptr)
declare void @Py_IncRef(ptr)

; What follows the object header in an ndarray and in a dtype, in NumPy's stable ABI.
%Array = type { ptr, i32, ptr, ptr, ptr, ptr, i32 } ; data, rank, shape, strides, base, dtype, flags
%Dtype = type { ptr, i8, i8, i8 } ; scalar type, kind, letter, byte order

@raise_form = private constant [5 x i8] c"yyii\00"

define internal ptr @fields(ptr %object) nounwind alwaysinline {
  %bytes = load i64, ptr @object_bytes
  %fields = getelementptr i8, ptr %object, i64 %bytes
  ret ptr %fields
}

define internal ptr @type_of(ptr %object) nounwind alwaysinline {
  %fields = call ptr @fields(ptr %object)
  %type_at = getelementptr ptr, ptr %fields, i64 -1
  %type = load ptr, ptr %type_at
  ret ptr %type
}

define internal void @ask_python(ptr %context, ptr %stop) nounwind {
  %thread_at = getelementptr %Context, ptr %context, i32 0, i32 14
  %thread = load ptr, ptr %thread_at
  call void @PyEval_RestoreThread(ptr %thread)
  %status = call i32 @PyErr_CheckSignals()
  call ptr @PyEval_SaveThread()
  %raised = icmp ne i32 %status, 0
  store i1 %raised, ptr %stop
  ret void
}

; `esque_run` without the GIL. If the call does not finish, a Python exception is set.
define zeroext i1 @esque_python_run(ptr %context, ptr %entry, ptr %frame, i64 %margin, ptr %place) nounwind {
  %ask_at = getelementptr %Context, ptr %context, i32 0, i32 13
  store ptr @ask_python, ptr %ask_at
  %thread_at = getelementptr %Context, ptr %context, i32 0, i32 14
  %thread = call ptr @PyEval_SaveThread()
  store ptr %thread, ptr %thread_at
  %finished = call i1 @esque_run(ptr %context, ptr %entry, ptr %frame, i64 %margin, ptr %place)
  call void @PyEval_RestoreThread(ptr %thread)
  br i1 %finished, label %done, label %stopped
stopped:
  %where_at = getelementptr %Context, ptr %context, i32 0, i32 17
  %where = load ptr, ptr %where_at
  %is_interrupt = icmp eq ptr %where, null
  br i1 %is_interrupt, label %done, label %failed
failed:
  %message = getelementptr %Context, ptr %context, i32 0, i32 21
  %line = load i32, ptr %where
  %column_at = getelementptr i8, ptr %where, i64 4
  %column = load i32, ptr %column_at
  %file = getelementptr i8, ptr %where, i64 8
  call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr @python.raise, ptr @raise_form, ptr %message, ptr %file, i32 %line, i32 %column)
  br label %done
done:
  ret i1 %finished
}

; The same in a context of its own, for results that do not live there.
define i1 @esque_python_call(ptr %entry, ptr %frame, i64 %margin, ptr %place) nounwind {
  %context = call ptr @esque_open()
  %is_missing = icmp eq ptr %context, null
  br i1 %is_missing, label %missing, label %run
missing:
  call ptr @PyErr_NoMemory()
  ret i1 false
run:
  %finished = call i1 @esque_python_run(ptr %context, ptr %entry, ptr %frame, i64 %margin, ptr %place)
  call void @esque_close(ptr %context)
  ret i1 %finished
}

; The shape of an aligned, contiguous ndarray of this dtype and rank, whose data is stored in
; `slot`; for any other object, null.
define ptr @esque_read_array(ptr %object, ptr %dtype, i32 %rank, ptr %slot) nounwind {
  %type = call ptr @type_of(ptr %object)
  %is_array = icmp eq ptr %type, @python.ndarray
  br i1 %is_array, label %array, label %other
array:
  %array_fields = call ptr @fields(ptr %object)
  %fields = load %Array, ptr %array_fields
  %data = extractvalue %Array %fields, 0
  %its_rank = extractvalue %Array %fields, 1
  %shape = extractvalue %Array %fields, 2
  %its_dtype = extractvalue %Array %fields, 5
  %flags = extractvalue %Array %fields, 6
  %wanted_fields = call ptr @fields(ptr %dtype)
  %wanted = load ptr, ptr %wanted_fields
  %dtype_fields = call ptr @fields(ptr %its_dtype)
  %found = load %Dtype, ptr %dtype_fields
  %scalar_type = extractvalue %Dtype %found, 0
  %order = extractvalue %Dtype %found, 3
  %layout = and i32 %flags, u0x101
  %same_type = icmp eq ptr %scalar_type, %wanted
  %is_little = icmp ne i8 %order, 62
  %same_rank = icmp eq i32 %its_rank, %rank
  %is_dense = icmp eq i32 %layout, u0x101
  %same_dtype = and i1 %same_type, %is_little
  %same_layout = and i1 %same_rank, %is_dense
  %fits = and i1 %same_dtype, %same_layout
  store ptr %data, ptr %slot
  %answer = select i1 %fits, ptr %shape, ptr null
  ret ptr %answer
other:
  ret ptr null
}

; Stores a number in `slot`, or says that it needs converting with care. It may be a NumPy scalar of
; this dtype, or a Python number that a type of this kind (`i`, `u`, `f` or `b`) and size can hold.
define i1 @esque_read_scalar(ptr %object, ptr %dtype, i64 %bytes, ptr %slot) nounwind {
start:
  %overflow_at = alloca i32
  %type = call ptr @type_of(ptr %object)
  %dtype_fields = call ptr @fields(ptr %dtype)
  %wanted = load %Dtype, ptr %dtype_fields
  %scalar_type = extractvalue %Dtype %wanted, 0
  %kind = extractvalue %Dtype %wanted, 1
  %is_numpy = icmp eq ptr %type, %scalar_type
  br i1 %is_numpy, label %numpy, label %python
numpy:
  %value_at = call ptr @fields(ptr %object)
  call void @llvm.memcpy(ptr %slot, ptr %value_at, i64 %bytes, i1 false)
  ret i1 true
python:
  %is_int = icmp eq ptr %type, @PyLong_Type
  %wants_float = icmp eq i8 %kind, 102
  %wants_bool = icmp eq i8 %kind, 98
  br i1 %wants_bool, label %bool, label %number
bool:
  %is_true = icmp eq ptr %object, @_Py_TrueStruct
  %is_false = icmp eq ptr %object, @_Py_FalseStruct
  %bit = zext i1 %is_true to i8
  store i8 %bit, ptr %slot
  %is_bool = or i1 %is_true, %is_false
  ret i1 %is_bool
number:
  br i1 %is_int, label %int, label %not_int
not_int:
  %is_float = icmp eq ptr %type, @PyFloat_Type
  %both_float = and i1 %is_float, %wants_float
  br i1 %both_float, label %float, label %refuse
int:
  %n = call i64 @PyLong_AsLongLongAndOverflow(ptr %object, ptr %overflow_at)
  %overflow = load i32, ptr %overflow_at
  %is_huge = icmp ne i32 %overflow, 0
  br i1 %is_huge, label %refuse, label %modest
modest:
  br i1 %wants_float, label %float, label %integer
integer:
  store i64 %n, ptr %slot
  %bits = shl i64 %bytes, 3
  %is_signed = icmp eq i8 %kind, 105
  %sign_bit = zext i1 %is_signed to i64
  %value_bits = sub i64 %bits, %sign_bit
  %shift = call i64 @llvm.umin(i64 %value_bits, i64 63)
  %above = ashr i64 %n, %shift
  %is_positive = icmp eq i64 %above, 0
  %is_negative = icmp eq i64 %above, -1
  %is_signed_negative = and i1 %is_negative, %is_signed
  %fits = or i1 %is_positive, %is_signed_negative
  ret i1 %fits
float:
  %x = call double @PyFloat_AsDouble(ptr %object)
  %is_single = icmp eq i64 %bytes, 4
  br i1 %is_single, label %single, label %double
single:
  %narrow = fptrunc double %x to float
  store float %narrow, ptr %slot
  %wide = fpext float %narrow to double
  %gap = fsub double %wide, %x
  %error = call double @llvm.fabs(double %gap)
  %is_in_range = fcmp une double %error, 0x7FF0000000000000
  ret i1 %is_in_range
double:
  store double %x, ptr %slot
  ret i1 true
refuse:
  ret i1 false
}

; A new ndarray whose data is stored in `slot`, or null, with no exception set.
define ptr @esque_new_array(ptr %dtype, i32 %rank, ptr %shape, ptr %slot) nounwind {
  call void @Py_IncRef(ptr %dtype)
  %array = call ptr @PyArray_NewFromDescr(ptr @python.ndarray, ptr %dtype, i32 %rank, ptr %shape, ptr null, ptr null, i32 0, ptr null)
  %is_refused = icmp eq ptr %array, null
  br i1 %is_refused, label %refused, label %made
refused:
  call void @PyErr_Clear()
  ret ptr null
made:
  %fields = call ptr @fields(ptr %array)
  %data = load ptr, ptr %fields
  store ptr %data, ptr %slot
  ret ptr %array
}
