/* The store's operations on names: commit, pin, list, delete and expire. */
#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/core/names.h"
#include "kernels/core/utf8.h"
#include "kernels/core/util.h"
#include "scheduler/run/store_internal.h"

/* The search for a similar name runs under the lock, so only among few, and for a short one. */
enum { SUGGEST_AMONG = 1024, SUGGEST_UP_TO_BYTES = 128, SUGGEST_WITHIN_EDITS = 3 };

#define LONGEST_TTL_S 1e9

Status store_open(const char *directory, Store **opened, Error *error) {
    Store *store = calloc(1, sizeof *store);
    if (!store)
        return FAIL_NO_MEMORY(error);
    store->directory = -1;
    store->next_expiry_ns = INT64_MAX;
    pthread_mutex_init(&store->lock, NULL);
    pthread_mutex_init(&store->disk_lock, NULL);
    store->path = strdup(directory);
    Status status = store->path ? store_table_create(&store->table, error) : FAIL_NO_MEMORY(error);
    if (status == STATUS_OK)
        status = store_disk_open(store, error);
    if (status == STATUS_OK)
        *opened = store;
    else
        store_close(store);
    return status;
}

void store_close(Store *store) {
    if (!store)
        return;
    StoredTensor *removed = NULL;
    for (size_t i = 0; i < store->table.bucket_count; i++) {
        while (store->table.buckets[i])
            store_table_pop(&store->table, &store->table.buckets[i], &removed);
    }
    stored_release_list(removed);
    store_sweep(store);
    if (store->directory >= 0)
        close(store->directory);
    pthread_mutex_destroy(&store->lock);
    pthread_mutex_destroy(&store->disk_lock);
    store_free_accounts(store);
    free(store->table.buckets);
    free(store->path);
    free(store);
}

Status store_check_name(const char *name, Error *error) {
    size_t length = strlen(name);
    if (length == 0 || length > STORE_MAX_NAME_BYTES)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "a stored tensor's name takes 1 to %d bytes, and this one has %zu",
                    STORE_MAX_NAME_BYTES, length);
    for (size_t at = 0; at < length;) {
        uint32_t code;
        int size = utf8_decode(name + at, length - at, &code);
        if (size == 0)
            return FAIL(error, STATUS_INVALID_ARGUMENT,
                        "a stored tensor's name must be UTF-8, and byte %zu (0x%02X) is not", at,
                        (unsigned char)name[at]);
        if (code < 0x20 || (code >= 0x7F && code < 0xA0))
            return FAIL(error, STATUS_INVALID_ARGUMENT,
                        "a stored tensor's name cannot hold the control character U+%04X", code);
        at += (size_t)size;
    }
    return STATUS_OK;
}

static Status create_version(Store *store, const char *owner, const StoreItem *item,
                             StoredTensor **stored, Error *error) {
    TRY(store_check_name(item->name, error));
    if (item->persist && item->ttl_s > 0)
        return FAIL(error, STATUS_INVALID_ARGUMENT, "\"%s\" has both persist and ttl_s; choose one",
                    item->name);
    const Tensor *tensor = &item->tensor;
    StoredInfo info = {item->name, tensor->dtype, tensor->shape, tensor->bytes, item->persist};
    *stored = stored_create_named(store, owner, &info);
    if (!*stored)
        return FAIL_NO_MEMORY(error);
    if (item->ttl_s > 0 && item->ttl_s < LONGEST_TTL_S)
        (*stored)->expires_ns = clock_ns() + (int64_t)(item->ttl_s * 1e9);
    return stored_keep(*stored, item, error);
}

/* Returns the versions that these replace. */
static StoredTensor *publish(Store *store, StoredTensor **versions, int count) {
    StoredTensor *replaced = NULL;
    pthread_mutex_lock(&store->lock);
    for (int i = 0; i < count; i++) {
        if (versions[i]->expires_ns != 0)
            store->next_expiry_ns = min_i64(store->next_expiry_ns, versions[i]->expires_ns);
        store_table_publish(&store->table, versions[i], &replaced);
        versions[i] = NULL;
    }
    pthread_mutex_unlock(&store->lock);
    return replaced;
}

