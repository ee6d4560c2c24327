/* The internal ops behind TopK, CumSum and CumProd. */
#pragma once

#include "kernels/core/candidate.h"
#include "kernels/ops/select/select_layout.h"

extern const Op order_op, cumulate_op;

OrderLayout order_layout(const Node *node);

/* The fields of a layout that order_key reads, for ascending order. */
OrderLayout order_of_type(DType dtype);

CumulateLayout cumulate_layout(const Node *node);

/* Fills in the precisions of the report. */
Status cumulate_prepare(const Problem *problem, Kernel *kernel, Error *error);
