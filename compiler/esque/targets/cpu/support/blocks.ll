; Reference-counted blocks, from free lists with four size classes to each doubling. Those of up to
; 16 KiB, the classes below 32, are cut from chunks of 128 KiB, or 16 MiB once much is in use.

define ptr @esque_allocate(ptr %context, i64 %bytes, i64 %references, ptr %place) nounwind noinline hot {
start:
  %is_tiny = icmp ule i64 %bytes, 224
  %last = add i64 %bytes, 31
  br i1 %is_tiny, label %tiny, label %bigger
tiny:
  %tiny_class = lshr i64 %last, 5
  br label %classed
bigger:
  %is_vast = icmp ugt i64 %bytes, u0x800000000000
  br i1 %is_vast, label %vast, label %spaced
vast:
  call void @esque_out_of_memory(ptr %context, ptr %place)
  unreachable
spaced:
  %zeros = call i64 @llvm.ctlz(i64 %last, i1 true)
  %shift = sub i64 61, %zeros
  %leading = lshr i64 %last, %shift
  %doublings = shl i64 %shift, 2
  %sum = add i64 %doublings, %leading
  %spaced_class = sub i64 %sum, 20
  br label %classed
classed:
  %class = phi i64 [%tiny_class, %tiny], [%spaced_class, %spaced]
  %list = getelementptr %Context, ptr %context, i32 0, i32 19, i64 %class
  %first = load ptr, ptr %list
  %is_small = icmp ult i64 %class, 32
  %is_free = icmp ne ptr %first, null
  %is_ready = and i1 %is_small, %is_free
  br i1 %is_ready, label %ready, label %missing
ready:
  %second = load ptr, ptr %first
  store ptr %second, ptr %list
  br label %found
missing:
  %new = call ptr @new_block(ptr %context, i64 %class, ptr %place)
  br label %found
found:
  %block = phi ptr [%first, %ready], [%new, %missing]
  store i64 1, ptr %block
  %bytes_at = getelementptr %Header, ptr %block, i32 0, i32 1
  store i64 %bytes, ptr %bytes_at
  %references_at = getelementptr %Header, ptr %block, i32 0, i32 2
  store i64 %references, ptr %references_at
  %class_at = getelementptr %Header, ptr %block, i32 0, i32 3
  %short_class = trunc i64 %class to i32
  store i32 %short_class, ptr %class_at

  %allocations_at = getelementptr %Context, ptr %context, i32 0, i32 2
  %allocations = load i64, ptr %allocations_at
  %one_more = add i64 %allocations, 1
  store i64 %one_more, ptr %allocations_at
  %used_at = getelementptr %Context, ptr %context, i32 0, i32 3
  %used = load i64, ptr %used_at
  %whole = add i64 %bytes, 32
  %now_used = add i64 %used, %whole
  store i64 %now_used, ptr %used_at
  %peak_at = getelementptr %Context, ptr %context, i32 0, i32 4
  %peak = load i64, ptr %peak_at
  %new_peak = call i64 @llvm.umax(i64 %peak, i64 %now_used)
  store i64 %new_peak, ptr %peak_at
  ret ptr %block
}

