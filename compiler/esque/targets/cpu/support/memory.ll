; Large blocks, chunks included, which come from the C library.
;
; Links before each one's header chain it to the others in use. That is how the end of a call frees
; everything. Up to 256 MiB is kept for the next call, which then has no pages to fault in.
; While call after call needs more, up to 1 GiB is.

declare i32 @posix_memalign(ptr, i64, i64)
declare void @free(ptr)

define ptr @esque_large_block(ptr %context, i64 %class, ptr %place) nounwind {
start:
  %out = alloca ptr
  %bytes = call i64 @esque.capacity(i64 %class)
  %list = getelementptr %Context, ptr %context, i32 0, i32 19, i64 %class
  %idle_at = getelementptr %Context, ptr %context, i32 0, i32 8
  %idle = load i64, ptr %idle_at
  %first = load ptr, ptr %list
  %is_free = icmp ne ptr %first, null
  br i1 %is_free, label %reuse, label %missing
reuse:
  %second = load ptr, ptr %first
  store ptr %second, ptr %list
  %less_idle = sub i64 %idle, %bytes
  store i64 %less_idle, ptr %idle_at
  %old = getelementptr i8, ptr %first, i64 -32
  br label %link
missing:
  %together = add i64 %idle, %bytes
  %is_crowded = icmp ugt i64 %together, u0x10000000
  br i1 %is_crowded, label %crowded, label %ask
crowded:
  call void @esque_free_idle(ptr %context)
  br label %ask
ask:
  %with_links = add i64 %bytes, 32
  %status = call i32 @posix_memalign(ptr %out, i64 64, i64 %with_links)
  %is_refused = icmp ne i32 %status, 0
  br i1 %is_refused, label %refused, label %granted
refused:
  call void @esque_out_of_memory(ptr %context, ptr %place)
  unreachable
granted:
  %new = load ptr, ptr %out
  call void @prefer_huge_pages(ptr %new, i64 %with_links)
  br label %link
link:
  ; The first link is the address of the pointer that points here.
  %links = phi ptr [%old, %reuse], [%new, %granted]
  %head_at = getelementptr %Context, ptr %context, i32 0, i32 7
  %head = load ptr, ptr %head_at
  %next_at = getelementptr ptr, ptr %links, i64 1
  store ptr %head_at, ptr %links
  store ptr %head, ptr %next_at
  store ptr %links, ptr %head_at
  %is_last = icmp eq ptr %head, null
  br i1 %is_last, label %done, label %follow
follow:
  store ptr %next_at, ptr %head
  br label %done
done:
  %block = getelementptr i8, ptr %links, i64 32
  ret ptr %block
}

define void @esque_free_large(ptr %context, ptr %block) nounwind {
start:
  %links = getelementptr i8, ptr %block, i64 -32
  %next_at = getelementptr ptr, ptr %links, i64 1
  %pointer = load ptr, ptr %links
  %next = load ptr, ptr %next_at
  store ptr %next, ptr %pointer
  %is_last = icmp eq ptr %next, null
  br i1 %is_last, label %unlinked, label %follow
follow:
  store ptr %pointer, ptr %next
  br label %unlinked
unlinked:
  %class_at = getelementptr %Header, ptr %block, i32 0, i32 3
  %short_class = load i32, ptr %class_at
  %class = zext i32 %short_class to i64
  %bytes = call i64 @esque.capacity(i64 %class)
  %idle_at = getelementptr %Context, ptr %context, i32 0, i32 8
  %idle = load i64, ptr %idle_at
  %more_idle = add i64 %idle, %bytes
  %most = call i64 @most_idle(ptr %context)
  %is_crowded = icmp ugt i64 %more_idle, %most
  br i1 %is_crowded, label %give_back, label %keep
give_back:
  call void @free(ptr %links)
  ret void
keep:
  store i64 %more_idle, ptr %idle_at
  %list = getelementptr %Context, ptr %context, i32 0, i32 19, i64 %class
  %first = load ptr, ptr %list
  store ptr %first, ptr %block
  store ptr %block, ptr %list
  ret void
}

