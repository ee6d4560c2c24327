/* Choosing a few qubits on which many of the waiting gates can run. Passes and stages are both
 * found this way. */
#pragma once

#include "kernels/ops/quantum/state/program.h"

enum { GROUP_MAX_GATES = 512 };

/* Gates in an order in which they can run. Taking some rearranges the rest. */
typedef struct Queue {
    Gate *gates;
    int count;
    int window; /* how far to look ahead */
} Queue;

typedef struct Search {
    uint64_t required; /* in every answer */
    uint64_t allowed;
    int size;        /* of the answer, at most */
    uint64_t costly; /* at most `costly_size` of these are added */
    int costly_size;
} Search;

/* If the first gate's target is allowed, the answer lets at least one gate run. */
uint64_t grouping_choose(const Queue *queue, const Search *search);

/* How many gates can run on `qubits`. */
int grouping_count(const Queue *queue, uint64_t qubits);

/* Moves those gates to `taken`, and returns how many. */
int grouping_take(Queue *queue, uint64_t qubits, Gate taken[GROUP_MAX_GATES]);
