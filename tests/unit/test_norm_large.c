/* The norms of tensors large enough for a Statistics step: their results, and their steps. */
#include <math.h>

#include "kernels/core/util.h"
#include "tests/unit/fusion_graphs.h"
#include "tests/unit/test.h"

/* Fills a tensor with `centre` plus small integers, but for an outlier at its start. */
static const Value *offset_input(TestGraph *test, DType dtype, Shape shape, double centre) {
    uint64_t seed = 3;
    const Value *x = test_random_input(test, dtype, shape, &seed);
    void *data = test->inputs[test->builder.graph->input_count - 1].data;
    for (int64_t i = 0; i < shape_count(&shape); i++)
        dtype_store(dtype, data, i, centre + (i == 0 ? 40 : (double)(test_random(&seed) % 7)));
    return x;
}

static void check_group(const Tensor *x, const TestRun *run, int64_t group, double centre) {
    const int64_t *dims = x->shape.dims;
    double sum = 0;
    double squares = 0;
    for (int64_t i = 0; i < dims[1] * dims[3]; i++) {
        int64_t row = group / dims[2] * dims[1] + i / dims[3];
        int64_t index = (row * dims[2] + group % dims[2]) * dims[3] + i % dims[3];
        double small = dtype_load(x->dtype, x->data, index) - centre;
        sum += small;
        squares += small * small;
    }
    double count = (double)(dims[1] * dims[3]);
    double variance = squares / count - sum * sum / count / count;
    double got[3];
    for (int i = 0; i < 3; i++)
        got[i] = dtype_load(run->outputs[i].dtype, run->outputs[i].data, group);
    if (!(fabs(got[0] - centre + got[1] - sum / count) < 2e-5 &&
          fabs(got[2] - variance) <= 2e-5 * variance))
        TEST_FAIL("group %d of %s %s: mean %.9g + %.9g and variance %.9g, not %.9g and %.9g",
                  (int)group, dtype_name(x->dtype), shape_text(&x->shape).text, got[0], got[1],
                  got[2], centre + sum / count, variance);
}

static void check_statistics(Device *device) {
    static const Shape shapes[] = {
        {4, {2, 300, 4, 16}}, {4, {1, 4099, 24, 1}}, {4, {3, 1, 1, 40000}}, {4, {1, 9, 3, 1000}},
        {4, {1, 33, 8, 49}},  {4, {2, 17, 3, 5}},    {4, {1, 5, 2, 2501}},  {4, {2, 3, 5, 8}},
        {4, {1, 1, 1, 1}},    {4, {1, 20000, 3, 1}}, {4, {3, 16, 40, 8}},
    };
    static const DType types[] = {DTYPE_FP32, DTYPE_FP16, DTYPE_BF16, DTYPE_FP64};
    static const double centres[] = {1e7, 2000, 200, -1e15};
    for (int i = 0; i < COUNT_OF(shapes) * COUNT_OF(types); i++) {
        TestGraph test;
        Builder *builder = test_graph_begin(&test);
        const Value *results[3];
        const Value *x = offset_input(&test, types[i % 4], shapes[i / 4], centres[i % 4]);
        build_many(builder, "Statistics", INPUTS(x), NULL, 3, results);
        for (int k = 0; k < 3; k++)
            test_output(&test, results[k]);
        TestRun run = {0};
        if (test_graph_run(&test, device, &run) != STATUS_OK)
            TEST_FAIL("sample %d: %s", i, test.error.message);
        for (int64_t g = 0; run.outputs[0].data && g < shape_count(&run.outputs[0].shape); g++)
            check_group(&test.inputs[0], &run, g, centres[i % 4]);
        test_run_destroy(&run);
        test_graph_destroy(&test);
    }
}

TEST(norm, statistics_ignore_an_offset) {
    check_statistics(test_cpu());
}

typedef struct Sample {
    const char *op;
    Shape shape;
    bool channels_last;
    int forward_steps;  /* with a Silu after it */
    int backward_steps; /* that read a whole tensor, for all three gradients alone */
} Sample;

static const Sample samples[] = {
    {"GroupNormalization", {4, {2, 48, 48, 64}}, true, 2, 3},
    {"GroupNormalization", {4, {2, 64, 48, 48}}, false, 2, 3},
    {"GroupNormalization", {4, {2, 64, 6, 6}}, false, 1, 3},
    {"GroupNormalization", {4, {2, 6, 6, 64}}, true, 1, 3},
    {"InstanceNormalization", {4, {2, 48, 48, 64}}, true, 2, 2},
    {"InstanceNormalization", {4, {2, 64, 6, 6}}, false, 1, 1},
    {"BatchNormalization", {4, {2, 48, 48, 64}}, true, 2, 2},
    {"BatchNormalization", {4, {2, 64, 48, 48}}, false, 2, 2},
    {"LayerNormalization", {2, {300, 64}}, true, 1, 2},
    {"BatchNormalization", {2, {4100, 256}}, true, 2, 2},
    {"RMSNormalization", {2, {300, 64}}, true, 1, 2},
};

