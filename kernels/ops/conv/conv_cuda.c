/* Convolution on a GPU: cuDNN's engines, and a direct kernel for the problems that it refuses. */
#include "kernels/ops/conv/conv_cuda.h"

#include "kernels/core/util.h"
#include "kernels/cuda/context.h"
#include "kernels/ops/conv/conv.h"
#include "kernels/ops/conv/conv_kernel.h"

/* cuDNN does its window arithmetic in 32 bits, so steps and pads near that are kept from it. */
enum { CUDNN_MAX_STEP = 1 << 15 };

static Status check_fits_cudnn(const Convolution *conv, Error *error) {
    if (conv->x.item == 0)
        return FAIL(error, STATUS_UNSUPPORTED, "cuDNN takes no empty input");
    for (int i = 0; i < WINDOW_AXES; i++) {
        const WindowAxis *axis = &conv->window.axes[i];
        int64_t step = max_i64(axis->stride, axis->dilation);
        if (max_i64(step, max_i64(axis->pad_begin, axis->pad_end)) > CUDNN_MAX_STEP)
            return FAIL(error, STATUS_UNSUPPORTED,
                        "cuDNN is given only strides, dilations and pads up to %d", CUDNN_MAX_STEP);
    }
    return STATUS_OK;
}

/* `sizes` are those of its `rank` spatial axes. */
static CudnnDescriptor add_tensor(CudnnBuilder *builder, DType dtype, int64_t items,
                                  int64_t channels, const Layout *layout, const int64_t *sizes,
                                  int rank) {
    CudnnTensor tensor = {dtype, rank + 2, {items, channels}, {layout->item, layout->channel}};
    int64_t stride = layout->position;
    for (int i = rank - 1; i >= 0; i--) {
        tensor.dims[2 + i] = sizes[i];
        tensor.strides[2 + i] = stride;
        stride *= sizes[i];
    }
    return cudnn_add_argument(builder, &tensor);
}

Status conv_plan_cudnn(const Convolution *conv, const CudnnQuery *query, CudnnPlan **plan,
                       CudnnEngine *engine, Error *error) {
    TRY(check_fits_cudnn(conv, error));
    const Window *window = &conv->window;
    int rank = window->rank == 3 ? 3 : 2; /* one axis becomes a row of an image */
    CudnnConvolution geometry = {dtype_widened(conv->dtype), rank};
    int64_t inputs[WINDOW_AXES], taps[WINDOW_AXES], outputs[WINDOW_AXES];
    for (int i = 0; i < rank; i++) {
        const WindowAxis *axis = &window->axes[WINDOW_AXES - rank + i];
        inputs[i] = axis->input;
        taps[i] = axis->kernel;
        outputs[i] = axis->output;
        geometry.strides[i] = axis->stride;
        geometry.dilations[i] = axis->dilation;
        geometry.pads_begin[i] = axis->pad_begin;
        geometry.pads_end[i] = axis->pad_end;
    }
    CudnnBuilder builder = {.error = error};
    DType dtype = conv->dtype;
    CudnnDescriptor x =
        add_tensor(&builder, dtype, window->batch, window->channels, &conv->x, inputs, rank);
    CudnnDescriptor w =
        add_tensor(&builder, dtype, conv->filters, conv->group_channels, &conv->w, taps, rank);
    CudnnDescriptor y =
        add_tensor(&builder, dtype, window->batch, conv->filters, &conv->y, outputs, rank);
    cudnn_add_convolution(&builder, &geometry, x, w, y);
    return cudnn_plan_create(&builder, query, plan, engine);
}

static const char *algorithm_of(CudnnNotes notes) {
    if (notes & CUDNN_NOTE(WINOGRAD))
        return "winograd";
    return notes & CUDNN_NOTE(FFT) ? "fft" : "implicit_gemm";
}

static Status prepare_cudnn(const Problem *problem, Kernel *kernel, CudnnNotes required,
                            CudnnNotes refused, Error *error) {
    Convolution conv;
    TRY(conv_describe(problem, kernel, &conv, error));
    CudnnQuery query = cudnn_query(problem->device, problem->options, conv.dtype);
    query.required |= required;
    query.refused |= refused;
    CudnnPlan *plan = NULL;
    CudnnEngine engine = {0};
    TRY(conv_plan_cudnn(&conv, &query, &plan, &engine, error));
    kernel->state = plan;
    kernel->workspace_bytes = engine.workspace_bytes;
    kernel->algorithm = algorithm_of(engine.notes);
    if (conv.tf32 && !(engine.notes & CUDNN_NOTE(TENSOR_CORE)))
        kernel->compute = PRECISION_FP32;
    return STATUS_OK;
}

/* Unless it is forced, this takes the heuristics' favourite, of whichever algorithm. */
static Status prepare_implicit_gemm(const Problem *problem, Kernel *kernel, Error *error) {
    CudnnNotes others = CUDNN_NOTE(WINOGRAD) | CUDNN_NOTE(FFT);
    return prepare_cudnn(problem, kernel, 0, problem->node->algorithm != NULL ? others : 0, error);
}

static Status prepare_winograd(const Problem *problem, Kernel *kernel, Error *error) {
    return prepare_cudnn(problem, kernel, CUDNN_NOTE(WINOGRAD), 0, error);
}

static Status prepare_fft(const Problem *problem, Kernel *kernel, Error *error) {
    return prepare_cudnn(problem, kernel, CUDNN_NOTE(FFT), 0, error);
}

static Status launch_cudnn(const Kernel *kernel, const Launch *launch, Error *error) {
    const void *arguments[] = {launch->inputs[0], launch->inputs[1], launch->outputs[0]};
    return cudnn_plan_launch(kernel->state, launch, arguments, error);
}

static Status launch_direct(const Kernel *kernel, const Launch *launch, Error *error) {
    cudaError_t result =
        conv_launch_direct(kernel->state, launch->inputs[0], launch->inputs[1], launch->outputs[0],
                           cuda_stream(launch->stream)->handle);
    return cuda_check(launch->stream->device, result, "launching a direct convolution", error);
}

#define CUDNN_CANDIDATE(name, rank)               \
    static const Candidate conv_##name##_cuda = { \
        .op = &convolve_op,                       \
        .device = DEVICE_CUDA,                    \
        .algorithm = #name,                       \
        .provider = "cudnn",                      \
        .preference = (rank),                     \
        .prepare = prepare_##name,                \
        .launch = launch_cudnn,                   \
        .destroy = cudnn_plan_destroy,            \
    };                                            \
    CANDIDATE_REGISTER(conv_##name##_cuda)

CUDNN_CANDIDATE(implicit_gemm, 3);
CUDNN_CANDIDATE(winograd, 1);
CUDNN_CANDIDATE(fft, 0);

/* It comes second: when the first finds no engine, neither will those that ask for special ones. */
static const Candidate conv_direct_cuda = {
    .op = &convolve_op,
    .device = DEVICE_CUDA,
    .algorithm = "direct",
    .provider = "tensorpost",
    .preference = 2,
    .prepare = conv_prepare,
    .launch = launch_direct,
};
CANDIDATE_REGISTER(conv_direct_cuda);
