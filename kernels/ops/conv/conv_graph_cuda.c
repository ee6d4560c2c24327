/* Describes a convolution in any direction, with its epilogue, as a graph for cuDNN. */
#include "kernels/core/util.h"
#include "kernels/ops/conv/conv_cuda.h"
#include "kernels/ops/precision.h"

/* cuDNN does its window arithmetic in 32 bits, so steps and pads near that are kept from it. */
enum { CUDNN_MAX_STEP = 1 << 15 };

static Status check_fits_cudnn(const Convolution *conv, Error *error) {
    if (conv->window.batch == 0 || conv->x.item == 0 || conv->y.item == 0)
        return FAIL(error, STATUS_UNSUPPORTED, "cuDNN takes no empty input");
    for (int i = 0; i < WINDOW_AXES; i++) {
        const WindowAxis *axis = &conv->window.axes[i];
        int64_t step = max_i64(axis->stride, axis->dilation);
        if (max_i64(step, max_i64(axis->pad_begin, axis->pad_end)) > CUDNN_MAX_STEP)
            return FAIL(error, STATUS_UNSUPPORTED,
                        "cuDNN is given only strides, dilations and pads up to %d", CUDNN_MAX_STEP);
        int64_t room = axis->pad_begin + axis->input + axis->pad_end - window_extent(axis);
        if (room / axis->stride + 1 != axis->output)
            return FAIL(error, STATUS_UNSUPPORTED,
                        "cuDNN takes no output padding of a whole stride");
    }
    return STATUS_OK;
}

static bool has_uneven_pads(const Window *window) {
    for (int i = 0; i < WINDOW_AXES; i++)
        if (window->axes[i].pad_begin != window->axes[i].pad_end)
            return true;
    return false;
}

/* The convolution in cuDNN's terms. */
typedef struct Described {
    CudnnConvolution geometry;
    CudnnTensor x, w, y, bias;
} Described;

/* Sets the strides of a dense tensor. */
static void lay_out(CudnnTensor *tensor, bool channels_last) {
    int64_t stride = channels_last ? tensor->dims[1] : 1;
    for (int i = tensor->rank - 1; i >= 2; i--) {
        tensor->strides[i] = stride;
        stride *= tensor->dims[i];
    }
    tensor->strides[1] = channels_last ? 1 : stride;
    tensor->strides[0] = channels_last ? stride : stride * tensor->dims[1];
}

static Described describe(const Convolution *conv) {
    const Window *window = &conv->window;
    int rank = window->rank == 3 ? 3 : 2; /* one axis becomes a row of an image */
    Described d = {
        .geometry = {precision_sum_type(conv->dtype), rank},
        .x = {conv->dtype, rank + 2, {window->batch, window->channels}},
        .w = {conv->dtype, rank + 2, {conv->filters, conv->group_channels}},
        .y = {conv->output_dtype, rank + 2, {window->batch, conv->filters}},
        .bias = {conv->output_dtype, rank + 2, {1, conv->filters, 1, 1, 1}},
    };
    for (int i = 0; i < rank; i++) {
        const WindowAxis *axis = &window->axes[WINDOW_AXES - rank + i];
        d.x.dims[2 + i] = axis->input;
        d.w.dims[2 + i] = axis->kernel;
        d.y.dims[2 + i] = axis->output;
        d.geometry.strides[i] = axis->stride;
        d.geometry.dilations[i] = axis->dilation;
        d.geometry.pads_begin[i] = axis->pad_begin;
        d.geometry.pads_end[i] = axis->pad_end;
    }
    CudnnTensor *tensors[] = {&d.x, &d.w, &d.y, &d.bias};
    for (int i = 0; i < COUNT_OF(tensors); i++)
        lay_out(tensors[i], window->channels_last);
    return d;
}

typedef struct Pointwise {
    cudnnPointwiseMode_t mode;
    const CudnnTensor *operand; /* or NULL */
} Pointwise;

enum { POINTWISE_MAX = 4 };

