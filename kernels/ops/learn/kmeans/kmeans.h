/* KMeansPredict, for its candidates. They see an FP32 or FP64 table, and FP64 centres. */
#pragma once

#include "kernels/core/candidate.h"
#include "kernels/ops/learn/kmeans/layout.h"

extern const Op kmeans_predict_op;

/* With the launch's addresses, unless that is NULL. */
Clusters kmeans_predict_clusters(const Node *node, const Launch *launch);
