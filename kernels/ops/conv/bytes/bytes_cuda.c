/* ConvolveBytes and UnfoldRows on any GPU. */
#include "kernels/core/util.h"
#include "kernels/cuda/context.h"
#include "kernels/ops/conv/bytes/bytes.h"
#include "kernels/ops/conv/bytes/launchers.h"

enum { TILE_RESULTS = 128 * 64, BLOCKS_TO_FILL = 2 };

typedef struct Step {
    ByteConv conv;
    bool small_tiles;
} Step;

static Status prepare(const Problem *problem, Kernel *kernel, Error *error) {
    TRY(byte_conv_prepare(problem, sizeof(Step), kernel, error));
    Step *step = kernel->state;
    int64_t tiles = byte_conv_pixels(&step->conv) * step->conv.filters / TILE_RESULTS;
    bool are_few = tiles / BLOCKS_TO_FILL < cuda_device(problem->device)->multiprocessors;
    step->small_tiles = are_few == (problem->choice == 0);
    return STATUS_OK;
}

static Status launch(const Kernel *kernel, const Launch *call, Error *error) {
    const Step *step = kernel->state;
    cudaError_t result = byte_conv_launch(&step->conv, step->small_tiles, call->inputs,
                                          call->outputs[0], cuda_stream(call->stream)->handle);
    return cuda_check(call->stream->device, result, "launching an INT8 convolution", error);
}

static const Candidate bytes_cuda = {
    .op = &convolve_bytes_op,
    .device = DEVICE_CUDA,
    .algorithm = "implicit_gemm",
    .provider = "tensorpost",
    .choices = 2,
    .prepare = prepare,
    .launch = launch,
};
CANDIDATE_REGISTER(bytes_cuda);

static Status launch_unfolding(const Kernel *kernel, const Launch *call, Error *error) {
    Unfolding unfolding = unfolding_of(kernel->node);
    cudaError_t result = unfold_rows_launch(&unfolding, call->inputs[0], call->outputs[0],
                                            cuda_stream(call->stream)->handle);
    return cuda_check(call->stream->device, result, "unfolding a picture's rows", error);
}

static const Candidate unfold_rows_cuda = {
    .op = &unfold_rows_op,
    .device = DEVICE_CUDA,
    .algorithm = "copy",
    .provider = "tensorpost",
    .launch = launch_unfolding,
};
CANDIDATE_REGISTER(unfold_rows_cuda);
