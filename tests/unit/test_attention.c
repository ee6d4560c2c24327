/* Attention against the plain formula, on each device, and both attention ops in batches. */
#include <stdio.h>
#include <string.h>

#include "kernels/core/util.h"
#include "tests/unit/attention_cases.h"
#include "tests/unit/test.h"

static const DType types[] = {DTYPE_FP64, DTYPE_FP32, DTYPE_FP16, DTYPE_BF16};
static const char *const algorithms[] = {"flash", "unfused"};

static void check(AttentionCase c, Device *device, Precision compute) {
    TestRun run;
    attention_case_check(&c, device, &run);
    if (run.algorithm && c.algorithm)
        CU_ASSERT_STRING_EQUAL(run.algorithm, c.algorithm);
    CU_ASSERT_EQUAL(run.compute, compute);
    test_run_destroy(&run);
}

static void check_drawn(Device *device, const char *algorithm, int count, int64_t longest,
                        int64_t widest) {
    uint64_t seed = 7;
    for (int i = 0; i < count; i++) {
        AttentionCase c = attention_case_draw(&seed, longest, widest);
        c.dtype = types[i % COUNT_OF(types)];
        c.mask = c.mask == DTYPE_FP32 && i / COUNT_OF(types) % 2 ? c.dtype : c.mask;
        c.algorithm = algorithm;
        c.backward = true;
        check(c, device, precision_of(c.dtype));
    }
}

TEST(attention, flash_follows_the_formula) {
    check_drawn(test_cpu(), "flash", 120, 9, 10);
}

TEST(attention, unfused_follows_the_formula) {
    check_drawn(test_cpu(), "unfused", 120, 9, 10);
}

static void check_precisions(Device *device, const char *algorithm, Precision last) {
    for (Precision precision = PRECISION_TF32; precision <= last; precision++) {
        AttentionCase c = {DTYPE_FP32, 2, 4, 2, 19, 32, 16, 16, .causal = true, .backward = true};
        c.algorithm = algorithm;
        c.precision = precision;
        check(c, device, precision);
    }
}

TEST(attention, runs_in_each_precision) {
    check_precisions(test_cpu(), "flash", PRECISION_FP8);
    check_precisions(test_cpu(), "unfused", PRECISION_INT8);
}

TEST(attention, takes_empty_tensors) {
    for (int i = 0; i < 8; i++) {
        AttentionCase c = {DTYPE_FP32, 2, 2, 1, 3, 4, 2, 2, .causal = true, .backward = true};
        *(int64_t *[]){&c.batch, &c.queries, &c.keys, &c.value_size}[i / 2] = 0;
        c.algorithm = algorithms[i % 2];
        TestRun run;
        attention_case_check(&c, test_cpu(), &run);
        test_run_destroy(&run);
    }
}

/* A finite bias hides nothing, however large: both keys get half of the weight. */
static void check_large_bias(Device *device) {
    for (int i = 0; i < COUNT_OF(algorithms); i++) {
        TestGraph test;
        Builder *builder = test_graph_begin(&test);
        const Value *q = test_input(&test, DTYPE_FP32, SHAPE(1, 1, 1, 1), (double[]){0});
        const Value *v = test_input(&test, DTYPE_FP32, SHAPE(1, 1, 2, 1), (double[]){2, 4});
        const Value *bias = test_input(&test, DTYPE_FP32, SHAPE(2), (double[]){-1e30, -1e30});
        const Value *y = BUILD(builder, "Attention", q, v, v, bias);
        REQUIRE_OK(builder->status, test.error);
        builder->graph->nodes[0]->algorithm = op_algorithm(y->producer->op, algorithms[i]);
        test_output(&test, y);
        test_gradients(&test, INPUTS(y, build_scalar(builder, DTYPE_FP32, 1)), INPUTS(v));
        TestRun run;
        REQUIRE_OK(test_graph_run(&test, device, &run), test.error);
        CU_ASSERT_EQUAL(dtype_load(DTYPE_FP32, run.outputs[0].data, 0), 3);
        CU_ASSERT_EQUAL(dtype_load(DTYPE_FP32, run.outputs[1].data, 0), 0.5);
        test_run_destroy(&run);
        test_graph_destroy(&test);
    }
}

TEST(attention, keeps_the_weights_under_a_large_bias) {
    check_large_bias(test_cpu());
    if (test_gpu())
        check_large_bias(test_gpu());
}

enum { REQUESTS = 3 };

/* Runs `requests` of the requests in `all`, from `first` on. Stored inputs have only one part. */
static void run_requests(TestGraph *test, const Tensor *all, int first, int requests,
                         TestRun *run) {
    const Graph *graph = test->builder.graph;
    Tensor parts[COUNT_OF(test->inputs)];
    for (int i = 0; i < graph->input_count; i++) {
        parts[i] = test->inputs[i];
        if (graph->inputs[i]->kind != VALUE_REQUEST)
            continue;
        parts[i].data = (char *)all[i].data + first * parts[i].bytes;
        parts[i].bytes *= (size_t)requests;
    }
    REQUIRE_OK(test_run(graph, parts, requests, &test->options, test_cpu(), run, &test->error),
               test->error);
}

