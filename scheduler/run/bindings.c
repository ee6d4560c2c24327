#include "scheduler/run/bindings.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static size_t external_bytes(const Plan *plan) {
    return (size_t)plan->external_count * sizeof(void *);
}

static uint64_t hash_addresses(const Plan *plan, const void *arena, void *const *externals) {
    return XXH3_64bits_withSeed(externals, external_bytes(plan), (uintptr_t)arena);
}

static Binding *move_to_front(Bindings *bindings, int index) {
    Binding moved = bindings->list[index];
    memmove(bindings->list + 1, bindings->list, (size_t)index * sizeof moved);
    bindings->list[0] = moved;
    return &bindings->list[0];
}

Replay *bindings_find(Bindings *bindings, const Plan *plan, const PlanMemory *memory) {
    for (int i = 0; i < BINDINGS_MAX; i++) {
        const Binding *binding = &bindings->list[i];
        if (binding->replay && binding->addresses[0] == memory->arena &&
            memcmp(binding->addresses + 1, memory->externals, external_bytes(plan)) == 0)
            return move_to_front(bindings, i)->replay;
    }
    return NULL;
}

static bool was_displaced(const Bindings *bindings, uint64_t hash) {
    for (int i = 0; i < BINDINGS_MAX; i++)
        if (bindings->displaced[i] == hash)
            return true;
    return false;
}

/* Addresses usually change for good, as when a tensor is replaced, and then the oldest graph is
 * updated. Those that come back, as a stored result's two buffers do, earn a graph each. */
Binding *bindings_claim(Bindings *bindings, const Plan *plan, const PlanMemory *memory) {
    int used = 0;
    while (used < BINDINGS_MAX && bindings->list[used].addresses)
        used++;
    bool returning =
        was_displaced(bindings, hash_addresses(plan, memory->arena, memory->externals));
    int index = used == 0 || (returning && used < BINDINGS_MAX) ? used : used - 1;
    Binding *binding = &bindings->list[index];
    if (binding->addresses)
        bindings->displaced[bindings->updates++ % BINDINGS_MAX] =
            hash_addresses(plan, binding->addresses[0], binding->addresses + 1);
    else
        binding->addresses = malloc(sizeof(void *) + external_bytes(plan));
    if (!binding->addresses)
        return NULL;
    binding->addresses[0] = memory->arena;
    memcpy(binding->addresses + 1, memory->externals, external_bytes(plan));
    return move_to_front(bindings, index);
}

void bindings_destroy(Bindings *bindings, Device *device) {
    for (int i = 0; i < BINDINGS_MAX && bindings->list[i].addresses; i++) {
        device_hold_captures(device);
        device->backend->replay_destroy(bindings->list[i].replay);
        device_allow_captures(device);
        free(bindings->list[i].addresses);
    }
    *bindings = (Bindings){0};
}
