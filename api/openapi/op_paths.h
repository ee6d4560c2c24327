/* The part of /openapi.json that comes from the ops' declarations. */
#pragma once

#include "kernels/core/text.h"

/* Members of `paths`: /v1/ops/NAME for every op that a request can name. */
void op_paths_write(Text *text);

/* A member of `schemas`: OpName, which lists those ops. */
void op_paths_write_names(Text *text);
