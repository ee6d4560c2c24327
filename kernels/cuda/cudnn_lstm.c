#include "kernels/cuda/cudnn_lstm.h"

#include "kernels/cuda/cudnn_builder.h"

enum { MOST_BATCH = 128, MOST_HIDDEN = 1024, BATCH_MULTIPLE = 8, SIZE_MULTIPLE = 128 };

/* Smaller layers are left to our own kernels. */
enum { LEAST_HIDDEN = 256 };

/* The weights must fit on the chip, which rules out smaller GPUs. */
enum { LEAST_MULTIPROCESSORS = 98 };

/* The algorithm takes few problems, and may say so only when it is launched. These are the sizes
 * and devices for which PyTorch relies on it. */
static bool fits(const CudaDevice *device, const CudnnLstmProblem *problem) {
    if (problem->batch > MOST_BATCH || problem->batch % BATCH_MULTIPLE != 0 ||
        problem->features % SIZE_MULTIPLE != 0 || problem->hidden % SIZE_MULTIPLE != 0 ||
        problem->hidden < LEAST_HIDDEN || problem->hidden > MOST_HIDDEN)
        return false;
    return problem->steps > 0 && problem->batch > 0 && problem->features > 0 &&
           device->architecture >= 80 && device->architecture != 86 &&
           device->multiprocessors >= LEAST_MULTIPROCESSORS;
}

static Status check(cudnnStatus_t result, const char *call, Error *error) {
    CudnnBuilder reporter = {.error = error};
    cudnn_check(&reporter, result, "run", call);
    return reporter.status;
}

#define CALL(error, function, ...) TRY(check(function(__VA_ARGS__), #function, error))

static Status describe_sequences(const CudnnLstmProblem *problem, int width,
                                 cudnnRNNDataDescriptor_t *sequences, Error *error) {
    int lengths[MOST_BATCH];
    for (int i = 0; i < problem->batch; i++)
        lengths[i] = problem->steps;
    CALL(error, cudnnCreateRNNDataDescriptor, sequences);
    CALL(error, cudnnSetRNNDataDescriptor, *sequences, CUDNN_DATA_HALF,
         CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED, problem->steps, problem->batch, width, lengths,
         NULL);
    return STATUS_OK;
}

static Status describe(cudnnHandle_t handle, const CudnnLstmProblem *problem, CudnnLstm *lstm,
                       Error *error) {
    int hidden = problem->hidden;
    CALL(error, cudnnCreateDropoutDescriptor, &lstm->dropout);
    CALL(error, cudnnSetDropoutDescriptor, lstm->dropout, handle, 0, NULL, 0, 0);
    CALL(error, cudnnCreateRNNDescriptor, &lstm->layer);
    CALL(error, cudnnSetRNNDescriptor_v8, lstm->layer, CUDNN_RNN_ALGO_PERSIST_STATIC, CUDNN_LSTM,
         CUDNN_RNN_DOUBLE_BIAS, CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT, CUDNN_DATA_HALF,
         CUDNN_DATA_FLOAT, CUDNN_TENSOR_OP_MATH, problem->features, hidden, hidden, 1,
         lstm->dropout, CUDNN_RNN_PADDED_IO_ENABLED);
    TRY(describe_sequences(problem, problem->features, &lstm->x, error));
    TRY(describe_sequences(problem, hidden, &lstm->y, error));

    const int sizes[] = {1, problem->batch, hidden},
              strides[] = {problem->batch * hidden, hidden, 1};
    CALL(error, cudnnCreateTensorDescriptor, &lstm->state);
    CALL(error, cudnnSetTensorNdDescriptor, lstm->state, CUDNN_DATA_HALF, 3, sizes, strides);
    return STATUS_OK;
}

/* cuDNN only adds offsets to the weight space's address, so any aligned one serves. */
static Status find_offsets(cudnnHandle_t handle, cudnnTensorDescriptor_t unused, CudnnLstm *lstm,
                           Error *error) {
    static _Alignas(DEVICE_ALIGNMENT) const char base[DEVICE_ALIGNMENT];
    for (int i = 0; i < CUDNN_LSTM_MATRICES; i++) {
        void *matrix = NULL, *bias = NULL;
        CALL(error, cudnnGetRNNWeightParams, handle, lstm->layer, 0, lstm->weight_bytes, base, i,
             unused, &matrix, NULL, NULL);
        CALL(error, cudnnGetRNNWeightParams, handle, lstm->layer, 0, lstm->weight_bytes, base, i,
             NULL, NULL, unused, &bias);
        lstm->matrix_offsets[i] = (uintptr_t)matrix - (uintptr_t)base;
        lstm->bias_offsets[i] = (uintptr_t)bias - (uintptr_t)base;
        if (lstm->matrix_offsets[i] >= lstm->weight_bytes ||
            lstm->bias_offsets[i] >= lstm->weight_bytes)
            return FAIL(error, STATUS_UNSUPPORTED, "cuDNN has no place for the LSTM's matrix %d",
                        i);
    }
    return STATUS_OK;
}

