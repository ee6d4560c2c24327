/* Grows trees on the GPU: as many at once as memory allows, a level at a time. */
#pragma once

#include "kernels/ops/learn/forest/forest.h"

Status forest_cuda_grow(Procedure *procedure, const Training *training, Harvest *harvest);
