/* Asks cuDNN, with no GPU, which engines fit our problems on a described one. That finds a wrong
 * descriptor, which on a GPU would only show as a slow fallback. */
#include <limits.h>
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/ops/conv/conv.h"
#include "kernels/ops/conv/conv_cuda.h"
#include "scheduler/passes/passes.h"
#include "tests/unit/conv_layer.h"
#include "tests/unit/hopper_cuda.h"

/* Plans the convolution with as many filters as channels. */
static Status find_engine(const WindowCase *c, int64_t groups, const CudnnQuery *query,
                          CudnnEngine *engine, Error *error) {
    TestGraph test;
    Builder *builder = test_graph_begin(&test);
    WindowCase filters = *c;
    filters.batch = c->channels;
    filters.channels = c->channels / groups;
    memcpy(filters.input, c->kernel, sizeof c->kernel);
    Value x = {.dtype = c->dtype, .shape = window_case_shape(c)};
    Value w = {.dtype = c->dtype, .shape = window_case_shape(&filters)};
    const Value *y = BUILD_WITH(builder, "Convolve", INPUTS(&x, &w), WINDOW_CASE_SETTINGS(c),
                                SET_INT("group", groups), SET_INT("output_type", c->dtype));
    REQUIRE_OK(builder->status, test.error);
    Convolution conv;
    Problem problem = {y->producer, NULL, &test.options};
    REQUIRE_OK(conv_describe(&problem, &(Kernel){0}, &conv, error), *error);
    test_graph_destroy(&test);

    CudnnPlan *plan = NULL;
    Status status = conv_plan_cudnn(&conv, CONV_FORM_PLAIN, query, &plan, engine, error);
    cudnn_plan_destroy(plan);
    return status;
}

static void expect_engines(WindowCase c, int64_t groups) {
    PlanOptions options = plan_options_default();
    options.deterministic = true;
    for (int number = 0; number < 8; number++) {
        c.dtype = window_float_types[number / 2];
        c.channels_last = number % 2;
        CudnnQuery query = hopper_query(&options, c.dtype);
        CudnnEngine engine = {0};
        Error error;
        if (find_engine(&c, groups, &query, &engine, &error) != STATUS_OK)
            window_case_fail(&c, "%s", error.message);
        CU_ASSERT_FALSE(engine.notes & CUDNN_NOTE(NONDETERMINISTIC));
        CU_ASSERT_FALSE(c.dtype == DTYPE_FP32 && engine.notes & CUDNN_NOTE(TENSOR_CORE));
    }
}

TEST(cudnn, has_engines_for_common_convolutions_in_every_type) {
    expect_engines(window_case_square(3, 224, 7, 2, 3), 1);
    expect_engines(window_case_square(64, 56, 3, 1, 1), 1);
    expect_engines(window_case_square(256, 1, 1, 1, 0), 1);
    expect_engines(window_case_square(128, 28, 3, 1, 1), 32);
    expect_engines(window_case_square(96, 28, 5, 2, 2), 96);
    expect_engines((WindowCase){1, 2, 80, {3000}, {3}, {1}, {4}, {4, 4}}, 1);
    expect_engines(
        (WindowCase){3, 2, 16, {8, 9, 10}, {3, 3, 3}, {1, 2, 2}, {1, 1, 1}, {1, 1, 1, 1, 1, 1}}, 1);
}

TEST(cudnn, has_engines_for_uneven_and_wide_padding) {
    expect_engines((WindowCase){2, 2, 32, {28, 28}, {3, 3}, {2, 2}, {1, 1}, {0, 0, 1, 1}}, 1);
    expect_engines((WindowCase){1, 2, 64, {100}, {4}, {1}, {1}, {3, 0}}, 64);
    expect_engines(window_case_square(8, 9, 1, 1, 3), 1);
}

