/* ConvolveBytes on Hopper: which problems its kernel takes, in which tiles, and the tensor maps. */
#include <cudaTypedefs.h>
#include <stdlib.h>

#include "kernels/core/util.h"
#include "kernels/cuda/context.h"
#include "kernels/ops/conv/bytes/bytes.h"
#include "kernels/ops/conv/bytes/launchers.h"

enum { HOPPER = 90, BAND = 64, LEAST_DEPTH = 32, MOST_DEPTH = 128 };
enum { MOST_STRIDE = 8, MOST_REACH = 127 }; /* of the copy engine */

/* Of a multiprocessor's shared memory; the rest serves as a cache for scales and biases. */
enum { STAGE_MEMORY = 200 * 1024 };

/* Drivers up to CUDA 13.1 encode a faulty map for a smaller tensor. */
#define LEAST_MAPPED_BYTES (128 * KIB)

typedef struct Step {
    ByteConv conv;
    HopperTile tile;
    PFN_cuTensorMapEncodeIm2col_v12000 encode_windows;
    PFN_cuTensorMapEncodeTiled_v12000 encode_boxes;
} Step;

/* A tile, and how many blocks of it a multiprocessor's registers hold. */
typedef struct Form {
    int warpgroups, pixels, filters;
    int blocks;
} Form;

enum { SQUARE, SQUARE_DEEP, NARROW, NARROW_TALL, SHORT, SMALL, TALL, FORM_COUNT };

static const Form forms[FORM_COUNT] = {
    [SQUARE] = {2, 128, 128, 2},     [SQUARE_DEEP] = {2, 128, 128, 1}, [NARROW] = {1, 128, 64, 4},
    [NARROW_TALL] = {2, 256, 64, 2}, [SHORT] = {1, 64, 128, 4},        [SMALL] = {1, 64, 64, 5},
    [TALL] = {2, 256, 128, 1},
};

static bool engine_reaches(const WindowAxis *axis) {
    int64_t pad = max_i64(axis->pad_begin, axis->pad_end);
    return axis->stride <= MOST_STRIDE && max_i64(pad, window_extent(axis)) <= MOST_REACH;
}

static bool is_padded(const WindowAxis *axis) {
    return axis->pad_begin > 0 || axis->pad_end > 0;
}

static const char *unfit_reason(const Problem *problem, const ByteConv *conv) {
    const WindowAxis *down = &conv->window.axes[1], *across = &conv->window.axes[2];
    if (cuda_device(problem->device)->architecture != HOPPER)
        return "the GPU is no Hopper";
    if (conv->window.channels % LEAST_DEPTH != 0 || conv->filters % BAND != 0)
        return "the channels or the filters fill no whole tiles";
    if (conv->x.zero_point != 0 && (is_padded(down) || is_padded(across)))
        return "the copy engine pads with zeros, not with the zero point";
    if (!engine_reaches(down) || !engine_reaches(across) ||
        value_bytes(problem->node->inputs[BYTES_X]) < LEAST_MAPPED_BYTES)
        return "the copy engine does not take this window or so small a tensor";
    return NULL;
}

static int likely_form(const ByteConv *conv, int multiprocessors) {
    const Form *square = &forms[SQUARE];
    int64_t tiles = byte_conv_pixels(conv) * conv->filters / square->pixels / square->filters;
    if (tiles < multiprocessors / 2)
        return SMALL;
    if (conv->filters % square->filters != 0)
        return NARROW_TALL;
    return tiles <= multiprocessors ? SQUARE_DEEP : SQUARE;
}

static HopperTile tile_of(const ByteConv *conv, const Form *form, int multiprocessors) {
    HopperTile tile = {form->warpgroups, form->pixels, form->filters, MOST_DEPTH};
    int depth_in_all = STAGE_MEMORY / form->blocks / (form->pixels + form->filters);
    /* One stage is being read and one is being refilled, so a third is the first that is ready. */
    while (conv->window.channels % tile.depth != 0 || depth_in_all / tile.depth < 3)
        tile.depth /= 2;
    tile.stages = (int)min_i64(depth_in_all / tile.depth, HOPPER_MOST_STAGES);
    tile.blocks = form->blocks * multiprocessors;
    return tile;
}

static bool find_in_driver(const char *name, void *function) {
    enum cudaDriverEntryPointQueryResult found;
    return cudaGetDriverEntryPointByVersion(name, function, 12000, cudaEnableDefault, &found) ==
               cudaSuccess &&
           found == cudaDriverEntryPointSuccess;
}

