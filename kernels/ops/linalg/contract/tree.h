/* An order of contraction as a binary tree, with the indices and the size of every intermediate.
 * Sizes are those of one slice. */
#pragma once

#include "kernels/ops/linalg/contract/network.h"

/* Every leg has a size of at least 2, so no tensor with more could ever be computed. */
enum { LEGS_MAX = 63 };

/* Indices, in rising order. */
typedef struct Legs {
    int count;
    int list[LEGS_MAX];
} Legs;

typedef struct Vertex {
    int left, right; /* -1 in a leaf */
    double size;
    double work; /* how many products make it; in a leaf, how many numbers are summed first */
    Legs legs;   /* a leaf's leave out the indices that nothing else has */
} Vertex;

typedef struct Tree {
    const Network *network;
    int leaf_count, count;
    Vertex *vertices; /* the leaves first and the root last */
    double *extents;  /* by index */
    int *holders;     /* by index: how many tensors not yet contracted have it, the result too */
} Tree;

/* False when memory is short. */
bool tree_create(Region *region, const Network *network, Tree *tree);

/* Goes back to the leaves alone. */
void tree_reset(Tree *tree);

/* What contracting two tensors would give. False if that has too many legs. */
bool tree_try(const Tree *tree, int left, int right, Vertex *result);

/* Adds a vertex that tree_try made, and returns its number. */
int tree_add(Tree *tree, const Vertex *vertex);

/* The whole tree of the network's pairs. False if a tensor has too many legs. */
bool tree_follow(Tree *tree);

/* Writes the tree as pairs, children first. `stack` has room for twice its vertices. */
void tree_write(const Tree *tree, Pair *pairs, int *stack);

/* The operations of one slice, as opt_einsum counts them: one for each product, and one more where
 * it is added to a sum. */
double tree_cost(const Tree *tree);

bool legs_have(const Legs *legs, int64_t index);
