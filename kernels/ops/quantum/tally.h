/* Tally, the procedure that finds a Circuit's outcomes and counts from its samples. Each set's
 * outcomes are sorted, and sets with fewer than the most end in zeros, with counts of 0. */
#pragma once

#include "kernels/core/procedure.h"
#include "kernels/ops/quantum/tally_layout.h"

enum { TALLY_OUTCOMES, TALLY_COUNTS };

/* Over all sets. */
enum { TALLY_MAX_SHOTS = 1 << 26 };

extern const Op op_tally;

Tally tally_describe(const Procedure *procedure);

/* Allocates the outputs for tally->most outcomes, and does not clear them. */
Status tally_add_outputs(Procedure *procedure, Tally *tally);
