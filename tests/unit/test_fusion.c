/* What the fusion pass joins and keeps apart, and that joining changes no result. */
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/fusion/emit.h"
#include "tests/unit/fusion_graphs.h"
#include "tests/unit/test.h"

/* Runs the graph with fusion and without, and destroys it. Returns the fused run's steps. */
static int steps_if_results_agree(TestGraph *test, double tolerance) {
    TestRun fused, apart;
    REQUIRE_OK(test_graph_run(test, test_cpu(), &fused), test->error);
    test->options.fusion = false;
    REQUIRE_OK(test_graph_run(test, test_cpu(), &apart), test->error);
    int steps = fusion_runs_agree(test, &fused, &apart, tolerance) ? fused.step_count : -1;
    test_run_destroy(&fused);
    test_run_destroy(&apart);
    test_graph_destroy(test);
    return steps;
}

static const Value *begin_with(TestGraph *test, Shape shape) {
    uint64_t seed = 7;
    test_graph_begin(test);
    return test_random_input(test, DTYPE_FP32, shape, &seed);
}

static const Value *another(TestGraph *test, Shape shape) {
    uint64_t seed = (uint64_t)test->builder.graph->value_count;
    return test_random_input(test, DTYPE_FP32, shape, &seed);
}

TEST(fusion, each_sample_is_one_step) {
    for (int i = 0; i < fusion_sample_count; i++) {
        TestGraph test;
        fusion_sample_begin(&test, &fusion_samples[i]);
        int steps = steps_if_results_agree(&test, 0);
        if (steps != 1)
            TEST_FAIL("%s: %d steps", fusion_samples[i].name, steps);
    }
}

TEST(fusion, random_graphs_give_the_same_results_fused_or_not) {
    for (int seed = 0; seed < 1000; seed++) {
        TestGraph test;
        fusion_random_begin(&test, (uint64_t)seed, 3 + seed % 40);
        if (steps_if_results_agree(&test, 0) < 0)
            TEST_FAIL("seed %d", seed);
    }
}

TEST(fusion, switched_off_it_joins_only_the_parts_of_one_op) {
    TestGraph test;
    fusion_sample_begin(&test, fusion_sample_named("norm"));
    test.options.fusion = false;
    Graph *graph = fusion_apply(&test);
    const char *ops[] = {"Add", "LayerNormalization", "Gelu"};
    REQUIRE(graph->node_count == COUNT_OF(ops));
    for (int i = 0; i < COUNT_OF(ops); i++) {
        CU_ASSERT_EQUAL(graph->nodes[i]->origin_count, 1);
        CU_ASSERT_STRING_EQUAL(graph->nodes[i]->origins[0].op->name, ops[i]);
    }
    graph_destroy(graph);

    test.options.fusion = true;
    graph = fusion_apply(&test);
    REQUIRE(graph->node_count == 1 && graph->nodes[0]->origin_count == COUNT_OF(ops));
    for (int i = 0; i < COUNT_OF(ops); i++)
        CU_ASSERT_STRING_EQUAL(graph->nodes[0]->origins[i].op->name, ops[i]);
    graph_destroy(graph);
    test_graph_destroy(&test);
}

TEST(fusion, branches_share_a_kernel) {
    TestGraph test;
    Builder *b = &test.builder;
    const Value *x = begin_with(&test, SHAPE(5, 6));
    const Value *sum = BUILD(b, "Add", x, another(&test, SHAPE(6)));
    test_output(&test, BUILD(b, "Neg", BUILD(b, "Relu", sum)));
    test_output(&test, BUILD(b, "Sigmoid", sum));
    test_output(&test, sum);
    CU_ASSERT_EQUAL(steps_if_results_agree(&test, 0), 1);
}

TEST(fusion, a_path_through_another_op_keeps_two_kernels_apart) {
    TestGraph test;
    Builder *b = &test.builder;
    const Value *x = begin_with(&test, SHAPE(4, 4));
    const Value *before = BUILD(b, "Relu", x);
    test_output(&test, BUILD(b, "Sub", before, BUILD(b, "MatMul", before, x)));
    CU_ASSERT_EQUAL(steps_if_results_agree(&test, 0), 3);
}

TEST(fusion, a_kernel_moves_ahead_of_an_op_that_reads_it) {
    TestGraph test;
    Builder *b = &test.builder;
    const Value *x = begin_with(&test, SHAPE(4, 4));
    const Value *before = BUILD(b, "Relu", x);
    test_output(&test, BUILD(b, "MatMul", before, x));
    test_output(&test, BUILD(b, "Tanh", before));
    CU_ASSERT_EQUAL(steps_if_results_agree(&test, 0), 2);
}

TEST(fusion, reductions_over_different_axes_stay_apart) {
    TestGraph test;
    Builder *b = &test.builder;
    const Value *x = begin_with(&test, SHAPE(6, 6));
    test_output(&test,
                BUILD(b, "Softmax", BUILD_WITH(b, "Softmax", INPUTS(x), SET_INT("axis", 0))));
    CU_ASSERT_EQUAL(steps_if_results_agree(&test, 0), 2);
}

TEST(fusion, reductions_of_one_value_share_a_pass) {
    TestGraph test;
    const Value *x = begin_with(&test, SHAPE(5, 6, 7));
    Builder *builder = &test.builder;
    test_output(&test, fusion_reduce(builder, x, "max", 5));
    test_output(&test, fusion_reduce(builder, x, "min", 5));
    test_output(&test, fusion_reduce(builder, BUILD(builder, "Abs", x), "sum", 5));
    CU_ASSERT_EQUAL(steps_if_results_agree(&test, 0), 1);
}

