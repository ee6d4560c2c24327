/* Greedy by size: the largest block first, each into the lowest gap among the placed blocks that
 * are live with it. On real networks that comes close to the peak of live bytes. */
#include "scheduler/passes/packing.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"

/* No device has this much, and sums of offsets below it cannot overflow. */
#define LARGEST_ARENA ((size_t)1 << 60)

static int compare_sizes(const void *first, const void *second) {
    const Block *a = *(const Block *const *)first;
    const Block *b = *(const Block *const *)second;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return a < b ? -1 : 1;
}

/* `placed` is in order of offset, and stays so. */
static void place(Block *block, Block **placed, int count) {
    size_t offset = 0;
    for (int i = 0; i < count && placed[i]->offset < offset + block->bytes; i++)
        if (placed[i]->first <= block->last && block->first <= placed[i]->last)
            offset = max_size(offset, placed[i]->offset + placed[i]->bytes);
    block->offset = offset;
    int at = count;
    while (at > 0 && placed[at - 1]->offset > offset)
        at--;
    memmove(placed + at + 1, placed + at, (size_t)(count - at) * sizeof placed[0]);
    placed[at] = block;
}

size_t packing_live_peak(const Block *blocks, int count) {
    size_t peak = 0;
    for (int i = 0; i < count; i++) {
        size_t live = 0; /* the peak comes where some block begins */
        for (int j = 0; blocks[i].bytes > 0 && j < count; j++)
            if (blocks[j].first <= blocks[i].first && blocks[i].first <= blocks[j].last)
                live += blocks[j].bytes;
        peak = max_size(peak, live);
    }
    return peak;
}

Status packing_place(Block *blocks, int count, size_t *arena_bytes, Error *error) {
    Block **order = malloc(((size_t)count + 1) * sizeof order[0]);
    if (!order)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < count; i++) {
        blocks[i].offset = 0;
        order[i] = &blocks[i];
    }
    qsort(order, (size_t)count, sizeof order[0], compare_sizes);
    *arena_bytes = 0;
    /* The front of `order` becomes the list of placed blocks. */
    for (int i = 0; i < count && order[i]->bytes > 0 && *arena_bytes < LARGEST_ARENA; i++) {
        Block *block = order[i];
        place(block, order, i);
        *arena_bytes = max_size(*arena_bytes, block->offset + block->bytes);
    }
    free(order);
    if (*arena_bytes >= LARGEST_ARENA)
        return FAIL(error, STATUS_OUT_OF_MEMORY,
                    "the request needs more memory than any device has");
    return STATUS_OK;
}
