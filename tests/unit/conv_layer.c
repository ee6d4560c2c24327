/* Builds, runs and judges the layers of conv_layer.h. */
#include "tests/unit/conv_layer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"
#include "tests/unit/test.h"

enum { X, W, SEED, RESIDUAL, BIAS };

ConvLayer conv_layer_random(uint64_t *seed, int number) {
    ConvLayer layer = {window_case_random(seed, window_float_types[number / 4 % 4], number % 2)};
    layer.transposed = number / 2 % 2;
    layer.groups = max_i64(1, test_random_between(seed, 0, 3));
    layer.filters = layer.groups * test_random_between(seed, 1, 4);
    layer.window.channels *= layer.groups;
    layer.bias = test_random(seed) % 2;
    return layer;
}

ConvLayer conv_layer_typical(DType dtype, bool channels_last, int64_t channels) {
    ConvLayer layer = {window_case_square(channels, 10, 3, 1, 1), 1, channels};
    layer.window.dtype = dtype;
    layer.window.channels_last = channels_last;
    return layer;
}

/* The geometry of the Conv's Y. A transposed layer takes the most output padding that is allowed.
 */
static WindowCase small_side(const ConvLayer *layer, int64_t output_padding[3]) {
    const WindowCase *c = &layer->window;
    WindowCase small = *c;
    small.channels = layer->filters;
    for (int i = 0; i < c->rank; i++) {
        int64_t room = c->input[i] + c->pads[i] + c->pads[c->rank + i] -
                       (c->kernel[i] - 1) * c->dilations[i] - 1;
        small.input[i] = room / c->strides[i] + 1;
        if (layer->transposed && small.input[i] > 1 &&
            room % c->strides[i] + c->strides[i] < c->dilations[i])
            small.input[i]--;
        output_padding[i] = room - (small.input[i] - 1) * c->strides[i];
    }
    return small;
}

void conv_layer_build(const ConvLayer *layer, TestGraph *test) {
    const WindowCase *c = &layer->window;
    Builder *builder = test_graph_begin(test);
    test->options.precision = layer->precision;
    test->options.strict = layer->strict;
    test->options.deterministic = layer->deterministic;
    int64_t padding[3];
    WindowCase small = small_side(layer, padding);
    const WindowCase *from = layer->transposed ? &small : c, *to = layer->transposed ? c : &small;
    Shape filters = SHAPE(layer->filters, c->channels / layer->groups);
    for (int i = 0; i < c->rank; i++)
        filters.dims[filters.rank++] = c->kernel[i];
    const Shape shapes[] = {window_case_shape(from), filters, window_case_shape(to),
                            window_case_shape(to), SHAPE(to->channels)};
    const Value *inputs[COUNT_OF(shapes)];
    uint64_t seed = c->seed;
    for (int i = 0; i < COUNT_OF(shapes); i++)
        inputs[i] = test_random_input(test, c->dtype, shapes[i], &seed);

    const Value *y =
        BUILD_WITH(builder, layer->transposed ? "ConvTranspose" : "Conv",
                   INPUTS(inputs[X], inputs[W], layer->bias ? inputs[BIAS] : NULL),
                   WINDOW_CASE_SETTINGS(c), SET_INT("group", layer->groups),
                   layer->transposed ? SET_INTS("output_padding", c->rank, padding) : (Setting){0});
    REQUIRE_OK(builder->status, test->error);
    Node *node = builder->graph->nodes[0];
    node->algorithm = op_algorithm(node->op, layer->algorithm);
    if (layer->residual)
        y = BUILD(builder, "Add", y, inputs[RESIDUAL]);
    if (layer->activation != NULL)
        y = BUILD(builder, layer->activation, y);
    test_output(test, y);
    if (layer->gradients)
        test_gradients(test, INPUTS(y, inputs[SEED]), INPUTS(inputs[X], inputs[W]));
}

static int64_t volume(const WindowCase *c, const int64_t *sizes) {
    int64_t product = 1;
    for (int i = 0; i < c->rank; i++)
        product *= sizes[i];
    return product;
}

static int64_t index_in(const WindowCase *c, int64_t image, int64_t channel, int64_t position) {
    int64_t positions = volume(c, c->input);
    return c->channels_last ? (image * positions + position) * c->channels + channel
                            : (image * c->channels + channel) * positions + position;
}

