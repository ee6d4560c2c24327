/* Elementwise ops and Reduce against known values and plain formulas, on the CPU and on any GPU. */
#include <math.h>
#include <string.h>

#include "kernels/core/minifloat.h"
#include "kernels/core/util.h"
#include "tests/unit/fusion_graphs.h"
#include "tests/unit/test.h"

enum { COUNT = 4 };

static Tensor *last_input(TestGraph *test) {
    return &test->inputs[test->builder.graph->input_count - 1];
}

static const Value *integers(TestGraph *test, DType dtype, const int64_t numbers[COUNT]) {
    const Value *value = test_input(test, dtype, SHAPE(COUNT), (double[COUNT]){0});
    for (int i = 0; i < COUNT; i++)
        dtype_store_integer(dtype, last_input(test)->data, i, numbers[i]);
    return value;
}

#define INTEGERS(test, type, ...) integers(test, DTYPE_##type, (int64_t[]){__VA_ARGS__})
#define REALS(test, type, ...) test_input(test, DTYPE_##type, SHAPE(COUNT), (double[]){__VA_ARGS__})

/* Checks `result` against the input that was added last, on each device. Destroys the graph. */
static void check(TestGraph *test, const Value *result, double absolute, double relative,
                  const char *name) {
    test_output(test, result);
    Device *devices[] = {test_cpu(), test_gpu()};
    for (int i = 0; i < COUNT_OF(devices) && devices[i]; i++) {
        TestRun run;
        if (test_graph_run(test, devices[i], &run) != STATUS_OK)
            TEST_FAIL("%s on %s: %s", name, devices[i]->name, test->error.message);
        else if (!test_close(&run.outputs[0], last_input(test), absolute, relative))
            TEST_FAIL("%s on %s", name, devices[i]->name);
        test_run_destroy(&run);
    }
    test_graph_destroy(test);
}

TEST(elementwise, integers_are_exact_and_wrap) {
    static const struct {
        const char *op;
        DType dtype;
        int64_t a[COUNT], b[COUNT], want[COUNT];
    } cases[] = {
        {"Add",
         DTYPE_INT64,
         {INT64_MAX, 9007199254740992, -1, 0},
         {1, 1, 1, 0},
         {INT64_MIN, 9007199254740993, 0, 0}},
        {"Mul", DTYPE_INT8, {100, -128, 16, -3}, {2, -1, 16, 5}, {-56, -128, 0, -15}},
        {"Sub", DTYPE_UINT16, {0, 5, 65535, 1}, {1, 5, 1, 3}, {65535, 0, 65534, 65534}},
        {"Div", DTYPE_INT64, {INT64_MIN, -7, 7, 0}, {-1, 2, -2, 5}, {INT64_MIN, -3, -3, 0}},
        {"Div", DTYPE_INT32, {INT32_MIN, -7, 7, 9}, {-1, 2, -2, -1}, {INT32_MIN, -3, -3, -9}},
        {"Div", DTYPE_UINT64, {-1, 7, -1, 0}, {2, -1, -1, 1}, {INT64_MAX, 0, 1, 0}},
        {"Max", DTYPE_UINT64, {-1, 7, 0, 3}, {2, -2, 0, 4}, {-1, -2, 0, 4}},
        {"Pow", DTYPE_INT64, {3, -1, 2, 0}, {39, -3, -1, 0}, {4052555153018976267, -1, 0, 1}},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        TestGraph test;
        Builder *builder = test_graph_begin(&test);
        const Value *a = integers(&test, cases[i].dtype, cases[i].a);
        const Value *b = integers(&test, cases[i].dtype, cases[i].b);
        integers(&test, cases[i].dtype, cases[i].want);
        check(&test, BUILD(builder, cases[i].op, a, b), 0, 0, cases[i].op);
    }
}

TEST(elementwise, dividing_an_integer_by_zero_is_refused) {
    Device *devices[] = {test_cpu(), test_gpu()};
    for (int i = 0; i < COUNT_OF(devices) && devices[i]; i++) {
        TestGraph test;
        Builder *builder = test_graph_begin(&test);
        const Value *a = INTEGERS(&test, INT32, 1, 2, 37, 4);
        test_output(&test, BUILD(builder, "Div", a, INTEGERS(&test, INT32, 1, 1, 0, 1)));
        TestRun run;
        CU_ASSERT_EQUAL(test_graph_run(&test, devices[i], &run), STATUS_INVALID_ARGUMENT);
        CU_ASSERT_PTR_NOT_NULL(strstr(test.error.message, "37 by zero"));
        test_graph_destroy(&test);
    }
}

