/* Choosing the nodes that share a kernel, and writing its Program.
 *
 * Every node has a place in the order of execution, at first its own index. A group takes the place
 * of one of its members, after all that it reads and before all that reads it. So the places always
 * form a valid order, and no group can close a cycle. */
#pragma once

#include "scheduler/passes/fuse_terms.h"

enum { NO_GROUP = -1 };

/* What the pass knows of the graph. Views are seen through: their readers read their source. */
typedef struct Fusion {
    const Graph *graph;
    bool across_origins;
    /* By value. Its readers are readers[first_reader[id]] up to readers[first_reader[id + 1]]. */
    const Value **sources;
    bool *returned;
    int *first_reader;
    const Node **readers;
    /* By node. */
    Role *roles;
    bool *follows_reduction; /* it is a reduction's result, or an elementwise function of one */
    int *groups;             /* the id of the node that its group grew from, or NO_GROUP */
    int *places;
} Fusion;

/* A group as the node that will replace it. The values are the old graph's. */
typedef struct FusedNode {
    Program program;
    int input_count;
    int output_count;
    const Value *inputs[PROGRAM_MAX_LOADS];
    const Value *outputs[PROGRAM_MAX_STORES];
    int member_count;
    const Node *members[TERMS_MAX];
} FusedNode;

/* Whether it is an elementwise op or a reduction, and in no group yet. */
bool fuse_awaits_group(const Fusion *fusion, const Node *node);

/* Grows a group from `root`, the last node that awaits one, and moves its
 * members to its place. False if even the root alone does not fit a Program. */
bool fuse_grow_group(Fusion *fusion, const Node *root, Terms *terms);

/* The most instructions that a term can become. */
int fuse_instruction_bound(const Term *term);

/* `fused` must be zeroed. */
void fuse_write_program(const Terms *terms, FusedNode *fused);
