/* What this process may use of the machine that it runs on. */
#pragma once

#include <stddef.h>

/* The machine's memory, or the container's limit where that is lower. */
size_t host_memory_bytes(void);

/* The cores that it may run on. */
int host_core_count(void);

/* The cores that it may keep busy: fewer, under a container's CPU limit. */
int host_steady_cores(void);

/* The whole cores that the CPU limit of the cgroup in `folder` allows; INT_MAX without one. */
int host_cgroup_cores(const char *folder);