TEST(elementwise, nan_passes_through_relu_max_min_and_clip) {
    TestGraph test;
    Builder *builder = test_graph_begin(&test);
    const Value *x = BUILD(builder, "Relu", REALS(&test, FP32, NAN, -1, 5, 9));
    const Value *low = REALS(&test, FP32, 1, NAN, 1, 1);
    const Value *high = REALS(&test, FP32, 6, 6, NAN, 6);
    REALS(&test, FP32, NAN, NAN, NAN, 6);
    check(&test, BUILD(builder, "Clip", x, low, high), 0, 0, "Clip");
}

TEST(elementwise, shapes_that_do_not_broadcast_are_named) {
    TestGraph test;
    uint64_t seed = 0;
    Builder *builder = test_graph_begin(&test);
    const Value *a = test_random_input(&test, DTYPE_FP32, SHAPE(2, 3), &seed);
    BUILD(builder, "Add", a, REALS(&test, FP32, 1, 2, 3, 4));
    CU_ASSERT_EQUAL(builder->status, STATUS_INVALID_ARGUMENT);
    CU_ASSERT_STRING_EQUAL(test.error.field, "inputs.B");
    CU_ASSERT(strstr(test.error.message, "[4]") && strstr(test.error.message, "[2, 3]"));
    test_graph_destroy(&test);
}

TEST(elementwise, casts_of_reals_round_once_and_saturate) {
    static const struct {
        DType to;
        bool saturate;
        double from[COUNT], want[COUNT];
    } cases[] = {
        /* The first of each is just above a tie, by less than FP32 can hold. */
        {DTYPE_FP16,
         true,
         {1 + 0x1p-11 + 0x1p-40, 1 + 0x1p-11, 65520, 0x1.8p-24},
         {1 + 0x1p-10, 1, INFINITY, 0x1p-23}},
        {DTYPE_BF16,
         true,
         {1 + 0x1p-8 + 0x1p-40, 1 + 0x1p-8, -1e300, NAN},
         {1 + 0x1p-7, 1, -INFINITY, NAN}},
        {DTYPE_FP8E4M3, true, {17.0000000001, -INFINITY, 500, 0x1.8p-9}, {18, -448, 448, 0x1p-8}},
        {DTYPE_FP8E4M3, false, {464, INFINITY, 465, -0x1p-10}, {448, NAN, NAN, 0}},
        {DTYPE_FP8E5M2, true, {9, INFINITY, NAN, 0x1p-16}, {8, 57344, NAN, 0x1p-16}},
        {DTYPE_FP8E5M2, false, {61439, -INFINITY, 61440, 11}, {57344, -INFINITY, INFINITY, 12}},
        {DTYPE_INT8, true, {-2.9, 300, -300, NAN}, {-2, 127, -128, 0}},
        {DTYPE_UINT32, true, {-1, 4294967294.5, 1e10, 0.9}, {0, 4294967294, 4294967295, 0}},
        {DTYPE_BOOL, true, {-0.0, 1e-300, NAN, 256}, {0, 1, 1, 1}},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        TestGraph test;
        Builder *builder = test_graph_begin(&test);
        const Value *x = test_input(&test, DTYPE_FP64, SHAPE(COUNT), cases[i].from);
        test_input(&test, cases[i].to, SHAPE(COUNT), cases[i].want);
        for (int k = 0; dtype_in(cases[i].to, TYPES_FP8) && k < COUNT; k++)
            ((uint8_t *)last_input(&test)->data)[k] =
                (uint8_t)minifloat_encode(cases[i].to, cases[i].want[k], false);
        const Value *y = BUILD_WITH(builder, "Cast", INPUTS(x), SET_INT("to", cases[i].to),
                                    SET_INT("saturate", cases[i].saturate));
        check(&test, y, 0, 0, dtype_name(cases[i].to));
    }
}

