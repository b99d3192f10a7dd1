; Strings, printing, and the messages of run-time errors.

declare i32 @fflush(ptr)
declare i32 @memcmp(ptr, ptr, i64)
declare i32 @printf(ptr, ...)
declare i32 @putchar(i32)
declare i32 @snprintf(ptr, i64, ptr, ...)
declare i64 @strlen(ptr)

@signed_form = private constant [5 x i8] c"%lld\00"
@unsigned_form = private constant [5 x i8] c"%llu\00"
@float_form = private constant [3 x i8] c"%g\00"
@no_output = private constant [33 x i8] c"cannot write to standard output\00\00"

define i1 @esque_same_text(ptr %a, ptr %b) nounwind {
  %length = load i64, ptr %a
  %other_length = load i64, ptr %b
  %may_be = icmp eq i64 %length, %other_length
  br i1 %may_be, label %compare, label %differ
compare:
  %bytes = add i64 %length, 8
  %order = call i32 @memcmp(ptr %a, ptr %b, i64 %bytes)
  %same = icmp eq i32 %order, 0
  ret i1 %same
differ:
  ret i1 false
}

; C would write some NaNs with a minus sign.
define internal double @unsigned_nan(double %x) nounwind {
  %is_nan = fcmp uno double %x, %x
  %shown = select i1 %is_nan, double 0x7FF8000000000000, double %x
  ret double %shown
}

define internal void @printed(ptr %context, i32 %status, ptr %place) nounwind {
  %printed_at = getelementptr %Context, ptr %context, i32 0, i32 16
  store i64 1, ptr %printed_at
  %has_failed = icmp slt i32 %status, 0
  br i1 %has_failed, label %failed, label %done
failed:
  call void @esque_fail(ptr %context, ptr %place, ptr @no_output, ptr null)
  unreachable
done:
  ret void
}

; Output that was only buffered may still fail.
define internal void @flush_output(ptr %context, ptr %place) nounwind {
  %printed_at = getelementptr %Context, ptr %context, i32 0, i32 16
  %printed = load i64, ptr %printed_at
  %has_printed = icmp ne i64 %printed, 0
  br i1 %has_printed, label %flush, label %done
flush:
  %status = call i32 @flush()
  call void @printed(ptr %context, i32 %status, ptr %place)
  br label %done
done:
  ret void
}

define void @esque_print_integer(ptr %context, ptr %form, i64 %value, ptr %place) nounwind {
  %status = call i32 (ptr, ...) @printf(ptr %form, i64 %value)
  call void @printed(ptr %context, i32 %status, ptr %place)
  ret void
}

define void @esque_print_float(ptr %context, ptr %form, double %value, ptr %place) nounwind {
  %shown = call double @unsigned_nan(double %value)
  %status = call i32 (ptr, ...) @printf(ptr %form, double %shown)
  call void @printed(ptr %context, i32 %status, ptr %place)
  ret void
}

define void @esque_print_text(ptr %context, ptr %text, ptr %place) nounwind {
start:
  %length = load i64, ptr %text
  %bytes = getelementptr i8, ptr %text, i64 8
  br label %test
test:
  %k = phi i64 [0, %start], [%next_k, %one]
  %has_more = icmp slt i64 %k, %length
  br i1 %has_more, label %one, label %done
one:
  %byte_at = getelementptr i8, ptr %bytes, i64 %k
  %byte = load i8, ptr %byte_at
  %code = zext i8 %byte to i32
  %status = call i32 @putchar(i32 %code)
  call void @printed(ptr %context, i32 %status, ptr %place)
  %next_k = add i64 %k, 1
  br label %test
done:
  ret void
}

; Adds to the error's message, as far as there is room.
define internal void @say(ptr %context, ptr %bytes, i64 %count) nounwind {
  %length_at = getelementptr %Context, ptr %context, i32 0, i32 18
  %length = load i64, ptr %length_at
  %room = sub i64 4095, %length
  %taken = call i64 @llvm.umin(i64 %room, i64 %count)
  %end = getelementptr %Context, ptr %context, i32 0, i32 21, i64 %length
  call void @llvm.memcpy(ptr %end, ptr %bytes, i64 %taken, i1 false)
  %new_end = getelementptr i8, ptr %end, i64 %taken
  store i8 0, ptr %new_end
  %new_length = add i64 %length, %taken
  store i64 %new_length, ptr %length_at
  ret void
}

; Ends the call with an error. The template is C strings, each followed by a byte for the next of
; the eight-byte `values`: `i` (i64), `u` (u64), `f` (f64), `s` (string), or zero at the end.
define void @esque_fail(ptr %context, ptr %place, ptr %template, ptr %values) nounwind noreturn cold {
start:
  %digits = alloca [32 x i8]
  %length_at = getelementptr %Context, ptr %context, i32 0, i32 18
  store i64 0, ptr %length_at
  br label %part
part:
  %text = phi ptr [%template, %start], [%next_text, %string], [%next_text, %number]
  %value = phi ptr [%values, %start], [%next_value, %string], [%next_value, %number]
  %length = call i64 @strlen(ptr %text)
  call void @say(ptr %context, ptr %text, i64 %length)
  %end = getelementptr i8, ptr %text, i64 %length
  %kind_at = getelementptr i8, ptr %end, i64 1
  %kind = load i8, ptr %kind_at
  %next_text = getelementptr i8, ptr %end, i64 2
  %next_value = getelementptr i8, ptr %value, i64 8
  switch i8 %kind, label %integer [i8 0, label %done  i8 102, label %float  i8 115, label %string]
string:
  %shown = load ptr, ptr %value
  %shown_length = load i64, ptr %shown
  %shown_bytes = getelementptr i8, ptr %shown, i64 8
  call void @say(ptr %context, ptr %shown_bytes, i64 %shown_length)
  br label %part
float:
  %x = load double, ptr %value
  %plain = call double @unsigned_nan(double %x)
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %digits, i64 32, ptr @float_form, double %plain)
  br label %number
integer:
  %n = load i64, ptr %value
  %is_signed = icmp eq i8 %kind, 105
  %form = select i1 %is_signed, ptr @signed_form, ptr @unsigned_form
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %digits, i64 32, ptr %form, i64 %n)
  br label %number
number:
  %digit_count = call i64 @strlen(ptr %digits)
  call void @say(ptr %context, ptr %digits, i64 %digit_count)
  br label %part
done:
  call void @esque_leave(ptr %context, ptr %place)
  unreachable
}
