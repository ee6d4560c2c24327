/* A shape in the JSON header of a binary format. */
#pragma once

#include <jansson.h>

#include "kernels/core/shape.h"

/* Reads and checks a list of sizes. `list` may be NULL, which is refused. */
Status json_shape_read(const json_t *list, Shape *shape, Error *error);
