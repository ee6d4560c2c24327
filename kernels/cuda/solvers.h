/* A stream's cuBLAS and cuSOLVER handles. Starting those libraries is slow and takes memory, so it
 * is left to the first procedure that needs them. */
#pragma once

#include <cublas_v2.h>
#include <cusolverDn.h>

#include "kernels/cuda/context.h"

typedef struct Solvers {
    cublasHandle_t cublas;
    cusolverDnHandle_t cusolver;
} Solvers;

/* The handles are bound to the stream, which owns them. Calls on them may load code, so they go
 * between device_hold_captures and device_allow_captures. */
Status solvers_of(Stream *stream, const Solvers **solvers, Error *error);

/* NULL is fine. */
void solvers_destroy(Solvers *solvers);

Status solvers_check_cublas(Device *device, cublasStatus_t result, Error *error);
Status solvers_check_cusolver(Device *device, cusolverStatus_t result, Error *error);
