/* Window geometries for the tests of convolutions and pools: seeded ones, and how to run them. */
#pragma once

#include "tests/unit/run_graph.h"

typedef struct WindowCase {
    int rank;
    int64_t batch, channels;
    int64_t input[3], kernel[3], strides[3], dilations[3];
    int64_t pads[6]; /* `rank` beginnings, then `rank` ends */
    bool channels_last;
    DType dtype;
    uint64_t seed; /* of the data */
} WindowCase;

/* Small, with uneven padding that is sometimes larger than the kernel. The kernel always fits. */
WindowCase window_case_random(uint64_t *seed, DType dtype, bool channels_last);

/* 2-D, with one number for both axes and all four pads. */
WindowCase window_case_square(int64_t channels, int64_t input, int64_t kernel, int64_t stride,
                              int64_t pad);

/* The shape of X. */
Shape window_case_shape(const WindowCase *c);

#define WINDOW_CASE_SETTINGS(c)                           \
    SET_INTS("kernel_shape", (c)->rank, (c)->kernel),     \
        SET_INTS("strides", (c)->rank, (c)->strides),     \
        SET_INTS("dilations", (c)->rank, (c)->dilations), \
        SET_INTS("pads", 2 * (c)->rank, (c)->pads), SET_INT("channels_last", (c)->channels_last)

/* Fails the running test with the whole geometry, and goes on. */
void window_case_fail(const WindowCase *c, const char *format, ...) PRINTF_LIKE(2, 3);

/* Runs and destroys the graph. After a failure, which fails the test, `run` is empty. */
bool window_case_run(const WindowCase *c, TestGraph *test, Device *device, TestRun *run);

extern const DType window_float_types[4];

/* A relative tolerance of about one unit in the last place, or a short sum's error if more. */
double window_tolerance(DType dtype);
