/* ConvolveBytes on the CPU: patches times filters in FP64, where every sum is exact. */
#include <math.h>

#include "kernels/core/util.h"
#include "kernels/cpu/blas.h"
#include "kernels/ops/conv/bytes/bytes.h"
#include "kernels/ops/epilogue.h"
#include "kernels/ops/quantize/quantize.h"

enum { PIXELS_AT_ONCE = 256 };

static BlasGemm product_of(const ByteConv *conv, int64_t pixels) {
    return (BlasGemm){DTYPE_FP64,          pixels,    conv->filters, byte_conv_terms(conv),
                      .transpose_b = true, .alpha = 1};
}

static Status prepare(const Problem *problem, Kernel *kernel, Error *error) {
    TRY(byte_conv_prepare(problem, sizeof(ByteConv), kernel, error));
    const ByteConv *conv = kernel->state;
    int64_t terms = byte_conv_terms(conv);
    int64_t numbers = conv->filters * terms + PIXELS_AT_ONCE * (terms + conv->filters);
    kernel->workspace_bytes = (size_t)numbers * sizeof(double);
    kernel->accumulate = PRECISION_FP64;
    return STATUS_OK;
}

static void gather_patch(const ByteConv *conv, const void *x, int64_t pixel, double *patch) {
    const Window *window = &conv->window;
    int64_t image = pixel / window_outputs(window), output = pixel % window_outputs(window);
    bool is_signed = conv->x.dtype == DTYPE_INT8;
    for (int64_t tap = 0; tap < window_taps(window); tap++) {
        int64_t position = window_input_at(window, output, tap);
        int64_t first = (image * window_inputs(window) + position) * window->channels;
        for (int64_t at = first; at < first + window->channels; at++) {
            if (position < 0)
                *patch++ = 0;
            else
                *patch++ = (is_signed ? ((const int8_t *)x)[at] : ((const uint8_t *)x)[at]) -
                           conv->x.zero_point;
        }
    }
}

static double decode(const Coding *coding, const void *data, int64_t index) {
    double number = dtype_load(coding->dtype, data, index);
    bool is_byte = dtype_in(coding->dtype, TYPES_QUANTIZED_BYTE);
    return is_byte ? (number - coding->zero_point) * coding->scale : number;
}

static double encode(const Coding *coding, double number) {
    if (!dtype_in(coding->dtype, TYPES_QUANTIZED_BYTE))
        return number;
    double lowest = coding->dtype == DTYPE_INT8 ? INT8_MIN : 0;
    double code = nearbyint(number / coding->scale) + coding->zero_point;
    return fmin(fmax(code, lowest), lowest + UINT8_MAX);
}

static void finish_pixel(const ByteConv *conv, const Launch *launch, int64_t pixel,
                         const double *sums) {
    const float *scales = launch->inputs[BYTES_SCALES], *bias = launch->inputs[BYTES_BIAS];
    const void *residual = launch->inputs[BYTES_RESIDUAL];
    for (int64_t filter = 0; filter < conv->filters; filter++) {
        int64_t index = pixel * conv->filters + filter;
        double y = sums[filter] * scales[filter] + (bias ? bias[filter] : 0);
        if (residual)
            y += decode(&conv->residual, residual, index);
        y = epilogue_activate(conv->activation, y);
        dtype_store(conv->y.dtype, launch->outputs[0], index, encode(&conv->y, y));
    }
}

static Status launch(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    const ByteConv *conv = kernel->state;
    int64_t terms = byte_conv_terms(conv), pixels = byte_conv_pixels(conv);
    double *filters = launch->workspace;
    double *patches = filters + conv->filters * terms;
    double *sums = patches + PIXELS_AT_ONCE * terms;
    for (int64_t i = 0; i < conv->filters * terms; i++)
        filters[i] = ((const int8_t *)launch->inputs[BYTES_W])[i];
    for (int64_t first = 0; first < pixels; first += PIXELS_AT_ONCE) {
        BlasGemm product = product_of(conv, min_i64(PIXELS_AT_ONCE, pixels - first));
        for (int64_t row = 0; row < product.m; row++)
            gather_patch(conv, launch->inputs[BYTES_X], first + row, patches + row * terms);
        blas_gemm(&product, patches, filters, sums);
        for (int64_t row = 0; row < product.m; row++)
            finish_pixel(conv, launch, first + row, sums + row * conv->filters);
    }
    return STATUS_OK;
}

static const Candidate bytes_cpu = {
    .op = &convolve_bytes_op,
    .device = DEVICE_CPU,
    .algorithm = "gemm",
    .provider = "openblas",
    .prepare = prepare,
    .launch = launch,
};
CANDIDATE_REGISTER(bytes_cpu);
