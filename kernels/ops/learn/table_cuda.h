/* For the GPU conductors of the learning ops. */
#pragma once

#include "kernels/cuda/context.h"
#include "kernels/ops/learn/table.h"

static inline cudaStream_t table_stream(const Procedure *procedure) {
    return cuda_stream(procedure->stream)->handle;
}

/* Evaluates `call`, which gives a cudaError_t, and returns from the function if it fails. A
 * kernel's first launch loads its code, so captures are held off meanwhile. */
#define TRY_LAUNCH(procedure, call)                                                     \
    do {                                                                                \
        device_hold_captures((procedure)->device);                                      \
        cudaError_t launched_ = (call);                                                 \
        device_allow_captures((procedure)->device);                                     \
        TRY(cuda_check((procedure)->device, launched_, "fitting", (procedure)->error)); \
    } while (0)
