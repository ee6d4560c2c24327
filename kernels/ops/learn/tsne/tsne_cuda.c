/* The GPU's engine for t-SNE. */
#include "kernels/core/util.h"
#include "kernels/ops/learn/table_cuda.h"
#include "kernels/ops/learn/tsne/launchers.h"
#include "kernels/ops/learn/tsne/tsne.h"

/* As many rows as a multiprocessor searches at once. */
enum { MULTIPROCESSOR_ROWS = 192 };

/* One launch of the search compares about so many numbers on each multiprocessor, which takes half
 * a millisecond: a short request may have to wait for its blocks to end. */
enum { MULTIPROCESSOR_WORK = 40000000, LAUNCHES_BETWEEN_CHECKPOINTS = 16 };

static Status search_batch(Procedure *procedure, const TsneSearch *search) {
    const TsneTiles *tiles = &search->tiles;
    /* Keeping the lists costs about as much as 16 more columns. */
    int64_t turn_work = (tiles->columns + 16) * TSNE_TILE_ROWS * MULTIPROCESSOR_ROWS;
    int turns = (int)max_i64(MULTIPROCESSOR_WORK / turn_work, 1);
    for (int turn = 0; turn < tiles->count; turn += turns) {
        int end = (int)min_i64(turn + turns, tiles->count);
        TRY_LAUNCH(procedure, tsne_launch_search(search, turn, end, table_stream(procedure)));
        if (turn / turns % LAUNCHES_BETWEEN_CHECKPOINTS != 0)
            continue;
        TRY(stream_finish(procedure->stream, procedure->error));
        double rows_done = search->first_row + (double)search->rows * end / tiles->count;
        TRY(procedure_checkpoint(procedure, TSNE_SEARCH_SHARE * rows_done / tiles->rows));
    }
    return STATUS_OK;
}

/* Batches of one size, each of which can fill the device once. */
static int rows_of_a_batch(const Procedure *procedure, const TsneTiles *tiles) {
    int multiprocessors = cuda_device(procedure->device)->multiprocessors;
    int64_t batches = divide_up(tiles->rows, (int64_t)multiprocessors * MULTIPROCESSOR_ROWS);
    return (int)divide_up(tiles->count, batches) * TSNE_TILE_ROWS;
}

static Status find_pairs(Procedure *procedure, const Table *table, const TsnePairs *pairs) {
    cudaStream_t stream = table_stream(procedure);
    int neighbours = (int)tsne_neighbour_count(procedure->node);
    TsneSearch search = {.neighbours = neighbours, .capacity = 2 * neighbours + TSNE_TILE_ROWS};
    double *largest;
    TRY(tsne_allocate_tiles(procedure, table, &search.tiles));
    int batch = rows_of_a_batch(procedure, &search.tiles);
    TRY(PROCEDURE_NEW(procedure, (int64_t)batch * search.capacity, &search.lists));
    TRY(PROCEDURE_NEW(procedure, batch, &search.lengths));
    TRY(PROCEDURE_NEW(procedure, batch, &search.limits));
    TRY(PROCEDURE_NEW(procedure, 1, &largest));
    TRY_LAUNCH(procedure, tsne_launch_tiles(&search.tiles, table->data, table->dtype == DTYPE_FP64,
                                            largest, stream));
    double perplexity = node_real(procedure->node, "perplexity");
    for (; search.first_row < table->rows; search.first_row += batch) {
        search.rows = (int)min_i64(batch, table->rows - search.first_row);
        TRY(search_batch(procedure, &search));
        TRY_LAUNCH(procedure, tsne_launch_affinities(&search, perplexity, pairs, stream));
    }
    TRY(procedure_free(procedure, search.lists));
    return procedure_free(procedure, search.tiles.values);
}

static Status merge_pairs(Procedure *procedure, TsnePairs *pairs, int *count) {
    TRY(PROCEDURE_NEW(procedure, pairs->count, &pairs->spare_keys));
    TRY(PROCEDURE_NEW(procedure, pairs->count, &pairs->spare_values));
    TRY(PROCEDURE_NEW(procedure, 1, &pairs->distinct));
    size_t bytes = 0;
    char *workspace;
    TRY_LAUNCH(procedure, tsne_launch_merge(pairs, NULL, &bytes, table_stream(procedure)));
    TRY(PROCEDURE_NEW(procedure, bytes, &workspace));
    TRY_LAUNCH(procedure, tsne_launch_merge(pairs, workspace, &bytes, table_stream(procedure)));
    TRY(procedure_copy(procedure, count, pairs->distinct, sizeof *count));
    TRY(procedure_free(procedure, pairs->spare_values));
    return procedure_free(procedure, workspace);
}

static Status relate(Procedure *procedure, const Table *table, TsneMap *map) {
    TsnePairs pairs = {.count = (int)(2 * table->rows * tsne_neighbour_count(procedure->node)),
                       .row_bits = 32 - __builtin_clz((unsigned)map->rows)};
    TRY(PROCEDURE_NEW(procedure, pairs.count, &pairs.keys));
    TRY(PROCEDURE_NEW(procedure, pairs.count, &pairs.values));
    TRY(find_pairs(procedure, table, &pairs));
    int count;
    TRY(merge_pairs(procedure, &pairs, &count));
    _Static_assert(sizeof *map->edges == sizeof *pairs.spare_keys, "edges reuse the keys' memory");
    map->edges = (TsneEdge *)pairs.spare_keys;
    TRY(PROCEDURE_NEW(procedure, map->rows + 1, &map->offsets));
    TRY_LAUNCH(procedure, tsne_launch_edges(&pairs, count, map, table_stream(procedure)));
    TRY(procedure_free(procedure, pairs.keys));
    TRY(procedure_free(procedure, pairs.values));

    TRY(PROCEDURE_NEW(procedure, map->rows, &map->spare_order));
    TRY_LAUNCH(procedure, tsne_measure_sorter(map));
    return procedure_allocate(procedure, map->sorter_bytes, 1, &map->sorter);
}

static Status fit_tree(Procedure *procedure, const TsneMap *map) {
    TRY_LAUNCH(procedure, tsne_launch_fit_tree(map, table_stream(procedure)));
    return STATUS_OK;
}

static Status sort(Procedure *procedure, const TsneMap *map) {
    TRY_LAUNCH(procedure, tsne_launch_sort(map, table_stream(procedure)));
    return STATUS_OK;
}

static Status find_forces(Procedure *procedure, const TsneMap *map, float angle) {
    TRY_LAUNCH(procedure, tsne_launch_forces(map, angle, table_stream(procedure)));
    return STATUS_OK;
}

static Status find_mismatch(Procedure *procedure, const TsneMap *map) {
    TRY_LAUNCH(procedure, tsne_launch_mismatch(map, table_stream(procedure)));
    return STATUS_OK;
}

static Status move(Procedure *procedure, const TsneMap *map, const TsnePace *pace, bool measure) {
    TRY_LAUNCH(procedure, tsne_launch_move(map, pace, measure, table_stream(procedure)));
    return STATUS_OK;
}

static Status run(Procedure *procedure) {
    static const TsneEngine engine = {
        .relate = relate,
        .fit_tree = fit_tree,
        .sort = sort,
        .find_forces = find_forces,
        .find_mismatch = find_mismatch,
        .move = move,
        .moves_between_checkpoints = 4000000,
    };
    return tsne_fit(procedure, &engine);
}

static const Conductor conductor = {&tsne_op, DEVICE_CUDA, "barnes_hut", "tensorpost", run};
CONDUCTOR_REGISTER(conductor);
