/* Contract: the internal op that contracts networks over its inputs into one output. It batches
 * and is differentiated, in one pass down each tree. */
#pragma once

#include "kernels/core/builder.h"
#include "kernels/core/candidate.h"
#include "kernels/ops/linalg/contract/contraction.h"

extern const Op op_contract;

typedef struct ContractSpec {
    /* One of TYPES_CONTRACTED. Values may hold a complex type as real ones whose last axis is 2. */
    DType dtype;
    Inputs inputs;
    ValueType output;
    /* They have their orders, and gain their slices. Their results cover the output; no two of
     * their operands overlap in an input that may be differentiated. */
    Network *networks;
    int network_count;
} ContractSpec;

/* Also gives the node's origins the cost, for the report. */
const Value *contract_build(Builder *builder, const ContractSpec *spec);

/* How many bytes of intermediates a contraction may hold. */
size_t contract_workspace_limit(const Builder *builder, Inputs inputs, const ValueType *output);

/* For `prepare`: compiles the node, and sets the kernel's workspace and precisions. */
Status contract_prepare(const Problem *problem, Kernel *kernel, Contraction *contraction,
                        Error *error);
