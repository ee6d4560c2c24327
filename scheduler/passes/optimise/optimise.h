/* The optimiser: rewrites of an inferred graph that keep its meaning (docs/optimiser.md). */
#pragma once

#include "scheduler/passes/passes.h"

/* Replaces `*graph`, which stays the caller's even on failure. own[i] says that input i is a
 * model's own weight. Without options.fusion, a graph is left alone. */
Status pass_optimise(Graph **graph, const bool *own, const Target *target, Error *error);
