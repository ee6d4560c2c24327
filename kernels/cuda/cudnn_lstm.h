/* One forward layer of LSTM in FP16, by cuDNN's persistent algorithm. */
#pragma once

#include "kernels/cuda/context.h"

typedef struct CudnnLstmProblem {
    int steps, batch, features, hidden;
    bool training; /* the forward run fills a reserve, which the backward run needs */
} CudnnLstmProblem;

/* cuDNN keeps all parameters in one weight space. They are those of the gates i, f, g and o, first
 * on the input and then on the state. */
enum { CUDNN_LSTM_MATRICES = 8 };

typedef struct CudnnLstm {
    bool training;
    size_t weight_bytes, workspace_bytes, reserve_bytes;
    size_t matrix_offsets[CUDNN_LSTM_MATRICES], bias_offsets[CUDNN_LSTM_MATRICES];
    cudnnDropoutDescriptor_t dropout;
    cudnnRNNDescriptor_t layer;
    cudnnRNNDataDescriptor_t x, y;
    cudnnTensorDescriptor_t state;
} CudnnLstm;

/* The tensors of a run, or their gradients. A state that is NULL is zero, or not wanted. */
typedef struct CudnnLstmTensors {
    void *x, *y;
    void *initial_h, *initial_c, *final_h, *final_c;
    void *weights;
} CudnnLstmTensors;

/* STATUS_UNSUPPORTED unless the algorithm is known to run these sizes on this device. Never during
 * a capture. After a failure there is nothing to destroy. */
Status cudnn_lstm_create(CudaDevice *device, const CudnnLstmProblem *problem, CudnnLstm *lstm,
                         Error *error);
void cudnn_lstm_destroy(CudnnLstm *lstm);

/* These only enqueue. The backward run overwrites the reserve, and the gradient of the weights is
 * left out when its address is NULL. */
Status cudnn_lstm_forward(const CudnnLstm *lstm, Stream *stream, const CudnnLstmTensors *values,
                          void *workspace, void *reserve, Error *error);
Status cudnn_lstm_backward(const CudnnLstm *lstm, Stream *stream, const CudnnLstmTensors *values,
                           const CudnnLstmTensors *gradients, void *workspace, void *reserve,
                           Error *error);
