; The second level of a tensor of sums: a block of `f64`, allocated when it is first needed.

; Adds the sums to the second level, which may be null, zeroes them, and returns that level.
define ptr @esque_spill(ptr %context, ptr %old, ptr %sums, i64 %count, i64 %bits, ptr %place) nounwind {
start:
  %is_first = icmp eq ptr %old, null
  br i1 %is_first, label %first, label %add
first:
  %bytes = shl i64 %count, 3
  %new = call ptr @esque_allocate(ptr %context, i64 %bytes, i64 0, ptr %place)
  %cells = getelementptr i8, ptr %new, i64 32
  call void @llvm.memset(ptr %cells, i8 0, i64 %bytes, i1 false)
  br label %add
add:
  %level = phi ptr [%old, %start], [%new, %first]
  call void @add_levels(ptr %level, ptr %sums, i64 %count, i64 %bits, i1 false)
  ret ptr %level
}

; Adds the second level back to the sums, frees it, and returns null.
define ptr @esque_merge(ptr %context, ptr %level, ptr %sums, i64 %count, i64 %bits, ptr %place) nounwind {
  call void @add_levels(ptr %level, ptr %sums, i64 %count, i64 %bits, i1 true)
  call void @esque_release(ptr %context, ptr %level)
  ret ptr null
}

define internal void @add_levels(ptr %level, ptr %sums, i64 %count, i64 %bits, i1 %keeps) nounwind noinline hot {
start:
  %totals = getelementptr i8, ptr %level, i64 32
  %is_single = icmp eq i64 %bits, 32
  br label %test
test:
  %k = phi i64 [0, %start], [%next_k, %single], [%next_k, %double]
  %has_more = icmp slt i64 %k, %count
  br i1 %has_more, label %one, label %done
one:
  %next_k = add i64 %k, 1
  %total_at = getelementptr double, ptr %totals, i64 %k
  %total = load double, ptr %total_at
  br i1 %is_single, label %single, label %double
single:
  %single_at = getelementptr float, ptr %sums, i64 %k
  %narrow = load float, ptr %single_at
  %widened = fpext float %narrow to double
  %single_total = fadd double %total, %widened
  store double %single_total, ptr %total_at
  %rounded = fptrunc double %single_total to float
  %single_left = select i1 %keeps, float %rounded, float 0.0
  store float %single_left, ptr %single_at
  br label %test
double:
  %double_at = getelementptr double, ptr %sums, i64 %k
  %wide = load double, ptr %double_at
  %double_total = fadd double %total, %wide
  store double %double_total, ptr %total_at
  %double_left = select i1 %keeps, double %double_total, double 0.0
  store double %double_left, ptr %double_at
  br label %test
done:
  ret void
}
