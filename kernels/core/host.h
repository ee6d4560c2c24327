/* What this process may use of the machine that it runs on. */
#pragma once

#include <stddef.h>

/* The machine's memory, or the container's limit where that is lower. */
size_t host_memory_bytes(void);

/* The cores that it may run on. */
int host_core_count(void);
