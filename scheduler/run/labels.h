/* BYTES tensors in a run. Their elements vary in length, so the graph moves 8-byte handles, and the
 * text stays on the host. */
#pragma once

#include "kernels/core/tensor.h"

/* Start from {0}. It points into the tensors that it was given, which must outlive it. */
typedef struct Labels {
    const char **elements; /* by handle: the element's length, then its bytes */
    size_t count;
} Labels;

Status labels_to_handles(Labels *labels, const Tensor *text, Tensor *handles, Error *error);

/* Replaces a tensor of handles by one of the text that they stand for. */
Status labels_from_handles(const Labels *labels, Tensor *tensor, Error *error);

void labels_destroy(Labels *labels);
