/* The gradients of MatMul, Gemm and Linear, against sums over every term of the product. The data
 * makes those sums exact in FP32, and every operand exact in each precision. */
#include <string.h>

#include "kernels/core/util.h"
#include "tests/unit/formula.h"
#include "tests/unit/test.h"

typedef struct Case {
    const char *op;
    Shape a, b; /* as they are stored */
    bool transpose_a, transpose_b;
    int steps; /* for one request in the native precision; 0 for any number */
} Case;

static const Case cases[] = {
    {"MatMul", {2, {5, 3}}, {2, {3, 4}}, .steps = 2},
    {"MatMul", {4, {2, 3, 5, 3}}, {2, {3, 4}}, .steps = 2},
    {"MatMul", {3, {2, 5, 3}}, {3, {2, 3, 4}}, .steps = 2},
    {"MatMul", {2, {5, 3}}, {3, {2, 3, 4}}, .steps = 3},
    {"MatMul", {4, {2, 1, 5, 3}}, {3, {3, 3, 4}}},
    {"MatMul", {3, {0, 5, 3}}, {2, {3, 4}}},
    {"MatMul", {3, {1, 5, 3}}, {3, {0, 3, 4}}},
    {"Linear", {3, {2, 24, 16}}, {2, {32, 16}}, false, true, .steps = 2},
    {"Gemm", {2, {5, 3}}, {2, {3, 4}}, false, false, .steps = 2},
    {"Gemm", {2, {3, 5}}, {2, {3, 4}}, true, false, .steps = 2},
    {"Gemm", {2, {5, 3}}, {2, {4, 3}}, false, true, .steps = 2},
    {"Gemm", {2, {3, 5}}, {2, {4, 3}}, true, true, .steps = 2},
};

static double alpha_of(const Case *c) {
    return strcmp(c->op, "Gemm") == 0 ? -0.5 : 1;
}

static int64_t element(const Shape *shape, Shape position, int64_t row, int64_t column,
                       bool transposed) {
    position.dims[position.rank - 2] = transposed ? column : row;
    position.dims[position.rank - 1] = transposed ? row : column;
    return formula_index(shape, &position);
}

/* Inputs are A, B and the seed; outputs the gradients of A and B. */
static void summed(const void *context, const Tensor *inputs, int output, Tensor *want,
                   int64_t index) {
    const Case *c = context;
    const Tensor *seed = &inputs[2], *other = &inputs[1 - output];
    int64_t terms = c->a.dims[c->a.rank - (c->transpose_a ? 2 : 1)];
    int64_t last = want->shape.dims[want->shape.rank - 1];
    bool along_rows = output == 0 ? !c->transpose_a : c->transpose_b;
    int64_t term = along_rows ? index % last : index / last % terms;
    double sum = 0;
    for (int64_t i = 0; i < shape_count(&seed->shape); i++) {
        Shape at = formula_position(&seed->shape, i);
        int64_t factors[] = {element(&c->a, at, at.dims[at.rank - 2], term, c->transpose_a),
                             element(&c->b, at, term, at.dims[at.rank - 1], c->transpose_b)};
        if (factors[output] == index)
            sum += dtype_load(seed->dtype, seed->data, i) *
                   dtype_load(other->dtype, other->data, factors[1 - output]);
    }
    dtype_store(want->dtype, want->data, index, alpha_of(c) * sum);
}

static void check_case(Device *device, const Case *c, DType dtype, Precision asked, Precision used,
                       int requests) {
    uint64_t seed = 5;
    TestGraph test;
    Builder *builder = test_graph_begin(&test);
    test.options.precision = asked;
    const Value *a = formula_input(&test, dtype, c->a, false, &seed);
    const Value *b = formula_input(&test, dtype, c->b, true, &seed);
    const Setting *settings =
        SETTINGS(SET_INT("transA", c->transpose_a), SET_INT("transB", c->transpose_b),
                 SET_REAL("alpha", alpha_of(c)));
    const Value *y = build_one(builder, c->op, INPUTS(a, b), alpha_of(c) == 1 ? NULL : settings);
    const Value *dy = formula_input(&test, dtype, y->shape, false, &seed);
    test_gradients(&test, INPUTS(y, dy), INPUTS(a, b));

    TestRun run;
    bool holds = formula_holds(&test, device, requests, summed, c, &run);
    bool counted = c->steps && asked == PRECISION_NATIVE && requests == 1;
    if (!holds || (counted && run.step_count != c->steps) || (c->steps && run.compute != used))
        TEST_FAIL("%s of %s %s and %s in %s, %d requests: %s, in %s and %d steps", c->op,
                  dtype_name(dtype), shape_text(&c->a).text, shape_text(&c->b).text,
                  precision_name(asked), requests, holds ? "right" : "wrong",
                  precision_name(run.compute), run.step_count);
    test_run_destroy(&run);
    test_graph_destroy(&test);
}

TEST(product_gradients, agree_with_plain_sums_and_transpose_nothing) {
    for (int i = 0; i < COUNT_OF(cases); i++) {
        check_case(test_cpu(), &cases[i], DTYPE_FP32, PRECISION_NATIVE, PRECISION_FP32, 1);
        check_case(test_cpu(), &cases[i], DTYPE_BF16, PRECISION_NATIVE, PRECISION_BF16, 3);
        check_case(test_cpu(), &cases[i], DTYPE_FP32, PRECISION_FP16, PRECISION_FP16, 1);
    }
}

TEST(product_gradients, pass_straight_through_quantisation) {
    check_case(test_cpu(), &cases[1], DTYPE_FP32, PRECISION_INT8, PRECISION_FP32, 1);
    check_case(test_cpu(), &cases[1], DTYPE_BF16, PRECISION_FP8, PRECISION_BF16, 1);
}

TEST(product_gradients, on_the_gpu) {
    Device *gpu = test_gpu();
    if (!gpu) {
        test_skip("no GPU");
        return;
    }
    for (int i = 0; i < COUNT_OF(cases); i++) {
        check_case(gpu, &cases[i], DTYPE_BF16, PRECISION_NATIVE, PRECISION_BF16, 1);
        check_case(gpu, &cases[i], DTYPE_FP32, PRECISION_TF32, PRECISION_TF32, 1 + i % 2);
    }
}
