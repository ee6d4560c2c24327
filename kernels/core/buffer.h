/* Reference-counted memory, and pools that keep freed blocks for reuse. Fresh pages are several
 * times slower to fill than reused ones, and freeing device memory stalls the device.
 * Everything here is thread-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "kernels/core/error.h"

typedef struct Buffer Buffer;
typedef struct BufferPool BufferPool;

/* Host memory, 64-byte aligned and not cleared. Large sizes are pooled. */
Status buffer_create(size_t bytes, Buffer **buffer, Error *error);

void *buffer_data(const Buffer *buffer);
Buffer *buffer_retain(Buffer *buffer); /* NULL is fine, here and below */
void buffer_release(Buffer *buffer);

/* Gives back the pooled host memory that nothing has used for `idle_ns`. */
void buffer_trim_host(long long idle_ns);

typedef struct BufferSource {
    void *(*allocate)(void *context, size_t bytes); /* NULL when it cannot */
    void (*release)(void *context, void *data, size_t bytes);
    void *context;
} BufferSource;

typedef struct BufferPoolUse {
    size_t in_use;
    size_t kept;
} BufferPoolUse;

/* Holds at most `limit` bytes, of which at most `keep` are idle. NULL when memory is short. */
BufferPool *buffer_pool_create(BufferSource source, size_t limit, size_t keep);

/* Every buffer must have been released. */
void buffer_pool_destroy(BufferPool *pool);

/* NULL when the bytes cannot be had, even after giving back all that is idle. */
Buffer *buffer_pool_take(BufferPool *pool, size_t bytes);

/* For a caller who can do without, and must not wait for the source: a block that is idle, or NULL.
 * `pool` may be NULL. */
Buffer *buffer_pool_take_idle(BufferPool *pool, size_t bytes);

/* Adds an idle block of each size that such callers keep missing, where it displaces none. */
void buffer_pool_stock(BufferPool *pool); /* NULL is fine */

/* What a buffer of this size counts against the limit. */
size_t buffer_pool_block_bytes(size_t bytes);

/* Until it is called again with NULL, this thread's buffer_create tries `pool` first for a mebibyte
 * or more. The host must be able to reach that memory. */
void buffer_prefer_pool(BufferPool *pool);

bool buffer_is_from(const Buffer *buffer, const BufferPool *pool); /* false if either is NULL */
bool buffer_holds(const Buffer *buffer, const void *address);

void buffer_pool_trim(BufferPool *pool, long long idle_ns); /* NULL is fine */
BufferPoolUse buffer_pool_use(BufferPool *pool);
