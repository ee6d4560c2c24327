/* An epilogue (epilogue.h) as plain data, which CUDA C++ also includes. */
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
