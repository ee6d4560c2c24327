/* Compiling generated source to machine code, with a cache on disk. Needs no GPU. Any number of
 * threads and processes may share a cache. */
#pragma once

#include <stdint.h>

#include "kernels/core/text.h"

/* Stands for the source, the architecture, NVRTC's version and its options. */
typedef struct CubinKey {
    uint64_t halves[2];
} CubinKey;

CubinKey nvrtc_key(const char *source, int architecture);

/* Appends to `cubin`, an empty Text that the caller destroys. `architecture` is 90 for sm_90. */
Status nvrtc_compile(const char *source, int architecture, Text *cubin, Error *error);

/* The same through the cache under `cache_dir`, which may be NULL. A cache that cannot be read or
 * written only costs time. */
Status nvrtc_cubin(const char *cache_dir, const char *source, int architecture, Text *cubin,
                   Error *error);

/* The cache itself. Reading gives false, and no bytes, for a missing or damaged entry. Writing
 * removes the entries that were used longest ago once all take more than `limit` bytes. */
bool nvrtc_disk_read(const char *cache_dir, CubinKey key, Text *cubin);
void nvrtc_disk_write(const char *cache_dir, CubinKey key, const Text *cubin, size_t limit);
