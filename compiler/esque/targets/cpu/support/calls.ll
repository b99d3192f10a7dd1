; Running a call: its context, its stack, and how errors and interrupts leave it.
;
; `runtime.py` adds the constants @out_of_memory and @stack_overflow.

declare ptr @calloc(i64, i64)
declare ptr @malloc(i64)
declare i32 @clock_gettime(i32, ptr)
declare i32 @_setjmp(ptr) returns_twice
declare void @_longjmp(ptr, i32) noreturn

; Contexts that no call is using. Atomic exchanges need no lock, so `fork` cannot leave one held.
@spare_contexts = internal global [8 x ptr] zeroinitializer

; A context for one call, or null if there is no memory.
define ptr @esque_open() nounwind {
start:
  br label %look
look:
  %k = phi i64 [0, %start], [%next_k, %empty]
  %slot = getelementptr ptr, ptr @spare_contexts, i64 %k
  %spare = atomicrmw xchg ptr %slot, ptr null acquire
  %is_empty = icmp eq ptr %spare, null
  br i1 %is_empty, label %empty, label %found
found:
  ret ptr %spare
empty:
  %next_k = add i64 %k, 1
  %is_last = icmp eq i64 %next_k, 8
  br i1 %is_last, label %make, label %look
make:
  %new = call ptr @new_context()
  ret ptr %new
}

define internal ptr @new_context() nounwind {
  %end = getelementptr %Context, ptr null, i32 1
  %bytes = ptrtoint ptr %end to i64
  %new = call ptr @calloc(i64 1, i64 %bytes)
  ret ptr %new
}

; Frees what the call allocated, its results included.
define void @esque_close(ptr %context) nounwind {
start:
  call void @esque_free_all(ptr %context)
  br label %look
look:
  %k = phi i64 [0, %start], [%next_k, %taken]
  %slot = getelementptr ptr, ptr @spare_contexts, i64 %k
  %outcome = cmpxchg ptr %slot, ptr null, ptr %context release monotonic
  %is_kept = extractvalue { ptr, i1 } %outcome, 1
  br i1 %is_kept, label %done, label %taken
taken:
  %next_k = add i64 %k, 1
  %is_last = icmp eq i64 %next_k, 8
  br i1 %is_last, label %drop, label %look
drop:
  call void @esque_destroy(ptr %context)
  br label %done
done:
  ret void
}

define void @esque_destroy(ptr %context) nounwind {
  call void @esque_free_idle(ptr %context)
  %scratch_at = getelementptr %Context, ptr %context, i32 0, i32 9
  %scratch = load ptr, ptr %scratch_at
  call void @free(ptr %scratch)
  %stack_at = getelementptr %Context, ptr %context, i32 0, i32 10
  %stack = load ptr, ptr %stack_at
  call void @free(ptr %stack)
  call void @free(ptr %context)
  ret void
}

; Frees what is kept between calls.
define void @esque_shut_down() nounwind {
start:
  call void @esque_end_workers()
  br label %look
look:
  %k = phi i64 [0, %start], [%next_k, %next]
  %slot = getelementptr ptr, ptr @spare_contexts, i64 %k
  %spare = atomicrmw xchg ptr %slot, ptr null acquire
  %is_empty = icmp eq ptr %spare, null
  br i1 %is_empty, label %next, label %drop
drop:
  call void @esque_destroy(ptr %spare)
  br label %next
next:
  %next_k = add i64 %k, 1
  %is_last = icmp eq i64 %next_k, 8
  br i1 %is_last, label %done, label %look
done:
  ret void
}

