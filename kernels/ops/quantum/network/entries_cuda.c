/* GateEntries on the GPU. */
#include "kernels/cuda/context.h"
#include "kernels/ops/quantum/network/entries.h"
#include "kernels/ops/quantum/network/launchers.h"

static Status launch(const Kernel *kernel, const Launch *launch, Error *error) {
    const Value *gradient = kernel->node->inputs[ENTRIES_GRADIENT];
    bool wide = (gradient ? gradient : kernel->node->outputs[0])->dtype == DTYPE_FP64;
    EntryTables tables = entries_tables(kernel->node, launch);
    FaultSlot fault = {launch->fault, launch->step};
    cudaStream_t stream = cuda_stream(launch->stream)->handle;
    cudaError_t result =
        gradient ? entries_gradient_launch(&tables, wide, launch->inputs[ENTRIES_GRADIENT],
                                           launch->outputs[0], stream)
                 : entries_launch(&tables, wide, launch->outputs[0], fault, stream);
    return cuda_check(launch->stream->device, result, "launching the entries of gates", error);
}

static const Candidate entries_cuda = {
    .op = &op_gate_entries,
    .device = DEVICE_CUDA,
    .algorithm = "direct",
    .provider = "tensorpost",
    .prepare = entries_prepare,
    .launch = launch,
};
CANDIDATE_REGISTER(entries_cuda);