static int list_pointwise(const Convolution *conv, ConvForm form, const Described *described,
                          Pointwise list[POINTWISE_MAX]) {
    static const cudnnPointwiseMode_t activations[] = {
        [ACTIVATION_RELU] = CUDNN_POINTWISE_RELU_FWD,
        [ACTIVATION_GELU] = CUDNN_POINTWISE_GELU_FWD,
        [ACTIVATION_GELU_TANH] = CUDNN_POINTWISE_GELU_APPROX_TANH_FWD,
        [ACTIVATION_SILU] = CUDNN_POINTWISE_SWISH_FWD,
        [ACTIVATION_SIGMOID] = CUDNN_POINTWISE_SIGMOID_FWD,
        [ACTIVATION_TANH] = CUDNN_POINTWISE_TANH_FWD,
    };
    const Epilogue *epilogue = &conv->epilogue;
    int count = 0;
    if (form == CONV_FORM_PLAIN)
        return 0;
    if (epilogue->residual_input >= 0)
        list[count++] = (Pointwise){CUDNN_POINTWISE_ADD, &described->y};
    if (conv_form_has_bias(conv, form))
        list[count++] = (Pointwise){CUDNN_POINTWISE_ADD, &described->bias};
    if (epilogue->activation != ACTIVATION_NONE)
        list[count++] = (Pointwise){activations[epilogue->activation]};
    /* cuDNN offers its compiling engines only for graphs that match no precompiled pattern. */
    if (form == CONV_FORM_COMPILED)
        list[count++] = (Pointwise){CUDNN_POINTWISE_IDENTITY};
    return count;
}

static void add_graph(CudnnBuilder *builder, const Convolution *conv, ConvForm form) {
    Described described = describe(conv);
    CudnnDescriptor x = cudnn_add_argument(builder, &described.x);
    CudnnDescriptor w = cudnn_add_argument(builder, &described.w);
    CudnnDescriptor y = cudnn_add_argument(builder, &described.y);
    if (conv->direction == CONV_BACKWARD_DATA) {
        cudnn_add_backward_data(builder, &described.geometry, x, w, y);
        return;
    }
    if (conv->direction == CONV_BACKWARD_FILTER) {
        cudnn_add_backward_filter(builder, &described.geometry, x, w, y);
        return;
    }
    Pointwise list[POINTWISE_MAX];
    int count = list_pointwise(conv, form, &described, list);
    CudnnTensor between = described.y;
    between.dtype = described.geometry.accumulate;
    CudnnDescriptor result = count > 0 ? cudnn_add_virtual(builder, &between) : y;
    cudnn_add_convolution(builder, &described.geometry, x, w, result);
    between.dtype = DTYPE_FP32;
    for (int i = 0; i < count; i++) {
        CudnnDescriptor operand =
            list[i].operand != NULL ? cudnn_add_argument(builder, list[i].operand) : NULL;
        CudnnDescriptor next = i + 1 < count ? cudnn_add_virtual(builder, &between) : y;
        cudnn_add_pointwise(builder, list[i].mode, DTYPE_FP32, result, operand, next);
        result = next;
    }
}

Status conv_plan_cudnn(const Convolution *conv, ConvForm form, const CudnnQuery *query,
                       CudnnPlan **plan, CudnnEngine *engine, Error *error) {
    TRY(check_fits_cudnn(conv, error));
    CudnnQuery narrowed = *query;
    /* cuDNN 9.19 has a backward engine that accepts uneven pads and then gives a wrong result. Its
     * other engines that predate such pads are not trusted with them either. */
    if (has_uneven_pads(&conv->window)) {
        CudnnNotes transforms = CUDNN_NOTE(WINOGRAD) | CUDNN_NOTE(FFT);
        if (conv->direction != CONV_FORWARD || query->required & transforms)
            return FAIL(error, STATUS_UNSUPPORTED, "cuDNN is not given uneven pads for this");
        narrowed.refused |= transforms;
    }
    /* No precompiled engine on tensor cores gives a wider type than it reads. */
    narrowed.precompiled_only = form != CONV_FORM_COMPILED && conv->dtype == conv->output_dtype;
    /* A slow engine with the epilogue loses to a fast one without it. */
    if (form != CONV_FORM_PLAIN) {
        narrowed.favourites_only = true;
        narrowed.required |= CUDNN_NOTE(TENSOR_CORE);
    }
    if ((narrowed.required & narrowed.refused) != 0)
        return FAIL(error, STATUS_UNSUPPORTED, "cuDNN fuses an epilogue only on tensor cores");
    CudnnBuilder builder = {.error = error};
    add_graph(&builder, conv, form);
    return cudnn_plan_create(&builder, &narrowed, plan, engine);
}
