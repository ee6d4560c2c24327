/* Convolution and its gradients on a GPU: cuDNN's engines in each form of conv_cuda.h, and direct
 * kernels for the problems that it refuses. */
#include "kernels/ops/conv/conv_cuda.h"

#include <stdlib.h>

#include "kernels/core/util.h"
#include "kernels/cuda/context.h"
#include "kernels/ops/conv/conv.h"
#include "kernels/ops/conv/conv_kernel.h"
#include "kernels/ops/precision.h"

/* The most channels in a group for which a direct kernel may beat cuDNN's. */
enum { FEW_CHANNELS = 4 };

#define TRANSFORM_NOTES (CUDNN_NOTE(WINOGRAD) | CUDNN_NOTE(FFT))

typedef struct CudnnStep {
    Convolution conv;
    ConvForm form;
    CudnnPlan *plan;
    /* In the workspace, after the engine's own. */
    size_t zeros_at;   /* for a bias that the form needs and the node lacks */
    size_t x_at, w_at; /* the operands in FP32, where they are widened */
} CudnnStep;

static void destroy_step(void *state) {
    cudnn_plan_destroy(((CudnnStep *)state)->plan);
    free(state);
}

static size_t reserve(Kernel *kernel, size_t bytes) {
    size_t offset = align_up(kernel->workspace_bytes, 256);
    kernel->workspace_bytes = offset + bytes;
    return offset;
}

static size_t bias_bytes(const Convolution *conv) {
    return (size_t)conv->filters * dtype_size(conv->output_dtype);
}

static const char *algorithm_of(CudnnNotes notes) {
    if (notes & CUDNN_NOTE(WINOGRAD))
        return "winograd";
    return notes & CUDNN_NOTE(FFT) ? "fft" : "implicit_gemm";
}

/* Unless `required` or the request names an algorithm, it takes the heuristics' favourite. */
static Status plan_step(const Problem *problem, const Convolution *conv, ConvForm form,
                        CudnnNotes required, Kernel *kernel, Error *error) {
    CudnnQuery query = cudnn_query(problem->device, problem->options, conv->dtype);
    query.required |= required;
    /* Transforms would round quantised operands again. */
    if (required == 0 &&
        (problem->node->algorithm != NULL || problem->node->inputs[0]->dtype != conv->output_dtype))
        query.refused |= TRANSFORM_NOTES;
    query.skip = problem->choice;
    query.favourites_only = problem->choice > 0;
    CudnnPlan *plan = NULL;
    CudnnEngine engine = {0};
    TRY(conv_plan_cudnn(conv, form, &query, &plan, &engine, error));
    CudnnStep *step = malloc(sizeof *step);
    if (step == NULL) {
        cudnn_plan_destroy(plan);
        return FAIL_NO_MEMORY(error);
    }
    *step = (CudnnStep){*conv, form, plan};
    kernel->state = step;
    kernel->workspace_bytes = engine.workspace_bytes;
    if (form == CONV_FORM_FUSED && conv->epilogue.bias_input < 0)
        step->zeros_at = reserve(kernel, bias_bytes(conv));
    kernel->algorithm = algorithm_of(engine.notes);
    if (conv->dtype == DTYPE_FP32)
        kernel->compute = engine.notes & CUDNN_NOTE(TENSOR_CORE) ? PRECISION_TF32 : PRECISION_FP32;
    return STATUS_OK;
}

static Status prepare_with(const Problem *problem, CudnnNotes required, Kernel *kernel,
                           Error *error) {
    Convolution conv;
    TRY(conv_describe(problem, kernel, &conv, error));
    return plan_step(problem, &conv, CONV_FORM_PLAIN, required, kernel, error);
}

static Status prepare_plain(const Problem *problem, Kernel *kernel, Error *error) {
    return prepare_with(problem, 0, kernel, error);
}

static Status prepare_winograd(const Problem *problem, Kernel *kernel, Error *error) {
    return prepare_with(problem, CUDNN_NOTE(WINOGRAD), kernel, error);
}

static Status prepare_fft(const Problem *problem, Kernel *kernel, Error *error) {
    return prepare_with(problem, CUDNN_NOTE(FFT), kernel, error);
}

static bool is_depthwise(const Convolution *conv) {
    return conv->groups > 1 && conv->group_channels == 1;
}

static Status prepare_form(const Problem *problem, ConvForm form,
                           bool (*suits)(const Convolution *conv), Kernel *kernel, Error *error) {
    Convolution conv;
    TRY(conv_describe(problem, kernel, &conv, error));
    if (!suits(&conv) || is_depthwise(&conv) || conv.dtype == DTYPE_FP64)
        return FAIL(error, STATUS_UNSUPPORTED, "cuDNN's fused engines gain nothing here");
    return plan_step(problem, &conv, form, 0, kernel, error);
}

