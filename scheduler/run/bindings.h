/* A plan's captured graphs on one lane. A capture bakes addresses in, so it is found by them: the
 * arena's, and those of the stored tensors that it reads and writes. Only that lane's holder uses
 * its Bindings. */
#pragma once

#include "scheduler/passes/plan.h"

enum { BINDINGS_MAX = 4 };

typedef struct Binding {
    Replay *replay;
    void **addresses; /* the arena, then the externals */
} Binding;

/* Start from {0}. */
typedef struct Bindings {
    Binding list[BINDINGS_MAX];       /* the last used first */
    uint64_t displaced[BINDINGS_MAX]; /* hashes of the addresses that updates have replaced */
    unsigned updates;
} Bindings;

/* The graph captured for exactly these addresses, or NULL. */
Replay *bindings_find(Bindings *bindings, const Plan *plan, const PlanMemory *memory);

/* The binding to capture into for these addresses: one with no replay, or with a replay to update.
 * NULL when memory is short. */
Binding *bindings_claim(Bindings *bindings, const Plan *plan, const PlanMemory *memory);

void bindings_destroy(Bindings *bindings, Device *device);
