/* Makes, runs and prints the geometries of window_cases.h. */
#include "tests/unit/window_cases.h"

#include <inttypes.h>

#include "kernels/core/text.h"
#include "kernels/core/util.h"
#include "tests/unit/test.h"

const DType window_float_types[4] = {DTYPE_FP32, DTYPE_FP16, DTYPE_BF16, DTYPE_FP64};

WindowCase window_case_random(uint64_t *seed, DType dtype, bool channels_last) {
    WindowCase c = {.channels_last = channels_last, .dtype = dtype};
    c.rank = (int)test_random_between(seed, 1, 3);
    c.batch = test_random_between(seed, 1, 3);
    c.channels = test_random_between(seed, 1, 4);
    c.seed = test_random(seed);
    int64_t most_pad = test_random_between(seed, 0, 3);
    bool even = test_random(seed) % 2;
    for (int i = 0; i < c.rank; i++) {
        c.kernel[i] = test_random_between(seed, 1, 6 - c.rank);
        c.strides[i] = test_random_between(seed, 1, 3);
        c.dilations[i] = max_i64(1, test_random_between(seed, -1, 3));
        c.pads[i] = test_random_between(seed, 0, most_pad);
        c.pads[c.rank + i] = even ? c.pads[i] : test_random_between(seed, 0, most_pad);
        int64_t least = (c.kernel[i] - 1) * c.dilations[i] + 1 - c.pads[i] - c.pads[c.rank + i];
        c.input[i] = max_i64(1, least) + test_random_between(seed, 0, 12 / c.rank);
    }
    return c;
}

WindowCase window_case_square(int64_t channels, int64_t input, int64_t kernel, int64_t stride,
                              int64_t pad) {
    return (WindowCase){.rank = 2,
                        .batch = 2,
                        .channels = channels,
                        .input = {input, input},
                        .kernel = {kernel, kernel},
                        .strides = {stride, stride},
                        .dilations = {1, 1},
                        .pads = {pad, pad, pad, pad},
                        .dtype = DTYPE_FP32,
                        .seed = 1};
}

Shape window_case_shape(const WindowCase *c) {
    Shape shape = SHAPE(c->batch);
    for (int i = 0; i < c->rank; i++)
        shape.dims[shape.rank++] = c->input[i];
    shape_insert(&shape, c->channels_last ? shape.rank : 1, c->channels);
    return shape;
}

void window_case_fail(const WindowCase *c, const char *format, ...) {
    Error what;
    va_list arguments;
    va_start(arguments, format);
    error_vformat(&what, STATUS_INTERNAL, format, arguments);
    va_end(arguments);
    Text axes = {0};
    for (int i = 0; i < c->rank; i++)
        text_printf(&axes,
                    " (kernel %" PRId64 " stride %" PRId64 " dilation %" PRId64 " pads %" PRId64
                    " %" PRId64 ")",
                    c->kernel[i], c->strides[i], c->dilations[i], c->pads[i], c->pads[c->rank + i]);
    Shape shape = window_case_shape(c);
    TEST_FAIL("%s: %s %s, channels %s,%s", what.message, dtype_name(c->dtype),
              shape_text(&shape).text, c->channels_last ? "last" : "first", text_string(&axes));
    text_destroy(&axes);
}

bool window_case_run(const WindowCase *c, TestGraph *test, Device *device, TestRun *run) {
    *run = (TestRun){0};
    bool ran = test_graph_run(test, device, run) == STATUS_OK;
    if (!ran)
        window_case_fail(c, "%s on %s", test->error.message, device->name);
    test_graph_destroy(test);
    return ran;
}

double window_tolerance(DType dtype) {
    switch (dtype) {
    case DTYPE_FP16:
        return 1e-3;
    case DTYPE_BF16:
        return 8e-3;
    case DTYPE_FP32:
        return 1e-5;
    default:
        return 1e-13;
    }
}
