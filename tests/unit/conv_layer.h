/* A Conv or ConvTranspose with what follows it and its gradients, and their values by the textbook
 * formula, which shares no code with the kernels. */
#pragma once

#include "tests/unit/window_cases.h"

/* `window` and `filters` are a Conv's. The transposed layer maps that one's Y back to its X. */
typedef struct ConvLayer {
    WindowCase window;
    int64_t groups, filters;
    bool transposed;
    bool bias, residual;
    const char *activation; /* "Relu", "Silu" or NULL */
    bool gradients;         /* also those at X and W; not with an activation */
    Precision precision;
    const char *algorithm;
    bool strict, deterministic;
} ConvLayer;

/* Small and awkward. `number` runs through the types, the layouts, and transposing. */
ConvLayer conv_layer_random(uint64_t *seed, int number);

/* 3 x 3 over 10 x 10, with as many filters as channels. */
ConvLayer conv_layer_typical(DType dtype, bool channels_last, int64_t channels);

/* Its inputs are X, W, the seed of the gradients, the residual and the bias, used or not. */
void conv_layer_build(const ConvLayer *layer, TestGraph *test);

/* Fails the test unless the device agrees with the formula. Returns the run, without tensors. */
TestRun conv_layer_check(const ConvLayer *layer, Device *device);
