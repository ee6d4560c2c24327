#include "kernels/ops/linalg/contract/nest.h"

#include "kernels/core/util.h"

enum { LEAST_TILE_SIZE = TILE_MAX_SIZE / 4, LEAST_RUN = 8 };

int64_t nest_size(const Nest *nest) {
    int64_t size = 1;
    for (int i = 0; i < nest->count; i++)
        size *= nest->loops[i].size;
    return size;
}

static void nest_insert(Nest *nest, int at, Loop loop) {
    for (int i = nest->count++; i > at; i--)
        nest->loops[i] = nest->loops[i - 1];
    nest->loops[at] = loop;
}

static Loop nest_remove(Nest *nest, int at) {
    Loop loop = nest->loops[at];
    for (nest->count--; at < nest->count; at++)
        nest->loops[at] = nest->loops[at + 1];
    return loop;
}

/* Takes the first `turns` of a loop, which divide its size, and leaves the loop over those runs. */
static Loop peel(Nest *nest, int at, int64_t turns) {
    Loop *outer = &nest->loops[at], inner = *outer;
    if (turns == outer->size)
        return nest_remove(nest, at);
    inner.size = turns;
    outer->size /= turns;
    for (int role = 0; role < ROLE_COUNT; role++)
        outer->strides[role] *= turns;
    return inner;
}

/* Of the loops from `first` on, which are at least one. */
static int fastest(const Nest *nest, int first, int role) {
    int best = first;
    for (int i = first + 1; i < nest->count; i++)
        if (nest->loops[i].strides[role] < nest->loops[best].strides[role])
            best = i;
    return best;
}

/* A factor a little above `wanted`, or else the size itself. */
static int64_t factor_near(int64_t size, int64_t wanted) {
    for (int64_t factor = wanted; factor < 4 * wanted; factor++)
        if (size % factor == 0)
            return factor;
    return size;
}

void nest_interleave(Nest *nest) {
    const int64_t block = (int64_t)STROKE_THREADS * STROKE_ITEMS;
    int64_t covered = 1;
    for (int at = 0; at < nest->count && covered < block; at++) {
        int next = covered < WARP ? at : fastest(nest, at, ROLE_A);
        int64_t wanted = divide_up(covered < WARP ? WARP : block, covered);
        nest_insert(nest, at, peel(nest, next, factor_near(nest->loops[next].size, wanted)));
        covered *= nest->loops[at].size;
    }
}

static int64_t factor_up_to(int64_t size, int64_t most) {
    int64_t factor = max_i64(min_i64(most, size), 1);
    while (factor > 1 && size % factor != 0)
        factor--;
    return factor;
}

/* In a dense tensor, the run that a tile has is the least stride outside it. */
static int64_t run_outside(const Nest *rest, int role) {
    return rest->count ? rest->loops[fastest(rest, 0, role)].strides[role] : INT64_MAX;
}

/* Lengthens the tile's run in one tensor, leaving room for the other's if it can. */
static bool extend(Nest *tile, Nest *rest, int role) {
    if (rest->count == 0)
        return false;
    int next = fastest(rest, 0, role);
    int64_t size = rest->loops[next].size, room = TILE_MAX_SIZE / nest_size(tile);
    int64_t modest = (int64_t)2 * WARP / max_i64(run_outside(rest, role), 1);
    int64_t turns = factor_up_to(size, min_i64(room, modest));
    if (turns == 1)
        turns = factor_up_to(size, room);
    if (turns > 1)
        nest_insert(tile, tile->count, peel(rest, next, turns));
    return turns > 1;
}

static void sort(Nest *nest, int role) {
    for (int at = 0; at < nest->count; at++)
        nest_insert(nest, at, nest_remove(nest, fastest(nest, at, role)));
}

bool nest_tile(Nest *nest, Stroke *stroke) {
    Nest tile = {0}, rest = *nest;
    for (bool grew = true; grew;) {
        int shorter = run_outside(&rest, ROLE_A) < run_outside(&rest, ROLE_C) ? ROLE_A : ROLE_C;
        grew = extend(&tile, &rest, shorter) || extend(&tile, &rest, ROLE_A + ROLE_C - shorter);
    }
    sort(&tile, ROLE_A);
    int64_t size = 1, reach = 0;
    for (int i = 0; i < tile.count; i++) {
        Loop *loop = &tile.loops[i];
        loop->strides[ROLE_B] = size;
        size *= loop->size;
        reach += (loop->size - 1) * max_i64(loop->strides[ROLE_A], loop->strides[ROLE_C]);
    }
    if (size < LEAST_TILE_SIZE || reach > UINT32_MAX ||
        min_i64(run_outside(&rest, ROLE_A), run_outside(&rest, ROLE_C)) < LEAST_RUN)
        return false;
    sort(&tile, ROLE_C);
    stroke->tile_loops = tile.count;
    stroke->tile_size = (int32_t)size;
    for (int i = 0; i < rest.count; i++)
        nest_insert(&tile, tile.count, rest.loops[i]);
    *nest = tile;
    return true;
}
