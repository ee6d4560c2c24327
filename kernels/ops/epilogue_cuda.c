/* Applying an epilogue on the GPU, after a kernel that could not. */
#include "kernels/cuda/context.h"
#include "kernels/ops/epilogue.h"
#include "kernels/ops/epilogue_kernel.h"

Status epilogue_launch_cuda(const Epilogue *epilogue, const Launch *launch, Error *error) {
    if (epilogue_is_empty(epilogue))
        return STATUS_OK;
    cudaError_t result =
        epilogue_kernel_launch(epilogue, epilogue_data(epilogue, launch), launch->outputs[0],
                               cuda_stream(launch->stream)->handle);
    return cuda_check(launch->stream->device, result, "launching an epilogue", error);
}
