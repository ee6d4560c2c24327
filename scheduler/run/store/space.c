/* The packs that this process knows, and the end of a version on disk.
 *
 * A dead version keeps its space until no process can read it: each has replayed its death, and
 * none has a claim on its pack. Every process that knew it tries to free it, so it does not matter
 * which of them die. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/core/log.h"
#include "scheduler/run/store/disk.h"

Pack *store_space_create_pack(int count) {
    Pack *pack = calloc(1, sizeof *pack + (size_t)count * sizeof(StoredTensor *));
    if (pack)
        pack->count = count;
    return pack;
}

void store_space_discard(Pack *pack) {
    for (int i = 0; pack && i < pack->count; i++)
        stored_release(pack->versions[i]);
    free(pack);
}

void store_space_adopt(Store *store, Pack *pack) {
    pack->needed = pack->users = pack->count;
    for (int i = 0; i < pack->count; i++)
        pack->versions[i]->place.pack = pack;
    LIST_INSERT_HEAD(&store->packs, pack, link);
}

void store_space_publish(Store *store, Pack *pack, StoredTensor **removed) {
    store_space_adopt(store, pack);
    for (int i = 0; i < pack->count; i++) {
        StoredTensor *stored = pack->versions[i];
        const StoredTensor *saved =
            store_table_find_saved(&store->table, stored->owner, stored->info.name);
        if (saved && saved->place.pack->sequence > pack->sequence) {
            stored_push(removed, stored);
            continue;
        }
        /* A dead version overrules earlier ones too, which a crash can have left unmarked. */
        store_table_publish(&store->table, stored, removed);
        if (stored->place.dead)
            store_table_remove(&store->table, stored->owner, stored->info.name, removed);
    }
}

StoredTensor *store_space_find(const Store *store, uint64_t sequence, uint32_t entry) {
    const Pack *pack = LIST_FIRST(&store->packs);
    while (pack && pack->sequence != sequence)
        pack = LIST_NEXT(pack, link);
    return pack && entry < (uint32_t)pack->count ? pack->versions[entry] : NULL;
}

/* A failure is only logged, since a later pack overrules them. */
static void mark_replaced(const Store *store, Pack *pack) {
    int code = store_pack_mark_dead(store, pack);
    if (code != 0)
        log_warning("cannot mark a replaced tensor in %s/%s: %s", store->path,
                    store_pack_name(pack->sequence, PACK_SUFFIX).text, strerror(code));
    pack->has_unmarked = false;
}

void store_space_retire(Store *store, StoredTensor *removed, bool marks) {
    for (StoredTensor *stored = removed; stored; stored = stored->next) {
        Place *place = &stored->place;
        if (!place->pack)
            continue;
        place->pack->versions[place->entry] = NULL;
        place->pack->has_unmarked |= marks && !place->dead;
        place->dead = true;
        place->claimed = stored->references > 1;
        if (place->claimed && place->pack->claims++ == 0)
            store_locks_claim(store, place->pack, true);
    }
    /* Unless the marks are durable, deleting the new version and crashing would revive these. */
    for (const StoredTensor *stored = removed; stored; stored = stored->next)
        if (stored->place.pack && stored->place.pack->has_unmarked)
            mark_replaced(store, stored->place.pack);
    stored_release_list(removed);
}

/* Moves what was released to the end of the queue that waits for the other processes. */
static void queue_garbage(Store *store) {
    StoredTensor *garbage = atomic_exchange(&store->garbage, NULL);
    *store->waiting_end = garbage;
    for (; garbage; garbage = garbage->next) {
        Place *place = &garbage->place;
        place->dead_by = store->position;
        if (place->claimed && --place->pack->claims == 0)
            store_locks_claim(store, place->pack, false);
        store->waiting_end = &garbage->next;
    }
}

/* Takes from the queue what no other process can read. A process claims a pack before it advances,
 * so the positions must be looked at first. */
static StoredTensor *take_unread(Store *store) {
    StoredTensor *unread = NULL;
    uint64_t reached = 0;
    const Pack *asked = NULL;
    bool is_claimed = false;
    StoredTensor **link = &store->waiting;
    for (StoredTensor *stored; (stored = *link);) {
        if (stored->place.dead_by > reached) {
            if (store_locks_any_behind(store, stored->place.dead_by))
                return unread;
            reached = stored->place.dead_by;
            asked = NULL;
        }
        if (stored->place.pack != asked) {
            asked = stored->place.pack;
            is_claimed = store_locks_any_claim(store, asked);
        }
        if (is_claimed) {
            link = &stored->next;
        } else {
            *link = stored->next;
            stored_push(&unread, stored);
        }
    }
    store->waiting_end = link;
    return unread;
}

static void forget(StoredTensor *stored) {
    Pack *pack = stored->place.pack;
    free(stored);
    if (--pack->users > 0)
        return;
    LIST_REMOVE(pack, link);
    free(pack);
}

static void free_space(const Store *store, StoredTensor *list) {
    /* Counting first spares a pack that goes whole from having holes punched in it. */
    for (const StoredTensor *stored = list; stored; stored = stored->next)
        stored->place.pack->needed--;
    for (StoredTensor *next; list; list = next) {
        next = list->next;
        const Pack *pack = list->place.pack;
        if (pack->needed > 0)
            store_pack_free_space(list);
        else if (pack->users == 1)
            unlinkat(store->directory, store_pack_name(pack->sequence, PACK_SUFFIX).text, 0);
        forget(list);
    }
}

void store_sweep(Store *store) {
    if (!store->garbage && !store->has_waiting)
        return;
    pthread_mutex_lock(&store->disk_lock);
    store->has_waiting = true; /* a sweep that begins meanwhile must wait for this one */
    queue_garbage(store);
    free_space(store, take_unread(store));
    store->has_waiting = store->waiting != NULL;
    pthread_mutex_unlock(&store->disk_lock);
}

void store_space_close(Store *store) {
    queue_garbage(store);
    for (StoredTensor *next; store->waiting; store->waiting = next) {
        next = store->waiting->next;
        forget(store->waiting);
    }
}
