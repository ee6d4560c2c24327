/* The autotuner: replacing the heuristic's kernel by the one that is measured to be fastest. */
#pragma once

#include "scheduler/passes/passes.h"
#include "scheduler/passes/tuning.h"

/* Whether the options allow tuning and the problem has anything to choose between. */
bool autotune_applies(const Problem *problem);

/* Prepares the winner of an earlier tuning. False when there is none that still fits. */
bool autotune_recall(const Problem *problem, Kernel *kernel, Tuning *tuning);

/* Measures on target->tuning_stream, replaces `kernel`, the heuristic's, by the winner, and
 * remembers it. False leaves the kernel alone: tuning can fail, as for lack of memory, but never
 * fails a request. */
bool autotune_measure(const Problem *problem, const Target *target, Kernel *kernel, Tuning *tuning);
