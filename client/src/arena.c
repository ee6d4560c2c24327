/* A list of blocks: small allocations share the first, and a large one gets its own. */
#include "client/src/arena.h"

#include <stdalign.h>
#include <stdlib.h>

#include "tensorpost.h"

enum { SHARED_BYTES = 16384 };

typedef struct Block {
    struct Block *next;
    size_t capacity;
    size_t used;
    alignas(TP_ALIGNMENT) char data[];
} Block;

void *arena_allocate(Arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        return NULL;
    bytes = (bytes + TP_ALIGNMENT - 1) / TP_ALIGNMENT * TP_ALIGNMENT;

    Block *block = arena->blocks;
    if (!block || block->capacity - block->used < bytes) {
        size_t capacity = bytes > SHARED_BYTES ? bytes : SHARED_BYTES;
        block = aligned_alloc(TP_ALIGNMENT, sizeof *block + capacity);
        if (!block)
            return NULL;
        *block = (Block){.next = arena->blocks, .capacity = capacity};
        arena->blocks = block;
    }
    block->used += bytes;
    return block->data + block->used - bytes;
}

void arena_destroy(Arena *arena) {
    while (arena->blocks) {
        Block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
}
