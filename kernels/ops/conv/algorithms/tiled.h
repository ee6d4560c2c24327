/* Winograd's algorithm and the FFT for both back ends: which problems fit, how they are cut into
 * tiles (tiles.h) and chunks, and the order of the work. A back end brings passes and products. */
#pragma once

#include "kernels/core/candidate.h"
#include "kernels/ops/conv/algorithms/tiles.h"

/* Below `direct`, which always fits, so that only a request or a measurement chooses them: they
 * spread a NaN or an infinity beyond its window, and lose some accuracy. */
enum { TILED_PREFERENCE = -10 };

/* A tile has at most 2^TILED_MAX_BITS points, and a pass takes at least one of those bits. */
enum { TILED_MAX_BITS = 20 };

typedef struct TiledPlan {
    Tiling tiling;
    DType real;    /* FP32 or FP64 */
    DType element; /* of the buffers: `real`, or its complex type */
    int pass_count;
    TilePass passes[TILED_MAX_BITS];
    size_t offsets[TILE_DATA_END]; /* of the buffers in the workspace */
} TiledPlan;

/* Plans the algorithm that the kernel's candidate names, "winograd" or "fft". */
Status tiled_plan(const Problem *problem, Kernel *kernel, TiledPlan *plan, Error *error);

static inline void *tiled_buffer(const TiledPlan *plan, const Launch *launch, TileData data) {
    return (char *)launch->workspace + plan->offsets[data];
}

typedef struct TiledBackend {
    Status (*pass)(const TiledPlan *plan, const TileStage *stage, const Launch *launch,
                   Error *error);
    /* For each point and group: sums[slot, filter] = input[slot, :] . filters[filter, :]. */
    Status (*multiply)(const TiledPlan *plan, const Launch *launch, Error *error);
} TiledBackend;

Status tiled_launch(const TiledPlan *plan, const TiledBackend *backend, const Launch *launch,
                    Error *error);