static void begin_sample(TestGraph *test, const Sample *sample, DType dtype, bool backward) {
    uint64_t seed = 4;
    Builder *builder = test_graph_begin(test);
    const Op *op = op_named(sample->op);
    const Value *inputs[5] = {offset_input(test, dtype, sample->shape, 100)};
    int count = op_port_count(op->inputs);
    int64_t channels = sample->shape.dims[sample->channels_last ? sample->shape.rank - 1 : 1];
    for (int i = 1; i < count; i++)
        inputs[i] = test_random_input(test, dtype, SHAPE(channels), &seed);

    const Setting wishes[] = {SET_INT("num_groups", 4), SET_INT("training_mode", 1),
                              SET_INT("channels_last", sample->channels_last)};
    Setting settings[COUNT_OF(wishes) + 1] = {0};
    for (int i = 0, used = 0; i < COUNT_OF(wishes); i++)
        if (op_attribute_index(op, wishes[i].name) >= 0)
            settings[used++] = wishes[i];
    const Value *y = build_one(builder, op->name, (Inputs){count, inputs}, settings);
    if (backward)
        test_gradients(test, INPUTS(y, test_random_input(test, dtype, y->shape, &seed)),
                       (Inputs){(int)min_i64(count, 3), inputs});
    else
        test_output(test, BUILD(builder, "Silu", y));
}

/* Counts the steps that read, and the values that are, as large as X. */
static void count_large(const Graph *graph, int64_t elements, int *steps, int *values) {
    for (int n = 0; n < graph->node_count; n++) {
        const Node *node = graph->nodes[n];
        if (node->op->flags & OP_VIEW)
            continue;
        bool reads = false;
        for (int i = 0; i < node->input_count; i++)
            reads |= node->inputs[i] && shape_count(&node->inputs[i]->shape) == elements;
        *steps += reads;
        for (int i = 0; i < node->output_count; i++)
            *values += node->outputs[i] && shape_count(&node->outputs[i]->shape) == elements;
    }
}

TEST(norm, stores_no_whole_tensor_but_its_result) {
    for (int i = 0; i < 4 * COUNT_OF(samples); i++) {
        const Sample *sample = &samples[i / 4];
        bool backward = i % 2;
        TestGraph test;
        begin_sample(&test, sample, i / 2 % 2 ? DTYPE_BF16 : DTYPE_FP32, backward);
        Graph *graph = fusion_apply(&test);
        int steps = 0;
        int values = 0;
        count_large(graph, shape_count(&sample->shape), &steps, &values);
        if (values != 1 || steps != (backward ? sample->backward_steps : sample->forward_steps))
            TEST_FAIL("%s (%d): %d steps and %d whole tensors", sample->op, i, steps, values);
        graph_destroy(graph);
        test_graph_destroy(&test);
    }
}

/* With no workspace there is no Statistics step, so the reference takes the other way. */
static void check_sample(Device *device, int number, DType dtype, bool backward) {
    TestGraph test;
    TestRun got = {0};
    TestRun want = {0};
    begin_sample(&test, &samples[number], dtype, backward);
    Status status = test_graph_run(&test, device, &got);
    test.options.workspace_limit = 0;
    if (status != STATUS_OK || test_graph_run(&test, test_cpu(), &want) != STATUS_OK)
        TEST_FAIL("sample %d: %s", number, test.error.message);
    else if (!fusion_runs_agree(&test, &got, &want, dtype == DTYPE_BF16 ? 1.0 / 64 : 5e-4))
        TEST_FAIL("sample %d, %s, differs", number, backward ? "backward" : "forward");
    test_run_destroy(&got);
    test_run_destroy(&want);
    test_graph_destroy(&test);
}

TEST(norm, one_pass_agrees_with_several) {
    for (int i = 0; i < COUNT_OF(samples); i++)
        check_sample(test_cpu(), i, DTYPE_FP32, i % 2);
}

TEST(norm, large_ones_are_right_on_the_gpu) {
    if (!test_gpu()) {
        test_skip("no GPU");
        return;
    }
    check_statistics(test_gpu());
    for (int i = 0; i < 2 * COUNT_OF(samples); i++)
        check_sample(test_gpu(), i / 2, i / 2 % 2 ? DTYPE_FP32 : DTYPE_BF16, i % 2);
}
