// Linux, with either glibc or musl.

#define _GNU_SOURCE

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "posix.c"

enum { LARGEST_PAGE = 64 << 10, PATH_BYTES = 4096 };

static void *system_allocate(size_t bytes) {
    char *memory = allocate_aligned(bytes);
    if (memory && bytes >= 4 << 20) { // huge pages take far fewer faults to fill
        madvise(__builtin_align_up(memory, LARGEST_PAGE), bytes - 2 * LARGEST_PAGE, MADV_HUGEPAGE);
    }
    return memory;
}

// Reads up to two numbers from a group's file. What is missing, or is `max`, is left as it was.
COLD static void read_numbers(
    const char *format, const char *mount, const char *group, long long *first, long long *second
) {
    char path[PATH_BYTES];
    snprintf(path, sizeof path, format, mount, group);
    FILE *file = fopen(path, "r");
    if (!file) return;
    fscanf(file, "%lld %lld", first, second);
    fclose(file);
}

// Lowers `cpus` to the quota of a group and those above it, rounded up.
COLD static int64_t limit_to_group(
    int64_t cpus, const char *mount, char *group, int version
) {
    for (;;) {
        long long quota = -1, period = 100000, unused; // microseconds of CPU time in each period
        if (version == 1) {
            read_numbers("%s/cpu%s/cpu.cfs_quota_us", mount, group, &quota, &unused);
            read_numbers("%s/cpu%s/cpu.cfs_period_us", mount, group, &period, &unused);
        } else {
            read_numbers("%s%s/cpu.max", mount, group, &quota, &period);
        }
        if (quota > 0 && period > 0 && (quota - 1) / period < cpus) cpus = (quota - 1) / period + 1;
        char *slash = strrchr(group, '/');
        if (!slash) return cpus;
        *slash = '\0';
    }
}

// How many CPUs the process's control groups allow it. The file `list` names the groups: `0::/path`
// in version 2, and `3:cpu,cpuacct:/path` in version 1.
COLD int64_t esque_cpu_quota(const char *list, const char *mount) {
    char line[PATH_BYTES], group[PATH_BYTES], old_group[PATH_BYTES];
    group[0] = old_group[0] = '\0';
    FILE *file = fopen(list, "r");
    while (file && fgets(line, sizeof line, file)) {
        char controllers[256] = "", listed[258];
        sscanf(line, "0::%4095[^\n]", group);
        sscanf(line, "%*d:%255[^:]", controllers);
        snprintf(listed, sizeof listed, ",%s,", controllers);
        if (strstr(listed, ",cpu,")) sscanf(line, "%*d:%*[^:]:%4095[^\n]", old_group);
    }
    if (file) fclose(file);
    return limit_to_group(limit_to_group(INT64_MAX, mount, group, 2), mount, old_group, 1);
}

// Those that the process may run on, within its quota.
static int64_t system_cpus(void) {
    static _Atomic int64_t known_quota;
    if (!known_quota) known_quota = esque_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    cpu_set_t allowed;
    int64_t cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    return cpus < known_quota ? cpus : known_quota;
}
