/* Tally on a GPU. */
#include "kernels/cuda/context.h"
#include "kernels/ops/quantum/tally.h"
#include "kernels/ops/quantum/tally_kernels.h"

static Status check(Procedure *procedure, cudaError_t result) {
    return cuda_check(procedure->device, result, "counting outcomes", procedure->error);
}

static Status run_on_gpu(Procedure *procedure) {
    Tally tally = tally_describe(procedure);
    int64_t count = tally.sets * tally.shots;
    if (count == 0)
        return tally_add_outputs(procedure, &tally);
    cudaStream_t stream = cuda_stream(procedure->stream)->handle;
    TallyScratch scratch = {0};
    TRY(check(procedure, tally_measure(&tally, &scratch)));
    TRY(procedure_allocate(procedure, scratch.library_bytes, 1, &scratch.library));
    TRY(PROCEDURE_NEW(procedure, 2 * count, &scratch.keys));
    TRY(PROCEDURE_NEW(procedure, 2 * count, &scratch.places));
    TRY(PROCEDURE_NEW(procedure, 1, &scratch.most));
    TRY(check(procedure, tally_sort(&tally, &scratch, stream)));
    uint32_t most;
    TRY(procedure_copy(procedure, &most, scratch.most, sizeof most));
    tally.most = most;
    TRY(tally_add_outputs(procedure, &tally));
    return check(procedure, tally_write(&tally, &scratch, stream));
}

static const Conductor tally_on_gpu = {&op_tally, DEVICE_CUDA, "sort", "tensorpost", run_on_gpu};
CONDUCTOR_REGISTER(tally_on_gpu);
