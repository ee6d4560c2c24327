/* The fixed samples, and helpers for looking at what the fusion pass made. */
#include "tests/unit/fusion_graphs.h"

#include <math.h>
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/ops/fused/fused.h"
#include "scheduler/passes/passes.h"
#include "tests/unit/test.h"

const Value *fusion_reduce(Builder *builder, const Value *x, const char *kind, unsigned axes) {
    int64_t list[SHAPE_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (axes >> axis & 1)
            list[count++] = axis;
    return BUILD_WITH(builder, "Reduce", INPUTS(x), SET_CHOICE("kind", kind),
                      SET_INTS("axes", count, list));
}

static const Value *whole_input(TestGraph *test, const FusionSample *sample, uint64_t *seed) {
    return test_random_input(test, sample->dtype, sample->shape, seed);
}

static const Value *axis_input(TestGraph *test, const FusionSample *sample, int axis,
                               uint64_t *seed) {
    return test_random_input(test, sample->dtype, SHAPE(sample->shape.dims[axis]), seed);
}

static void gelu(TestGraph *test, const FusionSample *sample, uint64_t *seed) {
    test_output(test, BUILD(&test->builder, "Gelu", whole_input(test, sample, seed)));
}

static void softmax(TestGraph *test, const FusionSample *sample, uint64_t *seed) {
    Builder *b = &test->builder;
    const Value *y = BUILD_WITH(b, "Softmax", INPUTS(whole_input(test, sample, seed)),
                                SET_INT("axis", __builtin_ctz(sample->axes)));
    /* Scaled to about 1, so that an absolute tolerance hides nothing. */
    double length = (double)sample->shape.dims[__builtin_ctz(sample->axes)];
    test_output(test, BUILD(b, "Mul", y, build_scalar(b, sample->dtype, length)));
}

static void add_norm_gelu(TestGraph *test, const FusionSample *sample, uint64_t *seed) {
    Builder *b = &test->builder;
    const Value *x = whole_input(test, sample, seed);
    const Value *residual = whole_input(test, sample, seed);
    const Value *scale = axis_input(test, sample, sample->shape.rank - 1, seed);
    const Value *bias = axis_input(test, sample, sample->shape.rank - 1, seed);
    const Value *y = BUILD(b, "LayerNormalization", BUILD(b, "Add", x, residual), scale, bias);
    test_output(test, BUILD(b, "Gelu", y));
}

static void norm_with_moments(TestGraph *test, const FusionSample *sample, uint64_t *seed) {
    const Value *x = BUILD(&test->builder, "Neg", whole_input(test, sample, seed));
    const Value *results[3];
    build_many(&test->builder, "LayerNormalization", INPUTS(x), NULL, 3, results);
    test_output(test, x);
    for (int i = 0; i < 3; i++)
        test_output(test, results[i]);
}

static void batch_norm_block(TestGraph *test, const FusionSample *sample, uint64_t *seed) {
    Builder *b = &test->builder;
    const Value *inputs[5] = {whole_input(test, sample, seed)};
    for (int i = 1; i < 5; i++)
        inputs[i] = axis_input(test, sample, 1, seed);
    inputs[4] = BUILD(b, "Exp", inputs[4]);
    const Value *y = build_one(b, "BatchNormalization", (Inputs){5, inputs}, NULL);
    test_output(test, BUILD(b, "Relu", BUILD(b, "Add", y, whole_input(test, sample, seed))));
}

static void transposed_sum(TestGraph *test, const FusionSample *sample, uint64_t *seed) {
    Builder *b = &test->builder;
    const Value *x = BUILD(b, "Transpose", whole_input(test, sample, seed));
    test_output(test, BUILD(b, "Add", x, axis_input(test, sample, 0, seed)));
}

static void mean(TestGraph *test, const FusionSample *sample, uint64_t *seed) {
    Builder *b = &test->builder;
    const Value *x = BUILD(b, "Abs", whole_input(test, sample, seed));
    const Value *sum = fusion_reduce(b, x, "sum", sample->axes);
    int64_t length = shape_count(&x->shape) / shape_count(&sum->shape);
    test_output(test, BUILD(b, "Div", sum, build_scalar(b, sample->dtype, (double)length)));
}

/* Few distinct values, so that there are ties. */
static void searches(TestGraph *test, const FusionSample *sample, uint64_t *seed) {
    Builder *b = &test->builder;
    const Value *x = whole_input(test, sample, seed);
    if (dtype_in(sample->dtype, TYPES_FLOAT)) {
        x = BUILD(b, "Round", x);
        for (int64_t i = 1; i < 4; i++)
            dtype_store(sample->dtype, test->inputs[0].data, shape_count(&x->shape) * i / 5, NAN);
    }
    const Value *total = fusion_reduce(b, x, "argmax", sample->axes);
    const char *others[] = {"argmin", "argmax_last", "argmin_last", "min"};
    for (int i = 0; i < COUNT_OF(others); i++) {
        const Value *found = fusion_reduce(b, x, others[i], sample->axes);
        test_output(test, found);
        total = BUILD(b, "Add", total, build_cast(b, found, DTYPE_INT64));
    }
    test_output(test, total);
}

const FusionSample fusion_samples[] = {
    {"gelu", gelu, DTYPE_BF16, {2, {37, 1000}}},
    {"gelu, several chunks", gelu, DTYPE_FP32, {1, {600001}}},
    {"gelu, several vectors", gelu, DTYPE_FP32, {1, {1100004}}},
    {"gelu, one element", gelu, DTYPE_FP64, {0}},
    {"gelu, pairs", gelu, DTYPE_FP16, {1, {1002}}},
    {"batch norm", batch_norm_block, DTYPE_FP16, {4, {3, 5, 14, 14}}},
    {"batch norm, odd", batch_norm_block, DTYPE_FP32, {4, {2, 67, 7, 7}}},
    {"transposed", transposed_sum, DTYPE_BF16, {3, {24, 5, 33}}},
    {"softmax, short", softmax, DTYPE_FP32, {2, {301, 3}}, 2},
    {"softmax, a warp", softmax, DTYPE_FP16, {2, {7, 200}}, 2},
    {"softmax, a block", softmax, DTYPE_BF16, {2, {3, 8200}}, 2},
    {"softmax, many rows", softmax, DTYPE_FP32, {2, {301, 1000}}, 2},
    {"softmax, the largest block", softmax, DTYPE_BF16, {2, {2, 32768}}, 2},
    {"softmax, looping", softmax, DTYPE_FP32, {2, {3, 8193}}, 2},
    {"softmax, split", softmax, DTYPE_FP32, {2, {2, 50257}}, 2},
    {"softmax, columns", softmax, DTYPE_FP16, {3, {3, 21, 136}}, 2},
    {"softmax, split columns", softmax, DTYPE_FP32, {2, {9001, 3}}, 1},
    {"norm", add_norm_gelu, DTYPE_BF16, {2, {5, 8192}}},
    {"norm, uneven", add_norm_gelu, DTYPE_BF16, {3, {3, 11, 776}}},
    {"norm, many rows", add_norm_gelu, DTYPE_BF16, {2, {801, 776}}},
    {"norm, double", add_norm_gelu, DTYPE_FP64, {2, {9, 70}}},
    {"norm, moments", norm_with_moments, DTYPE_FP32, {2, {130, 36}}},
    {"norm, split moments", norm_with_moments, DTYPE_FP32, {2, {2, 70004}}},
    {"mean of all", mean, DTYPE_FP32, {2, {1003, 400}}, 3},
    {"mean of planes", mean, DTYPE_FP16, {4, {2, 37, 7, 7}}, 12},
    {"mean around channels", mean, DTYPE_FP32, {3, {6, 5, 44}}, 5},
    {"mean of columns", mean, DTYPE_BF16, {4, {5, 3, 9, 264}}, 5},
    {"mean of integers", mean, DTYPE_INT64, {2, {40, 33}}, 1},
    {"searches", searches, DTYPE_FP32, {2, {19, 1000}}, 2},
    {"searches, many rows", searches, DTYPE_FP32, {2, {301, 1000}}, 2},
    {"searches, split", searches, DTYPE_FP16, {2, {5, 30001}}, 2},
    {"searches, columns", searches, DTYPE_FP64, {2, {700, 70}}, 1},
};
const int fusion_sample_count = COUNT_OF(fusion_samples);

const FusionSample *fusion_sample_named(const char *name) {
    for (int i = 0; i < fusion_sample_count; i++)
        if (strcmp(fusion_samples[i].name, name) == 0)
            return &fusion_samples[i];
    test_abort(__FILE__, __LINE__, name);
}

void fusion_sample_begin(TestGraph *test, const FusionSample *sample) {
    uint64_t seed = 1;
    test_graph_begin(test);
    sample->build(test, sample, &seed);
}

Graph *fusion_apply(TestGraph *test) {
    REQUIRE_OK(test->builder.status, test->error);
    Target target = {test_cpu(), test->options};
    Graph *expanded = NULL;
    Graph *fused = NULL;
    REQUIRE_OK(pass_expand(test->builder.graph, &target, &expanded, &test->error), test->error);
    REQUIRE_OK(pass_fuse(expanded, &target, &fused, &test->error), test->error);
    graph_destroy(expanded);
    return fused;
}

void fusion_schedule(const Graph *fused, Schedule *schedule) {
    REQUIRE(fused->node_count > 0 && fused->nodes[0]->op == &op_fused);
    Walk walk;
    walk_plan(fused->nodes[0]->payload, &walk);
    schedule_plan(&walk, 132, schedule);
}

bool fusion_runs_agree(const TestGraph *test, const TestRun *got, const TestRun *want,
                       double tolerance) {
    bool agree = true;
    for (int i = 0; i < test->builder.graph->output_count; i++)
        agree &= test_close(&got->outputs[i], &want->outputs[i], tolerance, tolerance);
    return agree;
}
