/* The store's hash table. Versions are their own chain links, so publishing needs no memory and
 * cannot fail once a commit is on disk. */
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "scheduler/run/store/disk.h"

enum { FIRST_BUCKET_COUNT = 64 };

Status store_table_create(StoreTable *table, Error *error) {
    table->buckets = calloc(FIRST_BUCKET_COUNT, sizeof *table->buckets);
    if (!table->buckets)
        return FAIL_NO_MEMORY(error);
    table->bucket_count = FIRST_BUCKET_COUNT;
    /* Users choose the names, and must not be able to choose the buckets. */
    table->seed = store_random();
    return STATUS_OK;
}

static uint64_t hash_name(const StoreTable *table, const char *owner, const char *name) {
    uint64_t seed = XXH3_64bits_withSeed(owner, strlen(owner), table->seed);
    return XXH3_64bits_withSeed(name, strlen(name), seed);
}

static size_t bucket_of(const StoreTable *table, uint64_t hash) {
    return hash & (table->bucket_count - 1);
}

StoredTensor **store_table_find(StoreTable *table, const char *owner, const char *name) {
    uint64_t hash = hash_name(table, owner, name);
    StoredTensor **link = &table->buckets[bucket_of(table, hash)];
    for (; *link; link = &(*link)->next) {
        const StoredTensor *stored = *link;
        if (stored->hash == hash && strcmp(stored->info.name, name) == 0 &&
            strcmp(stored->owner, owner) == 0)
            break;
    }
    return link;
}

StoredTensor *store_table_find_saved(StoreTable *table, const char *owner, const char *name) {
    StoredTensor *newest = *store_table_find(table, owner, name);
    return newest && !newest->info.persistent ? newest->hidden : newest;
}

/* `sign` is 1 as a version enters the table, and -1 as it leaves. */
static void note_change(const StoredTensor *stored, int sign) {
    store_charge(stored, sign, !stored->hidden);
    if (strchr(stored->owner, '.'))
        stored->store->shelf_changes++;
}

/* Without memory the chains just get longer. */
static void grow(StoreTable *table) {
    StoreTable old = *table;
    StoredTensor **buckets = calloc(old.bucket_count * 2, sizeof *buckets);
    if (!buckets)
        return;
    table->buckets = buckets;
    table->bucket_count *= 2;
    for (size_t i = 0; i < old.bucket_count; i++) {
        for (StoredTensor *stored = old.buckets[i], *next; stored; stored = next) {
            next = stored->next;
            stored_push(&buckets[bucket_of(table, stored->hash)], stored);
        }
    }
    free(old.buckets);
}

void store_table_pop(StoreTable *table, StoredTensor **link, StoredTensor **removed) {
    StoredTensor *stored = *link;
    note_change(stored, -1);
    *link = stored->next;
    if (stored->hidden)
        stored_push(link, stored->hidden);
    else
        table->count--;
    stored->hidden = NULL;
    stored->is_retired = true;
    LIST_INSERT_HEAD(&table->retired, stored, retired_link);
    stored_push(removed, stored);
}

void store_table_remove(StoreTable *table, const char *owner, const char *name,
                        StoredTensor **removed) {
    for (StoredTensor **link; *(link = store_table_find(table, owner, name));)
        store_table_pop(table, link, removed);
}

void store_table_publish(StoreTable *table, StoredTensor *stored, StoredTensor **removed) {
    if (table->count >= table->bucket_count)
        grow(table);
    stored->hash = hash_name(table, stored->owner, stored->info.name);
    StoredTensor **link = store_table_find(table, stored->owner, stored->info.name);
    while (*link && (stored->info.persistent || !(*link)->info.persistent)) {
        store_table_pop(table, link, removed);
        link = store_table_find(table, stored->owner, stored->info.name);
    }
    stored->hidden = *link;
    note_change(stored, 1);
    if (stored->hidden)
        *link = stored->hidden->next;
    else
        table->count++;
    stored_push(link, stored);
}

StoredTensor *store_table_next(const StoreTable *table, const StoredTensor *previous) {
    if (previous && previous->next)
        return previous->next;
    size_t bucket = previous ? bucket_of(table, previous->hash) + 1 : 0;
    while (bucket < table->bucket_count && !table->buckets[bucket])
        bucket++;
    return bucket < table->bucket_count ? table->buckets[bucket] : NULL;
}
