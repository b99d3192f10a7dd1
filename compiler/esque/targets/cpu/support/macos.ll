; What differs from system to system, for macOS.

declare i64 @sysconf(i32)

@__stdoutp = external global ptr

define internal i32 @flush() nounwind {
  %stream = load ptr, ptr @__stdoutp
  %status = call i32 @fflush(ptr %stream)
  ret i32 %status
}

define internal void @prefer_huge_pages(ptr %memory, i64 %bytes) nounwind {
  ret void
}

define internal i64 @usable_cpus() nounwind {
  %online = call i64 @sysconf(i32 58) ; _SC_NPROCESSORS_ONLN
  %cpus = call i64 @llvm.smax(i64 %online, i64 1)
  ret i64 %cpus
}
