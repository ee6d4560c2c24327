#include "scheduler/run/driver/recents.h"

#include <stdlib.h>
#include <string.h>

void recents_init(Recents *recents) {
    *recents = (Recents){0};
    pthread_mutex_init(&recents->lock, NULL);
}

void recents_destroy(Recents *recents) {
    for (int i = 0; i < RECENTS_KEPT; i++)
        keyed_release(recents->list[i]);
    pthread_mutex_destroy(&recents->lock);
}

/* Under the lock. What was at `place` is overwritten. */
static void put_first(Recents *recents, int place, Keyed *keyed) {
    memmove((void *)&recents->list[1], (void *)recents->list, (size_t)place * sizeof(void *));
    recents->list[0] = keyed;
    atomic_fetch_add(&keyed->references, 1);
}

Keyed *recents_find(Recents *recents, const Text *key) {
    Keyed *found = NULL;
    pthread_mutex_lock(&recents->lock);
    for (int i = 0; !key->failed && !found && i < RECENTS_KEPT && recents->list[i]; i++) {
        const Text *other = &recents->list[i]->key;
        if (other->length == key->length && memcmp(other->data, key->data, key->length) == 0) {
            found = recents->list[i];
            put_first(recents, i, found);
        }
    }
    pthread_mutex_unlock(&recents->lock);
    return found;
}

void recents_keep(Recents *recents, Keyed *keyed) {
    pthread_mutex_lock(&recents->lock);
    Keyed *oldest = recents->list[RECENTS_KEPT - 1];
    put_first(recents, RECENTS_KEPT - 1, keyed);
    pthread_mutex_unlock(&recents->lock);
    keyed_release(oldest);
}

Keyed *keyed_create(size_t size, Text *key, void (*destroy)(Keyed *keyed)) {
    Keyed *keyed = key->failed ? NULL : calloc(1, size);
    if (!keyed) {
        text_destroy(key);
        return NULL;
    }
    atomic_init(&keyed->references, 1);
    keyed->key = *key;
    keyed->destroy = destroy;
    return keyed;
}

void keyed_release(Keyed *keyed) {
    if (!keyed || atomic_fetch_sub(&keyed->references, 1) > 1)
        return;
    keyed->destroy(keyed);
    text_destroy(&keyed->key);
    free(keyed);
}
