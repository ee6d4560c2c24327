/* What this process may use of the machine that it runs on. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The machine's memory, or the container's limit where that is lower. */
size_t host_memory_bytes(void);

/* The cores that it may run on. */
int host_core_count(void);

/* Whether a thread may wait by spinning without taking a core that another needs. */
bool host_has_spare_cores(void);
