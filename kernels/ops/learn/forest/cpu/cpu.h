/* The parts of the CPU's ForestDevice that have files of their own. */
#pragma once

#include "kernels/ops/learn/forest/forest.h"

/* How many threads to give `pieces` pieces of work, if each thread needs `bytes` of scratch. */
int forest_cpu_workers(const Procedure *procedure, int64_t pieces, size_t bytes);

Status forest_cpu_grow(Procedure *procedure, const Training *training, Harvest *harvest);
