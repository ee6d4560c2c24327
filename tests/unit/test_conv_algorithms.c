/* The convolution algorithms that are built on our own kernels, each against the CPU's direct sum.
 */
#include <math.h>
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/ops/conv/conv.h"
#include "tests/unit/test.h"
#include "tests/unit/window_cases.h"

typedef struct Subject {
    Device *device;
    const char *algorithm, *provider;
} Subject;

typedef struct Layer {
    WindowCase window;
    int64_t groups, filters;
    bool epilogue;
    Precision precision;
    bool strict;
    size_t workspace_limit; /* 0 for none */
    bool poisoned;          /* the first image starts with a NaN */
} Layer;

static bool is(const Subject *subject, const char *algorithm) {
    return strcmp(subject->algorithm, algorithm) == 0;
}

static bool transforms(const Subject *subject) {
    return is(subject, "winograd") || is(subject, "fft");
}

/* A name alone would select cuDNN's engine where that has one. */
static const Candidate *candidate_of(const Subject *subject) {
    const Candidate *list[CANDIDATES_MAX];
    int count = candidate_list(&convolve_op, subject->device->kind, list);
    for (int i = 0; i < count; i++) {
        if (is(subject, list[i]->algorithm) && strcmp(list[i]->provider, subject->provider) == 0)
            return list[i];
    }
    test_abort(__FILE__, __LINE__, "no such candidate");
}

static void build_layer(const Layer *layer, const Subject *subject, TestGraph *test) {
    const WindowCase *window = &layer->window;
    Builder *builder = test_graph_begin(test);
    test->options.precision = layer->precision;
    test->options.strict = layer->strict;
    if (layer->workspace_limit != 0)
        test->options.workspace_limit = layer->workspace_limit;
    test->candidate = candidate_of(subject);

    Shape filters = SHAPE(layer->filters, window->channels / layer->groups);
    for (int i = 0; i < window->rank; i++)
        filters.dims[filters.rank++] = window->kernel[i];
    uint64_t seed = window->seed;
    DType dtype = window->dtype;
    const Value *x = test_random_input(test, dtype, window_case_shape(window), &seed);
    const Value *w = test_random_input(test, dtype, filters, &seed);
    const Value *bias =
        layer->epilogue ? test_random_input(test, dtype, SHAPE(layer->filters), &seed) : NULL;
    const Value *y = BUILD_WITH(builder, "Conv", INPUTS(x, w, bias), WINDOW_CASE_SETTINGS(window),
                                SET_INT("group", layer->groups));
    REQUIRE_OK(builder->status, test->error);
    builder->graph->nodes[0]->algorithm = op_algorithm(builder->graph->nodes[0]->op, "direct");
    if (layer->epilogue)
        y = BUILD(builder, "Relu",
                  BUILD(builder, "Add", y, test_random_input(test, dtype, y->shape, &seed)));
    test_output(test, y);
    if (layer->poisoned)
        dtype_store(dtype, test->inputs[0].data, 0, NAN);
}

static bool run_layer(const Layer *layer, const Subject *subject, TestRun *run) {
    TestGraph test;
    build_layer(layer, subject, &test);
    return window_case_run(&layer->window, &test, subject->device, run);
}

/* For FP32 this is too tight for TF32 to pass. A kernel may round before its epilogue and after. */
static bool close_to(const Layer *layer, const TestRun *got, const TestRun *want) {
    const WindowCase *window = &layer->window;
    double terms = (double)window->channels / (double)layer->groups;
    for (int i = 0; i < window->rank; i++)
        terms *= (double)window->kernel[i];
    double relative = window_tolerance(window->dtype);
    double noise = 4 * window_tolerance(dtype_widened(window->dtype)) * sqrt(terms);
    if (layer->precision == PRECISION_TF32)
        noise = 5e-3 * sqrt(terms);
    return test_close(&got->outputs[0], &want->outputs[0],
                      noise + (layer->epilogue ? 4 * relative : 0),
                      layer->epilogue ? 2 * relative : relative);
}

