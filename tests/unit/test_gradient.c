/* The gradient pass, and Gather's scatter. The harness checks each op's rule. */
#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"
#include "scheduler/passes/passes.h"
#include "tests/unit/run_graph.h"
#include "tests/unit/test.h"

static void check_output(const TestRun *run, int index, int64_t count, const double *want) {
    const Tensor *got = &run->outputs[index];
    REQUIRE(shape_count(&got->shape) == count);
    for (int64_t i = 0; i < count; i++)
        CU_ASSERT_DOUBLE_EQUAL(dtype_load(got->dtype, got->data, i), want[i], 1e-12);
}

static int count_after_expansion(TestGraph *test, const char *op) {
    Target target = {test_cpu(), test->options};
    Graph *graph;
    REQUIRE_OK(pass_expand(test->builder.graph, &target, &graph, &test->error), test->error);
    int count = 0;
    for (int i = 0; i < graph->node_count; i++)
        count += strcmp(graph->nodes[i]->op->name, op) == 0;
    graph_destroy(graph);
    return count;
}

TEST(gradient, sums_what_meets_and_gives_zeros_where_no_seed_reaches) {
    TestGraph test;
    Builder *builder = test_graph_begin(&test);
    const Value *x = test_input(&test, DTYPE_FP64, SHAPE(2), (double[]){2, 3});
    const Value *unused = test_input(&test, DTYPE_FP64, SHAPE(2), (double[]){5, 7});
    const Value *square = BUILD(builder, "Mul", x, x);
    const Value *cube = BUILD(builder, "Mul", square, x);
    const Value *one = build_scalar(builder, DTYPE_FP64, 1);
    const Value *ten = build_scalar(builder, DTYPE_FP64, 10);
    test_gradients(&test, INPUTS(square, ten, cube, one), INPUTS(x, square, unused));
    TestRun run;
    REQUIRE_OK(test_graph_run(&test, test_cpu(), &run), test.error);
    check_output(&run, 0, 2, (double[]){3 * 4 + 20 * 2, 3 * 9 + 20 * 3});
    check_output(&run, 1, 2, (double[]){10 + 2, 10 + 3});
    check_output(&run, 2, 2, (double[]){0, 0});
    test_run_destroy(&run);
    test_graph_destroy(&test);
}

/* A sum over no axes expands into its own input. */
TEST(gradient, keeps_a_value_apart_from_the_one_that_it_expands_into) {
    TestGraph test;
    Builder *builder = test_graph_begin(&test);
    const Value *x = test_input(&test, DTYPE_FP64, SHAPE(1), (double[]){2});
    const Value *same =
        BUILD_WITH(builder, "ReduceSum", INPUTS(x), SET_INT("noop_with_empty_axes", 1));
    const Value *y = BUILD(builder, "Add", same, x);
    test_gradients(&test, INPUTS(y, build_scalar(builder, DTYPE_FP64, 1)), INPUTS(same, x));
    TestRun run;
    REQUIRE_OK(test_graph_run(&test, test_cpu(), &run), test.error);
    check_output(&run, 0, 1, (double[]){1});
    check_output(&run, 1, 1, (double[]){2});
    test_run_destroy(&run);
    test_graph_destroy(&test);
}

TEST(gradient, does_no_work_that_nothing_needs) {
    TestGraph test;
    Builder *builder = test_graph_begin(&test);
    const Value *x = test_input(&test, DTYPE_FP32, SHAPE(1), (double[]){2});
    const Value *hidden = BUILD(builder, "Exp", x);
    const Value *y = BUILD(builder, "Sin", hidden);
    test_gradients(&test, INPUTS(y, x), INPUTS(hidden));
    CU_ASSERT_EQUAL(count_after_expansion(&test, "SinGrad"), 1);
    CU_ASSERT_EQUAL(count_after_expansion(&test, "Sin"), 0);
    CU_ASSERT_EQUAL(count_after_expansion(&test, "ExpGrad"), 0);
    test_graph_destroy(&test);
}

