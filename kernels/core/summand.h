/* A tensor of which each of several devices holds a term, and is to hold the sum. */
#pragma once

#include "kernels/core/device.h"
#include "kernels/core/dtype.h"

enum { DEVICES_MAX = 16 };

typedef struct Summand {
    DType dtype; /* FP32, FP64, or an integer of 32 or 64 bits */
    int64_t count;
    void *terms[DEVICES_MAX]; /* each in its device's memory */
} Summand;
