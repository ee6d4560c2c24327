/* An epilogue (epilogue.h) as kernels see it, on the host and on the device. */
#pragma once

#include "kernels/core/dtype.h"

typedef enum Activation {
    ACTIVATION_NONE,
    ACTIVATION_RELU,
    ACTIVATION_GELU,
    ACTIVATION_GELU_TANH,
    ACTIVATION_SILU,
    ACTIVATION_SIGMOID,
    ACTIVATION_TANH,
} Activation;

/* The output seen as [outer, channels, inner], with the bias along the middle. */
typedef struct Epilogue {
    DType dtype;
    int64_t outer, channels, inner;
    int bias_input; /* the positions among the node's inputs; -1 for one that is left out */
    int residual_input;
    Activation activation;
} Epilogue;

typedef struct EpilogueData {
    const void *bias, *residual; /* NULL for one that is left out */
} EpilogueData;

static inline bool epilogue_is_empty(const Epilogue *epilogue) {
    return epilogue->bias_input < 0 && epilogue->residual_input < 0 &&
           epilogue->activation == ACTIVATION_NONE;
}