define internal ptr @new_block(ptr %context, i64 %class, ptr %place) nounwind noinline hot {
start:
  %is_small = icmp ult i64 %class, 32
  br i1 %is_small, label %small, label %large
large:
  %own = call ptr @esque_large_block(ptr %context, i64 %class, ptr %place)
  ret ptr %own
small:
  %bytes = call i64 @esque.capacity(i64 %class)
  %next_at = getelementptr %Context, ptr %context, i32 0, i32 5
  %end_at = getelementptr %Context, ptr %context, i32 0, i32 6
  %next = load i64, ptr %next_at
  %end = load i64, ptr %end_at
  ; A payload of several vectors starts on a cache line.
  %is_tiny = icmp ult i64 %class, 8
  %skew = select i1 %is_tiny, i64 0, i64 32
  %aligned = or i64 %next, %skew
  %wanted = add i64 %aligned, %bytes
  %fits = icmp ule i64 %wanted, %end
  br i1 %fits, label %cut, label %full
full:
  %used_at = getelementptr %Context, ptr %context, i32 0, i32 3
  %used = load i64, ptr %used_at
  %is_hungry = icmp ugt i64 %used, u0x2000000
  %chunk_class = select i1 %is_hungry, i64 71, i64 43
  %chunk = call ptr @esque_large_block(ptr %context, i64 %chunk_class, ptr %place)
  %class_at = getelementptr %Header, ptr %chunk, i32 0, i32 3
  %short_class = trunc i64 %chunk_class to i32
  store i32 %short_class, ptr %class_at
  %chunk_start = ptrtoint ptr %chunk to i64
  %chunk_bytes = call i64 @esque.capacity(i64 %chunk_class)
  %chunk_end = add i64 %chunk_start, %chunk_bytes
  store i64 %chunk_end, ptr %end_at
  %past_header = add i64 %chunk_start, 64
  br label %cut
cut:
  %address = phi i64 [%aligned, %small], [%past_header, %full]
  %after = add i64 %address, %bytes
  store i64 %after, ptr %next_at
  %block = inttoptr i64 %address to ptr
  ret ptr %block
}

; Blocks that die wait in a list made of their count fields, so a long chain takes no stack.
define void @esque_release(ptr %context, ptr %first) nounwind noinline hot {
start:
  %first_count = load i64, ptr %first
  %first_dies = icmp eq i64 %first_count, 1
  br i1 %first_dies, label %dead, label %lives
lives:
  %is_counted = icmp sgt i64 %first_count, 1
  br i1 %is_counted, label %counted, label %done
counted:
  %first_fewer = sub i64 %first_count, 1
  store i64 %first_fewer, ptr %first
  br label %done
dead:
  %block = phi ptr [%first, %start], [%waiting, %another]
  %others = phi ptr [null, %start], [%after_waiting, %another]
  %references_at = getelementptr %Header, ptr %block, i32 0, i32 2
  %references = load i64, ptr %references_at
  %payload = getelementptr i8, ptr %block, i64 32
  br label %scan
scan:
  %k = phi i64 [0, %dead], [%next_k, %child_dead], [%next_k, %child_counted], [%next_k, %child_lives]
  %waiting = phi ptr [%others, %dead], [%child, %child_dead], [%waiting, %child_counted], [%waiting, %child_lives]
  %has_child = icmp ult i64 %k, %references
  br i1 %has_child, label %visit, label %recycle
visit:
  %next_k = add i64 %k, 1
  %child_at = getelementptr ptr, ptr %payload, i64 %k
  %child = load ptr, ptr %child_at
  %count = load i64, ptr %child
  %dies = icmp eq i64 %count, 1
  br i1 %dies, label %child_dead, label %child_lives
child_dead:
  store ptr %waiting, ptr %child
  br label %scan
child_lives:
  %child_is_counted = icmp sgt i64 %count, 1
  br i1 %child_is_counted, label %child_counted, label %scan
child_counted:
  %fewer = sub i64 %count, 1
  store i64 %fewer, ptr %child
  br label %scan
recycle:
  %bytes_at = getelementptr %Header, ptr %block, i32 0, i32 1
  %bytes = load i64, ptr %bytes_at
  %whole = add i64 %bytes, 32
  %used_at = getelementptr %Context, ptr %context, i32 0, i32 3
  %used = load i64, ptr %used_at
  %less_used = sub i64 %used, %whole
  store i64 %less_used, ptr %used_at
  %class_at = getelementptr %Header, ptr %block, i32 0, i32 3
  %class = load i32, ptr %class_at
  %is_small = icmp ult i32 %class, 32
  br i1 %is_small, label %small, label %large
small:
  %list = getelementptr %Context, ptr %context, i32 0, i32 19, i32 %class
  %head = load ptr, ptr %list
  store ptr %head, ptr %block
  store ptr %block, ptr %list
  br label %recycled
large:
  call void @esque_free_large(ptr %context, ptr %block)
  br label %recycled
recycled:
  %is_finished = icmp eq ptr %waiting, null
  br i1 %is_finished, label %done, label %another
another:
  %after_waiting = load ptr, ptr %waiting
  br label %dead
done:
  ret void
}

