/* What is worth keeping across restarts but can always be made again: compiled kernels, tunings.
 * Each kind has a shelf, which is a folder under the cache's. Any number of threads and processes
 * may share a cache, and one that cannot be read or written only costs time. */
#pragma once

#include <stdint.h>

#include "kernels/core/text.h"

typedef struct CacheKey {
    uint64_t halves[2];
} CacheKey;

CacheKey disk_cache_key(const void *bytes, size_t length, uint64_t seed);

/* Fills `content`, an empty Text. False, and no bytes, for a missing or damaged entry. */
bool disk_cache_read(const char *cache_dir, const char *shelf, CacheKey key, Text *content);

/* Removes the shelf's entries that were used longest ago once all take more than `limit` bytes, or
 * there are more than 8,192. */
void disk_cache_write(const char *cache_dir, const char *shelf, CacheKey key, const Text *content,
                      size_t limit);