/* Returns the precision that it reports. */
static Precision check_layer(const Layer *layer, const Subject *subject) {
    TestRun got = {0}, want = {0};
    Subject direct = {test_cpu(), "direct", "tensorpost"};
    if (run_layer(layer, subject, &got) && run_layer(layer, &direct, &want)) {
        if (!close_to(layer, &got, &want) || !is(subject, got.algorithm))
            window_case_fail(
                &layer->window, "%s differs, with %d filters in %d groups, epilogue %d",
                subject->algorithm, (int)layer->filters, (int)layer->groups, layer->epilogue);
    }
    Precision compute = got.compute;
    test_run_destroy(&got);
    test_run_destroy(&want);
    return compute;
}

static Layer random_layer(const Subject *subject, uint64_t *seed, int number) {
    Layer layer = {window_case_random(seed, window_float_types[number / 2 % 4], number % 2)};
    WindowCase *window = &layer.window;
    layer.groups = max_i64(1, test_random_between(seed, 0, 3));
    layer.filters = layer.groups * test_random_between(seed, 1, 4);
    layer.epilogue = number % 3 == 0;
    window->channels *= layer.groups * (window->rank < 3 && number % 5 == 0 ? 8 : 1);
    int64_t certain = test_random_between(seed, 0, window->rank - 1);
    for (int i = 0; i < window->rank && transforms(subject); i++) {
        window->strides[i] = 1;
        if (is(subject, "winograd")) {
            window->kernel[i] = i == certain || window->kernel[i] > 1 ? 3 : 1;
            window->dilations[i] = 1;
            window->input[i] = max_i64(window->input[i], 3);
        }
    }
    return layer;
}

static Layer square_layer(int64_t channels, int64_t input, int64_t kernel, int64_t filters) {
    return (Layer){window_case_square(channels, input, kernel, 1, kernel / 2), 1, filters};
}

static void check_sweep(const Subject *subject) {
    uint64_t seed = 7;
    for (int number = 0; number < 120; number++) {
        Layer layer = random_layer(subject, &seed, number);
        DType dtype = layer.window.dtype;
        CU_ASSERT_EQUAL(check_layer(&layer, subject),
                        precision_of(transforms(subject) ? dtype_widened(dtype) : dtype));
    }
}

/* Sizes that no chunk divides, under limits that split positions, tiles and filters. */
static void check_chunks(const Subject *subject) {
    for (int number = 0; number < 8; number++) {
        Layer layer = square_layer(16, 13, 3, 14);
        layer.groups = 2;
        layer.epilogue = true;
        layer.window.channels_last = number % 2;
        layer.workspace_limit = (is(subject, "fft") ? 32 : 5) * KIB << (number / 2);
        check_layer(&layer, subject);
    }
    Layer signal = square_layer(3, 1000, 3, 2);
    signal.window.rank = 1;
    signal.window.strides[0] = transforms(subject) ? 1 : 3;
    signal.workspace_limit = 2 * KIB;
    check_layer(&signal, subject);
}

/* Like layers of networks, in both layouts and every type, and then in the coarser precisions. */
static void check_layers(const Subject *subject, int64_t kernel) {
    Layer layer = square_layer(16, 12, kernel, 24);
    for (int number = 0; number < 8; number++) {
        layer.window.dtype = window_float_types[number / 2];
        layer.window.channels_last = number % 2;
        layer.epilogue = number % 3 == 0;
        check_layer(&layer, subject);
    }
    layer.window.dtype = DTYPE_FP32;
    layer.precision = PRECISION_TF32;
    CU_ASSERT_EQUAL(check_layer(&layer, subject),
                    transforms(subject) ? PRECISION_FP32 : PRECISION_TF32);
    layer.precision = PRECISION_BF16;
    CU_ASSERT_EQUAL(check_layer(&layer, subject), PRECISION_BF16);
}

/* Tiles of each radix, and tiles so long that an axis takes two passes, or three. */
static void check_large_kernels(const Subject *subject) {
    const int64_t kernels[] = {1, 2, 7, 11, 19, 40};
    for (int i = 0; i < COUNT_OF(kernels); i++) {
        Layer layer = square_layer(kernels[i] == 11 ? 8 : 1, 47, kernels[i], 2);
        layer.window.channels_last = i % 2;
        check_layer(&layer, subject);
    }
    for (int i = 0; i < COUNT_OF(window_float_types); i++) {
        Layer signal = square_layer(2, 4000, 300, 2);
        signal.window.rank = 1;
        signal.window.batch = 1;
        signal.window.dilations[0] = 1 + i;
        signal.window.dtype = window_float_types[i];
        check_layer(&signal, subject);
    }
}

