#include "kernels/ops/learn/forest/cuda/grow_cuda.h"

#include "kernels/core/util.h"
#include "kernels/ops/learn/forest/cuda/launchers.h"
#include "kernels/ops/learn/table_cuda.h"
#include "kernels/ops/select/launchers.h"
#include "kernels/ops/select/select.h"

#define MOST_BATCH_BYTES (2 * GIB)
/* Of a sample in one feature, in a level of a batch: some 20 ms, after which it can be cancelled.
 */
#define MOST_VISITS ((size_t)1 << 30)
/* More ranks than this do not stay in the L2 cache. */
#define CACHED_RANK_BYTES (16 * MIB)

enum {
    TASKS_OF_SLICE = 1 << 20,
    BYTES_OF_TASK = 64,       /* at most, for its cut and for sorting */
    ENOUGH_TASKS = 4096,      /* to fill the device */
    MOST_SLOTS_OF_TASK = 128, /* so that a block soon makes way for a short request */
};

typedef struct Growth {
    Procedure *procedure;
    Harvest *harvest;
    Batch batch;
    Branch *branches[TIERS]; /* being split */
    size_t most_tasks;
    Cut *cuts;
    uint8_t *task_keys;
    int64_t *task_order;
    Workspace workspace; /* for sorting tasks, and for scans */
} Growth;

static size_t most_branches(const Batch *batch, Tier tier) {
    static const size_t least_rows[TIERS] = {2, EXACT_ROWS + 1, MEDIUM_ROWS + 1};
    const Training *training = &batch->training;
    size_t by_rows = training->rows / least_rows[tier];
    return batch->trees * min_size(by_rows, training_most_leaves(training) / 2);
}

static void lay_out_batch(Growth *growth, Carver *carver) {
    Batch *batch = &growth->batch;
    size_t trees = batch->trees, places = trees * batch->training.rows + 1;
    CARVE(carver, places, &batch->samples);
    CARVE(carver, places, &batch->spare);
    CARVE(carver, places, &batch->keys);
    for (Tier tier = 0; tier < TIERS; tier++) {
        CARVE(carver, most_branches(batch, tier), &batch->next[tier]);
        CARVE(carver, most_branches(batch, tier), &growth->branches[tier]);
    }
    CARVE(carver, trees * 2 * training_most_leaves(&batch->training), &batch->records);
    CARVE(carver, 1, &batch->counters);
    CARVE(carver, trees * batch->training.features, &batch->gains);
    CARVE(carver, trees, &batch->sizes);
}

static void lay_out(Growth *growth, Carver *carver) {
    lay_out_batch(growth, carver);
    CARVE(carver, growth->most_tasks, &growth->cuts);
    CARVE(carver, growth->most_tasks, &growth->task_keys);
    CARVE(carver, growth->most_tasks, &growth->task_order);
    growth->workspace.memory = carve(carver, growth->workspace.bytes);
}

static OrderLayout task_layout(size_t tasks) {
    OrderLayout layout = order_of_type(DTYPE_UINT8);
    layout.rows = 1;
    layout.length = layout.k = (int64_t)tasks;
    return layout;
}

/* Settles how many trees grow together, in batches of even size, and how much scratch they need. */
static Status size_batch(Growth *growth) {
    Procedure *procedure = growth->procedure;
    Batch *batch = &growth->batch;
    const Training *training = &batch->training;
    Carver one_tree = {0};
    batch->trees = 1;
    lay_out_batch(growth, &one_tree);
    size_t budget = min_size(MOST_BATCH_BYTES, procedure->device->memory_limit / 4);
    size_t visits = (size_t)training->rows * training->max_features;
    int64_t most = max_i64(1, (int64_t)min_size(budget / one_tree.bytes, MOST_VISITS / visits));
    batch->trees = (uint32_t)divide_up(training->trees, divide_up(training->trees, most));

    size_t tasks = most_branches(batch, TIER_SMALL) * training->max_features;
    tasks = min_size(tasks, min_size(TASKS_OF_SLICE, budget / 8 / BYTES_OF_TASK));
    growth->most_tasks = max_size(tasks, training->max_features);
    OrderLayout layout = task_layout(growth->most_tasks);
    size_t sort_bytes = 0, places = (size_t)batch->trees * training->rows + 1;
    TRY_LAUNCH(procedure, order_measure(&layout, &sort_bytes));
    TRY_LAUNCH(procedure, forest_launch_scan(NULL, places, &growth->workspace, NULL));
    growth->workspace.bytes = max_size(growth->workspace.bytes, sort_bytes);
    return STATUS_OK;
}

/* The depth is not known beforehand, but is seldom far beyond twice that of a balanced tree. */
static double progress_of(const Batch *batch) {
    const Training *training = &batch->training;
    double levels = fmin(training->max_depth, 2 * bit_length(training->rows));
    return (batch->first_tree + batch->trees * fmin(batch->depth / levels, 0.95)) / training->trees;
}

/* Deep in a tree, a branch's rows are scattered over each column. Tasks of one feature run together
 * so that they find it in the cache. */
