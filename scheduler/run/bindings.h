/* A plan's captured graphs on one lane. A capture bakes addresses in, so it is found by them: the
 * arena's, and those of the stored tensors that it reads and writes. Only that lane's holder uses
 * its Bindings. */
#pragma once

#include "kernels/core/device.h"

enum { BINDINGS_MAX = 4 };

/* All keys of one Bindings have the same count. */
typedef struct BindingKey {
    void *arena;
    void *const *externals;
    int count;
} BindingKey;

typedef struct Binding {
    Replay *replay;
    void **addresses; /* the arena, then the externals */
} Binding;

/* Start from {0}. */
typedef struct Bindings {
    Binding list[BINDINGS_MAX];       /* the last used first */
    uint64_t displaced[BINDINGS_MAX]; /* hashes of the addresses that updates have replaced */
    unsigned updates;
    Replay *inherited; /* another plan's, for the first capture to update */
    bool has_bequeathed;
} Bindings;

/* The graph captured for exactly these addresses, or NULL. */
Replay *bindings_find(Bindings *bindings, const BindingKey *key);

/* The binding to capture into for these addresses: one with no replay, or with a replay to update.
 * NULL when memory is short. */
Binding *bindings_claim(Bindings *bindings, const BindingKey *key);

/* Whether they have never had a graph. */
bool bindings_are_new(const Bindings *bindings);

/* Hands the last used graph to new bindings. Each gives one only once: a plan that has lost its
 * graph and comes back keeps the next, so two that take turns end up with one each. */
bool bindings_bequeath(Bindings *bindings, Bindings *heir);

void bindings_destroy(Bindings *bindings, Device *device);
