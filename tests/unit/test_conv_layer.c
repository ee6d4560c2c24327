/* Conv and ConvTranspose against the formula: forward and backward, with epilogues, in every
 * precision. The GPU's tests print what ran. */
#include <stdio.h>
#include <string.h>

#include "kernels/core/util.h"
#include "tests/unit/conv_layer.h"
#include "tests/unit/test.h"

static const Precision narrow_precisions[] = {PRECISION_FP16, PRECISION_BF16, PRECISION_INT8,
                                              PRECISION_FP8};

static void sweep_gradients(Device *device, int count) {
    uint64_t seed = 1;
    for (int number = 0; number < count; number++) {
        ConvLayer layer = conv_layer_random(&seed, number);
        layer.gradients = true;
        layer.deterministic = number % 3 == 0;
        conv_layer_check(&layer, device);
        layer.algorithm = "direct";
        CU_ASSERT_STRING_EQUAL(conv_layer_check(&layer, device).algorithm, "direct");
    }
}

TEST(conv_layer, results_and_gradients_match_the_formula) {
    sweep_gradients(test_cpu(), 192);
}

TEST(conv_layer, gradients_add_up_over_several_chunks) {
    for (int last = 0; last < 2; last++) {
        ConvLayer layer = {window_case_square(8, 60, 5, 1, 2), 1, 2, .gradients = true};
        layer.window.channels_last = last;
        conv_layer_check(&layer, test_cpu());
    }
}

TEST(conv_layer, every_precision_rounds_as_the_formula_does) {
    uint64_t seed = 2;
    for (int number = 0; number < 128; number++) {
        ConvLayer layer = conv_layer_random(&seed, number);
        layer.precision = narrow_precisions[number / 16 % 4];
        layer.algorithm = number < 64 ? NULL : "direct";
        layer.strict = true;
        CU_ASSERT_EQUAL(conv_layer_check(&layer, test_cpu()).compute, layer.precision);
        layer.strict = false;
        layer.gradients = true;
        conv_layer_check(&layer, test_cpu());
    }
}

TEST(conv_layer, a_forced_algorithm_runs_a_transposed_layer_forward) {
    uint64_t seed = 3;
    for (int number = 0; number < 64; number++) {
        ConvLayer layer = conv_layer_random(&seed, number);
        layer.transposed = layer.gradients = true;
        layer.algorithm = "gemm";
        CU_ASSERT_STRING_EQUAL(conv_layer_check(&layer, test_cpu()).algorithm, "gemm");
    }
}

static const char *const activations[] = {NULL, "Relu", "Silu"};

static void give_epilogue(ConvLayer *layer, int number) {
    layer->bias = number % 2;
    layer->residual = number / 2 % 2;
    layer->activation = activations[number / 4 % 3];
}

TEST(conv_layer, an_epilogue_shares_the_step) {
    uint64_t seed = 4;
    for (int number = 0; number < 96; number++) {
        ConvLayer layer = conv_layer_random(&seed, number / 12 * 5);
        layer.transposed = false;
        layer.algorithm = number % 5 == 0 ? "direct" : NULL;
        give_epilogue(&layer, 0);
        int steps = conv_layer_check(&layer, test_cpu()).step_count;
        give_epilogue(&layer, number);
        CU_ASSERT_EQUAL(conv_layer_check(&layer, test_cpu()).step_count, steps);
    }
}

/* Three requests with the same weights and bias give in one batch what each gives alone. */
static void check_batch(const ConvLayer *layer) {
    enum { REQUESTS = 3, INPUT_COUNT = 5, W = 1, BIAS = 4 };
    TestGraph test;
    conv_layer_build(layer, &test);
    Graph *graph = test.builder.graph;
    Tensor inputs[INPUT_COUNT];
    uint64_t seed = 5;
    for (int i = 0; i < INPUT_COUNT; i++) {
        Shape shape = test.inputs[i].shape;
        if (i == W || i == BIAS)
            graph->values[graph->inputs[i]->id]->kind = VALUE_STORED;
        else
            shape_insert(&shape, 0, REQUESTS);
        REQUIRE_OK(tensor_create(DTYPE_FP32, &shape, &inputs[i], &test.error), test.error);
        for (int64_t j = 0; j < shape_count(&shape); j++) /* growing, so that scales differ */
            dtype_store(DTYPE_FP32, inputs[i].data, j, test_random_real(&seed) * (double)j / 100);
    }
    TestRun batch, alone;
    REQUIRE_OK(test_run(graph, inputs, REQUESTS, &test.options, test_cpu(), &batch, &test.error),
               test.error);
    for (size_t request = 0; request < REQUESTS; request++) {
        for (int i = 0; i < INPUT_COUNT; i++) {
            size_t bytes = test.inputs[i].bytes, at = i == W || i == BIAS ? 0 : request * bytes;
            memcpy(test.inputs[i].data, (char *)inputs[i].data + at, bytes);
        }
        REQUIRE_OK(test_graph_run(&test, test_cpu(), &alone), test.error);
        for (int i = 0; i < graph->output_count; i++) {
            Tensor part = alone.outputs[i];
            part.data = (char *)batch.outputs[i].data + request * part.bytes;
            CU_ASSERT(test_close(&part, &alone.outputs[i], 1e-4, 1e-5));
        }
        test_run_destroy(&alone);
    }
    test_run_destroy(&batch);
    for (int i = 0; i < INPUT_COUNT; i++)
        tensor_release(&inputs[i]);
    test_graph_destroy(&test);
}

