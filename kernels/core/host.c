#include "kernels/core/host.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernels/core/util.h"

/* SIZE_MAX where the file is missing or says "max". */
static size_t read_limit(const char *path) {
    FILE *file = fopen(path, "re");
    if (!file)
        return SIZE_MAX;
    char line[32];
    size_t limit = fgets(line, sizeof line, file) ? strtoull(line, NULL, 10) : 0;
    fclose(file);
    return limit > 0 ? limit : SIZE_MAX;
}

size_t host_memory_bytes(void) {
    size_t physical = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    size_t limit = min_size(read_limit("/sys/fs/cgroup/memory.max"),
                            read_limit("/sys/fs/cgroup/memory/memory.limit_in_bytes"));
    return min_size(physical, limit);
}

int host_core_count(void) {
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) == 0)
        return CPU_COUNT(&cores);
    return (int)max_i64(sysconf(_SC_NPROCESSORS_ONLN), 1);
}

bool host_has_spare_cores(void) {
    return host_core_count() >= 4;
}
