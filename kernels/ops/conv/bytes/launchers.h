/* The launchers of this folder's kernels. `inputs` follow ConvolveBytes' ports. */
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include "kernels/ops/conv/bytes/layout.h"

/* A block has 64 filters of 128 pixels, or of 64 in a small tile. */
cudaError_t byte_conv_launch(const ByteConv *conv, bool small_tiles, const void *const *inputs,
                             void *y, cudaStream_t stream);

/* How Hopper's kernel cuts the work. A block has one or two warpgroups, each with 64 or 128 pixels.
 */
typedef struct HopperTile {
    int warpgroups, pixels;
    int filters; /* 64 or 128 */
    int depth;   /* the terms in a slice: 32, 64 or 128, which divides the channels */
    int stages;  /* how many slices are in shared memory at once */
    int blocks;  /* that the GPU holds at once */
} HopperTile;

enum { HOPPER_MOST_STAGES = 8 };

/* What the copy engine fetches for a slice, swizzled over `depth` bytes. */
typedef struct HopperMaps {
    CUtensorMap pixels, filters;
} HopperMaps;

cudaError_t byte_conv_launch_hopper(const ByteConv *conv, const HopperTile *tile,
                                    const HopperMaps *maps, const void *const *inputs, void *y,
                                    cudaStream_t stream);

cudaError_t unfold_rows_launch(const Unfolding *unfolding, const void *x, void *y,
                               cudaStream_t stream);
