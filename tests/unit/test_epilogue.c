/* What the epilogue pass merges, and what it must leave. Each graph is run with and without
 * fusion, on data whose sums are exact. */
#include "kernels/core/util.h"
#include "tests/unit/formula.h"
#include "tests/unit/test.h"

enum { SIDE = 6 };

typedef struct Parts {
    TestGraph *test;
    Builder *builder;
    const Value *x, *w, *vector; /* [SIDE, SIDE] twice, and [SIDE] */
    const Value *product;
} Parts;

static const Value *relu_of_sum(const Parts *p, const Value *a, const Value *b) {
    return BUILD(p->builder, "Relu", BUILD(p->builder, "Add", a, b));
}

static const Value *through_views(const Parts *p) {
    const Value *y = build_reshape(p->builder, p->product, SHAPE(2, 3, 2, 3));
    y = BUILD(p->builder, "Add", build_reshape(p->builder, p->vector, SHAPE(1, 2, 3)), y);
    return BUILD(p->builder, "Relu", build_reshape(p->builder, y, SHAPE(SIDE * SIDE)));
}

static const Value *residual_before_bias(const Parts *p) {
    return relu_of_sum(p, BUILD(p->builder, "Add", p->x, p->product), p->vector);
}

static const Value *residual_computed_later(const Parts *p) {
    return relu_of_sum(p, p->product, BUILD(p->builder, "Abs", p->x));
}

static const Value *two_products_meet(const Parts *p) {
    const Value *biased = BUILD(p->builder, "Add", p->product, p->vector);
    return relu_of_sum(p, biased, BUILD(p->builder, "MatMul", p->w, p->x));
}

static const Value *vector_along_rows(const Parts *p) {
    return relu_of_sum(p, p->product, build_reshape(p->builder, p->vector, SHAPE(SIDE, 1)));
}

static const Value *sum_grows(const Parts *p) {
    return relu_of_sum(p, p->product, build_reshape(p->builder, p->vector, SHAPE(SIDE, 1, 1)));
}

static const Value *read_twice(const Parts *p) {
    return relu_of_sum(p, p->product, p->product);
}

static const Value *also_returned(const Parts *p) {
    test_output(p->test, p->product);
    return BUILD(p->builder, "Relu", p->product);
}

static const Value *sum_after_activation(const Parts *p) {
    return BUILD(p->builder, "Add", BUILD(p->builder, "Relu", p->product), p->vector);
}

static const Value *transposed_operand(const Parts *p) {
    const Value *turned = build_transpose(p->builder, p->product, (const int64_t[]){1, 0});
    return BUILD(p->builder, "MatMul", p->x, turned);
}

typedef const Value *(*Continuation)(const Parts *parts);

static TestRun run_graph(Continuation continuation, bool fusion) {
    uint64_t seed = 2;
    TestGraph test;
    Parts parts = {&test, test_graph_begin(&test)};
    test.options.fusion = fusion;
    parts.x = formula_input(&test, DTYPE_FP32, SHAPE(SIDE, SIDE), false, &seed);
    parts.w = formula_input(&test, DTYPE_FP32, SHAPE(SIDE, SIDE), true, &seed);
    parts.vector = formula_input(&test, DTYPE_FP32, SHAPE(SIDE), true, &seed);
    parts.product = BUILD(parts.builder, "MatMul", parts.x, parts.w);
    test_output(&test, continuation(&parts));
    TestRun run = {0};
    REQUIRE_OK(test_graph_run(&test, test_cpu(), &run), test.error);
    test_graph_destroy(&test);
    return run;
}

TEST(epilogue, merges_only_what_means_the_same) {
    static const struct {
        Continuation continuation;
        int steps, unfused_steps;
    } rows[] = {
        {through_views, 1, 3},      {residual_before_bias, 1, 4}, {residual_computed_later, 2, 4},
        {two_products_meet, 2, 5},  {vector_along_rows, 2, 3},    {sum_grows, 2, 3},
        {read_twice, 2, 3},         {also_returned, 2, 2},        {sum_after_activation, 2, 3},
        {transposed_operand, 2, 3},
    };
    for (int i = 0; i < COUNT_OF(rows); i++) {
        TestRun fused = run_graph(rows[i].continuation, true);
        TestRun apart = run_graph(rows[i].continuation, false);
        if (!test_close(&fused.outputs[0], &apart.outputs[0], 0, 0) ||
            fused.step_count != rows[i].steps || apart.step_count != rows[i].unfused_steps)
            TEST_FAIL("graph %d took %d steps, and %d without fusion", i, fused.step_count,
                      apart.step_count);
        test_run_destroy(&fused);
        test_run_destroy(&apart);
    }
}
