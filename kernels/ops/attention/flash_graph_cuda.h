/* Flash attention as the graphs that cuDNN's fused engines recognise. */
#pragma once

#include "kernels/cuda/cudnn_builder.h"
#include "kernels/ops/attention/flash_layout.h"

/* What an argument of a graph is. */
typedef enum FlashSlot {
    SLOT_Q,
    SLOT_K,
    SLOT_V,
    SLOT_BIAS,
    SLOT_Y,
    SLOT_LSE,
    SLOT_DY,
    SLOT_DQ,
    SLOT_DK,
    SLOT_DV,
    /* Scratch in FP32: each row's dY . Y, and the sums of dQ. */
    SLOT_MEANS,
    SLOT_DQ_SUMS,
    /* Scalars on the host. The diagonal is INT32, and the others are FP32. */
    SLOT_SCALE,
    SLOT_ONE,
    SLOT_MINUS_INFINITY,
    SLOT_DIAGONAL,
    /* For FP8, FP32 scalars on the device: four to read, and two largest magnitudes as scratch. */
    SLOT_FACTOR,
    SLOT_UNIT,
    SLOT_GAIN,
    SLOT_INVERSE_GAIN,
    SLOT_LARGEST_WEIGHT,
    SLOT_LARGEST_Y,
    SLOT_COUNT,
} FlashSlot;

/* Both write a graph, and the slot of each of its arguments. */
void flash_graph_forward(CudnnBuilder *builder, const Flash *flash,
                         FlashSlot slots[CUDNN_BUILDER_MAX_ARGUMENTS]);
void flash_graph_backward(CudnnBuilder *builder, const Flash *flash,
                          FlashSlot slots[CUDNN_BUILDER_MAX_ARGUMENTS]);
