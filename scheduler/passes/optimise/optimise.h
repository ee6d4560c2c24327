/* The optimiser: rewrites of an inferred graph that keep its meaning (docs/optimiser.md). */
#pragma once

#include "scheduler/passes/passes.h"

/* Replaces `*graph`, which stays the caller's even on failure. own[i] says that input i is a
 * model's own weight. A graph that asks for gradients is left alone, as is any without
 * options.fusion. */
Status pass_optimise(Graph **graph, const bool *own, const Target *target, Error *error);