TEST(conv_layer, each_request_of_a_batch_keeps_its_residual_and_its_scale) {
    for (int number = 0; number < 8; number++) {
        ConvLayer layer = conv_layer_typical(DTYPE_FP32, number % 2, 3);
        layer.bias = layer.residual = true;
        layer.activation = "Relu";
        layer.transposed = number / 2 % 2;
        layer.precision = number < 4 ? PRECISION_NATIVE : PRECISION_INT8;
        check_batch(&layer);
    }
}

TEST(conv_layer, each_request_of_a_batch_keeps_its_gradients) {
    for (int number = 0; number < 8; number++) {
        ConvLayer layer = {window_case_square(4, 4, 3, 1, 1), 1 + number / 4, 6, .gradients = true};
        layer.window.channels_last = number % 2;
        layer.transposed = number / 2 % 2;
        check_batch(&layer);
    }
}

static bool skip_without_gpu(void) {
    if (test_gpu() == NULL)
        test_skip("no GPU");
    return test_gpu() == NULL;
}

static TestRun show_on_gpu(const ConvLayer *layer) {
    int64_t start = clock_ns();
    TestRun run = conv_layer_check(layer, test_gpu());
    Shape shape = window_case_shape(&layer->window);
    printf("  %s%s %s in %s, group %d%s%s %s: %s by %s in %s, %d steps, %.1f s\n",
           layer->transposed ? "transposed " : "", dtype_name(layer->window.dtype),
           shape_text(&shape).text, precision_name(layer->precision), (int)layer->groups,
           layer->bias ? " bias" : "", layer->residual ? " residual" : "",
           layer->activation ? layer->activation : "", run.algorithm, run.provider,
           precision_name(run.compute), run.step_count, (double)(clock_ns() - start) / 1e9);
    return run;
}

TEST(conv_layer, gpu_results_and_gradients_match_the_formula) {
    if (!skip_without_gpu())
        sweep_gradients(test_gpu(), 32);
}

TEST(conv_layer, gpu_backward_runs_on_cudnn) {
    if (skip_without_gpu())
        return;
    for (int number = 0; number < 8; number++) {
        ConvLayer layer = conv_layer_typical(window_float_types[number / 2], number % 2, 32);
        layer.transposed = layer.gradients = layer.deterministic = true;
        layer.window.strides[0] = 2;
        layer.window.pads[1] = number % 3;
        CU_ASSERT_STRING_EQUAL(show_on_gpu(&layer).provider, "cudnn");
    }
}

TEST(conv_layer, gpu_epilogues_match_the_formula) {
    if (skip_without_gpu())
        return;
    for (int number = 0; number < 24; number++) {
        ConvLayer layer = conv_layer_typical(window_float_types[number % 3], number / 12, 32);
        give_epilogue(&layer, number);
        CU_ASSERT_STRING_EQUAL(show_on_gpu(&layer).provider, "cudnn");
    }
}

TEST(conv_layer, gpu_runs_every_precision_on_cudnn) {
    if (skip_without_gpu())
        return;
    for (int number = 0; number < 8; number++) {
        bool aligned = number % 2;
        ConvLayer layer = conv_layer_typical(DTYPE_FP32, aligned, aligned ? 32 : 3);
        layer.precision = narrow_precisions[number / 2];
        layer.bias = true;
        layer.activation = "Relu";
        TestRun run = show_on_gpu(&layer);
        CU_ASSERT_STRING_EQUAL(run.provider, "cudnn");
        CU_ASSERT_EQUAL(run.compute, layer.precision);
    }
}

/* Groups of three channels, and depthwise ones, suit no engine for these types. */
TEST(conv_layer, gpu_fallbacks_round_alike) {
    if (skip_without_gpu())
        return;
    for (int number = 0; number < 12; number++) {
        ConvLayer layer = conv_layer_typical(DTYPE_FP32, true, 6);
        layer.precision = narrow_precisions[number / 3];
        layer.groups = number % 3 == 0 ? 6 : 2;
        layer.strict = number % 3 == 1;
        TestRun run = show_on_gpu(&layer);
        CU_ASSERT(!layer.strict || run.compute == layer.precision);
    }
}
