/* Searching for the order in which to contract a network. The same network always gets the same. */
#pragma once

#include "kernels/core/draws.h"
#include "kernels/ops/linalg/contract/tree.h"

/* No order that costs more is run. */
#define ORDER_MAX_COST 0x1p50

typedef struct Effort {
    double least_sweeps; /* over the tree, however cheap the order is already */
    double most_moves;   /* in all; one takes about 0.1 us. With 0 the first order stands */
} Effort;

/* Sets network->pairs, and their cost, which is infinite if none was found. The dearer the order,
 * the longer it looks for a better one. */
Status order_search(Network *network, Effort effort, double *cost, Error *error);

/* Refuses an order that could never be run. */
Status order_check_cost(double cost, Error *error);

/* For order.c. */

typedef struct Dice {
    uint64_t state;
} Dice;

/* SplitMix64, in [0, 1). */
static inline double dice_throw(Dice *dice) {
    uint64_t bits = draw_mix(dice->state);
    dice->state += 0x9E3779B97F4A7C15U;
    return (double)(bits >> 11) * 0x1p-53;
}

/* Builds the tree anew, always taking the pair of neighbours that frees the most memory; with dice,
 * roughly so. tree->count stays short of a whole tree if the tensors grow too many legs. */
Status order_greedily(Tree *tree, Dice *dice, Error *error);

/* What annealing lowers: the products, and the traffic of each result. */
double order_weight(const Tree *tree);

/* One pass of rotations over the tree. One that multiplies the weight of the two steps that it
 * changes by r > 1 is taken with the chance r ^ -coldness. */
void order_sweep(Tree *tree, double coldness, Dice *dice);