/* Under disk_lock. The rename is the moment of the commit. */
static Status install_draft(Store *store, const char *draft, uint64_t sequence, Error *error) {
    PackName name = store_pack_name(sequence, PACK_SUFFIX);
    if (renameat(store->directory, draft, store->directory, name.text) == 0 &&
        fsync(store->directory) == 0)
        return STATUS_OK;
    int code = errno;
    unlinkat(store->directory, draft, 0);
    unlinkat(store->directory, name.text, 0);
    return store_disk_fail(store, "write to", code, error);
}

static Status publish_draft(Store *store, const char *draft, StoredTensor **versions, int count,
                            Error *error) {
    uint64_t sequence = ++store->last_sequence;
    Pack *pack = calloc(1, sizeof *pack);
    if (!pack) {
        unlinkat(store->directory, draft, 0);
        return FAIL_NO_MEMORY(error);
    }
    Status status = install_draft(store, draft, sequence, error);
    if (status != STATUS_OK) {
        free(pack);
        return status;
    }
    pack->sequence = sequence;
    for (int i = 0; i < count; i++) {
        if (versions[i]->info.persistent) {
            versions[i]->place.pack = pack;
            pack->needed = ++pack->users;
        }
    }
    assert(pack->users > 0);
    StoredTensor *replaced = publish(store, versions, count);
    store_disk_retire(store, replaced);
    stored_release_list(replaced);
    return STATUS_OK;
}

/* Leaves in `versions` those that it made and did not publish. */
static Status commit(Store *store, const char *owner, const StoreItem *items,
                     StoredTensor **versions, int count, Error *error) {
    bool persists = false;
    for (int i = 0; i < count; i++) {
        TRY(create_version(store, owner, &items[i], &versions[i], error));
        persists |= items[i].persist;
    }
    pthread_mutex_lock(&store->lock);
    Status room = store_check_room(store, versions, count, error);
    pthread_mutex_unlock(&store->lock);
    TRY(room);
    if (!persists) {
        stored_release_list(publish(store, versions, count));
        return STATUS_OK;
    }
    /* The data is written under no lock, so that a large commit does not hold up small ones. */
    PackName draft = store_pack_name(++store->drafts, PACK_DRAFT_SUFFIX);
    TRY(store_pack_write(store, draft.text, items, versions, count, error));
    pthread_mutex_lock(&store->disk_lock);
    Status status = publish_draft(store, draft.text, versions, count, error);
    pthread_mutex_unlock(&store->disk_lock);
    store_sweep(store);
    return status;
}

Status store_commit(Store *store, const char *owner, const StoreItem *items, int count,
                    Error *error) {
    if (count == 0)
        return STATUS_OK;
    StoredTensor **versions = calloc((size_t)count, sizeof *versions);
    if (!versions)
        return FAIL_NO_MEMORY(error);
    Status status = commit(store, owner, items, versions, count, error);
    for (int i = 0; i < count; i++)
        stored_release(versions[i]);
    free(versions);
    return status;
}

/* What readers see of a name whose newest version is `stored`, which may be NULL. */
static StoredTensor *visible(StoredTensor *stored) {
    bool expired = stored && stored->expires_ns != 0 && stored->expires_ns <= clock_ns();
    return expired ? stored->hidden : stored;
}

/* The owner's next name after `previous` that readers see; NULL starts and ends. */
static StoredTensor *next_of_owner(const Store *store, const char *owner, StoredTensor *previous) {
    StoredTensor *stored = store_table_next(&store->table, previous);
    while (stored && (strcmp(stored->owner, owner) != 0 || !visible(stored)))
        stored = store_table_next(&store->table, stored);
    return stored;
}

/* Under the lock. */
static Status fail_missing(const Store *store, const char *owner, const char *name, Error *error) {
    NameSearch search = {.typed = name};
    if (store->table.count <= SUGGEST_AMONG && strlen(name) <= SUGGEST_UP_TO_BYTES) {
        for (StoredTensor *stored = NULL; (stored = next_of_owner(store, owner, stored));) {
            if (strlen(stored->info.name) <= SUGGEST_UP_TO_BYTES)
                names_offer(&search, stored->info.name);
        }
    }
    if (search.nearest && search.distance <= SUGGEST_WITHIN_EDITS)
        return FAIL(error, STATUS_NOT_FOUND, "no tensor is stored as \"%s\"; the nearest is \"%s\"",
                    name, search.nearest);
    return FAIL(error, STATUS_NOT_FOUND,
                "no tensor is stored as \"%s\"; PUT /v1/tensors/{name} stores one, and GET "
                "/v1/tensors lists them",
                name);
}

