/* The arithmetic of t-SNE that the CPU and the GPU share. */
#pragma once

#include <float.h>
#include <math.h>
#include <stdbool.h>

#include "kernels/ops/learn/tsne/layout.h"

#ifdef __CUDACC__
#define TSNE_INLINE static __device__ __forceinline__
#else
#define TSNE_INLINE static inline
#endif

TSNE_INLINE double tsne_element(const void *x, bool is_double, int64_t at) {
    return is_double ? ((const double *)x)[at] : ((const float *)x)[at];
}

/* Half of an element, less half the median of three in its column: a centre that one outlier
 * cannot drag away from the data, as it would the mean. Halving keeps the difference finite. */
TSNE_INLINE double tsne_centred(const TsneTiles *tiles, const void *x, bool is_double, int64_t row,
                                int64_t column) {
    int64_t columns = tiles->columns;
    double a = tsne_element(x, is_double, column);
    double b = tsne_element(x, is_double, tiles->rows / 2 * columns + column);
    double c = tsne_element(x, is_double, (tiles->rows - 1) * columns + column);
    double median = fmax(fmin(a, b), fmin(fmax(a, b), c));
    return tsne_element(x, is_double, row * columns + column) / 2 - median / 2;
}

/* Element `at` of the tiles, given the largest centred magnitude. That is brought to about 2^40,
 * which leaves FP32 most of its range below for data that is small beside an outlier. */
TSNE_INLINE float tsne_tiled(const TsneTiles *tiles, const void *x, bool is_double, double largest,
                             int64_t at) {
    int64_t line = at / TSNE_TILE_ROWS;
    int64_t row = line / tiles->columns * TSNE_TILE_ROWS + at % TSNE_TILE_ROWS;
    if (row >= tiles->rows)
        return INFINITY;
    int exponent = 0;
    (void)frexp(largest, &exponent);
    double centred = tsne_centred(tiles, x, is_double, row, line % tiles->columns);
    return (float)ldexp(centred, 40 - exponent);
}

/* The tile that the rows of tile `own` search at their turn number `turn`. Going outwards on both
 * sides finds near rows early where the data is sorted, and spreads ties over the rows. */
TSNE_INLINE int tsne_tile_at_turn(int own, int turn, int count) {
    int away = (turn + 1) / 2;
    return (turn % 2 ? own + away : own + count - away) % count;
}

/* Shifts and scales squared distances to start at 0 and average 1, which changes no affinity, and
 * lets the search for a width begin near its answer whatever the data's units. */
TSNE_INLINE void tsne_normalise_distances(TsneEdge *edges, int count) {
    float least = INFINITY;
    for (int i = 0; i < count; i++)
        least = fminf(least, edges[i].value);
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += edges[i].value - least;
    double scale = sum > 0 ? count / sum : 0;
    for (int i = 0; i < count; i++)
        edges[i].value = (float)((edges[i].value - least) * scale);
}

/* Turns the squared distances to one row's neighbours into Gaussian affinities that sum to
 * `total`, with the width at which their entropy is `entropy`. */
TSNE_INLINE void tsne_calibrate(TsneEdge *edges, int count, double entropy, double total) {
    enum { MOST_STEPS = 100 };
    tsne_normalise_distances(edges, count);
    float sharpness = 1, low = 0, high = INFINITY;
    double sum = 0;
    for (int step = 1;; step++) {
        double moment = sum = 0;
        for (int i = 0; i < count; i++) {
            float weight = expf(-sharpness * edges[i].value);
            sum += weight;
            moment += weight * edges[i].value;
        }
        double excess = log(sum) + sharpness * moment / sum - entropy;
        if (fabs(excess) <= 1e-5 || step == MOST_STEPS)
            break;
        if (excess > 0)
            low = sharpness;
        else
            high = sharpness;
        sharpness = high == INFINITY ? 2 * low : (low + high) / 2;
    }
    for (int i = 0; i < count; i++)
        edges[i].value = (float)(expf(-sharpness * edges[i].value) * total / sum);
}

/* Student's t, with one degree of freedom in the plane and two in space. */
TSNE_INLINE float tsne_similarity(float squared_distance, int space) {
    float base = 1 + (space == 2 ? squared_distance : squared_distance / 2);
#ifdef __CUDA_ARCH__
    /* One instruction each, since the base cannot be subnormal. */
    float inverse, root;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(base));
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(base));
#else
    float inverse = 1 / base, root = space == 2 ? 0 : 1 / sqrtf(base);
#endif
    return space == 2 ? inverse : root * root * root;
}

/* An edge's part of TsneTotals.mismatch. */
TSNE_INLINE float tsne_mismatch(float affinity, float similarity) {
    return affinity * logf(fmaxf(affinity, FLT_MIN) / fmaxf(similarity, FLT_MIN));
}

/* How many points a cell holds; 0 past the end of its level. */
TSNE_INLINE float tsne_mass(const TsneTree *tree, int level, int index) {
    int64_t full = (int64_t)1 << (TSNE_FANOUT_BITS * level);
    int64_t left = tree->count[0] - index * full;
    return (float)(int)(left < 0 ? 0 : left < full ? left : full);
}

