/* A region: many small allocations that are freed together. Start from {0}. Not thread-safe. */
#pragma once

#include <stddef.h>

typedef struct Region {
    struct RegionBlock *blocks;
    size_t bytes; /* all that it holds */
} Region;

/* Zeroed and 16-byte aligned. NULL only when memory is short; a count of 0 is fine. */
void *region_allocate(Region *region, size_t count, size_t size);
void *region_copy(Region *region, const void *bytes, size_t length);
char *region_string(Region *region, const char *string);
void region_destroy(Region *region);

#define REGION_NEW(region, type, count) ((type *)region_allocate(region, count, sizeof(type)))
