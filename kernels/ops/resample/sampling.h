/* Reading an image between its pixels, for the host ops that sample where their data says. */
#pragma once

#include "kernels/core/tensor.h"

enum { SAMPLING_MAX_AXES = 3, SAMPLING_MAX_TAPS = 64 };

/* A point as a weighted sum of the pixels of one channel. */
typedef struct Stencil {
    int count;
    int64_t offsets[SAMPLING_MAX_TAPS];
    double weights[SAMPLING_MAX_TAPS];
} Stencil;

/* The stencil over no axes, to which stencil_extend adds each in turn. */
void stencil_begin(Stencil *stencil);

/* Adds an axis of `size`, with up to four pixels; those outside it are zero, and left out. */
void stencil_extend(Stencil *stencil, int64_t size, int count, const double *pixels,
                    const double *weights);

/* The same with the two pixels around `position`. */
void stencil_extend_linear(Stencil *stencil, int64_t size, double position);

/* One weighted pixel, and their sum, in the channel that starts at element `first`. */
double stencil_term(const Stencil *stencil, int tap, const Tensor *image, int64_t first);
double stencil_apply(const Stencil *stencil, const Tensor *image, int64_t first);

/* Refuses more samples than the host should take for one node. */
Status sampling_check_work(double samples, const char *field, Error *error);
