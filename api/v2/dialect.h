/* The Open Inference Protocol has one flat object, `parameters`, for a request's parameters and an
 * op's attributes. This sorts it into the two that /v1 has. */
#pragma once

#include <jansson.h>

#include "kernels/core/op.h"

/* Start from {0}. Either may stay NULL. */
typedef struct Dialect {
    json_t *parameters;
    json_t *attributes;
} Dialect;

/* `mixed` may be NULL, and `op` is NULL for a model. Whatever happens, dialect_destroy follows. */
Status dialect_read(json_t *mixed, const Op *op, Dialect *dialect, Error *error);
void dialect_destroy(Dialect *dialect);