static int steps_to_transpose_and_negate(Shape shape, const int64_t *order) {
    TestGraph test;
    const Value *x = begin_with(&test, shape);
    test_output(&test, BUILD(&test.builder, "Neg", build_transpose(&test.builder, x, order)));
    return steps_if_results_agree(&test, 0);
}

TEST(fusion, a_transpose_that_needs_tiles_keeps_its_step) {
    const int64_t channels_last[] = {0, 2, 1};
    CU_ASSERT_EQUAL(steps_to_transpose_and_negate(SHAPE(4, 64, 1024), channels_last), 2);
    CU_ASSERT_EQUAL(steps_to_transpose_and_negate(SHAPE(4, 64, 64), channels_last), 1);
    CU_ASSERT_EQUAL(steps_to_transpose_and_negate(SHAPE(4, 3, 32768), channels_last), 1);
    CU_ASSERT_EQUAL(steps_to_transpose_and_negate(SHAPE(64, 64, 64), (int64_t[]){1, 0, 2}), 1);
}

TEST(fusion, it_sees_through_the_reshapes_of_a_group_norm) {
    TestGraph test;
    Builder *b = &test.builder;
    const Value *x = begin_with(&test, SHAPE(2, 12, 5, 3));
    const Value *y = BUILD(b, "LayerNormalization", build_reshape(b, x, SHAPE(2, 4, 45)));
    y = build_reshape(b, y, x->shape);
    test_output(&test, BUILD(b, "Silu", BUILD(b, "Mul", y, another(&test, SHAPE(12, 1, 1)))));
    CU_ASSERT_EQUAL(steps_if_results_agree(&test, 0), 1);
}

TEST(fusion, a_reshape_that_cuts_across_a_broadcast_keeps_kernels_apart) {
    TestGraph test;
    Builder *b = &test.builder;
    const Value *x = begin_with(&test, SHAPE(2, 3));
    const Value *y = build_reshape(b, BUILD(b, "Add", x, another(&test, SHAPE(3))), SHAPE(3, 2));
    test_output(&test, BUILD(b, "Mul", y, another(&test, SHAPE(2))));
    CU_ASSERT_EQUAL(steps_if_results_agree(&test, 0), 2);
}

TEST(fusion, a_long_chain_becomes_kernels_of_bounded_size) {
    enum { LENGTH = 9000 };
    TestGraph test;
    const Value *x = begin_with(&test, SHAPE(3));
    const Value *shared = BUILD(&test.builder, "Abs", x);
    for (int i = 0; i < LENGTH; i++)
        x = BUILD(&test.builder, i % 2 ? "Add" : "Sub", x, shared);
    test_output(&test, x);
    int steps = steps_if_results_agree(&test, 0);
    CU_ASSERT(steps > LENGTH / PROGRAM_MAX_INSTRUCTIONS && steps < LENGTH / 80);
}

TEST(fusion, a_broadcast_too_large_to_store_is_refused) {
    TestGraph test;
    Builder *b = &test.builder;
    const Value *x = begin_with(&test, SHAPE(1, 2));
    const Value *huge = build_broadcast(b, x, SHAPE((int64_t)1 << 42, 2));
    test_output(&test, fusion_reduce(b, huge, "sum", 3));
    TestRun run;
    CU_ASSERT_EQUAL(test_graph_run(&test, test_cpu(), &run), STATUS_OUT_OF_MEMORY);
    test_graph_destroy(&test);
}

static Text source_of(const FusionSample *sample) {
    TestGraph test;
    fusion_sample_begin(&test, sample);
    Graph *graph = fusion_apply(&test);
    Schedule schedule;
    fusion_schedule(graph, &schedule);
    Text source = {0};
    KernelArguments arguments;
    REQUIRE_OK(emit_kernel(&schedule, &source, &arguments, &test.error), test.error);
    graph_destroy(graph);
    test_graph_destroy(&test);
    return source;
}

static int chunks_of(const char *name) {
    TestGraph test;
    fusion_sample_begin(&test, fusion_sample_named(name));
    Graph *graph = fusion_apply(&test);
    Schedule schedule;
    fusion_schedule(graph, &schedule);
    graph_destroy(graph);
    test_graph_destroy(&test);
    return schedule.chunks;
}

TEST(fusion, only_a_small_tensor_gets_a_kernel_of_one_chunk) {
    static const char *const pairs[][2] = {{"gelu", "gelu, several vectors"},
                                           {"softmax, a warp", "softmax, many rows"},
                                           {"norm, uneven", "norm, many rows"},
                                           {"searches", "searches, many rows"}};
    for (int i = 0; i < COUNT_OF(pairs); i++) {
        CU_ASSERT_EQUAL(chunks_of(pairs[i][0]), 1);
        CU_ASSERT(chunks_of(pairs[i][1]) > 1);
    }
}

TEST(fusion, many_shapes_share_a_few_kernels) {
    Text distinct[4]; /* one for each vector width */
    int count = 0;
    FusionSample sample = *fusion_sample_named("norm");
    for (int i = 0; i < 300; i++) {
        sample.shape = SHAPE(2 + i % 7, 2 + 5 * i);
        Text source = source_of(&sample);
        bool seen = false;
        for (int k = 0; k < count; k++)
            seen |= strcmp(distinct[k].data, source.data) == 0;
        REQUIRE(seen || count < COUNT_OF(distinct));
        if (seen)
            text_destroy(&source);
        else
            distinct[count++] = source;
    }
    CU_ASSERT_EQUAL(count, COUNT_OF(distinct));
    while (count > 0)
        text_destroy(&distinct[--count]);
}