/* Each request gets the graph's inputs, turned round by some places. */
static void check_batch(TestGraph *test) {
    const Graph *graph = test->builder.graph;
    REQUIRE_OK(test->builder.status, test->error);
    Tensor all[COUNT_OF(test->inputs)] = {0};
    for (int i = 0; i < graph->input_count; i++) {
        const Tensor *one = &test->inputs[i];
        int64_t count = shape_count(&one->shape);
        REQUIRE_OK(tensor_create(one->dtype, &SHAPE(REQUESTS, count), &all[i], &test->error),
                   test->error);
        for (int64_t k = 0; k < REQUESTS * count; k++)
            dtype_store(one->dtype, all[i].data, k,
                        dtype_load(one->dtype, one->data, (k + k / count) % count));
    }
    TestRun together, alone;
    run_requests(test, all, 0, REQUESTS, &together);
    for (int request = 0; request < REQUESTS; request++) {
        run_requests(test, all, request, 1, &alone);
        for (int i = 0; i < graph->output_count; i++) {
            Tensor part = alone.outputs[i];
            part.data = (char *)together.outputs[i].data + request * part.bytes;
            CU_ASSERT(test_close(&part, &alone.outputs[i], 1e-12, 0));
        }
        test_run_destroy(&alone);
    }
    test_run_destroy(&together);
    for (int i = 0; i < graph->input_count; i++)
        tensor_release(&all[i]);
    test_graph_destroy(test);
}

static const Value *as_stored(TestGraph *test, const Value *input) {
    test->builder.graph->values[input->id]->kind = VALUE_STORED;
    return input;
}

TEST(attention, batches_forward_and_backward) {
    for (int i = 0; i < 8; i++) {
        TestGraph test;
        Builder *builder = test_graph_begin(&test);
        uint64_t seed = 3;
        const Value *q = test_random_input(&test, DTYPE_FP64, SHAPE(2, 4, 3, 5), &seed);
        const Value *k = test_random_input(&test, DTYPE_FP64, SHAPE(2, 2, 6, 5), &seed);
        const Value *v = test_random_input(&test, DTYPE_FP64, SHAPE(2, 2, 6, 5), &seed);
        const Value *mask = test_random_input(&test, DTYPE_FP64, SHAPE(1 + i / 4, 1, 3, 6), &seed);
        const Value *y =
            BUILD(builder, "Attention", q, k, v, i & 2 ? as_stored(&test, mask) : mask);
        REQUIRE_OK(builder->status, test.error);
        builder->graph->nodes[0]->algorithm = op_algorithm(y->producer->op, algorithms[i % 2]);
        test_output(&test, y);
        test_gradients(&test, INPUTS(y, q), INPUTS(q, k, v));
        check_batch(&test);
    }
}

static const Value *build_rotary(TestGraph *test, DType dtype, bool interleaved,
                                 const double positions[6]) {
    uint64_t seed = 5;
    const Value *x = test_random_input(test, dtype, SHAPE(2, 3, 2 * 80), &seed);
    const Value *cos = as_stored(test, test_random_input(test, dtype, SHAPE(5, 35), &seed));
    const Value *sin = as_stored(test, test_random_input(test, dtype, SHAPE(5, 35), &seed));
    const Value *ids = test_input(test, DTYPE_INT64, SHAPE(2, 3), positions);
    const Value *y = BUILD_WITH(&test->builder, "RotaryEmbedding", INPUTS(x, cos, sin, ids),
                                SET_INT("num_heads", 2), SET_INT("rotary_embedding_dim", 70),
                                SET_INT("interleaved", interleaved));
    test_output(test, y);
    test_gradients(test, INPUTS(y, x), INPUTS(x));
    return y;
}

static const double positions[] = {0, 4, 2, 3, 3, 1};

TEST(attention, rotary_embeddings_batch_over_a_stored_table) {
    TestGraph test;
    test_graph_begin(&test);
    build_rotary(&test, DTYPE_FP64, false, positions);
    check_batch(&test);
}

static bool has_gpu(void) {
    if (!test_gpu())
        test_skip("no GPU");
    return test_gpu() != NULL;
}

TEST(attention_gpu, rotary_embeddings_agree_with_the_cpu) {
    for (int i = 0; i < 3 && has_gpu(); i++) {
        TestGraph test;
        test_graph_begin(&test);
        build_rotary(&test, DTYPE_FP32, i == 1, i < 2 ? positions : (double[]){0, 1, 2, 3, 5, 4});
        TestRun want = {0}, got = {0};
        Status status = test_graph_run(&test, test_cpu(), &want);
        CU_ASSERT_EQUAL(status, i < 2 ? STATUS_OK : STATUS_INVALID_ARGUMENT);
        CU_ASSERT_EQUAL(test_graph_run(&test, test_gpu(), &got), status);
        for (int k = 0; k < 2 && status == STATUS_OK; k++)
            CU_ASSERT(test_close(&got.outputs[k], &want.outputs[k], 1e-5, 0));
        test_run_destroy(&want);
        test_run_destroy(&got);
        test_graph_destroy(&test);
    }
}

