/* The launchers of this folder's CUDA kernels. */
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/ops/conv/algorithms/tiles.h"

/* Y, and the epilogue that its sums go through. */
typedef struct ConvResult {
    void *y;
    DType dtype;
    Activation activation;
    EpilogueData addends;
} ConvResult;

static inline ConvResult conv_result(const Convolution *conv, void *y, EpilogueData addends) {
    ConvResult result = {y, conv->output_dtype, conv->epilogue.activation, addends};
    return result;
}

/* `count` output positions from `first` on, counted through all the images. Those past the last
 * image are gathered as zeros, and not stored. */
typedef struct Im2colChunk {
    int64_t first, count;
} Im2colChunk;

/* Copies the inputs under each window, ordered like a filter: as [groups, positions, window] with
 * channels last, and else as [groups, window, positions]. */
cudaError_t im2col_launch_gather(const Convolution *conv, Im2colChunk chunk, const void *x,
                                 void *windows, cudaStream_t stream);

/* The sums are in the widened type, and laid out likewise with a group's filters for the window. */
cudaError_t im2col_launch_store(const Convolution *conv, Im2colChunk chunk, const void *sums,
                                ConvResult result, cudaStream_t stream);

/* `tensor` is W for the filters and X for the input. */
cudaError_t tiled_launch_pass(const Tiling *tiling, const TileStage *stage, const void *tensor,
                              void *buffer, ConvResult result, cudaStream_t stream);

/* TiledBackend's product, with a thread for each sum. */
cudaError_t tiled_launch_product(const Tiling *tiling, const void *input, const void *filters,
                                 void *sums, cudaStream_t stream);
