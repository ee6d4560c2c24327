#include "kernels/core/buffer.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/queue.h>

#include "kernels/core/host.h"
#include "kernels/core/util.h"

enum { HOST_ALIGNMENT = 64, MOST_IDLE_BUFFERS = 256, MISSED_SIZES = 8, MISSES_TO_STOCK = 3 };

#define POOLED_FROM (128 * KIB)
#define HUGE_PAGE (2 * MIB)

struct Buffer {
    atomic_int references;
    void *data;
    size_t bytes;
    BufferPool *pool; /* without one, the data follows the struct */
    int64_t idle_since;
    TAILQ_ENTRY(Buffer) link;
};

TAILQ_HEAD(BufferList, Buffer);

typedef struct Missed {
    size_t bytes;
    int count;
} Missed;

struct BufferPool {
    BufferSource source;
    size_t limit;
    size_t keep;
    pthread_mutex_t lock;
    BufferPoolUse use;
    int idle_count;
    struct BufferList idle; /* the last used first */
    Missed missed[MISSED_SIZES];
    unsigned next_missed; /* the entry that a new size replaces */
};

/* Sizes round up by at most an eighth, so that nearby ones share blocks. */
size_t buffer_pool_block_bytes(size_t bytes) {
    size_t step = 256;
    while (step * 16 <= bytes && step < 16 * MIB)
        step *= 2;
    return align_up(max_size(bytes, 1), step);
}

static void start_pool(BufferPool *pool, BufferSource source, size_t limit, size_t keep) {
    *pool = (BufferPool){.source = source, .limit = limit, .keep = keep};
    pthread_mutex_init(&pool->lock, NULL);
    TAILQ_INIT(&pool->idle);
}

BufferPool *buffer_pool_create(BufferSource source, size_t limit, size_t keep) {
    BufferPool *pool = malloc(sizeof *pool);
    if (pool)
        start_pool(pool, source, limit, keep);
    return pool;
}

static void unlink_idle(BufferPool *pool, Buffer *buffer) {
    TAILQ_REMOVE(&pool->idle, buffer, link);
    pool->idle_count--;
    pool->use.kept -= buffer->bytes;
}

/* Frees idle blocks, oldest first, while the pool is over a bound or they predate `before`. The
 * source is called with no lock held, since it may be slow. */
static void shrink(BufferPool *pool, int64_t before) {
    for (;;) {
        pthread_mutex_lock(&pool->lock);
        Buffer *oldest = TAILQ_LAST(&pool->idle, BufferList);
        bool over = pool->use.kept > pool->keep || pool->idle_count > MOST_IDLE_BUFFERS ||
                    pool->use.kept + pool->use.in_use > pool->limit;
        bool goes = oldest && (over || oldest->idle_since <= before);
        if (goes)
            unlink_idle(pool, oldest);
        pthread_mutex_unlock(&pool->lock);
        if (!goes)
            return;
        pool->source.release(pool->source.context, oldest->data, oldest->bytes);
        free(oldest);
    }
}

void buffer_pool_trim(BufferPool *pool, long long idle_ns) {
    if (pool)
        shrink(pool, clock_ns() - idle_ns);
}

