; What differs from system to system, for Linux.

declare i32 @sched_getaffinity(i32, i64, ptr)
declare i32 @madvise(ptr, i64, i32)
declare ptr @fopen(ptr, ptr)
declare i32 @fscanf(ptr, ptr, ...)
declare i32 @fclose(ptr)
declare ptr @fgets(ptr, i32, ptr)
declare i32 @sscanf(ptr, ptr, ...)
declare ptr @strstr(ptr, ptr)
declare ptr @strrchr(ptr, i32)

@reading = private constant [2 x i8] c"r\00"
@two_numbers = private constant [10 x i8] c"%lld %lld\00"
@cgroup.list = private constant [18 x i8] c"/proc/self/cgroup\00"
@cgroup.mount = private constant [15 x i8] c"/sys/fs/cgroup\00"
@cgroup.line = private constant [13 x i8] c"0::%4095[^\0A]\00"
@cgroup.old_line = private constant [21 x i8] c"%*d:%*[^:]:%4095[^\0A]\00"
@cgroup.controllers = private constant [13 x i8] c"%*d:%255[^:]\00"
@cgroup.listed = private constant [5 x i8] c",%s,\00"
@cgroup.cpu = private constant [6 x i8] c",cpu,\00"
@limit_file = private constant [13 x i8] c"%s%s/cpu.max\00"
@old_quota_file = private constant [26 x i8] c"%s/cpu%s/cpu.cfs_quota_us\00"
@old_period_file = private constant [27 x i8] c"%s/cpu%s/cpu.cfs_period_us\00"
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

define internal i64 @quota() nounwind {
  %known = load atomic i64, ptr @quota_cpus monotonic, align 8
  %is_known = icmp ne i64 %known, 0
  br i1 %is_known, label %remembered, label %read
remembered:
  ret i64 %known
read:
  %cpus = call i64 @cgroup.quota(ptr @cgroup.list, ptr @cgroup.mount)
  store atomic i64 %cpus, ptr @quota_cpus monotonic, align 8
  ret i64 %cpus
}

; `list` names the process's groups: `0::/path` in version 2, and `3:cpu,cpuacct:/path` in version 1.
define internal i64 @cgroup.quota(ptr %list, ptr %mount) nounwind {
start:
  %line = alloca [4096 x i8]
  %group = alloca [4096 x i8]
  %old_group = alloca [4096 x i8]
  %controllers = alloca [256 x i8]
  %listed = alloca [258 x i8]
  store i8 0, ptr %group
  store i8 0, ptr %old_group
  %file = call ptr @fopen(ptr %list, ptr @reading)
  %is_missing = icmp eq ptr %file, null
  br i1 %is_missing, label %done, label %read
read:
  %got = call ptr @fgets(ptr %line, i32 4096, ptr %file)
  %is_over = icmp eq ptr %got, null
  br i1 %is_over, label %close, label %parse
parse:
  call i32 (ptr, ptr, ...) @sscanf(ptr %line, ptr @cgroup.line, ptr %group)
  store i8 0, ptr %controllers
  call i32 (ptr, ptr, ...) @sscanf(ptr %line, ptr @cgroup.controllers, ptr %controllers)
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %listed, i64 258, ptr @cgroup.listed, ptr %controllers)
  %found = call ptr @strstr(ptr %listed, ptr @cgroup.cpu)
  %is_other = icmp eq ptr %found, null
  br i1 %is_other, label %read, label %keep
keep:
  call i32 (ptr, ptr, ...) @sscanf(ptr %line, ptr @cgroup.old_line, ptr %old_group)
  br label %read
close:
  call i32 @fclose(ptr %file)
  br label %done
done:
  %new = call i64 @cgroup.least(ptr %mount, ptr %group, ptr @limit_file, ptr @limit_file)
  %old = call i64 @cgroup.least(ptr %mount, ptr %old_group, ptr @old_quota_file, ptr @old_period_file)
  %cpus = call i64 @llvm.umin(i64 %new, i64 %old)
  ret i64 %cpus
}

; The least quota of a group and those above it, in CPUs, rounded up. Where there is none, the files
; are missing or hold `max` or -1, which leaves it vast. Version 2 has both numbers in one file.
define internal i64 @cgroup.least(ptr %mount, ptr %group, ptr %quota_file, ptr %period_file) nounwind {
start:
  %quota_at = alloca i64
  %period_at = alloca i64
  br label %read
read:
  %so_far = phi i64 [-1, %start], [%least, %parent]
  store i64 -1, ptr %quota_at
  store i64 100000, ptr %period_at
  call void @read_numbers(ptr %period_file, ptr %mount, ptr %group, ptr %period_at, ptr %period_at)
  call void @read_numbers(ptr %quota_file, ptr %mount, ptr %group, ptr %quota_at, ptr %period_at)
  %time = load i64, ptr %quota_at
  %period = load i64, ptr %period_at
  %less = sub i64 %time, 1
  %divisor = call i64 @llvm.umax(i64 %period, i64 2)
  %whole = udiv i64 %less, %divisor
  %cpus = add i64 %whole, 1
  %least = call i64 @llvm.umin(i64 %so_far, i64 %cpus)
  %slash = call ptr @strrchr(ptr %group, i32 47)
  %is_root = icmp eq ptr %slash, null
  br i1 %is_root, label %done, label %parent
parent:
  store i8 0, ptr %slash
  br label %read
done:
  ret i64 %least
}

define internal void @read_numbers(ptr %form, ptr %mount, ptr %group, ptr %first, ptr %second) nounwind {
  %path = alloca [4096 x i8]
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %path, i64 4096, ptr %form, ptr %mount, ptr %group)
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
