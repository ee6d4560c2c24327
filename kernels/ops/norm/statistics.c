/* The Statistics op, its plan for a GPU, and its candidate on the CPU. */
#include "kernels/ops/norm/statistics.h"

#include "kernels/core/batching.h"
#include "kernels/core/candidate.h"
#include "kernels/core/util.h"

enum {
    WARP = 32,
    VECTOR_BYTES = 16,
    LONG_DEPTH = 256,
    FEW_ROWS = 16,      /* with fewer, a summary of each column would rival the tensor in size */
    THREAD_VECTORS = 8, /* the least that a thread should take */
    ENOUGH_BLOCKS = 1024,
    ENOUGH_LEAN_BLOCKS = 512, /* with one summary a strip: about as many as run at once */
    SUMMARY_NUMBERS = 4,
};

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    const Value *x = node->inputs[0];
    if (x->shape.rank != 4 || shape_count(&x->shape) == 0)
        return INVALID(error, "inputs.X", "X has shape %s, but must have rank 4 and some elements",
                       shape_text(&x->shape).text);
    Shape shape = SHAPE(x->shape.dims[STATISTICS_IMAGES], 1, x->shape.dims[STATISTICS_GROUPS], 1);
    for (int i = 0; i < node->output_count; i++)
        outputs[i] = (ValueType){dtype_widened(x->dtype), shape};
    return STATUS_OK;
}

const Op op_statistics = {
    .name = "Statistics",
    .summary = "The mean and variance over axes 1 and 3, in one pass.",
    .flags = OP_INTERNAL,
    .inputs = PORTS({"X", .types = TYPES_FLOAT, .group = 1}),
    .outputs = PORTS({"mean", .types = TYPES_FLOAT, .group = 1},
                     {"drift", .types = TYPES_FLOAT, .group = 1},
                     {"variance", .types = TYPES_FLOAT, .group = 1}),
    .infer = infer,
    .batch = batch_rows,
};
OP_REGISTER(op_statistics);

static int power_of_two_from(int64_t count, int least, int most) {
    int power = least;
    while (power < count && power < most)
        power *= 2;
    return power;
}

StatisticsPlan statistics_plan(const Shape *shape, DType dtype) {
    int64_t images = shape->dims[STATISTICS_IMAGES];
    int64_t depth = shape->dims[STATISTICS_DEPTH];
    int64_t width = shape->dims[STATISTICS_GROUPS] * depth;
    StatisticsPlan plan = {dtype, VECTOR_BYTES / (int)dtype_size(dtype),
                           .rows = shape->dims[STATISTICS_ROWS]};
    bool by_groups = depth >= LONG_DEPTH || plan.rows < FEW_ROWS;
    if ((by_groups ? depth : width) % plan.lanes != 0)
        plan.lanes = 1;
    plan.parts = depth % plan.lanes == 0 ? 1 : plan.lanes;
    plan.row_vectors = width / plan.lanes;
    plan.strip_vectors = by_groups ? depth / plan.lanes : 1;
    plan.strips = images * (plan.row_vectors / plan.strip_vectors);

    int64_t useful = divide_up(plan.rows * plan.strip_vectors, THREAD_VECTORS);
    plan.teams = by_groups ? 1 : power_of_two_from(plan.row_vectors, 1, WARP);
    plan.team = power_of_two_from(useful, WARP / plan.teams, STATISTICS_BLOCK / plan.teams);
    int64_t blocks = divide_up(plan.strips, plan.teams);
    int64_t enough = plan.parts == 1 ? ENOUGH_LEAN_BLOCKS : ENOUGH_BLOCKS;
    plan.splits = (int)max_i64(1, min_i64(enough / blocks, useful / plan.team));

    int64_t summaries = plan.strips * plan.parts * plan.splits;
    plan.groups = images * shape->dims[STATISTICS_GROUPS];
    plan.summaries = summaries / plan.groups;
    plan.workspace_bytes = (size_t)summaries * SUMMARY_NUMBERS * dtype_size(dtype_widened(dtype));
    return plan;
}

/* The mean of a group's distances from `mean` and then `drift`, or of their squares. */
static double average(const Value *x, const void *data, int64_t group, double mean, double drift,
                      bool squares) {
    int64_t rows = x->shape.dims[STATISTICS_ROWS];
    int64_t groups = x->shape.dims[STATISTICS_GROUPS];
    int64_t depth = x->shape.dims[STATISTICS_DEPTH];
    double sum = 0;
    for (int64_t row = 0; row < rows; row++) {
        int64_t first = ((group / groups * rows + row) * groups + group % groups) * depth;
        for (int64_t i = first; i < first + depth; i++) {
            double distance = dtype_load(x->dtype, data, i) - mean - drift;
            sum += squares ? distance * distance : distance;
        }
    }
    return sum / (double)(rows * depth);
}

static Status prepare(const Problem *problem, Kernel *kernel, Error *error) {
    (void)problem;
    (void)error;
    kernel->compute = kernel->accumulate = PRECISION_FP64;
    return STATUS_OK;
}

static Status launch(const Kernel *kernel, const Launch *call, Error *error) {
    (void)error;
    const Value *x = kernel->node->inputs[0];
    DType wide = dtype_widened(x->dtype);
    int64_t groups = x->shape.dims[STATISTICS_IMAGES] * x->shape.dims[STATISTICS_GROUPS];
    for (int64_t group = 0; group < groups; group++) {
        double mean = dtype_round(wide, average(x, call->inputs[0], group, 0, 0, false));
        double drift = average(x, call->inputs[0], group, mean, 0, false);
        double results[] = {mean, drift, average(x, call->inputs[0], group, mean, drift, true)};
        for (int i = 0; i < STATISTICS_OUTPUTS; i++)
            if (call->outputs[i])
                dtype_store(wide, call->outputs[i], group, results[i]);
    }
    return STATUS_OK;
}

static const Candidate statistics_cpu = {
    .op = &op_statistics,
    .device = DEVICE_CPU,
    .algorithm = "direct",
    .provider = "tensorpost",
    .prepare = prepare,
    .launch = launch,
};
CANDIDATE_REGISTER(statistics_cpu);
