/* Greedy by size: the largest block first, each into the lowest gap among the placed blocks that
 * are live with it. On real networks that comes close to the peak of live bytes. It takes
 * quadratic time, so in a huge plan the smaller blocks share slots above those instead. */
#include "scheduler/passes/packing.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"

/* No device has this much, and sums of offsets below it cannot overflow. */
#define LARGEST_ARENA ((size_t)1 << 60)

enum { MOST_PLACED_GREEDILY = 8192 };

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

static int compare_firsts(const void *first, const void *second) {
    const Block *a = *(const Block *const *)first;
    const Block *b = *(const Block *const *)second;
    return a->first != b->first ? (a->first > b->first) - (a->first < b->first) : (a > b) - (a < b);
}

static int compare_lasts(const void *first, const void *second) {
    const Block *a = *(const Block *const *)first;
    const Block *b = *(const Block *const *)second;
    return a->last != b->last ? (a->last > b->last) - (a->last < b->last) : (a > b) - (a < b);
}

/* Sorts `blocks` by when they begin, and fills `ending` with them by when they end. */
static void sort_by_time(Block **blocks, Block **ending, int count) {
    memcpy(ending, blocks, (size_t)count * sizeof blocks[0]);
    qsort(blocks, (size_t)count, sizeof blocks[0], compare_firsts);
    qsort(ending, (size_t)count, sizeof ending[0], compare_lasts);
}

/* For blocks of about one size, the largest first: each takes the slot of one that has ended, or
 * else a new one at the arena's end. */
static void share_slots(Block **blocks, Block **ending, int count, size_t *arena_bytes) {
    size_t slot_bytes = blocks[0]->bytes;
    sort_by_time(blocks, ending, count);
    for (int i = 0, reused = 0; i < count && *arena_bytes < LARGEST_ARENA; i++) {
        if (ending[reused]->last < blocks[i]->first) {
            blocks[i]->offset = ending[reused++]->offset;
        } else {
            blocks[i]->offset = *arena_bytes;
            *arena_bytes += slot_bytes;
        }
    }
}

/* `order` is by size, and its front becomes the list of placed blocks. */
static size_t place_all(Block **order, Block **scratch, int count) {
    size_t arena_bytes = 0;
    int done = 0;
    for (; done < count && done < MOST_PLACED_GREEDILY && arena_bytes < LARGEST_ARENA; done++) {
        Block *block = order[done];
        place(block, order, done);
        arena_bytes = max_size(arena_bytes, block->offset + block->bytes);
    }
    for (int end = done; done < count; done = end) {
        while (end < count && order[end]->bytes > order[done]->bytes / 2)
            end++;
        share_slots(order + done, scratch, end - done, &arena_bytes);
    }
    return arena_bytes;
}

/* The peak comes where some block begins. */
static size_t live_peak(Block **blocks, Block **ending, int count) {
    sort_by_time(blocks, ending, count);
    size_t live = 0, peak = 0;
    for (int i = 0, ended = 0; i < count; i++) {
        while (ending[ended]->last < blocks[i]->first)
            live -= ending[ended++]->bytes;
        live += blocks[i]->bytes;
        peak = max_size(peak, live);
    }
    return peak;
}

Status packing_place(Block *blocks, int count, Packing *packing, Error *error) {
    Block **order = malloc((2 * (size_t)count + 1) * sizeof order[0]);
    if (!order)
        return FAIL_NO_MEMORY(error);
    int used = 0;
    for (int i = 0; i < count; i++) {
        blocks[i].offset = 0;
        if (blocks[i].bytes > 0)
            order[used++] = &blocks[i];
    }
    qsort(order, (size_t)used, sizeof order[0], compare_sizes);
    packing->arena_bytes = place_all(order, order + count, used);
    packing->live_bytes = live_peak(order, order + count, used);
    free(order);
    if (packing->arena_bytes >= LARGEST_ARENA)
        return FAIL(error, STATUS_OUT_OF_MEMORY,
                    "the request needs more memory than any device has");
    return STATUS_OK;
}
