; Calling the matrix product, in parts when it is large.

; The routine, its first twelve arguments, the size of its scratch memory, the
; place to blame, and the number of parts.
%Product = type { ptr, i64, i64, i64, ptr, i64, i64, ptr, i64, i64, ptr, i64, i64, i64, ptr, i64 }

define internal void @multiply_part(ptr %context, ptr %environment, i64 %part) nounwind {
  %product = load %Product, ptr %environment
  %routine = extractvalue %Product %product, 0
  %m = extractvalue %Product %product, 1
  %n = extractvalue %Product %product, 2
  %k = extractvalue %Product %product, 3
  %a = extractvalue %Product %product, 4
  %a_row = extractvalue %Product %product, 5
  %a_column = extractvalue %Product %product, 6
  %b = extractvalue %Product %product, 7
  %b_row = extractvalue %Product %product, 8
  %b_column = extractvalue %Product %product, 9
  %c = extractvalue %Product %product, 10
  %c_row = extractvalue %Product %product, 11
  %mode = extractvalue %Product %product, 12
  %bytes = extractvalue %Product %product, 13
  %place = extractvalue %Product %product, 14
  %parts = extractvalue %Product %product, 15
  %adds = icmp ne i64 %mode, 0
  %scratch = call ptr @esque_scratch(ptr %context, i64 %bytes, ptr %place)
  call void %routine(i64 %m, i64 %n, i64 %k, ptr %a, i64 %a_row, i64 %a_column, ptr %b, i64 %b_row, i64 %b_column, ptr %c, i64 %c_row, i1 %adds, ptr %scratch, i64 %part, i64 %parts)
  ret void
}

define internal void @multiply_and_pause(ptr %context, ptr %product, i64 %part) nounwind {
  call void @esque_pause(ptr %context)
  call void @multiply_part(ptr %context, ptr %product, i64 %part)
  ret void
}

; Fills in the number of parts, which changes no bit of the result, and runs them.
define void @esque_multiply(ptr %context, ptr %product, i64 %most_parts) nounwind {
  %parts_at = getelementptr %Product, ptr %product, i32 0, i32 15
  %is_large = icmp sgt i64 %most_parts, 1
  br i1 %is_large, label %large, label %small
small:
  store i64 1, ptr %parts_at
  call void @multiply_part(ptr %context, ptr %product, i64 0)
  ret void
large:
  %threads = call i64 @esque_thread_count()
  %busy = call i64 @llvm.smin(i64 %threads, i64 %most_parts)
  ; More parts pack the same panels again, but a vast product can be interrupted between them.
  %each = udiv i64 %most_parts, %busy
  %extra = lshr i64 %each, 13
  %rounds = add i64 %extra, 1
  %parts = mul i64 %busy, %rounds
  store i64 %parts, ptr %parts_at
  call void @esque_share_out(ptr %context, ptr @multiply_and_pause, ptr %product, i64 %parts)
  ret void
}
