; What differs from system to system, for Linux.

declare i32 @sched_getaffinity(i32, i64, ptr)
declare i32 @madvise(ptr, i64, i32)
declare ptr @fopen(ptr, ptr)
declare i32 @fscanf(ptr, ptr, ...)
declare i32 @fclose(ptr)

@reading = private constant [2 x i8] c"r\00"
@two_numbers = private constant [10 x i8] c"%lld %lld\00"
@limit_file = private constant [23 x i8] c"/sys/fs/cgroup/cpu.max\00"
@old_quota_file = private constant [36 x i8] c"/sys/fs/cgroup/cpu/cpu.cfs_quota_us\00"
@old_period_file = private constant [37 x i8] c"/sys/fs/cgroup/cpu/cpu.cfs_period_us\00"
@quota_cpus = internal global i64 0 ; 0 until it has been read

@stdout = external global ptr

define internal i32 @flush() nounwind {
  %stream = load ptr, ptr @stdout
  %status = call i32 @fflush(ptr %stream)
  ret i32 %status
}

; Huge pages take far fewer faults to fill.
define internal void @prefer_huge_pages(ptr %memory, i64 %bytes) nounwind {
  %is_large = icmp uge i64 %bytes, u0x400000
  br i1 %is_large, label %advise, label %done
advise:
  %past = getelementptr i8, ptr %memory, i64 65535
  %page = call ptr @llvm.ptrmask(ptr %past, i64 -65536)
  %length = sub i64 %bytes, 131072
  call i32 @madvise(ptr %page, i64 %length, i32 14) ; MADV_HUGEPAGE
  br label %done
done:
  ret void
}

; Those that the process may run on, within its control group's quota.
define internal i64 @usable_cpus() nounwind {
start:
  %set = alloca [16 x i64]
  call void @llvm.memset(ptr %set, i8 0, i64 128, i1 false)
  call i32 @sched_getaffinity(i32 0, i64 128, ptr %set)
  br label %count
count:
  %k = phi i64 [0, %start], [%next_k, %count]
  %so_far = phi i64 [0, %start], [%total, %count]
  %word_at = getelementptr i64, ptr %set, i64 %k
  %word = load i64, ptr %word_at
  %bits = call i64 @llvm.ctpop(i64 %word)
  %total = add i64 %so_far, %bits
  %next_k = add i64 %k, 1
  %is_last = icmp eq i64 %next_k, 16
  br i1 %is_last, label %counted, label %count
counted:
  %quota = call i64 @quota()
  %fewer = call i64 @llvm.umin(i64 %total, i64 %quota)
  %cpus = call i64 @llvm.umax(i64 %fewer, i64 1)
  ret i64 %cpus
}

; Rounded up. Where there is none, the files are missing or hold `max` or -1, which leaves it vast.
define internal i64 @quota() nounwind {
  %quota_at = alloca i64
  %period_at = alloca i64
  %known = load atomic i64, ptr @quota_cpus monotonic, align 8
  %is_known = icmp ne i64 %known, 0
  br i1 %is_known, label %remembered, label %read
remembered:
  ret i64 %known
read:
  store i64 -1, ptr %quota_at
  store i64 100000, ptr %period_at
  call void @read_numbers(ptr @old_quota_file, ptr %quota_at, ptr %period_at)
  call void @read_numbers(ptr @old_period_file, ptr %period_at, ptr %period_at)
  call void @read_numbers(ptr @limit_file, ptr %quota_at, ptr %period_at)
  %time = load i64, ptr %quota_at
  %period = load i64, ptr %period_at
  %less = sub i64 %time, 1
  %divisor = call i64 @llvm.umax(i64 %period, i64 2)
  %whole = udiv i64 %less, %divisor
  %cpus = add i64 %whole, 1
  store atomic i64 %cpus, ptr @quota_cpus monotonic, align 8
  ret i64 %cpus
}

define internal void @read_numbers(ptr %path, ptr %first, ptr %second) nounwind {
  %file = call ptr @fopen(ptr %path, ptr @reading)
  %is_missing = icmp eq ptr %file, null
  br i1 %is_missing, label %done, label %read
read:
  call i32 (ptr, ptr, ...) @fscanf(ptr %file, ptr @two_numbers, ptr %first, ptr %second)
  call i32 @fclose(ptr %file)
  br label %done
done:
  ret void
}