define internal i64 @most_idle(ptr %context) nounwind alwaysinline {
  %extra_at = getelementptr %Context, ptr %context, i32 0, i32 24
  %extra = load i64, ptr %extra_at
  %most = add i64 %extra, u0x10000000
  ret i64 %most
}

; Gives every free large block back to the C library.
define void @esque_free_idle(ptr %context) nounwind {
start:
  %idle_at = getelementptr %Context, ptr %context, i32 0, i32 8
  store i64 0, ptr %idle_at
  br label %look
look:
  %class = phi i64 [32, %start], [%class, %drop], [%next_class, %emptied]
  %list = getelementptr %Context, ptr %context, i32 0, i32 19, i64 %class
  %first = load ptr, ptr %list
  %is_empty = icmp eq ptr %first, null
  br i1 %is_empty, label %emptied, label %drop
drop:
  %second = load ptr, ptr %first
  store ptr %second, ptr %list
  %links = getelementptr i8, ptr %first, i64 -32
  call void @free(ptr %links)
  br label %look
emptied:
  %next_class = add i64 %class, 1
  %is_done = icmp eq i64 %next_class, 176
  br i1 %is_done, label %done, label %look
done:
  ret void
}

; Has the call release every block, so that what is left in use was leaked.
define void @esque_audit(ptr %context) nounwind {
  %audit_at = getelementptr %Context, ptr %context, i32 0, i32 25
  store i1 true, ptr %audit_at
  ret void
}

; Frees every block, whatever its count, and zeroes the counters.
define void @esque_free_all(ptr %context) nounwind {
start:
  %peak_at = getelementptr %Context, ptr %context, i32 0, i32 4
  %peak = load i64, ptr %peak_at
  %audit_at = getelementptr %Context, ptr %context, i32 0, i32 25
  store i1 false, ptr %audit_at
  %counters = getelementptr %Context, ptr %context, i32 0, i32 2
  call void @llvm.memset(ptr %counters, i8 0, i64 40, i1 false)
  %small_lists = getelementptr %Context, ptr %context, i32 0, i32 19
  call void @llvm.memset(ptr %small_lists, i8 0, i64 256, i1 false)
  %head_at = getelementptr %Context, ptr %context, i32 0, i32 7
  br label %look
look:
  %links = load ptr, ptr %head_at
  %is_empty = icmp eq ptr %links, null
  br i1 %is_empty, label %emptied, label %drop
drop:
  %block = getelementptr i8, ptr %links, i64 32
  call void @esque_free_large(ptr %context, ptr %block)
  br label %look
emptied:
  %extra = call i64 @llvm.umin(i64 %peak, i64 u0x30000000)
  %extra_at = getelementptr %Context, ptr %context, i32 0, i32 24
  store i64 %extra, ptr %extra_at
  %idle_at = getelementptr %Context, ptr %context, i32 0, i32 8
  %idle = load i64, ptr %idle_at
  %most = call i64 @most_idle(ptr %context)
  %is_crowded = icmp ugt i64 %idle, %most
  br i1 %is_crowded, label %crowded, label %done
crowded:
  call void @esque_free_idle(ptr %context)
  br label %done
done:
  ret void
}

; The context's scratch memory, which is always asked for with the same size.
define ptr @esque_scratch(ptr %context, i64 %bytes, ptr %place) nounwind {
  %scratch_at = getelementptr %Context, ptr %context, i32 0, i32 9
  %scratch = load ptr, ptr %scratch_at
  %is_missing = icmp eq ptr %scratch, null
  br i1 %is_missing, label %ask, label %done
ask:
  %status = call i32 @posix_memalign(ptr %scratch_at, i64 64, i64 %bytes)
  %is_refused = icmp ne i32 %status, 0
  br i1 %is_refused, label %refused, label %done
refused:
  store ptr null, ptr %scratch_at
  call void @esque_out_of_memory(ptr %context, ptr %place)
  unreachable
done:
  %memory = load ptr, ptr %scratch_at
  ret ptr %memory
}