Status store_pin(Store *store, const char *owner, const char *const *names, int count,
                 StoredTensor **pinned, Error *error) {
    if (count == 0)
        return STATUS_OK;
    pthread_mutex_lock(&store->lock);
    int found = 0;
    for (; found < count; found++) {
        pinned[found] = visible(*store_table_find(&store->table, owner, names[found]));
        if (!pinned[found])
            break;
    }
    Status status = found < count ? fail_missing(store, owner, names[found], error) : STATUS_OK;
    for (int i = 0; i < count; i++) {
        if (found == count)
            pinned[i]->references++;
        else
            pinned[i] = NULL;
    }
    pthread_mutex_unlock(&store->lock);
    return status;
}

static int compare_names(const void *a, const void *b) {
    return strcmp((*(StoredTensor *const *)a)->info.name, (*(StoredTensor *const *)b)->info.name);
}

Status store_list(Store *store, const char *owner, StoredTensor ***pinned, int *count,
                  Error *error) {
    *count = 0;
    pthread_mutex_lock(&store->lock);
    StoredTensor **list = malloc((store->table.count + 1) * sizeof *list);
    for (StoredTensor *newest = NULL; list && (newest = next_of_owner(store, owner, newest));) {
        StoredTensor *stored = visible(newest);
        if (stored) {
            stored->references++;
            list[(*count)++] = stored;
        }
    }
    pthread_mutex_unlock(&store->lock);
    if (!list)
        return FAIL_NO_MEMORY(error);
    qsort(list, (size_t)*count, sizeof *list, compare_names);
    *pinned = list;
    return STATUS_OK;
}

/* Removes the name and clears `saved`, unless the name has a version on disk other than `saved`:
 * then it only sets `saved` to that version, which stays valid under disk_lock alone. */
static Status remove_name(Store *store, const char *owner, const char *name, StoredTensor **saved,
                          Error *error) {
    StoredTensor *removed = NULL;
    pthread_mutex_lock(&store->lock);
    StoredTensor **link = store_table_find(&store->table, owner, name);
    Status status = visible(*link) ? STATUS_OK : fail_missing(store, owner, name, error);
    StoredTensor *on_disk = *link && !(*link)->info.persistent ? (*link)->hidden : *link;
    *saved = on_disk == *saved ? NULL : on_disk;
    while (*link && !*saved) {
        store_table_pop(&store->table, link, &removed);
        link = store_table_find(&store->table, owner, name);
    }
    pthread_mutex_unlock(&store->lock);
    stored_release_list(removed);
    return status;
}

/* Under disk_lock, so that the version on disk cannot change between the two looks. */
static Status delete_saved(Store *store, const char *owner, const char *name, Error *error) {
    StoredTensor *saved = NULL;
    TRY(remove_name(store, owner, name, &saved, error));
    if (!saved)
        return STATUS_OK;
    TRY(store_disk_delete(store, saved, error));
    return remove_name(store, owner, name, &saved, error);
}

Status store_delete(Store *store, const char *owner, const char *name, Error *error) {
    StoredTensor *saved = NULL;
    TRY(remove_name(store, owner, name, &saved, error));
    if (!saved)
        return STATUS_OK;
    pthread_mutex_lock(&store->disk_lock);
    Status status = delete_saved(store, owner, name, error);
    pthread_mutex_unlock(&store->disk_lock);
    store_sweep(store);
    return status;
}

void store_expire(Store *store) {
    int64_t now = clock_ns();
    if (now < store->next_expiry_ns)
        return;
    StoredTensor *removed = NULL;
    int64_t next_expiry_ns = INT64_MAX;
    pthread_mutex_lock(&store->lock);
    StoreTable *table = &store->table;
    for (StoredTensor *stored = store_table_next(table, NULL), *next; stored; stored = next) {
        next = store_table_next(table, stored);
        if (stored->expires_ns > now)
            next_expiry_ns = min_i64(next_expiry_ns, stored->expires_ns);
        else if (stored->expires_ns != 0)
            store_table_pop(table, store_table_find(table, stored->owner, stored->info.name),
                            &removed);
    }
    store->next_expiry_ns = next_expiry_ns;
    pthread_mutex_unlock(&store->lock);
    stored_release_list(removed);
}
