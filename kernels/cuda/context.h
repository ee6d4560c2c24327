/* What GPU candidates get from the CUDA back end: the device's traits, streams and library handles.
 * For C only. A .cu file takes a cudaStream_t and plain arguments, and includes common.cuh. */
#pragma once

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include "kernels/core/candidate.h"

typedef struct CudaDevice {
    Device base;
    int ordinal;
    int architecture; /* 90 for sm_90 */
    int multiprocessors;
    size_t shared_memory_limit; /* of one block, after opting in */
    cublasLtHandle_t cublas;    /* has no stream of its own, so all threads share it */
    cudnnHandle_t cudnn;        /* for planning, under cudnn_lock */
    pthread_mutex_t cudnn_lock;
} CudaDevice;

typedef struct CudaStream {
    Stream base;
    cudaStream_t handle;
    cudnnHandle_t cudnn; /* bound to `handle` */
    cudaEvent_t marks[STREAM_MARKS];
    struct CarryNotes *carry_notes;
    struct Solvers *solvers; /* NULL until solvers_of is asked */
} CudaStream;

static inline CudaDevice *cuda_device(Device *device) {
    return (CudaDevice *)device;
}

static inline CudaStream *cuda_stream(Stream *stream) {
    return (CudaStream *)stream;
}

/* Whether a kernel that starts early (overlap.cuh) may read an input, which may be absent. A
 * request's own tensors are not settled, since a kernel carries them in. */
static inline bool value_is_settled(const Value *value) {
    const Value *owner = value ? value_behind_views(value) : NULL;
    return !owner || (!owner->producer && owner->kind != VALUE_REQUEST);
}

/* Turns a CUDA result into a Status; `doing` completes "CUDA failed while ...". Marks the device
 * broken after an error that only a new process can clear. */
Status cuda_check(Device *device, cudaError_t result, const char *doing, Error *error);
