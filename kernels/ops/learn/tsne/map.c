/* A t-SNE map's memory, its starting points, and its way out. Both pass through the host, which
 * costs little beside the descent and serves both back ends. */
#include <math.h>
#include <stdlib.h>

#include "kernels/core/util.h"
#include "kernels/ops/learn/pca/pca.h"
#include "kernels/ops/learn/tsne/tsne.h"

#define START_DEVIATION 1e-4

Status tsne_allocate_tiles(Procedure *procedure, const Table *table, TsneTiles *tiles) {
    *tiles = (TsneTiles){.rows = (int)table->rows,
                         .count = (int)divide_up(table->rows, TSNE_TILE_ROWS),
                         .columns = table->columns};
    return PROCEDURE_NEW(procedure, tiles->count * tiles->columns * TSNE_TILE_ROWS, &tiles->values);
}

static Status allocate_tree(Procedure *procedure, int rows, TsneTree *tree) {
    int64_t cells = 0;
    tree->count[0] = rows;
    for (tree->root = 0; tree->root < 2 || tree->count[tree->root] > 1; tree->root++) {
        cells += (int64_t)align_up((size_t)tree->count[tree->root], TSNE_FANOUT);
        tree->first[tree->root + 1] = (int)cells;
        tree->count[tree->root + 1] = (int)divide_up(tree->count[tree->root], TSNE_FANOUT);
    }
    TRY(PROCEDURE_NEW(procedure, cells + 1, &tree->cells));
    return PROCEDURE_NEW(procedure, rows, &tree->order);
}

static Status allocate(Procedure *procedure, TsneMap *map) {
    float **arrays[] = {&map->points, &map->velocity, &map->gains, &map->attraction,
                        &map->repulsion};
    for (int i = 0; i < COUNT_OF(arrays); i++)
        TRY(PROCEDURE_NEW(procedure, (int64_t)map->rows * map->stride, arrays[i]));
    TRY(PROCEDURE_NEW(procedure, 1, &map->totals));
    TRY(PROCEDURE_NEW(procedure, map->rows, &map->terms));
    TRY(PROCEDURE_NEW(procedure, map->rows, &map->keys));
    return allocate_tree(procedure, map->rows, &map->tree);
}

static void start_at_random(uint32_t seed, int64_t count, double *start) {
    for (int64_t i = 0; i < count; i++) {
        DrawBits bits = draw_bits(seed, (uint64_t)i);
        double radius = sqrt(-2 * log(1 - draw_double(bits.words[0], bits.words[1])));
        start[i] = START_DEVIATION * radius * cos(2 * M_PI * draw_float(bits.words[2]));
    }
}

static Status start_from_pca(Procedure *procedure, const Table *table, int components,
                             double *start) {
    int64_t count = table->rows * components;
    double *scores;
    TRY(PROCEDURE_NEW(procedure, count, &scores));
    TRY(pca_scores(procedure, table, components, scores));
    TRY(procedure_copy(procedure, start, scores, (size_t)count * sizeof *scores));
    double largest = 0, squares = 0;
    for (int64_t i = 0; i < count; i += components)
        largest = fmax(largest, fabs(start[i]));
    for (int64_t i = 0; i < count && largest > 0; i += components)
        squares += (start[i] / largest) * (start[i] / largest);
    double deviation = largest * sqrt(squares / (double)table->rows);
    for (int64_t i = 0; i < count; i++)
        start[i] = deviation > 0 ? start[i] / deviation * START_DEVIATION : 0;
    return procedure_free(procedure, scores);
}

/* `start` and `points` are room on the host, the second zeroed. */
static Status place_points(Procedure *procedure, const Table *table, const TsneMap *map,
                           double *start, float *points) {
    if (node_chose(procedure->node, "init", "pca"))
        TRY(start_from_pca(procedure, table, map->components, start));
    else
        start_at_random(table_seed(procedure->node), table->rows * map->components, start);
    for (int64_t row = 0; row < map->rows; row++)
        for (int axis = 0; axis < map->components; axis++)
            points[row * map->stride + axis] = (float)start[row * map->components + axis];
    return procedure_copy(procedure, map->points, points,
                          (size_t)map->rows * (size_t)map->stride * sizeof *points);
}

static Status order_by_row(Procedure *procedure, const TsneMap *map) {
    int32_t *order = malloc((size_t)map->rows * sizeof *order);
    if (!order)
        return FAIL_NO_MEMORY(procedure->error);
    for (int32_t row = 0; row < map->rows; row++)
        order[row] = row;
    Status status =
        procedure_copy(procedure, map->tree.order, order, (size_t)map->rows * sizeof *order);
    free(order);
    return status;
}

Status tsne_map_create(Procedure *procedure, const Table *table, TsneMap *map) {
    int components = (int)node_int(procedure->node, "n_components");
    *map = (TsneMap){.rows = (int)table->rows,
                     .components = components,
                     .space = components == 3 ? 3 : 2,
                     .stride = components == 3 ? 4 : 2};
    TRY(allocate(procedure, map));
    TRY(order_by_row(procedure, map));
    double *start = calloc((size_t)map->rows, (size_t)components * sizeof *start);
    float *points = calloc((size_t)map->rows, (size_t)map->stride * sizeof *points);
    Status status = start && points ? place_points(procedure, table, map, start, points)
                                    : FAIL_NO_MEMORY(procedure->error);
    free(start);
    free(points);
    return status;
}

Status tsne_map_rest(Procedure *procedure, const TsneMap *map) {
    size_t count = (size_t)map->rows * (size_t)map->stride;
    float *values = calloc(count, sizeof *values);
    if (!values)
        return FAIL_NO_MEMORY(procedure->error);
    Status status = procedure_copy(procedure, map->velocity, values, count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = 1;
    if (status == STATUS_OK)
        status = procedure_copy(procedure, map->gains, values, count * sizeof *values);
    free(values);
    return status;
}

static Status pack_points(Procedure *procedure, const TsneMap *map, float *points) {
    size_t column_bytes = (size_t)map->rows * sizeof *points;
    TRY(procedure_copy(procedure, points, map->points, column_bytes * (size_t)map->stride));
    for (int64_t row = 0; row < map->rows; row++)
        for (int axis = 0; axis < map->components; axis++)
            points[row * map->components + axis] = points[row * map->stride + axis];
    void *embedding;
    TRY(procedure_output(procedure, TSNE_EMBEDDING, DTYPE_FP32, &SHAPE(map->rows, map->components),
                         &embedding));
    return procedure_copy(procedure, embedding, points, column_bytes * (size_t)map->components);
}

Status tsne_map_output(Procedure *procedure, const TsneMap *map) {
    float *points = calloc((size_t)map->rows, (size_t)map->stride * sizeof *points);
    if (!points)
        return FAIL_NO_MEMORY(procedure->error);
    Status status = pack_points(procedure, map, points);
    free(points);
    return status;
}
