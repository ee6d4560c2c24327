/* The launcher of bytes.cu. */
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/ops/conv/bytes/layout.h"

/* A block's share of the result, as pixels by filters. */
typedef enum ByteTile {
    BYTE_TILE_128_64,
    BYTE_TILE_128_128,
    BYTE_TILE_64_64,
    BYTE_TILE_64_128,
    BYTE_TILE_256_64,
    BYTE_TILE_COUNT,
} ByteTile;

/* `inputs` follow the op's ports. Channels in short runs always take the first tile. */
cudaError_t byte_conv_launch(const ByteConv *conv, ByteTile tile, const void *const *inputs,
                             void *y, cudaStream_t stream);