/* The squared distance within which a cell is too coarse to stand for its points. `angle` is as
 * for a square's side, so it is the diagonal that counts here. The similarity is flat near 0, so a
 * small enough cell serves at any distance, which keeps dense clusters cheap. */
TSNE_INLINE float tsne_reach(float radius, float angle) {
    return radius * radius * (2 / (angle * angle)) - 0.25F;
}

TSNE_INLINE void tsne_fit_leaf(const TsneMap *map, int place) {
    const float *point = map->points + (int64_t)map->tree.order[place] * map->stride;
    TsneCell leaf = {{point[0], point[1], map->space == 3 ? point[2] : 0}, 0};
    map->tree.cells[place] = leaf;
}

/* Fits a cell to its children. Missing ones repeat the first, so that all can be read at once. */
TSNE_INLINE void tsne_fit_cell(const TsneTree *tree, int level, int index) {
    TsneCell children[TSNE_FANOUT], cell = {{0, 0, 0}, 0};
    const TsneCell *below = tree->cells + tree->first[level - 1];
    float share = 1 / tsne_mass(tree, level, index);
    for (int i = 0; i < TSNE_FANOUT; i++) {
        float mass = tsne_mass(tree, level - 1, index * TSNE_FANOUT + i);
        children[i] = below[index * TSNE_FANOUT + (mass > 0 ? i : 0)];
        for (int axis = 0; axis < 3; axis++)
            cell.centre[axis] += mass * share * children[i].centre[axis];
    }
    for (int i = 0; i < TSNE_FANOUT; i++) {
        float squared = 0;
        for (int axis = 0; axis < 3; axis++) {
            float gap = children[i].centre[axis] - cell.centre[axis];
            squared += gap * gap;
        }
        cell.radius = fmaxf(cell.radius, sqrtf(squared) + children[i].radius);
    }
    tree->cells[tree->first[level] + index] = cell;
}

enum { TSNE_KEY_BITS = 30 };

/* The distance along a Hilbert curve to a point of a grid, by Skilling's transform. */
TSNE_INLINE uint32_t tsne_hilbert(uint32_t grid[3], int axes) {
    int bits = TSNE_KEY_BITS / axes;
    for (uint32_t bit = 1U << (bits - 1); bit > 1; bit >>= 1) {
        for (int axis = 0; axis < axes; axis++) {
            uint32_t swapped = grid[axis] & bit ? 0 : (grid[0] ^ grid[axis]) & (bit - 1);
            grid[0] ^= grid[axis] & bit ? bit - 1 : swapped;
            grid[axis] ^= swapped;
        }
    }
    uint32_t key = 0, parity = 0;
    for (int bit = bits - 1; bit >= 0; bit--) {
        for (int axis = 0; axis < axes; axis++) {
            parity ^= grid[axis] >> bit & 1;
            key = key << 1 | parity;
        }
    }
    return key;
}

/* Where a row belongs in the tree's order. The root must be fitted. */
TSNE_INLINE uint32_t tsne_curve_key(const TsneMap *map, int row) {
    TsneCell root = map->tree.cells[map->tree.first[map->tree.root]];
    float side = (float)(1 << (TSNE_KEY_BITS / map->components));
    uint32_t grid[3] = {0, 0, 0};
    for (int axis = 0; axis < map->components; axis++) {
        float offset = map->points[(int64_t)row * map->stride + axis] - root.centre[axis];
        float fraction = offset / (2 * root.radius + FLT_MIN) + 0.5F;
        grid[axis] = (uint32_t)(fminf(fmaxf(fraction, 0), 0.9999F) * side);
    }
    return map->components == 1 ? grid[0] : tsne_hilbert(grid, map->components);
}

/* Moves a row down its gradient, with momentum and a gain for each coordinate. Returns the squared
 * norm of the gradient times the gains, which scikit-learn's test for convergence reads. */
TSNE_INLINE float tsne_move(const TsneMap *map, const TsnePace *pace, int row) {
    float factor = map->space == 2 ? 4 : 3; /* 2 (degrees of freedom + 1) / degrees of freedom */
    float share = 1 / fmaxf((float)map->totals->similarity, (float)DBL_EPSILON);
    float squared = 0;
    for (int axis = 0; axis < map->components; axis++) {
        int64_t at = (int64_t)row * map->stride + axis;
        float slope = pace->exaggeration * map->attraction[at] - share * map->repulsion[at];
        float gain = slope * map->velocity[at] < 0 ? map->gains[at] + 0.2F : map->gains[at] * 0.8F;
        map->gains[at] = gain = fmaxf(gain, 0.01F);
        slope *= factor * gain;
        map->velocity[at] = pace->momentum * map->velocity[at] - pace->learning_rate * slope;
        map->points[at] += map->velocity[at];
        squared += slope * slope;
    }
    return squared;
}