/* Requests that are batched become images of one tensor. */
static void check_images_stay_apart(const Subject *subject) {
    Layer layer = square_layer(2, 5, 3, 2);
    TestRun clean = {0}, poisoned = {0};
    bool ran = run_layer(&layer, subject, &clean);
    layer.poisoned = true;
    if (ran && run_layer(&layer, subject, &poisoned)) {
        size_t image = clean.outputs[0].bytes / 2;
        CU_ASSERT(isnan(dtype_load(DTYPE_FP32, poisoned.outputs[0].data, 0)));
        CU_ASSERT(memcmp((char *)clean.outputs[0].data + image,
                         (char *)poisoned.outputs[0].data + image, image) == 0);
    }
    test_run_destroy(&clean);
    test_run_destroy(&poisoned);
}

static void check_refusal(const Layer *layer, const Subject *subject, const char *reason) {
    TestGraph test;
    TestRun run;
    build_layer(layer, subject, &test);
    if (test_graph_run(&test, subject->device, &run) != STATUS_UNSUPPORTED ||
        strstr(test.error.message, reason) == NULL)
        TEST_FAIL("%s should refuse for %s: %s", subject->algorithm, reason, test.error.message);
    test_run_destroy(&run);
    test_graph_destroy(&test);
}

static void check_refusals(const Subject *subject) {
    const Layer fitting = square_layer(2, 8, 3, 2);
    Layer layer = fitting;
    layer.workspace_limit = 1;
    check_refusal(&layer, subject, "workspace_limit");
    if (!transforms(subject))
        return;
    layer = fitting;
    layer.window.strides[1] = 2;
    check_refusal(&layer, subject, "strides of 1");
    layer = fitting;
    layer.precision = PRECISION_TF32;
    layer.strict = true;
    check_refusal(&layer, subject, "strict");
    layer = fitting;
    layer.window.dilations[0] = 1 << 20;
    layer.window.pads[0] = 1 << 21;
    check_refusal(&layer, subject, "dilation");
}

static void check_empty_inputs(const Subject *subject) {
    Layer layer = square_layer(2, 0, 3, 2);
    layer.epilogue = true;
    for (int i = 0; i < 4; i++)
        layer.window.pads[i] = 2;
    check_layer(&layer, subject);
    layer.window.input[0] = layer.window.input[1] = 4;
    layer.window.channels = 0;
    if (is(subject, "gemm"))
        check_refusal(&layer, subject, "one channel");
    else
        check_layer(&layer, subject);
}

/* Were cuBLASLt to refuse their products, the answers would be right but slow. */
static void check_library_multiplies(const Subject *subject) {
    Layer layer = square_layer(32, 30, 3, 32);
    TestRun run;
    if (run_layer(&layer, subject, &run))
        CU_ASSERT_STRING_EQUAL(run.provider, "cublaslt");
    test_run_destroy(&run);
}

static void check_algorithm(Device *device, const char *algorithm, const char *provider) {
    if (device == NULL) {
        test_skip("no GPU");
        return;
    }
    const Subject subject = {device, algorithm, provider};
    check_sweep(&subject);
    check_chunks(&subject);
    check_layers(&subject, 3);
    if (is(&subject, "gemm"))
        check_layers(&subject, 1);
    if (is(&subject, "fft"))
        check_large_kernels(&subject);
    check_images_stay_apart(&subject);
    check_refusals(&subject);
    check_empty_inputs(&subject);
    if (device->kind == DEVICE_CUDA)
        check_library_multiplies(&subject);
}

TEST(conv_algorithms, implicit_gemm) {
    check_algorithm(test_cpu(), "implicit_gemm", "openblas");
}

TEST(conv_algorithms, winograd) {
    check_algorithm(test_cpu(), "winograd", "tensorpost");
}

TEST(conv_algorithms, fft) {
    check_algorithm(test_cpu(), "fft", "tensorpost");
}

TEST(conv_algorithms, gpu_gemm) {
    check_algorithm(test_gpu(), "gemm", "cublaslt");
}

TEST(conv_algorithms, gpu_winograd) {
    check_algorithm(test_gpu(), "winograd", "tensorpost");
}

TEST(conv_algorithms, gpu_fft) {
    check_algorithm(test_gpu(), "fft", "tensorpost");
}
