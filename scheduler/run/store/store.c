/* The store's operations on names: pin, list and expire. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/core/names.h"
#include "kernels/core/utf8.h"
#include "kernels/core/util.h"
#include "scheduler/run/store/disk.h"

/* The search for a similar name runs under the lock, so only among few, and for a short one. */
enum { SUGGEST_AMONG = 1024, SUGGEST_UP_TO_BYTES = 128, SUGGEST_WITHIN_EDITS = 3 };

Status store_open(const char *directory, Store **opened, Error *error) {
    Store *store = calloc(1, sizeof *store);
    if (!store)
        return FAIL_NO_MEMORY(error);
    store->directory = store->locks = -1;
    store->waiting_end = &store->waiting;
    store->next_expiry_ns = INT64_MAX;
    pthread_mutex_init(&store->lock, NULL);
    pthread_mutex_init(&store->write_lock, NULL);
    pthread_mutex_init(&store->disk_lock, NULL);
    store->path = strdup(directory);
    Status status = store->path ? store_table_create(&store->table, error) : FAIL_NO_MEMORY(error);
    if (status == STATUS_OK)
        status = store_follow_open(store, error);
    if (status == STATUS_OK)
        *opened = store;
    else
        store_close(store);
    return status;
}

void store_close(Store *store) {
    if (!store)
        return;
    store_follow_close(store);
    StoredTensor *removed = NULL;
    for (size_t i = 0; i < store->table.bucket_count; i++) {
        while (store->table.buckets[i])
            store_table_pop(&store->table, &store->table.buckets[i], &removed);
    }
    stored_release_list(removed);
    store_space_close(store);
    if (store->locks >= 0)
        close(store->locks);
    if (store->directory >= 0)
        close(store->directory);
    pthread_mutex_destroy(&store->lock);
    pthread_mutex_destroy(&store->write_lock);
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

/* What readers see of a name whose newest version is `stored`, which may be NULL. */
static StoredTensor *visible(StoredTensor *stored) {
    bool expired = stored && stored->expires_ns != 0 && stored->expires_ns <= clock_ns();
    return expired ? stored->hidden : stored;
}

/* `wanted` is an owner, or a shelf. */
static bool belongs(const StoredTensor *stored, const char *wanted) {
    return strcmp(wanted[0] == '.' ? strchrnul(stored->owner, '.') : stored->owner, wanted) == 0;
}

/* The owner's next name after `previous` that readers see; NULL starts and ends. */
static StoredTensor *next_of_owner(const Store *store, const char *owner, StoredTensor *previous) {
    StoredTensor *stored = store_table_next(&store->table, previous);
    while (stored && (!belongs(stored, owner) || !visible(stored)))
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
        error_format(error, STATUS_NOT_FOUND,
                     "no tensor is stored as \"%s\"; the nearest is \"%s\"", name, search.nearest);
    else
        error_format(error, STATUS_NOT_FOUND,
                     "no tensor is stored as \"%s\"; PUT /v1/tensors/{name} stores one, and GET "
                     "/v1/tensors lists them",
                     name);
    store_mention_damage(store, error);
    return STATUS_NOT_FOUND;
}

Status store_check_exists(Store *store, const char *owner, const char *name, Error *error) {
    bool exists = visible(*store_table_find(&store->table, owner, name));
    return exists ? STATUS_OK : fail_missing(store, owner, name, error);
}

/* Under the lock. Returns how many it found before one was missing. */
static int find_all(Store *store, const char *owner, const char *const *names, int count,
                    StoredTensor **found) {
    for (int i = 0; i < count; i++) {
        found[i] = visible(*store_table_find(&store->table, owner, names[i]));
        if (!found[i])
            return i;
    }
    return count;
}

Status store_pin(Store *store, const char *owner, const char *const *names, int count,
                 StoredTensor **pinned, Error *error) {
    if (count == 0)
        return STATUS_OK;
    pthread_mutex_lock(&store->lock);
    int found = find_all(store, owner, names, count, pinned);
    if (found < count) {
        pthread_mutex_unlock(&store->lock);
        store_look(store);
        pthread_mutex_lock(&store->lock);
        found = find_all(store, owner, names, count, pinned);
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

static int compare_versions(const void *a, const void *b) {
    const StoredTensor *x = *(StoredTensor *const *)a, *y = *(StoredTensor *const *)b;
    int order = strcmp(x->owner, y->owner);
    return order ? order : strcmp(x->info.name, y->info.name);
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
    qsort(list, (size_t)*count, sizeof *list, compare_versions);
    *pinned = list;
    return STATUS_OK;
}

uint64_t store_shelf_changes(const Store *store) {
    return store->shelf_changes;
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
