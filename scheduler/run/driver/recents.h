/* A few things that were slow to work out, by key. For any thread. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "kernels/core/text.h"

enum { RECENTS_KEPT = 64 };

/* What is kept starts with this, comes from malloc, and never changes. */
typedef struct Keyed {
    atomic_int references;
    Text key;
    void (*destroy)(struct Keyed *keyed); /* frees what follows it */
} Keyed;

typedef struct Recents {
    pthread_mutex_t lock;
    Keyed *list[RECENTS_KEPT]; /* the last used comes first */
} Recents;

void recents_init(Recents *recents);
void recents_destroy(Recents *recents);

/* A reference, or NULL. */
Keyed *recents_find(Recents *recents, const Text *key);

/* Takes a reference of its own, and drops the oldest. */
void recents_keep(Recents *recents, Keyed *keyed);

/* Zeroed memory of `size` bytes with one reference, which takes over the key. Without memory, or
 * if the key has failed, it destroys the key and gives NULL. */
Keyed *keyed_create(size_t size, Text *key, void (*destroy)(Keyed *keyed));
void keyed_release(Keyed *keyed); /* NULL is fine */