/* HardSigmoid's rule builds the forward node again. */
TEST(gradient, shares_forward_work_that_a_rule_repeats) {
    TestGraph test;
    Builder *builder = test_graph_begin(&test);
    const Value *x = test_input(&test, DTYPE_FP32, SHAPE(1), (double[]){2});
    const Value *y = BUILD(builder, "HardSigmoid", x);
    test_output(&test, y);
    test_gradients(&test, INPUTS(y, x), INPUTS(x));
    CU_ASSERT_EQUAL(count_after_expansion(&test, "HardSigmoid"), 1);
    test_graph_destroy(&test);
}

TEST(gradient, refuses_an_op_without_a_rule_only_on_the_path) {
    for (int on_path = 0; on_path < 2; on_path++) {
        TestGraph test;
        Builder *builder = test_graph_begin(&test);
        const Value *x = test_input(&test, DTYPE_FP32, SHAPE(1), (double[]){2});
        const Value *hidden = BUILD(builder, "SinGrad", x, x);
        const Value *y = BUILD(builder, "Neg", hidden);
        test_gradients(&test, INPUTS(y, x), INPUTS(on_path ? x : hidden));
        TestRun run;
        Status status = test_graph_run(&test, test_cpu(), &run);
        CU_ASSERT_EQUAL(status, on_path ? STATUS_UNSUPPORTED : STATUS_OK);
        CU_ASSERT(!on_path || strstr(test.error.message, "SinGrad has no gradient"));
        test_run_destroy(&run);
        test_graph_destroy(&test);
    }
}

enum { OUTER = 2, ROWS = 11, INDEX_COUNT = 1000 };

/* Half of the indices are one row, as with a padding token; row 0 is never picked. Updates are
 * small integers, so that every order of summing is exact. */
static void check_scatter(Device *device, DType dtype, int64_t inner, uint64_t *seed) {
    double indices[INDEX_COUNT];
    double *updates = calloc((size_t)(inner * OUTER * INDEX_COUNT), sizeof *updates);
    double *want = calloc((size_t)(inner * OUTER * ROWS), sizeof *want);
    REQUIRE(updates && want);
    for (int i = 0; i < INDEX_COUNT; i++) {
        int64_t row = i % 2 ? 3 : test_random_between(seed, 1, ROWS - 1);
        indices[i] = (double)(i % 3 ? row : row - ROWS);
        for (int64_t k = 0; k < inner * OUTER; k++) {
            double update = (double)test_random_between(seed, -1, 1);
            updates[(k / inner * INDEX_COUNT + i) * inner + k % inner] = update;
            want[(k / inner * ROWS + row) * inner + k % inner] += update;
        }
    }
    TestGraph test;
    Builder *builder = test_graph_begin(&test);
    const Value *data = test_random_input(&test, dtype, SHAPE(OUTER, ROWS, inner), seed);
    const Value *picks = test_input(&test, DTYPE_INT32, SHAPE(INDEX_COUNT), indices);
    const Value *y = BUILD_WITH(builder, "Gather", INPUTS(data, picks), SET_INT("axis", 1));
    test_gradients(&test, INPUTS(y, test_input(&test, dtype, y->shape, updates)), INPUTS(data));
    TestRun run;
    if (test_graph_run(&test, device, &run) == STATUS_OK)
        check_output(&run, 0, inner * OUTER * ROWS, want);
    else
        TEST_FAIL("%s: %s", dtype_name(dtype), test.error.message);
    test_run_destroy(&run);

    dtype_store(DTYPE_INT32, test.inputs[1].data, 5, ROWS);
    CU_ASSERT_EQUAL(test_graph_run(&test, device, &run), STATUS_INVALID_ARGUMENT);
    CU_ASSERT_PTR_NOT_NULL(strstr(test.error.message, "index 11 is out of range"));
    test_run_destroy(&run);
    test_graph_destroy(&test);
    free(updates);
    free(want);
}

static void check_scatters(Device *device) {
    static const DType types[] = {DTYPE_FP16, DTYPE_BF16, DTYPE_FP32, DTYPE_FP64};
    uint64_t seed = 1;
    for (int i = 0; i < COUNT_OF(types); i++) {
        check_scatter(device, types[i], 3, &seed);
        check_scatter(device, types[i], 8, &seed);
    }
}

TEST(gradient, gather_adds_repeated_indices_on_the_cpu) {
    check_scatters(test_cpu());
}

TEST(gradient, gather_adds_repeated_indices_on_the_gpu) {
    if (test_gpu())
        check_scatters(test_gpu());
    else
        test_skip("no GPU");
}
