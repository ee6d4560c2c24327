/* GateEntries: the internal op that turns angles [sets, inputs] into the entries of gates
 * [entries, sets, 2]. Given the gradient of those as a last input, it gives that of the angles. */
#pragma once

#include "kernels/core/builder.h"
#include "kernels/core/candidate.h"
#include "kernels/ops/quantum/network/entry.h"

enum {
    ENTRIES_ANGLES,
    ENTRIES_TABLE,
    ENTRIES_TOKENS,
    ENTRIES_STARTS,
    ENTRIES_USES,
    ENTRIES_GRADIENT
};

extern const Op op_gate_entries;

/* `angles` is FP64, and the result of the type `real`. */
const Value *entries_build(Builder *builder, const Circuit *circuit, const Entry *entries,
                           int count, const Value *angles, DType real);

EntryTables entries_tables(const Node *node, const Launch *launch);

/* A `prepare` for both back ends. */
Status entries_prepare(const Problem *problem, Kernel *kernel, Error *error);
