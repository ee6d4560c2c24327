/* Copying into memory that is too large to stay in the cache. */
#pragma once

#include <stddef.h>

/* As memcpy, but where the processor can, it does not first read each line that it overwrites. */
void cold_copy(char *target, const char *source, size_t bytes);
