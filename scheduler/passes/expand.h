/* What expanding a whole graph and expanding a gradient's path have in common. */
#pragma once

#include "scheduler/passes/passes.h"

/* A RewriteRule that applies the op's `expand` once, and then sets `changed`, a bool. */
bool expand_node(Builder *builder, const Node *node, const Value **results, void *changed);

typedef Status (*ExpandRound)(const Graph *graph, const Target *target, Graph **result, bool *again,
                              Error *error);

/* Applies `round` to its own result for as long as it sets `again`. */
Status expand_in_rounds(const Graph *graph, const Target *target, ExpandRound round, Graph **result,
                        Error *error);
