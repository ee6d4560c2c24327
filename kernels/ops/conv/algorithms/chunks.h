/* What the algorithms in this folder share in planning: their operands, and their workspace. */
#pragma once

#include "kernels/core/util.h"
#include "kernels/ops/conv/conv.h"

/* Chunks are sized to fill this much. They exceed it only where the smallest chunk does. */
#define CHUNKS_BUDGET_CPU (32 * MIB)
#define CHUNKS_BUDGET_CUDA (512 * MIB)
enum {
    CHUNKS_ALIGNMENT = 256,
    CHUNKS_MAX_BATCHES = 65535, /* that cuBLASLt is given at once: a side of a grid */
};

/* conv_describe, for an algorithm that takes no quantised operands. */
Status chunks_describe(const Problem *problem, Kernel *kernel, Convolution *conv, Error *error);

/* The share of the request's limit that cuBLASLt may have for itself. */
size_t chunks_library_limit(const Problem *problem);

/* The bytes that chunks may take, after that share and the alignment of up to three buffers. */
int64_t chunks_budget(const Problem *problem);

/* The size of the fewest equal chunks of at most `most` that cover `count`; at least 1. */
int64_t chunks_even(int64_t count, int64_t most);

/* Adds a buffer to the kernel's workspace, and returns its offset. */
size_t chunks_reserve(Kernel *kernel, size_t bytes);

/* Gives the kernel a copy of `plan` as its state. */
Status chunks_keep_plan(Kernel *kernel, const void *plan, size_t size, Error *error);