static bool suits_precompiled(const Convolution *conv) {
    const Epilogue *epilogue = &conv->epilogue;
    bool adds = epilogue->bias_input >= 0 || epilogue->residual_input >= 0;
    return conv->dtype == conv->output_dtype && (epilogue->activation == ACTIVATION_RELU ||
                                                 (epilogue->activation == ACTIVATION_NONE && adds));
}

/* 16-bit operands with an FP32 result need compiling in any form, and this one has heuristics. */
static bool must_compile(const Convolution *conv) {
    return dtype_size(conv->dtype) == 2 && conv->output_dtype != conv->dtype;
}

static bool may_gain_by_compiling(const Convolution *conv) {
    return conv->dtype == DTYPE_INT8 ||
           (conv->epilogue.activation > ACTIVATION_RELU && !must_compile(conv));
}

static Status prepare_fused(const Problem *problem, Kernel *kernel, Error *error) {
    return prepare_form(problem, CONV_FORM_FUSED, suits_precompiled, kernel, error);
}

static Status prepare_mixed(const Problem *problem, Kernel *kernel, Error *error) {
    return prepare_form(problem, CONV_FORM_COMPILED, must_compile, kernel, error);
}

static Status prepare_compiled(const Problem *problem, Kernel *kernel, Error *error) {
    return prepare_form(problem, CONV_FORM_COMPILED, may_gain_by_compiling, kernel, error);
}

/* For narrow operands and an FP32 result that no engine takes. TF32 holds each of them exactly. */
static Status prepare_widened(const Problem *problem, Kernel *kernel, Error *error) {
    Convolution conv;
    TRY(conv_describe(problem, kernel, &conv, error));
    if (conv.dtype == conv.output_dtype || is_depthwise(&conv))
        return FAIL(error, STATUS_UNSUPPORTED, "widening the operands gains nothing here");
    TRY(precision_check_strict(problem->options, conv.dtype, PRECISION_TF32, error));
    PlanOptions options = *problem->options;
    options.precision = PRECISION_TF32;
    Problem wide = *problem;
    wide.options = &options;
    conv.dtype = DTYPE_FP32;
    TRY(plan_step(&wide, &conv, CONV_FORM_PLAIN, 0, kernel, error));
    CudnnStep *step = kernel->state;
    step->x_at = reserve(kernel, shape_bytes(&problem->node->inputs[0]->shape, DTYPE_FP32));
    step->w_at = reserve(kernel, shape_bytes(&problem->node->inputs[1]->shape, DTYPE_FP32));
    kernel->accumulate = PRECISION_FP32;
    return STATUS_OK;
}

/* The node's bias, or zeros where it has none. */
static Status find_bias(const CudnnStep *step, const Launch *launch, const void **bias,
                        Error *error) {
    if (step->conv.epilogue.bias_input >= 0) {
        *bias = launch->inputs[step->conv.epilogue.bias_input];
        return STATUS_OK;
    }
    void *zeros = (char *)launch->workspace + step->zeros_at;
    *bias = zeros;
    cudaError_t result =
        cudaMemsetAsync(zeros, 0, bias_bytes(&step->conv), cuda_stream(launch->stream)->handle);
    return cuda_check(launch->stream->device, result, "clearing a convolution's bias", error);
}

static Status launch_forward(const CudnnStep *step, const Launch *launch, const void *x,
                             const void *w, Error *error) {
    const Epilogue *epilogue = &step->conv.epilogue;
    const void *arguments[5] = {x, w, launch->outputs[0]};
    int count = 3;
    if (step->form != CONV_FORM_PLAIN && epilogue->residual_input >= 0)
        arguments[count++] = launch->inputs[epilogue->residual_input];
    if (conv_form_has_bias(&step->conv, step->form))
        TRY(find_bias(step, launch, &arguments[count], error));
    TRY(cudnn_plan_launch(step->plan, launch, arguments, error));
    return step->form == CONV_FORM_PLAIN ? epilogue_launch_cuda(epilogue, launch, error)
                                         : STATUS_OK;
}

static Status launch_cudnn(const Kernel *kernel, const Launch *launch, Error *error) {
    const CudnnStep *step = kernel->state;
    const void *first = launch->inputs[0], *second = launch->inputs[1];
    if (step->conv.direction == CONV_FORWARD)
        return launch_forward(step, launch, first, second, error);
    const void *result = launch->outputs[0];
    bool data = step->conv.direction == CONV_BACKWARD_DATA;
    const void *arguments[] = {data ? result : second, data ? second : result, first};
    return cudnn_plan_launch(step->plan, launch, arguments, error);
}

