#include "kernels/core/host.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernels/core/util.h"

#define CGROUP "/sys/fs/cgroup"

/* The file's first or second number. SIZE_MAX where it is missing, "max" or -1. */
static size_t read_limit(const char *folder, const char *name, int place) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return SIZE_MAX;
    char line[64];
    char *at = fgets(line, sizeof line, file);
    fclose(file);
    size_t limit = 0;
    for (int i = 0; at && i <= place; i++)
        limit = strtoull(at, &at, 10);
    return limit > 0 ? limit : SIZE_MAX;
}

size_t host_memory_bytes(void) {
    size_t physical = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    size_t limit = min_size(read_limit(CGROUP, "memory.max", 0),
                            read_limit(CGROUP, "memory/memory.limit_in_bytes", 0));
    return min_size(physical, limit);
}

int host_core_count(void) {
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) == 0)
        return CPU_COUNT(&cores);
    return (int)max_i64(sysconf(_SC_NPROCESSORS_ONLN), 1);
}

int host_cgroup_cores(const char *folder) {
    size_t quota = read_limit(folder, "cpu.max", 0);
    size_t period = read_limit(folder, "cpu.max", 1);
    if (quota == SIZE_MAX) {
        quota = read_limit(folder, "cpu/cpu.cfs_quota_us", 0);
        period = read_limit(folder, "cpu/cpu.cfs_period_us", 0);
    }
    if (quota == SIZE_MAX || period == SIZE_MAX)
        return INT_MAX;
    return (int)min_size(max_size(quota / period, 1), INT_MAX);
}

int host_steady_cores(void) {
    return (int)min_i64(host_core_count(), host_cgroup_cores(CGROUP));
}
