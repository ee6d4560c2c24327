/* The ports and attributes of the two ops that fit trees. */
#pragma once

#include "kernels/ops/learn/forest/forest.h"

enum { FIT_X, FIT_Y };
enum { FIT_FOREST, FIT_IMPORTANCES };

/* What the node's shapes and attributes settle: all but `classes` and the arrays. */
Training training_of(const Node *node);
