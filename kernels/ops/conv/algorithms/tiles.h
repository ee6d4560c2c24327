/* Where the numbers of a tiled convolution lie, on the host and on the device.
 *
 * Winograd's algorithm and the FFT have one form. X is cut into overlapping tiles; tiles and
 * filters are transformed; at each point of a tile the sum over channels is a matrix product; and
 * the sums are transformed back. Each of the three buffers is [points, groups, rows, columns],
 * which is what a batched product takes, so nothing is ever transposed. A transform is a few passes
 * in place, each over short lines along one axis, and neighbouring lines are neighbours in memory.
 */
#pragma once

#include "kernels/ops/conv/convolution.h"

#ifdef __CUDACC__
#define TILE_FUNCTION static __device__ __forceinline__
#else
#define TILE_FUNCTION static inline
#endif

enum { WINOGRAD_RADIX = 4, FOURIER_MAX_RADIX = 32 };

typedef struct TileAxis {
    int64_t size;  /* a power of two */
    int64_t step;  /* the outputs that a tile gives */
    int64_t count; /* of tiles in an image */
} TileAxis;

typedef enum TileData { TILE_FILTERS, TILE_INPUT, TILE_SUMS, TILE_DATA_END } TileData;

/* A slot is a row of the input and of the sums. It holds one tile, or for the FFT two, as real and
 * imaginary parts. Those two are of one image, so that no image's NaN or rounding reaches another.
 */
typedef struct Tiling {
    Convolution conv;
    bool fourier;
    int parts; /* real numbers in an element */
    TileAxis axes[WINDOW_AXES];
    int64_t points;
    int64_t image_tiles, image_slots;
    int64_t chunk_slots, chunk_filters; /* worked on at once; the filters are of each group */
} Tiling;

/* Transforms lines of `radix` points that lie `stride` apart along an axis. */
typedef struct TilePass {
    int axis, radix;
    int64_t stride;
} TilePass;

/* One pass over one buffer. */
typedef struct TileStage {
    TileData data;
    TilePass pass;
    bool at_tensor; /* lines come from W or X, or go to Y */
    int64_t first_slot, first_filter;
    int64_t rows, columns, lines;
} TileStage;

/* A line in its buffer. */
typedef struct TileLine {
    int64_t first, step; /* in elements */
    int64_t point,
        lane;      /* of the first element: the lane is its place among [groups, rows, columns] */
    int64_t phase; /* its offset within the pass's stride */
} TileLine;

TILE_FUNCTION TileLine tile_line(const Tiling *tiling, const TileStage *stage, int64_t number) {
    int64_t lanes = tiling->conv.groups * stage->rows * stage->columns;
    int64_t inner = (stage->pass.axis < 1 ? tiling->axes[1].size : 1) *
                    (stage->pass.axis < 2 ? tiling->axes[2].size : 1);
    int64_t gap = stage->pass.stride * inner;
    int64_t offset = number / lanes & (gap - 1);
    TileLine line;
    line.lane = number % lanes;
    line.point = (number / lanes - offset) * stage->pass.radix + offset;
    line.first = line.point * lanes + line.lane;
    line.step = gap * lanes;
    line.phase = offset / inner;
    return line;
}

/* The part of a tensor's axis that a tile covers. Coordinates from 0 to `end` are in the tensor. */
typedef struct TileRange {
    int64_t origin, end;
    int64_t dilation; /* coordinates from one element to the next */
    int64_t elements;
} TileRange;

TILE_FUNCTION TileRange tile_range(const WindowAxis *axis, TileData data, int64_t step,
                                   int64_t tile) {
    int64_t origin = tile * step;
    int64_t end = origin + step < axis->output ? origin + step : axis->output;
    TileRange filters = {0, (axis->kernel - 1) * axis->dilation + 1,
                         axis->kernel > 1 ? axis->dilation : 1, axis->kernel};
    TileRange input = {origin - axis->pad_begin, axis->input, 1, axis->input};
    TileRange sums = {origin, end, 1, axis->output};
    if (data == TILE_FILTERS)
        return filters;
    return data == TILE_INPUT ? input : sums;
}

/* The element at a point of the tile, or -1. What is dilated lies within a tile, so is small. */
TILE_FUNCTION int64_t tile_range_element(const TileRange *range, int64_t point) {
    int64_t at = range->origin + point;
    if (at < 0 || at >= range->end)
        return -1;
    if (range->dilation == 1)
        return at;
    uint32_t element = (uint32_t)at / (uint32_t)range->dilation;
    return element * range->dilation == at ? (int64_t)element : -1;
}

/* The real or the imaginary part of a line, in its tensor. */
typedef struct TensorLine {
    bool exists;
    int64_t channel;
    int64_t base, stride; /* in elements */
    TileRange range;      /* which starts at the line's first point */
} TensorLine;

/* Finds all but the position within the image. `tile` becomes the number of the tile there. */
TILE_FUNCTION TensorLine tile_locate_lane(const Tiling *tiling, const TileStage *stage,
                                          int64_t lane, int part, int64_t *tile) {
    const Convolution *conv = &tiling->conv;
    int64_t column = lane % stage->columns;
    int64_t row = lane / stage->columns % stage->rows;
    int64_t group = lane / stage->columns / stage->rows;
    int64_t filter = stage->first_filter + (stage->data == TILE_FILTERS ? row : column);
    TensorLine line = {false, 0, 0, 0, {0, 0, 1, 0}};
    if (stage->data == TILE_FILTERS) {
        *tile = 0;
        line.exists = part == 0 && filter < conv->group_filters;
        line.base =
            (group * conv->group_filters + filter) * conv->w.item + column * conv->w.channel;
        line.stride = conv->w.position;
        return line;
    }
    bool input = stage->data == TILE_INPUT;
    Layout layout = input ? conv->x : conv->y;
    int64_t image = (stage->first_slot + row) / tiling->image_slots;
    *tile = (stage->first_slot + row) % tiling->image_slots * tiling->parts + part;
    line.exists = image < conv->window.batch && *tile < tiling->image_tiles &&
                  (input || filter < conv->group_filters);
    line.channel =
        input ? group * conv->group_channels + column : group * conv->group_filters + filter;
    line.base = image * layout.item + line.channel * layout.channel;
    line.stride = layout.position;
    return line;
}

TILE_FUNCTION TensorLine tile_locate(const Tiling *tiling, const TileStage *stage,
                                     const TileLine *in_buffer, int part) {
    int64_t tile, point = in_buffer->point;
    TensorLine line = tile_locate_lane(tiling, stage, in_buffer->lane, part, &tile);
    int64_t stride = line.stride;
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        const TileAxis *axis = &tiling->axes[i];
        TileRange range =
            tile_range(&tiling->conv.window.axes[i], stage->data, axis->step, tile % axis->count);
        range.origin += point & (axis->size - 1);
        if (i == stage->pass.axis) {
            line.range = range;
            line.stride = stride;
        } else {
            int64_t element = tile_range_element(&range, 0);
            line.exists = line.exists && element >= 0;
            line.base += element * stride;
        }
        stride *= range.elements;
        tile /= axis->count;
        point /= axis->size;
    }
    return line;
}

/* Where a line's number `j` is in the tensor; -1 for padding, or a sum that is not wanted. */
TILE_FUNCTION int64_t tile_tensor_index(const TileStage *stage, const TensorLine *line, int j) {
    int64_t element = line->exists ? tile_range_element(&line->range, j * stage->pass.stride) : -1;
    return element < 0 ? -1 : line->base + element * line->stride;
}
