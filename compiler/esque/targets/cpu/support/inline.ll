; The run-time support that is worth inlining, so every module has its own copy.

define internal void @esque.retain(ptr %block) alwaysinline nounwind {
  %count = load i64, ptr %block
  %is_counted = icmp sgt i64 %count, 0
  br i1 %is_counted, label %counted, label %done
counted:
  %more = add i64 %count, 1
  store i64 %more, ptr %block
  br label %done
done:
  ret void
}

define internal void @esque.spend(ptr %context, i64 %steps) alwaysinline nounwind {
  %before = load i64, ptr %context
  %left = sub i64 %before, %steps
  store i64 %left, ptr %context
  %is_spent = icmp slt i64 %left, 0
  br i1 %is_spent, label %spent, label %done
spent:
  call void @esque_pause(ptr %context)
  br label %done
done:
  ret void
}

define internal void @esque.check_stack(ptr %context, ptr %place) alwaysinline nounwind {
  %here = call ptr @llvm.stacksave()
  %limit_at = getelementptr %Context, ptr %context, i32 0, i32 1
  %limit = load ptr, ptr %limit_at
  %is_past = icmp ult ptr %here, %limit
  br i1 %is_past, label %past, label %done
past:
  call void @esque_deeper(ptr %context, ptr %place)
  br label %done
done:
  ret void
}

; A size class in bytes, with the header: 32, 64, ... 256, then 320, 384, 448, 512, 640...
define internal i64 @esque.capacity(i64 %class) nounwind alwaysinline {
  %is_tiny = icmp ult i64 %class, 8
  %next = add i64 %class, 1
  %tiny = shl i64 %next, 5
  %quarter = and i64 %class, 3
  %leading = add i64 %quarter, 5
  %doublings = lshr i64 %class, 2
  %shift = add i64 %doublings, 4
  %spaced = shl i64 %leading, %shift
  %bytes = select i1 %is_tiny, i64 %tiny, i64 %spaced
  ret i64 %bytes
}

; Trades a reference to a tensor for one that nothing shares.
define internal { ptr, ptr } @esque.unshare(ptr %context, ptr %data, ptr %owner, i64 %bytes, i64 %references, ptr %place) alwaysinline nounwind {
  %count = load i64, ptr %owner
  %is_only = icmp eq i64 %count, 1
  %is_fleeting = icmp eq i64 %count, -2
  %is_alone = or i1 %is_only, %is_fleeting
  br i1 %is_alone, label %alone, label %shared
alone:
  %half = insertvalue { ptr, ptr } poison, ptr %data, 0
  %same = insertvalue { ptr, ptr } %half, ptr %owner, 1
  ret { ptr, ptr } %same
shared:
  %copy = call { ptr, ptr } @esque_copy(ptr %context, ptr %data, i64 %bytes, i64 %references, ptr %place) cold
  call void @esque_release(ptr %context, ptr %owner)
  ret { ptr, ptr } %copy
}