static Status launch_widened(const Kernel *kernel, const Launch *launch, Error *error) {
    const CudnnStep *step = kernel->state;
    char *workspace = launch->workspace;
    void *wide[] = {workspace + step->x_at, workspace + step->w_at};
    for (int i = 0; i < COUNT_OF(wide); i++) {
        const Value *operand = kernel->node->inputs[i];
        cudaError_t result =
            conv_launch_widen(operand->dtype, launch->inputs[i], wide[i],
                              shape_count(&operand->shape), cuda_stream(launch->stream)->handle);
        TRY(cuda_check(launch->stream->device, result, "widening a convolution's operand", error));
    }
    return launch_forward(step, launch, wide[0], wide[1], error);
}

#define CUDNN_CANDIDATE(name, of, ...)                              \
    static const Candidate name##_cudnn = {.op = &(of),             \
                                           .device = DEVICE_CUDA,   \
                                           .provider = "cudnn",     \
                                           .destroy = destroy_step, \
                                           __VA_ARGS__};            \
    CANDIDATE_REGISTER(name##_cudnn)

/* What most of them share; the report names the engine's own algorithm. */
#define IMPLICIT(rank, count, preparer)                                                            \
    .algorithm = "implicit_gemm", .preference = (rank), .choices = (count), .prepare = (preparer), \
    .launch = launch_cudnn

CUDNN_CANDIDATE(fused, convolve_op, IMPLICIT(50, 10, prepare_fused));
CUDNN_CANDIDATE(mixed, convolve_op, IMPLICIT(40, 3, prepare_mixed));
CUDNN_CANDIDATE(plain, convolve_op, IMPLICIT(30, 10, prepare_plain));
CUDNN_CANDIDATE(compiled, convolve_op, IMPLICIT(20, 2, prepare_compiled));
CUDNN_CANDIDATE(widened, convolve_op, .algorithm = "implicit_gemm", .preference = 10,
                .last_resort = true, .prepare = prepare_widened, .launch = launch_widened);
CUDNN_CANDIDATE(winograd, convolve_op, .algorithm = "winograd", .preference = 1,
                .prepare = prepare_winograd, .launch = launch_cudnn);
CUDNN_CANDIDATE(fft, convolve_op, .algorithm = "fft", .prepare = prepare_fft,
                .launch = launch_cudnn);
CUDNN_CANDIDATE(data, convolve_data_op, IMPLICIT(30, 10, prepare_plain));
CUDNN_CANDIDATE(filter, convolve_filter_op, IMPLICIT(30, 10, prepare_plain));

static Status prepare_few_channels(const Problem *problem, Kernel *kernel, Error *error) {
    Convolution conv;
    TRY(conv_describe(problem, kernel, &conv, error));
    if (conv.group_channels > FEW_CHANNELS)
        return FAIL(error, STATUS_UNSUPPORTED, "a group has more than %d channels", FEW_CHANNELS);
    return conv_prepare(problem, kernel, error);
}

static Status launch_direct(const Kernel *kernel, const Launch *launch, Error *error) {
    const Convolution *conv = kernel->state;
    cudaError_t result =
        conv_launch_direct(conv, launch->inputs[0], launch->inputs[1], launch->outputs[0],
                           cuda_stream(launch->stream)->handle);
    TRY(cuda_check(launch->stream->device, result, "launching a direct convolution", error));
    return epilogue_launch_cuda(&conv->epilogue, launch, error);
}

#define DIRECT_CANDIDATE(name, of, ...)                               \
    static const Candidate name##_direct = {.op = &(of),              \
                                            .device = DEVICE_CUDA,    \
                                            .algorithm = "direct",    \
                                            .provider = "tensorpost", \
                                            .launch = launch_direct,  \
                                            __VA_ARGS__};             \
    CANDIDATE_REGISTER(name##_direct)

/* These precede cuDNN's special engines: where it has no plain one, it has none of those. */
DIRECT_CANDIDATE(few, convolve_op, .preference = 4, .prepare = prepare_few_channels);
DIRECT_CANDIDATE(any, convolve_op, .preference = 2, .last_resort = true, .prepare = conv_prepare);
DIRECT_CANDIDATE(data, convolve_data_op, .last_resort = true, .prepare = conv_prepare);
DIRECT_CANDIDATE(filter, convolve_filter_op, .last_resort = true, .prepare = conv_prepare);
