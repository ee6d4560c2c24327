/* Convolution: every candidate against the CPU's direct sum, and what the report says of each. */
#include <math.h>
#include <string.h>

#include "kernels/core/util.h"
#include "tests/unit/test.h"
#include "tests/unit/window_cases.h"

typedef struct ConvCase {
    WindowCase window;
    int64_t groups, filters;
    Precision precision;
    bool strict;
} ConvCase;

/* `algorithm` is NULL to leave the choice open. */
static void build_conv(const ConvCase *c, const char *algorithm, TestGraph *test) {
    const WindowCase *window = &c->window;
    Builder *builder = test_graph_begin(test);
    test->options.precision = c->precision;
    test->options.strict = c->strict;
    Shape filters = SHAPE(c->filters, window->channels / c->groups);
    for (int i = 0; i < window->rank; i++)
        filters.dims[filters.rank++] = window->kernel[i];
    uint64_t seed = window->seed;
    const Value *x = test_random_input(test, window->dtype, window_case_shape(window), &seed);
    const Value *w = test_random_input(test, window->dtype, filters, &seed);
    test_output(test, BUILD_WITH(builder, "Conv", INPUTS(x, w), WINDOW_CASE_SETTINGS(window),
                                 SET_INT("group", c->groups)));
    REQUIRE_OK(builder->status, test->error);
    Node *node = builder->graph->nodes[0];
    node->algorithm = op_algorithm(node->op, algorithm);
}

static bool run_conv(const ConvCase *c, const char *algorithm, Device *device, TestRun *run) {
    TestGraph test;
    build_conv(c, algorithm, &test);
    return window_case_run(&c->window, &test, device, run);
}

/* For FP32 this is too tight for TF32 to pass. */
static bool close_to(const ConvCase *c, const TestRun *got, const TestRun *want) {
    double terms = (double)c->window.channels / (double)c->groups;
    for (int i = 0; i < c->window.rank; i++)
        terms *= (double)c->window.kernel[i];
    bool narrowed = c->precision == PRECISION_FP16 || c->precision == PRECISION_BF16;
    DType operand = c->precision == PRECISION_FP16 ? DTYPE_FP16 : DTYPE_BF16;
    double relative = window_tolerance(narrowed ? operand : c->window.dtype);
    /* Engines differ in how they round to TF32. */
    double noise = c->precision == PRECISION_TF32
                       ? 5e-3
                       : 4 * window_tolerance(dtype_widened(c->window.dtype));
    if (strcmp(got->algorithm, "winograd") == 0 || strcmp(got->algorithm, "fft") == 0)
        noise *= 4; /* their transforms round too */
    return test_close(&got->outputs[0], &want->outputs[0], noise * sqrt(terms), relative);
}

/* Returns what the report says of the run, without its tensors. */
static TestRun check_conv(const ConvCase *c, const char *algorithm, Device *device) {
    TestRun got = {0}, want = {0};
    if (run_conv(c, algorithm, device, &got) && run_conv(c, "direct", test_cpu(), &want)) {
        if (!close_to(c, &got, &want))
            window_case_fail(&c->window, "%s by %s differs, with %d filters in %d groups",
                             got.algorithm, got.provider, (int)c->filters, (int)c->groups);
        if (algorithm != NULL && strcmp(got.algorithm, algorithm) != 0)
            window_case_fail(&c->window, "%s was forced, but %s ran", algorithm, got.algorithm);
    }
    TestRun report = {.provider = got.provider ? got.provider : "", .compute = got.compute};
    test_run_destroy(&got);
    test_run_destroy(&want);
    return report;
}

static ConvCase random_conv(uint64_t *seed, int number) {
    ConvCase c = {window_case_random(seed, window_float_types[number / 2 % 4], number % 2)};
    c.groups = max_i64(1, test_random_between(seed, 0, 3));
    c.filters = c.groups * test_random_between(seed, 1, 4);
    c.window.channels *= c.groups;
    return c;
}

/* Like a layer of a network, with channels that suit tensor cores. */
static ConvCase layer_conv(DType dtype, bool channels_last) {
    ConvCase c = {window_case_square(32, 10, 3, 1, 1), .groups = 1, .filters = 32};
    c.window.dtype = dtype;
    c.window.channels_last = channels_last;
    return c;
}

TEST(conv, gemm_matches_direct) {
    uint64_t seed = 1;
    for (int number = 0; number < 200; number++) {
        ConvCase c = random_conv(&seed, number);
        CU_ASSERT_STRING_EQUAL(check_conv(&c, "gemm", test_cpu()).provider, "openblas");
    }
}