define void @esque_release_if_audited(ptr %context, ptr %block) nounwind {
  %audit_at = getelementptr %Context, ptr %context, i32 0, i32 25
  %is_audited = load i1, ptr %audit_at
  br i1 %is_audited, label %release, label %done
release:
  call void @esque_release(ptr %context, ptr %block)
  br label %done
done:
  ret void
}

define void @esque_release_all(ptr %context, ptr %blocks, i64 %count) nounwind {
start:
  br label %test
test:
  %k = phi i64 [0, %start], [%next_k, %one]
  %has_more = icmp slt i64 %k, %count
  br i1 %has_more, label %one, label %done
one:
  %block_at = getelementptr ptr, ptr %blocks, i64 %k
  %block = load ptr, ptr %block_at
  call void @esque_release(ptr %context, ptr %block)
  %next_k = add i64 %k, 1
  br label %test
done:
  ret void
}

define void @esque_retain_all(ptr %blocks, i64 %count) nounwind {
start:
  br label %test
test:
  %k = phi i64 [0, %start], [%next_k, %one]
  %has_more = icmp slt i64 %k, %count
  br i1 %has_more, label %one, label %done
one:
  %block_at = getelementptr ptr, ptr %blocks, i64 %k
  %block = load ptr, ptr %block_at
  call void @esque.retain(ptr %block)
  %next_k = add i64 %k, 1
  br label %test
done:
  ret void
}

; A tensor's elements in a block of their own, as (elements, owner).
define { ptr, ptr } @esque_copy(ptr %context, ptr %data, i64 %bytes, i64 %references, ptr %place) nounwind noinline hot {
  %block = call ptr @esque_allocate(ptr %context, i64 %bytes, i64 %references, ptr %place)
  %copy = getelementptr i8, ptr %block, i64 32
  call void @llvm.memcpy(ptr %copy, ptr %data, i64 %bytes, i1 false)
  %has_references = icmp ne i64 %references, 0
  br i1 %has_references, label %retain, label %done
retain:
  call void @esque_retain_all(ptr %copy, i64 %references)
  br label %done
done:
  %half = insertvalue { ptr, ptr } poison, ptr %copy, 0
  %pair = insertvalue { ptr, ptr } %half, ptr %block, 1
  ret { ptr, ptr } %pair
}

; Another reference to a tensor. A lesser part of a block is copied: sharing it would keep the
; whole alive, and make the next update copy the whole.
define { ptr, ptr } @esque_share(ptr %context, ptr %data, ptr %owner, i64 %bytes, i64 %references, ptr %place) nounwind noinline hot {
  %whole_at = getelementptr %Header, ptr %owner, i32 0, i32 1
  %whole = load i64, ptr %whole_at
  %twice = shl i64 %bytes, 1
  %is_lesser = icmp ult i64 %twice, %whole
  br i1 %is_lesser, label %lesser, label %most
lesser:
  %copy = call { ptr, ptr } @esque_copy(ptr %context, ptr %data, i64 %bytes, i64 %references, ptr %place)
  ret { ptr, ptr } %copy
most:
  call void @esque.retain(ptr %owner)
  %half = insertvalue { ptr, ptr } poison, ptr %data, 0
  %pair = insertvalue { ptr, ptr } %half, ptr %owner, 1
  ret { ptr, ptr } %pair
}
