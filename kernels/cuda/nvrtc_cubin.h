/* Compiling generated source to machine code, with a cache on disk. Needs no GPU. Any number of
 * threads and processes may share a cache. */
#pragma once

#include "kernels/core/disk_cache.h"

#define NVRTC_SHELF "kernels"

/* Stands for the source, the architecture, NVRTC's version and its options. */
CacheKey nvrtc_key(const char *source, int architecture);

/* Appends to `cubin`, an empty Text that the caller destroys. `architecture` is 90 for sm_90. */
Status nvrtc_compile(const char *source, int architecture, Text *cubin, Error *error);

/* The same through the cache under `cache_dir`, which may be NULL. A cache that cannot be read or
 * written only costs time. */
Status nvrtc_cubin(const char *cache_dir, const char *source, int architecture, Text *cubin,
                   Error *error);

/* Compiles a trifle, so that no request waits for the compiler to be read from disk and set up. */
void nvrtc_warm_up(int architecture);