static cudnnForwardMode_t forward_mode(const CudnnLstm *lstm) {
    return lstm->training ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE;
}

static Status plan(cudnnHandle_t handle, const CudnnLstmProblem *problem, CudnnLstm *lstm,
                   Error *error) {
    TRY(describe(handle, problem, lstm, error));
    CALL(error, cudnnGetRNNWeightSpaceSize, handle, lstm->layer, &lstm->weight_bytes);
    CALL(error, cudnnGetRNNTempSpaceSizes, handle, lstm->layer, forward_mode(lstm), lstm->x,
         &lstm->workspace_bytes, lstm->training ? &lstm->reserve_bytes : NULL);

    cudnnTensorDescriptor_t unused = NULL;
    CALL(error, cudnnCreateTensorDescriptor, &unused);
    Status status = find_offsets(handle, unused, lstm, error);
    cudnnDestroyTensorDescriptor(unused);
    return status;
}

Status cudnn_lstm_create(CudaDevice *device, const CudnnLstmProblem *problem, CudnnLstm *lstm,
                         Error *error) {
    *lstm = (CudnnLstm){.training = problem->training};
    if (!fits(device, problem))
        return FAIL(error, STATUS_UNSUPPORTED, "cuDNN's persistent LSTM does not take these sizes");
    pthread_mutex_lock(&device->cudnn_lock);
    device_hold_captures(&device->base); /* the first call loads a library */
    Status status = plan(device->cudnn, problem, lstm, error);
    device_allow_captures(&device->base);
    pthread_mutex_unlock(&device->cudnn_lock);
    if (status != STATUS_OK)
        cudnn_lstm_destroy(lstm);
    return status;
}

void cudnn_lstm_destroy(CudnnLstm *lstm) {
    if (lstm->state)
        cudnnDestroyTensorDescriptor(lstm->state);
    if (lstm->y)
        cudnnDestroyRNNDataDescriptor(lstm->y);
    if (lstm->x)
        cudnnDestroyRNNDataDescriptor(lstm->x);
    if (lstm->layer)
        cudnnDestroyRNNDescriptor(lstm->layer);
    if (lstm->dropout)
        cudnnDestroyDropoutDescriptor(lstm->dropout);
}

Status cudnn_lstm_forward(const CudnnLstm *lstm, Stream *stream, const CudnnLstmTensors *values,
                          void *workspace, void *reserve, Error *error) {
    CALL(error, cudnnRNNForward, cuda_stream(stream)->cudnn, lstm->layer, forward_mode(lstm), NULL,
         lstm->x, values->x, lstm->y, values->y, lstm->state, values->initial_h, values->final_h,
         lstm->state, values->initial_c, values->final_c, lstm->weight_bytes, values->weights,
         lstm->workspace_bytes, workspace, lstm->reserve_bytes, reserve);
    return STATUS_OK;
}

Status cudnn_lstm_backward(const CudnnLstm *lstm, Stream *stream, const CudnnLstmTensors *values,
                           const CudnnLstmTensors *gradients, void *workspace, void *reserve,
                           Error *error) {
    const CudaStream *cuda = cuda_stream(stream);
    CALL(error, cudnnRNNBackwardData_v8, cuda->cudnn, lstm->layer, NULL, lstm->y, values->y,
         gradients->y, lstm->x, gradients->x, lstm->state, values->initial_h, gradients->final_h,
         gradients->initial_h, lstm->state, values->initial_c, gradients->final_c,
         gradients->initial_c, lstm->weight_bytes, values->weights, lstm->workspace_bytes,
         workspace, lstm->reserve_bytes, reserve);
    if (!gradients->weights)
        return STATUS_OK;

    /* cuDNN declares a mode that overwrites, but implements only the one that adds. */
    TRY(cuda_check(stream->device,
                   cudaMemsetAsync(gradients->weights, 0, lstm->weight_bytes, cuda->handle),
                   "clearing an LSTM's gradients", error));
    CALL(error, cudnnRNNBackwardWeights_v8, cuda->cudnn, lstm->layer, CUDNN_WGRAD_MODE_ADD, NULL,
         lstm->x, values->x, lstm->state, values->initial_h, lstm->y, values->y, lstm->weight_bytes,
         gradients->weights, lstm->workspace_bytes, workspace, lstm->reserve_bytes, reserve);
    return STATUS_OK;
}