; Calls `entry(context, frame)`, and says whether it finished. Unless `margin` is zero, it runs on
; a large stack, with that many bytes to spare below the limit that recursive functions test.
define i1 @esque_run(ptr %context, ptr %entry, ptr %frame, i64 %margin, ptr %place) nounwind {
start:
  store i64 u0x100000, ptr %context
  %margin_at = getelementptr %Context, ptr %context, i32 0, i32 22
  store i64 %margin, ptr %margin_at
  %asked_at = getelementptr %Context, ptr %context, i32 0, i32 15
  store i64 0, ptr %asked_at
  %printed_at = getelementptr %Context, ptr %context, i32 0, i32 16
  store i64 0, ptr %printed_at
  %home_at = getelementptr %Context, ptr %context, i32 0, i32 12
  store ptr null, ptr %home_at
  %exit = getelementptr %Context, ptr %context, i32 0, i32 20
  %jumped = call i32 @_setjmp(ptr %exit) returns_twice
  %is_first = icmp eq i32 %jumped, 0
  br i1 %is_first, label %enter, label %stopped
enter:
  %is_modest = icmp eq i64 %margin, 0
  br i1 %is_modest, label %modest, label %deep
modest:
  call void %entry(ptr %context, ptr %frame)
  br label %finished
deep:
  %top = call ptr @prepare_stack(ptr %context, i64 %margin, ptr %place)
  call void @on_stack(ptr %top, ptr %home_at, ptr %entry, ptr %context, ptr %frame)
  call void @trim_stack(ptr %context)
  br label %finished
finished:
  call void @flush_output(ptr %context, ptr %place)
  ret i1 true
stopped:
  call void @trim_stack(ptr %context)
  call i32 @flush()
  ret i1 false
}

; A stack that went past its nearer limit holds too many pages to keep.
define internal void @trim_stack(ptr %context) nounwind {
  %further_at = getelementptr %Context, ptr %context, i32 0, i32 11
  %further = load ptr, ptr %further_at
  %went_far = icmp eq ptr %further, null
  br i1 %went_far, label %drop, label %done
drop:
  %stack_at = getelementptr %Context, ptr %context, i32 0, i32 10
  %stack = load ptr, ptr %stack_at
  call void @free(ptr %stack)
  store ptr null, ptr %stack_at
  br label %done
done:
  ret void
}

; The top of a stack whose pages the system supplies only as they are touched. It is 512 MiB, or
; less if the address space is limited.
define internal ptr @prepare_stack(ptr %context, i64 %margin, ptr %place) nounwind {
start:
  %stack_at = getelementptr %Context, ptr %context, i32 0, i32 10
  %size_at = getelementptr %Context, ptr %context, i32 0, i32 23
  %kept = load ptr, ptr %stack_at
  %is_missing = icmp eq ptr %kept, null
  br i1 %is_missing, label %ask, label %ready
ask:
  %wanted = phi i64 [u0x20000000, %start], [%less, %refused]
  %new = call ptr @malloc(i64 %wanted)
  store ptr %new, ptr %stack_at
  store i64 %wanted, ptr %size_at
  %is_refused = icmp eq ptr %new, null
  br i1 %is_refused, label %refused, label %ready
refused:
  %less = lshr i64 %wanted, 2
  %is_enough = icmp ugt i64 %less, %margin
  br i1 %is_enough, label %ask, label %give_up
give_up:
  call void @esque_fail(ptr %context, ptr %place, ptr @stack_overflow, ptr null)
  unreachable
ready:
  %stack = load ptr, ptr %stack_at
  %size = load i64, ptr %size_at
  %has_room = icmp ugt i64 %size, %margin
  br i1 %has_room, label %limit, label %give_up
limit:
  %light = sub i64 %size, u0x2000000
  %near = call i64 @llvm.smax(i64 %light, i64 %margin)
  %near_limit = getelementptr i8, ptr %stack, i64 %near
  %true_limit = getelementptr i8, ptr %stack, i64 %margin
  %limit_at = getelementptr %Context, ptr %context, i32 0, i32 1
  %further_at = getelementptr %Context, ptr %context, i32 0, i32 11
  store ptr %near_limit, ptr %limit_at
  store ptr %true_limit, ptr %further_at
  %height = sub i64 %size, 4096
  %top = getelementptr i8, ptr %stack, i64 %height
  ret ptr %top
}

