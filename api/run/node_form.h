/* An entry of a graph's `nodes`, checked on its own. */
#pragma once

#include <jansson.h>

#include "kernels/core/op.h"
#include "kernels/core/region.h"

typedef struct NameList {
    int count;
    const char **names; /* NULL where one is skipped */
    const char **ports; /* the model's own names for them; NULL for an op */
} NameList;

/* Its strings are the document's. */
typedef struct NodeForm {
    const Op *op;      /* NULL when it calls a model */
    const char *model; /* else NULL */
    int spatial_rank;
    NameList inputs; /* no longer than the op takes */
    NameList outputs;
    json_t *attributes;      /* may be NULL */
    const char *algorithm;   /* may be NULL */
    json_t *weights, *train; /* of a call; may be NULL */
} NodeForm;

/* The lists are made in `region`. */
Status node_form_read(json_t *entry, Region *region, NodeForm *form, Error *error);