static Status order_tasks(Growth *growth, Slice *slice) {
    Procedure *procedure = growth->procedure;
    const Training *training = &growth->batch.training;
    size_t tasks = (size_t)slice->count * slice->shares;
    size_t rank_bytes = sizeof *training->ranks * training->rows * training->features;
    if (slice->tier == TIER_SMALL || slice->count == 1 || rank_bytes <= CACHED_RANK_BYTES)
        return STATUS_OK;
    cudaStream_t stream = table_stream(procedure);
    OrderLayout layout = task_layout(tasks);
    TRY_LAUNCH(procedure,
               forest_launch_key_tasks(&growth->batch, slice, growth->task_keys, stream));
    TRY_LAUNCH(procedure, order_launch(&layout, growth->task_order, growth->task_keys,
                                       growth->workspace.memory, growth->workspace.bytes, stream));
    slice->tasks = growth->task_order;
    return STATUS_OK;
}

static Status split_tier(Growth *growth, Tier tier, uint32_t count) {
    Procedure *procedure = growth->procedure;
    const Batch *batch = &growth->batch;
    int64_t shares = batch->training.max_features;
    if (tier == TIER_SMALL)
        shares =
            min_i64(shares, max_i64(ENOUGH_TASKS / count, divide_up(shares, MOST_SLOTS_OF_TASK)));
    uint32_t step = (uint32_t)(growth->most_tasks / (size_t)shares);
    for (uint32_t first = 0; first < count; first += step) {
        if (first > 0)
            TRY(stream_finish(procedure->stream, procedure->error));
        TRY(procedure_checkpoint(procedure, progress_of(batch)));
        Slice slice = {tier, growth->branches[tier] + first, (uint32_t)min_i64(step, count - first),
                       (uint32_t)shares, growth->cuts};
        TRY(order_tasks(growth, &slice));
        TRY_LAUNCH(procedure, forest_launch_search(batch, &slice, table_stream(procedure)));
        TRY_LAUNCH(procedure, forest_launch_split(batch, &slice, table_stream(procedure)));
    }
    return STATUS_OK;
}

static Status grow_levels(Growth *growth, Counters *counters) {
    Procedure *procedure = growth->procedure;
    Batch *batch = &growth->batch;
    TRY_LAUNCH(procedure, forest_launch_plant(batch, table_stream(procedure)));
    for (batch->depth = 0;; batch->depth++) {
        TRY(procedure_copy(procedure, counters, batch->counters, sizeof *counters));
        const uint32_t *counts = counters->branches;
        if (counts[TIER_SMALL] + counts[TIER_MEDIUM] + counts[TIER_LARGE] == 0)
            return STATUS_OK;
        TRY_LAUNCH(procedure, cudaMemsetAsync(batch->counters, 0, sizeof counters->branches,
                                              table_stream(procedure)));
        for (Tier tier = 0; tier < TIERS; tier++) {
            Branch *listed = batch->next[tier];
            batch->next[tier] = growth->branches[tier];
            growth->branches[tier] = listed;
        }
        for (Tier tier = 0; tier < TIERS; tier++)
            if (counts[tier] > 0)
                TRY(split_tier(growth, tier, counts[tier]));
    }
}

static Status harvest_gains(Growth *growth) {
    const Batch *batch = &growth->batch;
    size_t features = batch->training.features,
           bytes = sizeof *batch->gains * batch->trees * features;
    Region region = {0};
    uint64_t *gains = region_allocate(&region, bytes, 1);
    if (!gains)
        return FAIL_NO_MEMORY(growth->procedure->error);
    Status status = procedure_copy(growth->procedure, gains, batch->gains, bytes);
    for (size_t tree = 0; status == STATUS_OK && tree < batch->trees; tree++)
        harvest_add_gains(growth->harvest, gains + tree * features, (uint32_t)features);
    region_destroy(&region);
    return status;
}

static Status grow_batch(Growth *growth) {
    Procedure *procedure = growth->procedure;
    const Batch *batch = &growth->batch;
    Harvest *harvest = growth->harvest;
    cudaStream_t stream = table_stream(procedure);
    Counters counters;
    TRY(grow_levels(growth, &counters));
    harvest->depth = (uint32_t)max_i64(harvest->depth, counters.depth);

    TreeStart *sizes = harvest->sizes + batch->first_tree;
    TRY_LAUNCH(procedure,
               forest_launch_measure(batch, counters.records, &growth->workspace, stream));
    TRY(procedure_copy(procedure, sizes, batch->sizes, batch->trees * sizeof *sizes));
    Grove *grove = &harvest->groves[batch->first_tree];
    grove->node_count = counters.records;
    for (uint32_t tree = 0; tree < batch->trees; tree++)
        grove->vote_count += sizes[tree].vote;
    TRY(grove_allocate(procedure, grove));
    TRY_LAUNCH(procedure, forest_launch_pack(batch, counters.records, grove->nodes,
                                             (uint32_t)grove->vote_count, grove->votes, stream));
    return harvest_gains(growth);
}

Status forest_cuda_grow(Procedure *procedure, const Training *training, Harvest *harvest) {
    Growth growth = {procedure, harvest, {*training}};
    Carver carver = {0};
    TRY(size_batch(&growth));
    lay_out(&growth, &carver);
    TRY(carver_allocate(&carver, procedure, 1));
    lay_out(&growth, &carver);
    for (Batch *batch = &growth.batch; batch->first_tree < training->trees;) {
        batch->trees = (uint32_t)min_i64(batch->trees, training->trees - batch->first_tree);
        TRY(grow_batch(&growth));
        batch->first_tree += batch->trees;
        TRY(procedure_checkpoint(procedure, (double)batch->first_tree / training->trees));
    }
    return procedure_free(procedure, carver.memory);
}
