; Python's tuples, and the records that stand for structs and variants. See `python_arguments.py`.

@PyTuple_Type = external global i8

declare i64 @PyTuple_Size(ptr)
declare ptr @PyType_GenericAlloc(ptr, i64)
declare void @Py_DecRef(ptr)

; The object may be null.
define i1 @esque_is_tuple(ptr %object, i64 %length) nounwind {
  %is_missing = icmp eq ptr %object, null
  br i1 %is_missing, label %other, label %present
present:
  %type = call ptr @type_of(ptr %object)
  %is_tuple = icmp eq ptr %type, @PyTuple_Type
  br i1 %is_tuple, label %tuple, label %other
tuple:
  %its_length = call i64 @PyTuple_Size(ptr %object)
  %fits = icmp eq i64 %its_length, %length
  ret i1 %fits
other:
  ret i1 false
}

; What the slot of a record of this class holds; for any other object, null.
define ptr @esque_fields_of(ptr %object, ptr %class) nounwind {
  %type = call ptr @type_of(ptr %object)
  %is_record = icmp eq ptr %type, %class
  br i1 %is_record, label %record, label %other
record:
  %slot = call ptr @fields(ptr %object)
  %values = load ptr, ptr %slot
  ret ptr %values
other:
  ret ptr null
}

; Takes over the tuple. Either may be null, with an exception set.
define ptr @esque_new_record(ptr %class, ptr %values) nounwind {
  %is_missing = icmp eq ptr %values, null
  br i1 %is_missing, label %failed, label %make
make:
  %record = call ptr @PyType_GenericAlloc(ptr %class, i64 0)
  %is_refused = icmp eq ptr %record, null
  br i1 %is_refused, label %failed, label %fill
fill:
  %slot = call ptr @fields(ptr %record)
  store ptr %values, ptr %slot
  ret ptr %record
failed:
  call void @Py_DecRef(ptr %values)
  ret ptr null
}

; An uncounted block, or null. The slower path takes a tree that is too deep to recurse over, or so
; large that it may really be a small graph with shared nodes.
define ptr @esque_new_node(ptr %nodes, i64 %bytes, i64 %depth) nounwind {
  %total_at = getelementptr %Nodes, ptr %nodes, i32 0, i32 1
  %total = load i64, ptr %total_at
  %whole = add i64 %bytes, 40
  %new_total = add i64 %total, %whole
  store i64 %new_total, ptr %total_at
  %is_deep = icmp ugt i64 %depth, 500
  %is_vast = icmp ugt i64 %new_total, u0x2000000
  %is_too_much = or i1 %is_deep, %is_vast
  br i1 %is_too_much, label %refuse, label %ask
ask:
  %link = call ptr @malloc(i64 %whole)
  %is_refused = icmp eq ptr %link, null
  br i1 %is_refused, label %refuse, label %granted
granted:
  %earlier = load ptr, ptr %nodes
  store ptr %earlier, ptr %link
  store ptr %link, ptr %nodes
  %node = getelementptr ptr, ptr %link, i64 1
  store %Header { i64 -1, i64 0, i64 0, i32 0, i32 0 }, ptr %node
  ret ptr %node
refuse:
  ret ptr null
}

define void @esque_free_nodes(ptr %nodes) nounwind {
start:
  %latest = load ptr, ptr %nodes
  br label %test
test:
  %link = phi ptr [%latest, %start], [%earlier, %one]
  %is_end = icmp eq ptr %link, null
  br i1 %is_end, label %done, label %one
one:
  %earlier = load ptr, ptr %link
  call void @free(ptr %link)
  br label %test
done:
  ret void
}
