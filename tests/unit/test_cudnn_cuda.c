/* Asks cuDNN, with no GPU, which engines fit our problems on a described one. That finds a wrong
 * descriptor, which on a GPU would only show as a slow fallback. */
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/ops/conv/conv.h"
#include "kernels/ops/conv/conv_cuda.h"
#include "tests/unit/test.h"
#include "tests/unit/window_cases.h"

static const char HOPPER[] =
    "{\"deviceName\": \"NVIDIA H200\", \"deviceVer\": 900, \"driverVer\": 13000, "
    "\"cudaDeviceId\": 0, \"pciDeviceId\": 0, \"isTccDriver\": 0, \"supportCoopLaunch\": 1, "
    "\"multiProcessorCount\": 132, \"warpSize\": 32, \"maxCtasPerSM\": 32, "
    "\"maxThreadsPerSM\": 2048, \"maxThreadsPerBlock\": 1024, \"maxBlockSize\": [1024, 1024, 64], "
    "\"maxGridSize\": [2147483647, 65535, 65535], \"maxRegistersPerSM\": 65536, "
    "\"regsPerBlock\": 65536, \"maxSharedMemoryPerBlock\": 49152, "
    "\"maxSharedMemoryPerBlockOptin\": 232448, \"reservedSharedMemoryPerBlock\": 1024, "
    "\"totalGlobalMem\": 150109880320, \"l2CacheSize\": 62914560, \"smClockRateKHz\": 1980000, "
    "\"memClockRateKHz\": 3201000}";

static CudnnQuery hopper_query(const PlanOptions *options, DType dtype) {
    CudnnQuery query = cudnn_query(NULL, options, dtype);
    query.description = HOPPER;
    return query;
}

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

static CudnnTensor image(DType dtype, int64_t items, int64_t size) {
    return (CudnnTensor){dtype, 4, {items, 64, size, size}, {64 * size * size, 1, 64 * size, 64}};
}

TEST(cudnn, plans_a_convolution_with_bias_and_relu) {
    Error error;
    CudnnBuilder builder = {.error = &error};
    CudnnTensor data = image(DTYPE_FP16, 8, 28), filters = image(DTYPE_FP16, 64, 3);
    CudnnTensor channels = image(DTYPE_FP16, 1, 1), wide = image(DTYPE_FP32, 8, 28);
    CudnnDescriptor x = cudnn_add_argument(&builder, &data);
    CudnnDescriptor w = cudnn_add_argument(&builder, &filters);
    CudnnDescriptor bias = cudnn_add_argument(&builder, &channels);
    CudnnDescriptor y = cudnn_add_argument(&builder, &data);
    CudnnDescriptor sums = cudnn_add_virtual(&builder, &wide);
    CudnnDescriptor biased = cudnn_add_virtual(&builder, &wide);
    CudnnConvolution same = {DTYPE_FP32, 2, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
    cudnn_add_convolution(&builder, &same, x, w, sums);
    cudnn_add_pointwise(&builder, CUDNN_POINTWISE_ADD, DTYPE_FP32, sums, bias, biased);
    cudnn_add_pointwise(&builder, CUDNN_POINTWISE_RELU_FWD, DTYPE_FP32, biased, NULL, y);
    PlanOptions options = plan_options_default();
    CudnnQuery query = hopper_query(&options, DTYPE_FP16);
    CudnnPlan *plan = NULL;
    CudnnEngine engine = {0};
    REQUIRE_OK(cudnn_plan_create(&builder, &query, &plan, &engine), error);
    CU_ASSERT(engine.notes & CUDNN_NOTE(TENSOR_CORE));
    cudnn_plan_destroy(plan);
}

TEST(cudnn, errors_name_the_call) {
    Error error;
    CudnnBuilder builder = {.error = &error};
    CudnnTensor negative = image(DTYPE_FP16, -1, 3);
    CU_ASSERT_PTR_NULL(cudnn_add_argument(&builder, &negative));
    CU_ASSERT_PTR_NOT_NULL(strstr(error.message, "TENSOR"));
    CU_ASSERT_PTR_NOT_NULL(strstr(error.message, "CUDNN_STATUS_BAD_PARAM"));
    cudnn_builder_destroy(&builder);
}