TEST(attention_gpu, unfused_follows_the_formula) {
    if (!has_gpu())
        return;
    check_drawn(test_gpu(), "unfused", 4, 70, 40);
    check_precisions(test_gpu(), "unfused",
                     test_gpu()->lacks_fp8 ? PRECISION_BF16 : PRECISION_INT8);
}

/* Checks flash forward and backward, and that the provider ran that was meant to. */
static void check_provider(AttentionCase c, const char *provider) {
    c.algorithm = "flash";
    c.backward = true;
    TestRun run;
    attention_case_check(&c, test_gpu(), &run);
    if (!run.provider)
        return;
    printf("flash %s, %d queries, %d keys: forward by %s, backward by %s\n", dtype_name(c.dtype),
           (int)c.queries, (int)c.keys, run.provider, run.last_provider);
    CU_ASSERT_STRING_EQUAL(run.provider, provider);
    /* cuDNN's backward pass gets a mask that the queries share wrong, so it must not be used. */
    bool shares_mask = c.queries > 1 && (c.mask ? c.mask_rows == 1 : c.counted);
    CU_ASSERT_STRING_EQUAL(run.last_provider, shares_mask ? "tensorpost" : provider);
    test_run_destroy(&run);
}

/* Sizes reach past a tile and past a band. A softcap keeps 16-bit types from cuDNN. */
TEST(attention_gpu, tiled_flash_follows_the_formula) {
    uint64_t seed = 11;
    for (int i = 0; i < 16 && has_gpu(); i++) {
        AttentionCase c = attention_case_draw(&seed, i % 3 ? 140 : 70, i % 3 ? 40 : 150);
        c.dtype = types[i % COUNT_OF(types)];
        c.softcap = dtype_size(c.dtype) == 2 ? 3 : c.softcap;
        check_provider(c, "tensorpost");
    }
}

/* Each plan takes about a second to compile, so each case has several features. */
TEST(attention_gpu, cudnn_flash_follows_the_formula) {
    static const AttentionCase cases[] = {
        {DTYPE_BF16, 1, 2, 2, 256, 256, 128, 128, .causal = true},
        {DTYPE_FP16, 2, 4, 2, 70, 150, 20, 36, .causal = true, .packed = true, .past = 80},
        {DTYPE_BF16, 2, 2, 2, 67, 301, 64, 64, .mask = DTYPE_BOOL, 1, 1, 67, 301},
        {DTYPE_FP16, 3, 2, 1, 40, 136, 32, 32, .packed = true, .mask = DTYPE_BOOL, 3, 1, 1, 136},
        {DTYPE_FP16, 2, 2, 2, 90, 72, 64, 64, .causal = true, .mask = DTYPE_FP32, 1, 2, 90, 72},
        {DTYPE_FP16, 3, 2, 1, 40, 136, 32, 32, .packed = true, .mask = DTYPE_BOOL, 3, 1, 40, 136},
        {DTYPE_BF16, 2, 4, 1, 1, 200, 64, 64, .counted = true},
    };
    for (int i = 0; i < COUNT_OF(cases) && has_gpu(); i++)
        check_provider(cases[i], "cudnn");
}

TEST(attention_gpu, flash_reports_its_fallback_from_tf32) {
    AttentionCase c = {
        DTYPE_FP32,          2, 4, 2, 70, 90, 36, 36, .causal = true, .precision = PRECISION_TF32,
        .algorithm = "flash"};
    if (has_gpu())
        check(c, test_gpu(), PRECISION_FP32);
}

/* cuDNN is not given a negative scale, so that is what the tiled kernel gets. */
TEST(attention_gpu, flash_runs_in_fp8) {
    for (int i = 0; i < 2 && has_gpu() && !test_gpu()->lacks_fp8; i++) {
        AttentionCase c = {DTYPE_BF16,
                           2,
                           4,
                           2,
                           200,
                           200,
                           56,
                           64,
                           .causal = true,
                           .precision = PRECISION_FP8,
                           .algorithm = "flash"};
        c.scale = i == 0 ? 0.1 : -0.1;
        TestRun run;
        attention_case_check(&c, test_gpu(), &run);
        CU_ASSERT_EQUAL(run.compute, PRECISION_FP8);
        CU_ASSERT(run.provider && strcmp(run.provider, i == 0 ? "cudnn" : "tensorpost") == 0);
        test_run_destroy(&run);
    }
}

TEST(attention_gpu, deterministic_flash_repeats_its_bits) {
    if (!has_gpu())
        return;
    AttentionCase c = {
        DTYPE_BF16,          2, 4, 2, 600, 600, 64, 64, .backward = true, .deterministic = true,
        .algorithm = "flash"};
    TestRun first, second;
    attention_case_run(&c, test_gpu(), &first);
    attention_case_run(&c, test_gpu(), &second);
    for (int i = 0; i < 4 && first.provider && second.provider; i++)
        CU_ASSERT(test_close(&second.outputs[i], &first.outputs[i], 0, 0));
    test_run_destroy(&first);
    test_run_destroy(&second);
}