void buffer_pool_destroy(BufferPool *pool) {
    if (!pool)
        return;
    shrink(pool, INT64_MAX);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

static Buffer *unlink_of_size(BufferPool *pool, size_t bytes) {
    Buffer *buffer = TAILQ_FIRST(&pool->idle);
    while (buffer && buffer->bytes != bytes)
        buffer = TAILQ_NEXT(buffer, link);
    if (buffer)
        unlink_idle(pool, buffer);
    return buffer;
}

/* Counts `bytes` as in use, if the limit allows, and finds an idle block of that size if any. */
static bool reserve(BufferPool *pool, size_t bytes, Buffer **found) {
    pthread_mutex_lock(&pool->lock);
    bool fits = bytes <= pool->limit - pool->use.in_use;
    if (fits) {
        pool->use.in_use += bytes;
        *found = unlink_of_size(pool, bytes);
    }
    pthread_mutex_unlock(&pool->lock);
    return fits;
}

static Buffer *allocate_block(BufferPool *pool, size_t bytes) {
    Buffer *buffer = malloc(sizeof *buffer);
    if (!buffer)
        return NULL;
    shrink(pool, INT64_MIN);
    void *data = pool->source.allocate(pool->source.context, bytes);
    if (!data) {
        shrink(pool, INT64_MAX);
        data = pool->source.allocate(pool->source.context, bytes);
    }
    if (!data) {
        free(buffer);
        return NULL;
    }
    *buffer = (Buffer){.data = data, .bytes = bytes, .pool = pool};
    return buffer;
}

static void unreserve(BufferPool *pool, size_t bytes) {
    pthread_mutex_lock(&pool->lock);
    pool->use.in_use -= bytes;
    pthread_mutex_unlock(&pool->lock);
}

Buffer *buffer_pool_take(BufferPool *pool, size_t bytes) {
    Buffer *buffer = NULL;
    if (bytes > pool->limit)
        return NULL;
    bytes = buffer_pool_block_bytes(bytes);
    if (!reserve(pool, bytes, &buffer))
        return NULL;
    if (!buffer)
        buffer = allocate_block(pool, bytes);
    if (buffer)
        atomic_store(&buffer->references, 1);
    else
        unreserve(pool, bytes);
    return buffer;
}

static void note_miss(BufferPool *pool, size_t bytes) {
    for (int i = 0; i < MISSED_SIZES; i++) {
        if (pool->missed[i].bytes == bytes) {
            pool->missed[i].count += pool->missed[i].count < MISSES_TO_STOCK;
            return;
        }
    }
    pool->missed[pool->next_missed++ % MISSED_SIZES] = (Missed){bytes, 1};
}

Buffer *buffer_pool_take_idle(BufferPool *pool, size_t bytes) {
    if (!pool || bytes > pool->limit)
        return NULL;
    bytes = buffer_pool_block_bytes(bytes);
    pthread_mutex_lock(&pool->lock);
    Buffer *buffer = unlink_of_size(pool, bytes);
    if (buffer) {
        pool->use.in_use += bytes;
        atomic_store(&buffer->references, 1);
    } else {
        note_miss(pool, bytes);
    }
    pthread_mutex_unlock(&pool->lock);
    return buffer;
}

static void give_back(BufferPool *pool, Buffer *buffer) {
    buffer->idle_since = clock_ns();
    pthread_mutex_lock(&pool->lock);
    pool->use.in_use -= buffer->bytes;
    pool->use.kept += buffer->bytes;
    pool->idle_count++;
    TAILQ_INSERT_HEAD(&pool->idle, buffer, link);
    pthread_mutex_unlock(&pool->lock);
    shrink(pool, INT64_MIN);
}

/* Returns the bytes that it has counted as in use; 0 if no block is due, or none fits. */
static size_t reserve_missed(BufferPool *pool, Missed *missed) {
    size_t bytes = 0;
    pthread_mutex_lock(&pool->lock);
    if (missed->count == MISSES_TO_STOCK) {
        if (pool->use.in_use + pool->use.kept + missed->bytes <= pool->limit)
            bytes = missed->bytes;
        pool->use.in_use += bytes;
        *missed = (Missed){0};
    }
    pthread_mutex_unlock(&pool->lock);
    return bytes;
}

void buffer_pool_stock(BufferPool *pool) {
    for (int i = 0; pool && i < MISSED_SIZES; i++) {
        size_t bytes = reserve_missed(pool, &pool->missed[i]);
        if (bytes == 0)
            continue;
        Buffer *buffer = allocate_block(pool, bytes);
        if (buffer)
            give_back(pool, buffer);
        else
            unreserve(pool, bytes);
    }
}

BufferPoolUse buffer_pool_use(BufferPool *pool) {
    pthread_mutex_lock(&pool->lock);
    BufferPoolUse use = pool->use;
    pthread_mutex_unlock(&pool->lock);
    return use;
}

static void *map_pages(void *context, size_t bytes) {
    (void)context;
    void *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return NULL;
    if (bytes >= 2 * HUGE_PAGE)
        madvise(data, bytes, MADV_HUGEPAGE);
    return data;
}

static void unmap_pages(void *context, void *data, size_t bytes) {
    (void)context;
    munmap(data, bytes);
}

/* Not allocated, so that setting it up cannot fail. */
static BufferPool host_pool;

static void start_host_pool(void) {
    size_t memory = host_memory_bytes();
    BufferSource pages = {map_pages, unmap_pages, NULL};
    start_pool(&host_pool, pages, memory / 2, min_size(memory / 8, 2 * GIB));
}

static BufferPool *get_host_pool(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_host_pool);
    return &host_pool;
}

void buffer_trim_host(long long idle_ns) {
    buffer_pool_trim(get_host_pool(), idle_ns);
}

static Buffer *create_small(size_t bytes) {
    Buffer *buffer = malloc(sizeof *buffer + HOST_ALIGNMENT + bytes);
    if (!buffer)
        return NULL;
    char *after = (char *)(buffer + 1);
    char *data = after + (HOST_ALIGNMENT - (uintptr_t)after % HOST_ALIGNMENT);
    *buffer = (Buffer){.references = 1, .data = data, .bytes = bytes};
    return buffer;
}

static _Thread_local BufferPool *preferred_pool;

void buffer_prefer_pool(BufferPool *pool) {
    preferred_pool = pool;
}

bool buffer_is_from(const Buffer *buffer, const BufferPool *pool) {
    return buffer && pool && buffer->pool == pool;
}

bool buffer_holds(const Buffer *buffer, const void *address) {
    return (uintptr_t)address - (uintptr_t)buffer->data < buffer->bytes;
}

Status buffer_create(size_t bytes, Buffer **buffer, Error *error) {
    if (preferred_pool && bytes >= MIB && (*buffer = buffer_pool_take(preferred_pool, bytes)))
        return STATUS_OK;
    if (bytes < POOLED_FROM)
        *buffer = create_small(bytes);
    else
        *buffer = buffer_pool_take(get_host_pool(), bytes);
    if (!*buffer)
        return FAIL(error, STATUS_OUT_OF_MEMORY,
                    "the server has no %zu bytes of host memory to spare; send or ask for less at "
                    "once, or give it more",
                    bytes);
    return STATUS_OK;
}

void *buffer_data(const Buffer *buffer) {
    return buffer->data;
}

Buffer *buffer_retain(Buffer *buffer) {
    if (buffer)
        atomic_fetch_add(&buffer->references, 1);
    return buffer;
}

void buffer_release(Buffer *buffer) {
    if (!buffer || atomic_fetch_sub(&buffer->references, 1) > 1)
        return;
    if (buffer->pool)
        give_back(buffer->pool, buffer);
    else
        free(buffer);
}