static Status prepare(const Problem *problem, Kernel *kernel, Error *error) {
    TRY(byte_conv_prepare(problem, sizeof(Step), kernel, error));
    Step *step = kernel->state;
    const char *reason = unfit_reason(problem, &step->conv);
    if (!reason && !(find_in_driver("cuTensorMapEncodeIm2col", &step->encode_windows) &&
                     find_in_driver("cuTensorMapEncodeTiled", &step->encode_boxes)))
        reason = "the driver has no tensor maps";
    if (reason) {
        free(step);
        return FAIL(error, STATUS_UNSUPPORTED, "%s", reason);
    }
    int multiprocessors = cuda_device(problem->device)->multiprocessors;
    int likely = likely_form(&step->conv, multiprocessors);
    step->tile =
        tile_of(&step->conv, &forms[(likely + problem->choice) % FORM_COUNT], multiprocessors);
    return STATUS_OK;
}

static CUtensorMapSwizzle swizzle_of(const HopperTile *tile) {
    if (tile->depth == MOST_DEPTH)
        return CU_TENSOR_MAP_SWIZZLE_128B;
    return tile->depth == LEAST_DEPTH ? CU_TENSOR_MAP_SWIZZLE_32B : CU_TENSOR_MAP_SWIZZLE_64B;
}

static int upper_corner(const WindowAxis *axis) {
    return (int)(axis->pad_end + 1 - window_extent(axis));
}

/* Axes go from the innermost outwards. The corners bound where a window's first tap may lie. */
static CUresult map_pixels(const Step *step, const void *x, CUtensorMap *map) {
    const Window *window = &step->conv.window;
    const WindowAxis *down = &window->axes[1], *across = &window->axes[2];
    const cuuint64_t sizes[] = {window->channels, across->input, down->input, window->batch};
    const cuuint64_t strides[] = {sizes[0], sizes[0] * sizes[1], sizes[0] * sizes[1] * sizes[2]};
    const cuuint32_t steps[] = {1, across->stride, down->stride, 1};
    const int lower[] = {(int)-across->pad_begin, (int)-down->pad_begin};
    const int upper[] = {upper_corner(across), upper_corner(down)};
    return step->encode_windows(map, CU_TENSOR_MAP_DATA_TYPE_UINT8, COUNT_OF(sizes), (void *)x,
                                sizes, strides, lower, upper, step->tile.depth, step->tile.pixels,
                                steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle_of(&step->tile),
                                CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

/* The three middle axes put a band's filters in the order that share.cuh wants. */
static CUresult map_filters(const Step *step, const void *w, CUtensorMap *map) {
    cuuint64_t terms = byte_conv_terms(&step->conv);
    const cuuint64_t sizes[] = {terms, 2, 4, 8, step->conv.filters / BAND};
    const cuuint64_t strides[] = {terms, BYTES_RUN * terms, 2 * terms, BAND * terms};
    const cuuint32_t box[] = {step->tile.depth, 2, 4, 8, step->tile.filters / BAND};
    const cuuint32_t steps[] = {1, 1, 1, 1, 1};
    return step->encode_boxes(map, CU_TENSOR_MAP_DATA_TYPE_UINT8, COUNT_OF(sizes), (void *)w, sizes,
                              strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                              swizzle_of(&step->tile), CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                              CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

static Status launch(const Kernel *kernel, const Launch *call, Error *error) {
    const Step *step = kernel->state;
    HopperMaps maps;
    CUresult mapped = map_pixels(step, call->inputs[BYTES_X], &maps.pixels);
    if (mapped == CUDA_SUCCESS)
        mapped = map_filters(step, call->inputs[BYTES_W], &maps.filters);
    if (mapped != CUDA_SUCCESS)
        return FAIL(error, STATUS_INTERNAL, "the driver refused a tensor map with error %d",
                    (int)mapped);
    cudaError_t result =
        byte_conv_launch_hopper(&step->conv, &step->tile, &maps, call->inputs, call->outputs[0],
                                cuda_stream(call->stream)->handle);
    return cuda_check(call->stream->device, result, "launching an INT8 convolution", error);
}

static const Candidate bytes_hopper = {
    .op = &convolve_bytes_op,
    .device = DEVICE_CUDA,
    .algorithm = "implicit_gemm",
    .provider = "tensorpost",
    .preference = 1,
    .choices = FORM_COUNT,
    .prepare = prepare,
    .launch = launch,
};
CANDIDATE_REGISTER(bytes_hopper);