TEST(cudnn, takes_tensor_cores_for_fp32_when_asked) {
    WindowCase c = window_case_square(64, 56, 3, 1, 1);
    PlanOptions options = plan_options_default();
    options.precision = PRECISION_TF32;
    options.strict = true;
    CudnnQuery query = hopper_query(&options, c.dtype);
    CudnnEngine engine = {0};
    Error error;
    REQUIRE_OK(find_engine(&c, 1, &query, &engine, &error), error);
    CU_ASSERT(engine.notes & CUDNN_NOTE(TENSOR_CORE));
}

TEST(cudnn, lists_the_engines_within_a_workspace_limit) {
    WindowCase c = window_case_square(64, 56, 3, 1, 1);
    c.dtype = DTYPE_FP16;
    PlanOptions options = plan_options_default();
    CudnnQuery query = hopper_query(&options, c.dtype);
    CudnnEngine favourite = {0}, engine = {0};
    Error error;
    REQUIRE_OK(find_engine(&c, 1, &query, &favourite, &error), error);
    REQUIRE(favourite.workspace_bytes > 0); /* it transposes */
    query.workspace_limit = favourite.workspace_bytes / 2;
    for (; find_engine(&c, 1, &query, &engine, &error) == STATUS_OK; query.skip++)
        CU_ASSERT(engine.workspace_bytes <= query.workspace_limit);
    CU_ASSERT(query.skip > 1);
    CU_ASSERT_EQUAL(error.status, STATUS_UNSUPPORTED);
}

/* Describes the convolutions that a layer becomes. Returns how many there are. */
static int lower_layer(const ConvLayer *layer, Convolution convs[3]) {
    TestGraph test;
    conv_layer_build(layer, &test);
    Target target = {test_cpu(), test.options};
    Graph *expanded = NULL, *graph = NULL;
    REQUIRE_OK(pass_expand(test.builder.graph, &target, &expanded, &test.error), test.error);
    REQUIRE_OK(pass_epilogue(expanded, &target, &graph, &test.error), test.error);
    int count = 0;
    for (int i = 0; i < graph->node_count; i++) {
        Problem problem = {graph->nodes[i], NULL, &test.options};
        if (problem.node->op->flags & OP_PRODUCT)
            REQUIRE_OK(conv_describe(&problem, &(Kernel){0}, &convs[count++], &test.error),
                       test.error);
    }
    graph_destroy(graph);
    graph_destroy(expanded);
    test_graph_destroy(&test);
    return count;
}

/* Each of the layer's convolutions has a deterministic, precompiled engine with these notes. */
static void expect_plans(const ConvLayer *layer, ConvForm form, CudnnNotes notes) {
    Convolution convs[3];
    int count = lower_layer(layer, convs);
    CU_ASSERT_EQUAL(count, layer->gradients ? 3 : 1);
    PlanOptions options = plan_options_default();
    options.deterministic = true;
    for (int i = 0; i < count; i++) {
        CudnnQuery query = hopper_query(&options, convs[i].dtype);
        CudnnPlan *plan = NULL;
        CudnnEngine engine = {0};
        Error error;
        if (conv_plan_cudnn(&convs[i], form, &query, &plan, &engine, &error) != STATUS_OK)
            window_case_fail(&layer->window, "direction %d: %s", convs[i].direction, error.message);
        else if (engine.compiles || engine.notes & CUDNN_NOTE(NONDETERMINISTIC) ||
                 notes & ~engine.notes)
            window_case_fail(&layer->window, "direction %d has the notes %#x", convs[i].direction,
                             engine.notes);
        cudnn_plan_destroy(plan);
    }
}

