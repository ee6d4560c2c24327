/* The parameters of a request that shape its plan. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "kernels/core/dtype.h"

/* What arithmetic is done in. A request may ask for those up to PRECISION_LAST_REQUESTED. */
typedef enum Precision {
    PRECISION_NATIVE, /* in a report: the step does no arithmetic */
    PRECISION_TF32,
    PRECISION_FP16,
    PRECISION_BF16,
    PRECISION_FP8,
    PRECISION_INT8,
    PRECISION_LAST_REQUESTED = PRECISION_INT8,
    PRECISION_FP32,
    PRECISION_FP64,
    PRECISION_INT32,
    PRECISION_INT64,
    PRECISION_END,
} Precision;

typedef enum Autotune { AUTOTUNE_AUTO, AUTOTUNE_NOW, AUTOTUNE_OFF } Autotune;

typedef struct PlanOptions {
    Precision precision;
    Autotune autotune;
    bool strict;
    bool deterministic;
    bool fusion;
    size_t workspace_limit; /* SIZE_MAX for none */
} PlanOptions;

PlanOptions plan_options_default(void);

/* The interface's name, like "bf16". */
const char *precision_name(Precision precision);

/* The precision of arithmetic in `dtype`; PRECISION_NATIVE for BOOL and BYTES. */
Precision precision_of(DType dtype);