TEST(conv, gemm_matches_direct_over_several_chunks) {
    for (int last = 0; last < 2; last++) {
        ConvCase c = {window_case_square(8, 60, 5, 1, 2), .groups = 1, .filters = 2};
        c.window.batch = 1;
        c.window.channels_last = last;
        CU_ASSERT_STRING_EQUAL(check_conv(&c, NULL, test_cpu()).provider, "openblas");
    }
}

static void check_precisions(Device *device) {
    const Precision precisions[] = {PRECISION_TF32, PRECISION_FP16, PRECISION_BF16};
    ConvCase c = layer_conv(DTYPE_FP32, true);
    TestRun native;
    REQUIRE(run_conv(&c, NULL, device, &native));
    CU_ASSERT_EQUAL(native.compute, PRECISION_FP32);
    c.strict = true;
    for (int i = 0; i < COUNT_OF(precisions); i++) {
        c.precision = precisions[i];
        CU_ASSERT_EQUAL(check_conv(&c, NULL, device).compute, precisions[i]);
        TestRun run;
        if (!run_conv(&c, NULL, device, &run))
            continue;
        REQUIRE(run.outputs[0].dtype == DTYPE_FP32);
        double most = 0;
        for (int64_t j = 0; j < shape_count(&run.outputs[0].shape); j++)
            most = fmax(most, fabs(dtype_load(DTYPE_FP32, run.outputs[0].data, j) -
                                   dtype_load(DTYPE_FP32, native.outputs[0].data, j)));
        CU_ASSERT(most > 5e-3); /* it really was coarser */
        test_run_destroy(&run);
    }
    test_run_destroy(&native);
}

TEST(conv, computes_in_the_precision_that_it_reports) {
    check_precisions(test_cpu());
}

TEST(conv, falls_back_unless_strict_from_int8_sums_that_could_overflow) {
    ConvCase c = {window_case_square(15000, 3, 3, 1, 0), 1, 2, PRECISION_INT8};
    CU_ASSERT_EQUAL(check_conv(&c, NULL, test_cpu()).compute, PRECISION_FP32);
    c.strict = true;
    TestGraph test;
    TestRun run;
    build_conv(&c, NULL, &test);
    CU_ASSERT_EQUAL(test_graph_run(&test, test_cpu(), &run), STATUS_UNSUPPORTED);
    test_graph_destroy(&test);
}

TEST(conv, runs_directly_with_no_workspace) {
    ConvCase c = {window_case_square(2, 4, 3, 1, 1), 1, 2};
    TestGraph test;
    TestRun run;
    build_conv(&c, NULL, &test);
    test.options.workspace_limit = 0;
    REQUIRE(window_case_run(&c.window, &test, test_cpu(), &run));
    CU_ASSERT_STRING_EQUAL(run.algorithm, "direct");
    test_run_destroy(&run);
}

static bool skip_without_gpu(void) {
    if (test_gpu() == NULL)
        test_skip("no GPU");
    return test_gpu() == NULL;
}

TEST(conv, gpu_matches_cpu) {
    if (skip_without_gpu())
        return;
    uint64_t seed = 2;
    for (int number = 0; number < 80; number++) {
        ConvCase c = random_conv(&seed, number);
        check_conv(&c, NULL, test_gpu());
        CU_ASSERT_STRING_EQUAL(check_conv(&c, "direct", test_gpu()).provider, "tensorpost");
    }
}

TEST(conv, gpu_layers_run_on_cudnn) {
    if (skip_without_gpu())
        return;
    for (int number = 0; number < 8; number++) {
        ConvCase c = layer_conv(window_float_types[number / 2], number % 2);
        TestRun run = check_conv(&c, NULL, test_gpu());
        CU_ASSERT_STRING_EQUAL(run.provider, "cudnn");
        CU_ASSERT_EQUAL(run.compute, precision_of(c.window.dtype));
        c.groups = c.filters;
        CU_ASSERT_STRING_EQUAL(check_conv(&c, "implicit_gemm", test_gpu()).provider, "cudnn");
    }
}

TEST(conv, gpu_computes_in_the_precision_that_it_reports) {
    if (!skip_without_gpu())
        check_precisions(test_gpu());
}

TEST(conv, gpu_runs_winograd_and_fft_when_forced) {
    if (skip_without_gpu())
        return;
    ConvCase c = layer_conv(DTYPE_FP32, false);
    CU_ASSERT_STRING_EQUAL(check_conv(&c, "winograd", test_gpu()).provider, "cudnn");
    CU_ASSERT_STRING_EQUAL(check_conv(&c, "fft", test_gpu()).provider, "cudnn");
}