TEST(cudnn, has_engines_for_gradients_in_every_type) {
    const ConvLayer layers[] = {
        {window_case_square(64, 28, 3, 1, 1), 1, 64},
        {window_case_square(3, 64, 7, 2, 3), 1, 64},
        {window_case_square(32, 28, 5, 2, 2), 32, 32},
        {{2, 2, 32, {28, 28}, {3, 3}, {2, 2}, {1, 1}, {0, 0, 1, 1}}, 1, 32},
        {{1, 2, 64, {100}, {4}, {1}, {1}, {3, 0}}, 2, 64},
        {{3, 2, 16, {8, 9, 10}, {3, 3, 3}, {1, 2, 2}, {1, 1, 1}, {1, 1, 1, 1, 1, 1}}, 1, 16},
    };
    for (int number = 0; number < 8 * COUNT_OF(layers); number++) {
        ConvLayer layer = layers[number / 8];
        layer.window.dtype = window_float_types[number / 2 % 4];
        layer.window.channels_last = number % 2;
        layer.gradients = true;
        bool on_tensor_cores = number < 8 && dtype_size(layer.window.dtype) == 2;
        expect_plans(&layer, CONV_FORM_PLAIN, on_tensor_cores ? CUDNN_NOTE(TENSOR_CORE) : 0);
    }
}

TEST(cudnn, fuses_bias_residual_and_relu_with_no_compiling) {
    for (int number = 4; number < 32; number++) {
        ConvLayer layer =
            conv_layer_typical(number % 2 ? DTYPE_FP16 : DTYPE_BF16, number / 2 % 2, 64);
        layer.bias = number / 4 % 2;
        layer.residual = number / 8 % 2;
        layer.activation = number / 16 ? "Relu" : NULL;
        expect_plans(&layer, CONV_FORM_FUSED, CUDNN_NOTE(TENSOR_CORE));
    }
}

/* Skipping every engine counts them without compiling any. */
static void expect_offers(const ConvLayer *layer, ConvForm form) {
    Convolution convs[3];
    REQUIRE(lower_layer(layer, convs) == 1);
    PlanOptions options = plan_options_default();
    CudnnQuery query = hopper_query(&options, convs[0].dtype);
    query.required = CUDNN_NOTE(TENSOR_CORE);
    query.favourites_only = dtype_size(convs[0].dtype) == 1;
    query.skip = INT_MAX;
    CudnnPlan *plan = NULL;
    Error error;
    REQUIRE(conv_plan_cudnn(&convs[0], form, &query, &plan, &(CudnnEngine){0}, &error) !=
            STATUS_OK);
    if (strstr(error.message, "cuDNN offers") == NULL || strstr(error.message, "offers 0") != NULL)
        window_case_fail(&layer->window, "%s in form %d: %s", precision_name(layer->precision),
                         form, error.message);
}

TEST(cudnn, offers_to_compile_mixed_types_and_other_activations) {
    if (!hopper_has_driver())
        return;
    const Precision precisions[] = {PRECISION_FP16, PRECISION_BF16, PRECISION_INT8, PRECISION_FP8};
    for (int number = 0; number < 16; number++) {
        ConvLayer layer = conv_layer_typical(DTYPE_FP32, number % 2, number / 2 % 2 ? 64 : 3);
        layer.precision = precisions[number / 4];
        layer.bias = layer.residual = true;
        layer.activation = "Relu";
        expect_offers(&layer, CONV_FORM_PLAIN);
        if (layer.window.channels_last)
            expect_offers(&layer, CONV_FORM_COMPILED);
    }
    ConvLayer layer = conv_layer_typical(DTYPE_FP16, true, 64);
    layer.activation = "Silu";
    expect_offers(&layer, CONV_FORM_COMPILED);
}

TEST(cudnn, errors_name_the_call) {
    Error error;
    CudnnBuilder builder = {.error = &error};
    CudnnTensor negative = {DTYPE_FP16, 4, {-1, 1, 1, 1}, {1, 1, 1, 1}};
    CU_ASSERT_PTR_NULL(cudnn_add_argument(&builder, &negative));
    CU_ASSERT_PTR_NOT_NULL(strstr(error.message, "TENSOR"));
    CU_ASSERT_PTR_NOT_NULL(strstr(error.message, "CUDNN_STATUS_BAD_PARAM"));
    cudnn_builder_destroy(&builder);
}
