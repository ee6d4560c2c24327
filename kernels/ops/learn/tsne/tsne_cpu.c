/* The CPU's engine for t-SNE. It walks the same tree as the GPU's, four points at a time. */
#include <stdlib.h>

#include "kernels/core/util.h"
#include "kernels/ops/learn/tsne/formulas.h"
#include "kernels/ops/learn/tsne/lanes.h"
#include "kernels/ops/learn/tsne/tsne.h"

static Status fit_tree(Procedure *procedure, const TsneMap *map) {
    (void)procedure;
    for (int place = 0; place < map->rows; place++)
        tsne_fit_leaf(map, place);
    for (int level = 1; level <= map->tree.root; level++)
        for (int index = 0; index < map->tree.count[level]; index++)
            tsne_fit_cell(&map->tree, level, index);
    return STATUS_OK;
}

static int compare_keys(const void *a, const void *b) {
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static Status sort(Procedure *procedure, const TsneMap *map) {
    (void)procedure;
    for (int row = 0; row < map->rows; row++)
        map->keys[row] = (uint64_t)tsne_curve_key(map, row) << 32 | (uint32_t)row;
    qsort(map->keys, (size_t)map->rows, sizeof *map->keys, compare_keys);
    for (int place = 0; place < map->rows; place++)
        map->tree.order[place] = (int32_t)(map->keys[place] & UINT32_MAX);
    return STATUS_OK;
}

/* Four points that are neighbours on the curve, and their sums. */
typedef struct Targets {
    Lanes x, y, z;
    Lanes force_x, force_y, force_z, similarity;
} Targets;

typedef struct Walk {
    const TsneMap *map;
    float angle;
    int first; /* the place of the first target */
    Targets targets;
} Walk;

static inline Lanes similarities(Lanes squared, int space) {
    if (space == 2)
        return 1 / (1 + squared);
    return (Lanes){tsne_similarity(squared[0], 3), tsne_similarity(squared[1], 3),
                   tsne_similarity(squared[2], 3), tsne_similarity(squared[3], 3)};
}

/* False, with nothing added, if a target lies within `reach`. */
static inline bool meet(Targets *targets, const TsneCell *cell, float reach, Lanes mass,
                        int space) {
    Lanes x = targets->x - cell->centre[0], y = targets->y - cell->centre[1];
    Lanes z = targets->z - cell->centre[2];
    Lanes squared = x * x + y * y + z * z;
    if (reach > 0 && lanes_any(squared < reach))
        return false;
    Lanes one = similarities(squared, space), all = mass * one;
    targets->similarity += all;
    targets->force_x += all * one * x;
    targets->force_y += all * one * y;
    targets->force_z += all * one * z;
    return true;
}

static void meet_points(Walk *walk, int parent) {
    const TsneMap *map = walk->map;
    Targets targets = walk->targets;
    LaneMask places = walk->first + (LaneMask){0, 1, 2, 3};
    int end = (int)min_i64(((int64_t)parent + 1) * TSNE_FANOUT, map->rows);
    for (int place = parent * TSNE_FANOUT; place < end; place++) {
        Lanes unless_self = __builtin_convertvector(-(places != place), Lanes);
        meet(&targets, &map->tree.cells[place], 0, unless_self, map->space);
    }
    walk->targets = targets;
}

/* A cell that holds the targets themselves is always opened. */
static void open_cell(Walk *walk, int parent_level, int parent) { // NOLINT(misc-no-recursion)
    const TsneTree *tree = &walk->map->tree;
    int level = parent_level - 1, own = walk->first >> (TSNE_FANOUT_BITS * level);
    if (level == 0) {
        meet_points(walk, parent);
        return;
    }
    int end = (int)min_i64(((int64_t)parent + 1) * TSNE_FANOUT, tree->count[level]);
    for (int index = parent * TSNE_FANOUT; index < end; index++) {
        const TsneCell *cell = &tree->cells[tree->first[level] + index];
        Lanes mass = tsne_mass(tree, level, index) + (Lanes){0};
        if (index == own || !meet(&walk->targets, cell, tsne_reach(cell->radius, walk->angle), mass,
                                  walk->map->space))
            open_cell(walk, level, index);
    }
}

/* Returns the targets' part of the total similarity. */
static double repel(const TsneMap *map, float angle, int first) {
    Walk walk = {map, angle, first};
    Targets *targets = &walk.targets;
    for (int lane = 0; lane < LANES; lane++) {
        const float *centre = map->tree.cells[min_i64(first + lane, map->rows - 1)].centre;
        targets->x[lane] = centre[0];
        targets->y[lane] = centre[1];
        targets->z[lane] = centre[2];
    }
    open_cell(&walk, map->tree.root, 0);
    double similarity = 0;
    for (int lane = 0; lane < LANES && first + lane < map->rows; lane++) {
        float *force = map->repulsion + (int64_t)map->tree.order[first + lane] * map->stride;
        force[0] = targets->force_x[lane];
        force[1] = targets->force_y[lane];
        if (map->space == 3)
            force[2] = targets->force_z[lane];
        similarity += targets->similarity[lane];
    }
    return similarity;
}

/* The axes lie in the lanes. */
static inline Lanes point_of(const TsneMap *map, int64_t row) {
    const float *point = map->points + row * map->stride;
    return (Lanes){point[0], point[1], map->space == 3 ? point[2] : 0};
}

static inline float similarity_across(Lanes gap, int space) {
    Lanes squares = gap * gap;
    return tsne_similarity(squares[0] + squares[1] + squares[2], space);
}

static void attract(const TsneMap *map, int64_t row) {
    Lanes point = point_of(map, row), force = {0};
    for (int32_t i = map->offsets[row], end = map->offsets[row + 1]; i < end; i++) {
        Lanes gap = point - point_of(map, map->edges[i].row);
        force += map->edges[i].value * similarity_across(gap, map->space) * gap;
    }
    for (int axis = 0; axis < map->space; axis++)
        map->attraction[row * map->stride + axis] = force[axis];
}

static Status find_forces(Procedure *procedure, const TsneMap *map, float angle) {
    (void)procedure;
    map->totals->similarity = 0;
    for (int first = 0; first < map->rows; first += LANES)
        map->totals->similarity += repel(map, angle, first);
    for (int row = 0; row < map->rows; row++)
        attract(map, row);
    return STATUS_OK;
}

static Status find_mismatch(Procedure *procedure, const TsneMap *map) {
    (void)procedure;
    double sum = 0;
    for (int row = 0; row < map->rows; row++) {
        for (int32_t i = map->offsets[row]; i < map->offsets[row + 1]; i++) {
            Lanes gap = point_of(map, row) - point_of(map, map->edges[i].row);
            sum += tsne_mismatch(map->edges[i].value, similarity_across(gap, map->space));
        }
    }
    map->totals->mismatch = sum;
    return STATUS_OK;
}

static Status move(Procedure *procedure, const TsneMap *map, const TsnePace *pace, bool measure) {
    (void)procedure, (void)measure;
    double sum = 0;
    for (int row = 0; row < map->rows; row++)
        sum += tsne_move(map, pace, row);
    map->totals->gradient = sum;
    return STATUS_OK;
}

static Status run(Procedure *procedure) {
    static const TsneEngine engine = {tsne_relate_on_cpu,
                                      fit_tree,
                                      sort,
                                      find_forces,
                                      find_mismatch,
                                      move,
                                      .moves_between_checkpoints = 1};
    return tsne_fit(procedure, &engine);
}

static const Conductor conductor = {&tsne_op, DEVICE_CPU, "barnes_hut", "tensorpost", run};
CONDUCTOR_REGISTER(conductor);