TEST(elementwise, casts_of_integers_round_once_or_keep_the_low_bits) {
    const int64_t above_a_tie = ((int64_t)1 << 60) + ((int64_t)1 << 52) + 1;
    TestGraph test;
    Builder *builder = test_graph_begin(&test);
    const Value *x = INTEGERS(&test, INT64, above_a_tie, -above_a_tie, above_a_tie - 1, INT64_MIN);
    REALS(&test, BF16, 0x1.02p60, -0x1.02p60, 0x1p60, -0x1p63);
    check(&test, build_cast(builder, x, DTYPE_BF16), 0, 0, "BF16");

    builder = test_graph_begin(&test);
    x = INTEGERS(&test, INT16, 200, -129, 256, -1);
    INTEGERS(&test, INT8, -56, 127, 0, -1);
    check(&test, build_cast(builder, x, DTYPE_INT8), 0, 0, "INT8");
}

static double gelu(double x) {
    return x * erfc(-x / sqrt(2)) / 2;
}

static double gelu_tanh(double x) {
    return x / (1 + exp(-2 * sqrt(2 / M_PI) * (x + 0.044715 * pow(x, 3))));
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double silu(double x) {
    return x * sigmoid(x);
}

/* A GPU has cheaper forms for these, which may only miss a rounding. Every input is tried. */
TEST(elementwise, short_activations_are_within_one_place_everywhere) {
    static const struct {
        const char *op;
        double (*formula)(double);
    } cases[] = {{"Gelu", gelu}, {"GeluTanh", gelu_tanh}, {"Sigmoid", sigmoid}, {"Silu", silu}};
    static double inputs[1 << 16], wanted[1 << 16];
    for (int i = 0; i < 2 * COUNT_OF(cases); i++) {
        DType dtype = i % 2 ? DTYPE_BF16 : DTYPE_FP16;
        for (int bits = 0; bits < COUNT_OF(inputs); bits++) {
            inputs[bits] = minifloat_decode(dtype, (uint16_t)bits);
            wanted[bits] = cases[i / 2].formula(inputs[bits]);
        }
        TestGraph test;
        Builder *builder = test_graph_begin(&test);
        const Value *x = test_input(&test, dtype, SHAPE(COUNT_OF(inputs)), inputs);
        test_input(&test, dtype, x->shape, wanted);
        check(&test, BUILD(builder, cases[i / 2].op, x), i % 2 ? 1e-35 : 0x1p-24,
              i % 2 ? 0x1p-7 : 0x1p-10, cases[i / 2].op);
    }
}

TEST(elementwise, reduce_sums_over_every_set_of_axes) {
    for (unsigned axes = 1; axes < 8; axes++) {
        TestGraph test;
        uint64_t seed = axes;
        Builder *builder = test_graph_begin(&test);
        const Value *x = test_random_input(&test, DTYPE_INT32, SHAPE(3, 5, 301), &seed);
        const Value *sum = fusion_reduce(builder, x, "sum", axes);
        const int64_t *kept = sum->shape.dims;
        double wanted[5 * 301] = {0};
        for (int i = 0; i < 3 * 5 * 301; i++) {
            int64_t row = i / 301 / 5 % kept[0] * kept[1] + i / 301 % 5 % kept[1];
            wanted[row * kept[2] + i % 301 % kept[2]] +=
                dtype_load(x->dtype, test.inputs[0].data, i);
        }
        test_input(&test, DTYPE_INT32, sum->shape, wanted);
        check(&test, sum, 0, 0, "sum");
    }
}

TEST(elementwise, reduce_follows_numpy_on_ties_nan_and_nothing) {
    static const struct {
        const char *kind;
        int64_t count;
        double x[COUNT], want;
    } cases[] = {
        {"argmax", 4, {1, 3, 3, 2}, 1},
        {"argmax_last", 4, {1, 3, 3, 2}, 2},
        {"argmin", 4, {-INFINITY, NAN, 0, NAN}, 1},
        {"argmin_last", 4, {NAN, 0, NAN, -1}, 2},
        {"argmax", 1, {5}, 0},
        {"max", 4, {1, NAN, 3, 2}, NAN},
        {"prod", 4, {1, -2, 3, 4}, -24},
        {"sum", 1, {5}, 5},
        {"prod", 0, {0}, 1},
        {"min", 0, {0}, INFINITY},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        TestGraph test;
        Builder *builder = test_graph_begin(&test);
        const Value *x = test_input(&test, DTYPE_FP32, SHAPE(cases[i].count), cases[i].x);
        const Value *y = fusion_reduce(builder, x, cases[i].kind, 1);
        test_input(&test, y->dtype, SHAPE(1), &cases[i].want);
        check(&test, y, 0, 0, cases[i].kind);
    }
}
