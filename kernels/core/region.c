#include "kernels/core/region.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"

#ifdef __SANITIZE_ADDRESS__
/* A block for each allocation, so that the sanitizer sees overruns. */
enum { SMALLEST_BLOCK = 0, LARGEST_BLOCK = 0 };
#else
enum { SMALLEST_BLOCK = 4096, LARGEST_BLOCK = 65536 };
#endif

enum { ALIGNMENT = 16 };

typedef struct RegionBlock {
    struct RegionBlock *next;
    size_t used;
    size_t capacity;
    alignas(ALIGNMENT) char data[];
} RegionBlock;

static RegionBlock *add_block(Region *region, size_t needed) {
    size_t usual = min_size(max_size(region->bytes, SMALLEST_BLOCK), LARGEST_BLOCK);
    size_t capacity = max_size(needed, usual);
    RegionBlock *block = malloc(sizeof *block + capacity);
    if (!block)
        return NULL;
    *block = (RegionBlock){.next = region->blocks, .capacity = capacity};
    region->blocks = block;
    region->bytes += sizeof *block + capacity;
    return block;
}

void *region_allocate(Region *region, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 4)
        return NULL;
    RegionBlock *block = region->blocks;
    if (!block || block->used + bytes > block->capacity)
        block = add_block(region, bytes);
    if (!block)
        return NULL;
    void *memory = block->data + block->used;
    block->used += align_up(bytes, ALIGNMENT);
    return memset(memory, 0, bytes);
}

void *region_copy(Region *region, const void *bytes, size_t length) {
    void *copy = region_allocate(region, length, 1);
    return copy && length > 0 ? memcpy(copy, bytes, length) : copy;
}

char *region_string(Region *region, const char *string) {
    return region_copy(region, string, strlen(string) + 1);
}

void region_destroy(Region *region) {
    for (RegionBlock *block = region->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    *region = (Region){0};
}
