#include "scheduler/run/bindings.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static size_t external_bytes(const BindingKey *key) {
    return (size_t)key->count * sizeof(void *);
}

static uint64_t hash_key(const BindingKey *key) {
    return XXH3_64bits_withSeed(key->externals, external_bytes(key), (uintptr_t)key->arena);
}

static Binding *move_to_front(Bindings *bindings, int index) {
    Binding moved = bindings->list[index];
    memmove(bindings->list + 1, bindings->list, (size_t)index * sizeof moved);
    bindings->list[0] = moved;
    return &bindings->list[0];
}

Replay *bindings_find(Bindings *bindings, const BindingKey *key) {
    for (int i = 0; i < BINDINGS_MAX; i++) {
        const Binding *binding = &bindings->list[i];
        if (binding->replay && binding->addresses[0] == key->arena &&
            memcmp(binding->addresses + 1, key->externals, external_bytes(key)) == 0)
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
Binding *bindings_claim(Bindings *bindings, const BindingKey *key) {
    int used = 0;
    while (used < BINDINGS_MAX && bindings->list[used].addresses)
        used++;
    bool returning = was_displaced(bindings, hash_key(key));
    int index = used == 0 || (returning && used < BINDINGS_MAX) ? used : used - 1;
    Binding *binding = &bindings->list[index];
    if (binding->addresses)
        bindings->displaced[bindings->updates++ % BINDINGS_MAX] =
            hash_key(&(BindingKey){binding->addresses[0], binding->addresses + 1, key->count});
    else
        binding->addresses = malloc(sizeof(void *) + external_bytes(key));
    if (!binding->addresses)
        return NULL;
    binding->addresses[0] = key->arena;
    memcpy(binding->addresses + 1, key->externals, external_bytes(key));
    return move_to_front(bindings, index);
}

bool bindings_are_new(const Bindings *bindings) {
    return !bindings->list[0].addresses && !bindings->inherited;
}

bool bindings_bequeath(Bindings *bindings, Bindings *heir) {
    if (bindings->has_bequeathed || !bindings->list[0].replay)
        return false;
    heir->inherited = bindings->list[0].replay;
    bindings->list[0].replay = NULL;
    bindings->has_bequeathed = true;
    return true;
}

static void destroy_replay(Replay *replay, Device *device) {
    if (!replay)
        return;
    device_hold_captures(device);
    device->backend->replay_destroy(replay);
    device_allow_captures(device);
}

void bindings_destroy(Bindings *bindings, Device *device) {
    for (int i = 0; i < BINDINGS_MAX; i++) {
        destroy_replay(bindings->list[i].replay, device);
        free(bindings->list[i].addresses);
    }
    destroy_replay(bindings->inherited, device);
    *bindings = (Bindings){0};
}
