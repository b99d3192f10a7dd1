; Calls from C, and from a program's `main`.

declare i32 @dprintf(i32, ptr, ...)

@error_text = internal thread_local global [4608 x i8] zeroinitializer
@placed_form = private constant [13 x i8] c"%s:%d:%d: %s\00"
@plain_form = private constant [3 x i8] c"%s\00"
@report_form = private constant [11 x i8] c"error: %s\0A\00"

define internal ptr @last_error() nounwind {
  %text = call ptr @llvm.threadlocal.address(ptr @error_text)
  ret ptr %text
}

; `esque_run` in a context of its own. The status is 1 after an error, whose text is kept.
define internal i32 @call_from_c(ptr %entry, ptr %frame, i64 %margin, ptr %place) nounwind {
  %context = call ptr @esque_open()
  %is_missing = icmp eq ptr %context, null
  br i1 %is_missing, label %missing, label %run
missing:
  call void @keep_error(ptr %place, ptr @out_of_memory)
  ret i32 1
run:
  %finished = call i1 @esque_run(ptr %context, ptr %entry, ptr %frame, i64 %margin, ptr %place)
  br i1 %finished, label %done, label %failed
failed:
  %where_at = getelementptr %Context, ptr %context, i32 0, i32 17
  %where = load ptr, ptr %where_at
  %message = getelementptr %Context, ptr %context, i32 0, i32 21
  call void @keep_error(ptr %where, ptr %message)
  br label %done
done:
  call void @esque_close(ptr %context)
  %status = select i1 %finished, i32 0, i32 1
  ret i32 %status
}

define internal void @keep_error(ptr %place, ptr %message) nounwind cold {
  %text = call ptr @last_error()
  %line = load i32, ptr %place
  %column_at = getelementptr i8, ptr %place, i64 4
  %column = load i32, ptr %column_at
  %file = getelementptr i8, ptr %place, i64 8
  %is_unknown = icmp eq i32 %line, 0
  br i1 %is_unknown, label %plain, label %placed
plain:
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %text, i64 4608, ptr @plain_form, ptr %message)
  ret void
placed:
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %text, i64 4608, ptr @placed_form, ptr %file, i32 %line, i32 %column, ptr %message)
  ret void
}

define internal void @report_error() nounwind {
  %text = call ptr @last_error()
  call i32 (i32, ptr, ...) @dprintf(i32 2, ptr @report_form, ptr %text)
  ret void
}