; Calls `function(a, b)` with the stack pointer at `top`, having noted the old one in `old`.
; The variable-sized `alloca` makes the function address its frame by the frame pointer alone.
define internal void @on_stack(ptr %top, ptr %old, ptr %function, ptr %a, ptr %b) nounwind "frame-pointer"="all" {
  %is_null = icmp eq ptr %top, null
  %size = select i1 %is_null, i64 512, i64 256
  %gap = alloca i8, i64 %size, align 16
  store volatile i8 0, ptr %gap
  %here = call ptr @llvm.stacksave()
  store ptr %here, ptr %old
  call void @llvm.stackrestore(ptr %top)
  call void %function(ptr %a, ptr %b)
  call void @llvm.stackrestore(ptr %here)
  ret void
}

; Called when the stack has passed its limit.
define void @esque_deeper(ptr %context, ptr %place) nounwind cold {
  %further_at = getelementptr %Context, ptr %context, i32 0, i32 11
  %further = load ptr, ptr %further_at
  %is_final = icmp eq ptr %further, null
  br i1 %is_final, label %overflow, label %extend
extend:
  %limit_at = getelementptr %Context, ptr %context, i32 0, i32 1
  store ptr %further, ptr %limit_at
  store ptr null, ptr %further_at
  ret void
overflow:
  call void @esque_fail(ptr %context, ptr %place, ptr @stack_overflow, ptr null)
  unreachable
}

define void @esque_out_of_memory(ptr %context, ptr %place) nounwind noreturn cold {
  call void @esque_fail(ptr %context, ptr %place, ptr @out_of_memory, ptr null)
  unreachable
}

define void @esque_leave(ptr %context, ptr %place) nounwind noreturn cold {
  %place_at = getelementptr %Context, ptr %context, i32 0, i32 17
  store ptr %place, ptr %place_at
  %exit = getelementptr %Context, ptr %context, i32 0, i32 20
  call void @_longjmp(ptr %exit, i32 1)
  unreachable
}

define i64 @esque_now() nounwind {
  %time = alloca { i64, i64 }
  call i32 @clock_gettime(i32 0, ptr %time)
  %seconds = load i64, ptr %time
  %rest_at = getelementptr i64, ptr %time, i64 1
  %rest = load i64, ptr %rest_at
  %whole = mul i64 %seconds, 1000000000
  %nanoseconds = add i64 %whole, %rest
  ret i64 %nanoseconds
}

; Called when the steps are spent. Ten times a second it calls `ask(context, &stop)`, on the
; caller's own stack.
define void @esque_pause(ptr %context) nounwind cold {
start:
  %stop = alloca i1
  %unused = alloca ptr
  store i64 u0x40000, ptr %context
  %ask_at = getelementptr %Context, ptr %context, i32 0, i32 13
  %ask = load ptr, ptr %ask_at
  %now = call i64 @esque_now()
  %asked_at = getelementptr %Context, ptr %context, i32 0, i32 15
  %asked = load i64, ptr %asked_at
  %is_first = icmp eq i64 %asked, 0
  %since = select i1 %is_first, i64 %now, i64 %asked
  store i64 %since, ptr %asked_at
  %waited = sub i64 %now, %since
  %is_time = icmp ugt i64 %waited, 100000000
  %can_ask = icmp ne ptr %ask, null
  %is_due = and i1 %is_time, %can_ask
  br i1 %is_due, label %due, label %done
due:
  store i64 %now, ptr %asked_at
  %home_at = getelementptr %Context, ptr %context, i32 0, i32 12
  %home = load ptr, ptr %home_at
  %is_home = icmp eq ptr %home, null
  br i1 %is_home, label %here, label %there
here:
  call void %ask(ptr %context, ptr %stop)
  br label %answered
there:
  call void @on_stack(ptr %home, ptr %unused, ptr %ask, ptr %context, ptr %stop)
  br label %answered
answered:
  %stops = load i1, ptr %stop
  br i1 %stops, label %leave, label %done
leave:
  call void @esque_leave(ptr %context, ptr null)
  unreachable
done:
  ret void
}
