/* The two internal ops around fusion. Expansions build Reduce; the fusion pass replaces it, and
 * every elementwise op, by Fused, whose payload is a Program. */
#pragma once

#include "kernels/core/candidate.h"
#include "kernels/fusion/walk.h"

extern const Op op_fused;
extern const Op op_reduce;

/* A Reduce node as an instruction, less its operand. */
Instruction reduce_instruction(const Node *node);

/* What every candidate's `prepare` starts with: plans the walk, and fills in the report. */
Status fused_prepare(const Problem *problem, Kernel *kernel, Walk *walk, Error *error);

/* Every candidate's `works_in_place`. */
bool fused_works_in_place(const Kernel *kernel, int output, int input);
