/* An entry of a graph's `nodes`, checked on its own. */
#pragma once

#include <jansson.h>

#include "kernels/core/op.h"

/* What it points to is the document's. */
typedef struct NodeForm {
    const Op *op;
    int spatial_rank;
    const json_t *inputs; /* lists of names, no longer than the op takes */
    const json_t *outputs;
    json_t *attributes;    /* may be NULL */
    const char *algorithm; /* may be NULL */
} NodeForm;

Status node_form_read(json_t *entry, NodeForm *form, Error *error);

/* The name at a position of a node's inputs or outputs; NULL where it is skipped or past the end.
 */
const char *node_form_name(const json_t *names, int position);
