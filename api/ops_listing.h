/* GET /v1/ops and /v1/ops/{op}: the ops' declarations as JSON. */
#pragma once

#include "kernels/core/op.h"
#include "kernels/core/text.h"

/* {"ops": [...]}, for every op that a request can name, or for `only` if that is not NULL. */
void ops_listing_write(Text *text, const Op *only);

/* `,"default":VALUE`, for an attribute that is not required. */
void ops_listing_write_default(Text *text, const AttributeSpec *spec);
