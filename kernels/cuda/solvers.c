#include "kernels/cuda/solvers.h"

#include <stdlib.h>

/* A failure of CUDA's own, which the library only passes on, says more than its code. */
static Status explain(Device *device, const char *library, int code, bool lacks_memory,
                      Error *error) {
    cudaError_t cause = lacks_memory ? cudaErrorMemoryAllocation : cudaGetLastError();
    TRY(cuda_check(device, cause, "solving", error));
    return FAIL(error, STATUS_INTERNAL, "%s failed with status %d", library, code);
}

Status solvers_check_cublas(Device *device, cublasStatus_t result, Error *error) {
    if (result == CUBLAS_STATUS_SUCCESS)
        return STATUS_OK;
    return explain(device, "cuBLAS", (int)result, result == CUBLAS_STATUS_ALLOC_FAILED, error);
}

Status solvers_check_cusolver(Device *device, cusolverStatus_t result, Error *error) {
    if (result == CUSOLVER_STATUS_SUCCESS)
        return STATUS_OK;
    return explain(device, "cuSOLVER", (int)result, result == CUSOLVER_STATUS_ALLOC_FAILED, error);
}

static Status start(Solvers *solvers, CudaStream *stream, Error *error) {
    Device *device = stream->base.device;
    cublasHandle_t cublas;
    TRY(solvers_check_cublas(device, cublasCreate(&cublas), error));
    solvers->cublas = cublas;
    TRY(solvers_check_cublas(device, cublasSetStream(cublas, stream->handle), error));
    cusolverDnHandle_t cusolver;
    TRY(solvers_check_cusolver(device, cusolverDnCreate(&cusolver), error));
    solvers->cusolver = cusolver;
    return solvers_check_cusolver(device, cusolverDnSetStream(cusolver, stream->handle), error);
}

static Status create(CudaStream *stream, Error *error) {
    Solvers *solvers = calloc(1, sizeof *solvers);
    if (!solvers)
        return FAIL_NO_MEMORY(error);
    device_hold_captures(stream->base.device);
    Status status = start(solvers, stream, error);
    if (status == STATUS_OK)
        stream->solvers = solvers;
    else
        solvers_destroy(solvers);
    device_allow_captures(stream->base.device);
    return status;
}

Status solvers_of(Stream *stream, const Solvers **solvers, Error *error) {
    if (!cuda_stream(stream)->solvers)
        TRY(create(cuda_stream(stream), error));
    *solvers = cuda_stream(stream)->solvers;
    return STATUS_OK;
}

void solvers_destroy(Solvers *solvers) {
    if (solvers && solvers->cusolver)
        cusolverDnDestroy(solvers->cusolver);
    if (solvers && solvers->cublas)
        cublasDestroy(solvers->cublas);
    free(solvers);
}