/* The position on the large side under a tap of a window; -1 in the padding. */
static int64_t position_under(const WindowCase *c, const WindowCase *small, int64_t window,
                              int64_t tap) {
    int64_t position = 0;
    for (int i = c->rank - 1, span = 1; i >= 0; span *= (int)c->input[i--]) {
        int64_t at = window % small->input[i] * c->strides[i] +
                     tap % c->kernel[i] * c->dilations[i] - c->pads[i];
        if (at < 0 || at >= c->input[i])
            return -1;
        position += at * span;
        window /= small->input[i];
        tap /= c->kernel[i];
    }
    return position;
}

/* Each term joins an element of X, one of W and one of Y. It adds to Y, and to both gradients. */
static void add_terms(const ConvLayer *layer, double *const operands[3], double *const sums[3]) {
    const WindowCase *c = &layer->window;
    int64_t padding[3];
    WindowCase small = small_side(layer, padding);
    int64_t taps = volume(c, c->kernel), windows = volume(c, small.input);
    int64_t channels = c->channels / layer->groups;
    for (int64_t w = 0; w < layer->filters * channels * taps; w++) {
        int64_t filter = w / taps / channels;
        int64_t channel =
            filter / (layer->filters / layer->groups) * channels + w / taps % channels;
        for (int64_t window = 0; window < windows; window++) {
            int64_t position = position_under(c, &small, window, w % taps);
            for (int64_t image = 0; position >= 0 && image < c->batch; image++) {
                int64_t large_at = index_in(c, image, channel, position);
                int64_t small_at = index_in(&small, image, filter, window);
                int64_t x = layer->transposed ? small_at : large_at;
                int64_t y = layer->transposed ? large_at : small_at;
                sums[0][y] += operands[X][x] * operands[W][w];
                sums[1][x] += operands[SEED][y] * operands[W][w];
                sums[2][w] += operands[SEED][y] * operands[X][x];
            }
        }
    }
}

static DType narrow_type(const ConvLayer *layer) {
    if (layer->precision == PRECISION_FP16)
        return DTYPE_FP16;
    return layer->precision == PRECISION_BF16 ? DTYPE_BF16 : layer->window.dtype;
}

static double *zeros_like(const Tensor *tensor) {
    double *zeros = calloc((size_t)shape_count(&tensor->shape) + 1, sizeof *zeros);
    REQUIRE(zeros != NULL);
    return zeros;
}

/* Which of Y's channels an element of W serves; all of X shares the scale numbered 0. */
static int64_t scale_of(const ConvLayer *layer, const Tensor *tensor, int input, int64_t index) {
    if (input != W)
        return 0;
    const Shape *shape = &tensor->shape;
    int64_t row = index / shape_span(shape, 1, shape->rank);
    int64_t column = index / shape_span(shape, 2, shape->rank) % shape->dims[1];
    return layer->transposed ? row / (layer->filters / layer->groups) * shape->dims[1] + column
                             : row;
}

static void quantize(const ConvLayer *layer, const Tensor *tensor, int input, double *numbers) {
    double *tops = zeros_like(tensor);
    int64_t count = shape_count(&tensor->shape);
    for (int64_t i = 0; i < count; i++) {
        double *top = &tops[scale_of(layer, tensor, input, i)];
        *top = fmax(*top, fabs(numbers[i]));
    }
    bool int8 = layer->precision == PRECISION_INT8;
    DType wide = dtype_widened(tensor->dtype);
    for (int64_t i = 0; i < count; i++) {
        double scale =
            dtype_round(wide, tops[scale_of(layer, tensor, input, i)] / (int8 ? 127 : 448));
        double scaled = dtype_round(wide, numbers[i] / scale);
        numbers[i] = scale * (int8 ? nearbyint(scaled) : dtype_round(DTYPE_FP8E4M3, scaled));
    }
    free(tops);
}

static bool is_quantized(const ConvLayer *layer) {
    return layer->precision == PRECISION_INT8 || layer->precision == PRECISION_FP8;
}

