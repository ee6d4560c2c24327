/* A contraction: networks with their orders, compiled into strokes for one kind of device.
 *
 * Strokes that do not depend on each other form a wave, which a GPU runs in one launch. A stroke
 * with much arithmetic is a wave alone, laid out as a matrix product for BLAS. The waves of a
 * sliced network form a stage, which runs once for each slice and adds to the output. */
#pragma once

#include "kernels/core/device.h"
#include "kernels/core/dtype.h"
#include "kernels/ops/linalg/contract/network.h"
#include "kernels/ops/linalg/contract/stroke.h"

#define TYPES_CONTRACTED (TYPE(FP32) | TYPE(FP64) | TYPES_COMPLEX | TYPE(INT64))

/* Buffers are numbered: the workspace, the inputs, and then the outputs. */
enum { BUFFER_WORKSPACE, BUFFER_FIRST_INPUT };

/* What to compile. Backward, the last input is the gradient at the result, and output i that at
 * input i. Nothing is conjugated. */
typedef struct Assignment {
    DType dtype;
    DeviceKind device;
    size_t workspace_limit;
    int network_count;
    const Network *networks;
    int input_count, output_count;
    const int64_t *output_sizes; /* in elements; 0 for one that is not wanted */
    bool backward;
} Assignment;

/* Dense c[batches, m, n] = a[batches, m, k] b[batches, k, n], at 256-byte aligned addresses. */
typedef struct Matrices {
    int64_t batches, m, n, k;
    bool transpose_a, transpose_b;
} Matrices;

typedef struct Wave {
    int first_stroke, stroke_count;
    int buffer_count;
    int buffers[WAVE_BUFFERS];
    int64_t blocks;
    bool wide;         /* some count or offset needs more than 31 bits */
    Matrices matrices; /* of its only stroke; else all 0 */
} Wave;

typedef struct Stage {
    int first_wave, wave_count;
    int64_t slices;
} Stage;

typedef struct Contraction {
    DType dtype;
    int input_count;
    int loop_count, stroke_count, wave_count, stage_count;
    Loop *loops;
    Stroke *strokes;
    Wave *waves;
    Stage *stages;
    size_t workspace_bytes; /* may exceed the limit: then a network needs more slices */
    double launches;
} Contraction;

/* On failure it leaves nothing to destroy. */
Status contraction_compile(const Assignment *assignment, Contraction *contraction, Error *error);
void contraction_destroy(Contraction *contraction);

/* Slices network->parts until the network alone compiles within the assignment's limit, whose own
 * networks are ignored. *cost goes from that of its order to that of all its slices. */
Status contraction_fit(const Assignment *assignment, Network *network, double *cost, Error *error);

typedef Status (*WaveRunner)(const Kernel *kernel, const Launch *launch, const Wave *wave,
                             void *const *buffers, int64_t slice, Error *error);

/* Calls `run` for each wave of each slice, with the addresses of the wave's buffers. */
Status contraction_run(const Contraction *contraction, WaveRunner run, const Kernel *kernel,
                       const Launch *launch, Error *error);
