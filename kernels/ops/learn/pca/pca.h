/* Principal components, for other ops. */
#pragma once

#include "kernels/ops/learn/table.h"

/* Writes the coordinates of each row along the table's first `count` principal components, with
 * scikit-learn's signs, to `scores`: [rows, count] on the device. The table is FP32 or FP64, and
 * `count` at most its shorter side. It refuses what is not finite, and reports a progress of 0. */
Status pca_scores(Procedure *procedure, const Table *table, int64_t count, double *scores);