/* The sums for output `wanted`: Y, or the gradient at X or at W, which are not quantised. */
static double *formula(const ConvLayer *layer, const Tensor *inputs, int wanted) {
    double *operands[3];
    double *sums[] = {zeros_like(&inputs[SEED]), zeros_like(&inputs[X]), zeros_like(&inputs[W])};
    for (int input = 0; input < 3; input++) {
        const Tensor *tensor = &inputs[input];
        operands[input] = zeros_like(tensor);
        for (int64_t i = 0; i < shape_count(&tensor->shape); i++)
            operands[input][i] =
                dtype_round(narrow_type(layer), dtype_load(tensor->dtype, tensor->data, i));
        if (wanted == 0 && is_quantized(layer))
            quantize(layer, tensor, input, operands[input]);
    }
    add_terms(layer, operands, sums);
    for (int i = 0; i < 3; i++) {
        free(operands[i]);
        if (i != wanted)
            free(sums[i]);
    }
    return sums[wanted];
}

static double finish(const ConvLayer *layer, const Tensor *inputs, int64_t index, double y) {
    const Shape *shape = &inputs[SEED].shape;
    int64_t inner = layer->window.channels_last ? 1 : shape_span(shape, 2, shape->rank);
    DType dtype = layer->window.dtype;
    if (layer->bias)
        y += dtype_load(dtype, inputs[BIAS].data, index / inner % inputs[BIAS].shape.dims[0]);
    if (layer->residual)
        y += dtype_load(dtype, inputs[RESIDUAL].data, index);
    if (layer->activation == NULL)
        return y;
    return strcmp(layer->activation, "Relu") == 0 ? fmax(y, 0) : y / (1 + exp(-y));
}

/* The error allowed, as a part of the largest sum. Only backward ops round to the operands' type.
 */
static double tolerance(const ConvLayer *layer, const Device *device, int output) {
    double allowed = window_tolerance(layer->window.dtype);
    if (layer->precision != PRECISION_NATIVE)
        allowed = fmax(allowed, window_tolerance(DTYPE_FP32));
    if (layer->transposed || output > 0)
        allowed = fmax(allowed, window_tolerance(narrow_type(layer)));
    /* The formula does not round to TF32, and FP8 tensor cores keep only about 14 bits of a sum. */
    if (layer->precision == PRECISION_TF32 ||
        (layer->precision == PRECISION_FP8 && device->kind == DEVICE_CUDA))
        allowed = fmax(allowed, 1e-3);
    return 2 * allowed;
}

static bool agrees(const ConvLayer *layer, const Tensor *inputs, const Tensor *got, int output,
                   double allowed) {
    const Shape *shape = &inputs[output == 0 ? SEED : output - 1].shape;
    double *sums = formula(layer, inputs, output);
    double largest = 4;
    Tensor want;
    Error error;
    REQUIRE_OK(tensor_create(layer->window.dtype, shape, &want, &error), error);
    for (int64_t i = 0; i < shape_count(shape); i++) {
        largest = fmax(largest, fabs(sums[i]));
        dtype_store(want.dtype, want.data, i,
                    output == 0 ? finish(layer, inputs, i, sums[i]) : sums[i]);
    }
    bool close = test_close(got, &want, allowed * largest, 0);
    tensor_release(&want);
    free(sums);
    return close;
}

TestRun conv_layer_check(const ConvLayer *layer, Device *device) {
    static const char *const names[] = {"Y", "the gradient at X", "the gradient at W"};
    const char *op = layer->transposed ? "ConvTranspose" : "Conv";
    const char *precision = precision_name(layer->precision);
    TestGraph test;
    conv_layer_build(layer, &test);
    TestRun run;
    bool ran = test_graph_run(&test, device, &run) == STATUS_OK;
    if (!ran) {
        window_case_fail(&layer->window, "%s in %s: %s", op, precision, test.error.message);
        run.algorithm = run.provider = "nothing";
    }
    for (int i = 0; ran && i < (layer->gradients ? 3 : 1); i++) {
        if (!agrees(layer, test.inputs, &run.outputs[i], i, tolerance(layer, device, i)))
            window_case_fail(&layer->window,
                             "%s of %s in %s differs (%s by %s, %d filters, %d groups)", names[i],
                             op, precision, run.algorithm, run.provider, (int)layer->filters,
                             (int)layer->groups);
    }
    test_run_destroy(&run);
    test_graph_destroy(&test);
    return run;
}
