#include "posix.c"

static void *system_allocate(size_t bytes) { return allocate_aligned(bytes); }

static int64_t system_cpus(void) {
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 1 ? online : 1;
}
