/* ConvolveBytes on a GPU: one kernel of ours, in several shapes of tile. */
#include "kernels/core/util.h"
#include "kernels/cuda/context.h"
#include "kernels/ops/conv/bytes/bytes.h"
#include "kernels/ops/conv/bytes/launchers.h"

/* From this many terms a layer is bound by arithmetic, and larger tiles load less for it. */
enum { MANY_TERMS = 512, WIDE = 128 };

typedef struct Step {
    ByteConv conv;
    ByteTile tile;
} Step;

static ByteTile likely_tile(const ByteConv *conv, int multiprocessors) {
    int64_t wide_tiles = divide_up(byte_conv_pixels(conv), WIDE) * divide_up(conv->filters, WIDE);
    if (wide_tiles < multiprocessors)
        return BYTE_TILE_64_64;
    bool is_heavy = byte_conv_terms(conv) >= MANY_TERMS && conv->filters % WIDE == 0;
    return is_heavy ? BYTE_TILE_128_128 : BYTE_TILE_128_64;
}

static Status prepare(const Problem *problem, Kernel *kernel, Error *error) {
    const Shape *x = &problem->node->inputs[BYTES_X]->shape;
    if (problem->choice > 0 && x->dims[x->rank - 1] % BYTES_RUN != 0)
        return FAIL(error, STATUS_UNSUPPORTED, "so few channels have one shape of tile");
    TRY(byte_conv_prepare(problem, sizeof(Step), kernel, error));
    Step *step = kernel->state;
    ByteTile likely = likely_tile(&step->conv, cuda_device(problem->device)->multiprocessors);
    step->tile = (likely + problem->choice) % BYTE_TILE_COUNT;
    return STATUS_OK;
}

static Status launch(const Kernel *kernel, const Launch *launch, Error *error) {
    const Step *step = kernel->state;
    cudaError_t result = byte_conv_launch(&step->conv, step->tile, launch->inputs,
                                          launch->outputs[0], cuda_stream(launch->stream)->handle);
    return cuda_check(launch->stream->device, result, "launching an INT8 convolution", error);
}

static const Candidate bytes_cuda = {
    .op = &convolve_bytes_op,
    .device = DEVICE_CUDA,
    .algorithm = "implicit_gemm",
    .provider = "tensorpost",
    .choices = BYTE_TILE_COUNT,
    .prepare = prepare,
    .launch = launch,
};
CANDIDATE_REGISTER(bytes_cuda);
