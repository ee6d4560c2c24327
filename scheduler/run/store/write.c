/* Commits and deletions. One that touches the disk is noted in the feed as begun, made, and then
 * noted as done, all in one turn. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernels/core/util.h"
#include "scheduler/run/store/disk.h"

#define LONGEST_TTL_S 1e9

typedef struct Commit {
    Store *store;
    const StoredTensor *expected;
    const StoreItem *items;
    int count;
    StoredTensor **versions; /* those that are made, until they are published */
    Pack *pack;              /* until it is adopted */
    PackName draft;
    uint64_t sequence;
} Commit;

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

/* Under the lock. Returns the versions that these replace. */
static StoredTensor *publish(const Commit *commit) {
    Store *store = commit->store;
    StoredTensor *replaced = NULL;
    for (int i = 0; i < commit->count; i++) {
        StoredTensor *stored = commit->versions[i];
        if (stored->expires_ns != 0)
            store->next_expiry_ns = min_i64(store->next_expiry_ns, stored->expires_ns);
        store_table_publish(&store->table, stored, &replaced);
        commit->versions[i] = NULL;
    }
    return replaced;
}

/* Under the lock. */
static bool replaces_only_results(const Commit *commit) {
    for (int i = 0; i < commit->count; i++) {
        const StoredTensor *stored = commit->versions[i];
        const StoredTensor *old =
            *store_table_find(&commit->store->table, stored->owner, stored->info.name);
        if (!old || old->info.persistent)
            return false;
    }
    return true;
}

static Status commit_to_memory(const Commit *commit, Error *error) {
    Store *store = commit->store;
    pthread_mutex_lock(&store->lock);
    if (!replaces_only_results(commit)) {
        /* Another process's earlier write to the name must not be replayed over this one. */
        pthread_mutex_unlock(&store->lock);
        store_look(store);
        pthread_mutex_lock(&store->lock);
    }
    Status status = store_check_room(store, commit->versions, commit->count, error);
    StoredTensor *replaced = status == STATUS_OK ? publish(commit) : NULL;
    pthread_mutex_unlock(&store->lock);
    stored_release_list(replaced);
    return status;
}

static Status check_room(const Commit *commit, Error *error) {
    pthread_mutex_lock(&commit->store->lock);
    Status status = store_check_room(commit->store, commit->versions, commit->count, error);
    pthread_mutex_unlock(&commit->store->lock);
    return status;
}

/* In a turn, like the three after it. */
static Status check_current(const StoredTensor *stored, Error *error) {
    if (stored && stored->place.dead)
        return FAIL(error, STATUS_CONFLICT, "\"%.300s\" has changed meanwhile", stored->info.name);
    return STATUS_OK;
}

/* The rename is the moment of the commit. Returns 0 or an errno. */
static int install_draft(const Commit *commit) {
    int directory = commit->store->directory;
    PackName name = store_pack_name(commit->sequence, PACK_SUFFIX);
    if (renameat(directory, commit->draft.text, directory, name.text) == 0 && fsync(directory) == 0)
        return 0;
    int code = errno;
    unlinkat(directory, name.text, 0);
    return code;
}

static Status end_change(Store *store, Change change, int code, Error *error) {
    if (code != 0)
        change.kind = CHANGE_NOTHING;
    store_follow_announce(store, change);
    return code == 0 ? STATUS_OK : store_disk_fail(store, "write to", code, error);
}

static Status publish_draft(Commit *commit, Error *error) {
    Store *store = commit->store;
    TRY(check_current(commit->expected, error));
    TRY(check_room(commit, error));
    commit->sequence = commit->pack->sequence = store->position + 1;
    Change change = {.number = commit->sequence, .kind = CHANGE_COMMIT};
    int code = store_feed_write(store, change);
    if (code != 0)
        return store_disk_fail(store, "write to", code, error);
    code = install_draft(commit);
    if (code == 0) {
        store_space_adopt(store, commit->pack);
        commit->pack = NULL;
        pthread_mutex_lock(&store->lock);
        StoredTensor *replaced = publish(commit);
        pthread_mutex_unlock(&store->lock);
        store_space_retire(store, replaced, true);
    }
    return end_change(store, change, code, error);
}

static Status commit_to_disk(Commit *commit, int persistent_count, Error *error) {
    Store *store = commit->store;
    store_look(store);
    TRY(check_room(commit, error));
    commit->pack = store_space_create_pack(persistent_count);
    if (!commit->pack)
        return FAIL_NO_MEMORY(error);
    for (int i = 0, entry = 0; i < commit->count; i++)
        if (commit->items[i].persist)
            commit->pack->versions[entry++] = commit->versions[i];

    /* The data is written under no lock, so that a large commit does not hold up small ones. */
    uint64_t number = (uint64_t)store->writer << 32 | (uint32_t)++store->drafts;
    commit->draft = store_pack_name(number, PACK_DRAFT_SUFFIX);
    TRY(store_pack_write(store, commit->draft.text, commit->items, commit->versions, commit->count,
                         error));
    Status status = store_follow_begin_turn(store, error);
    if (status == STATUS_OK) {
        status = publish_draft(commit, error);
        store_follow_end_turn(store);
    }
    if (status != STATUS_OK)
        unlinkat(store->directory, commit->draft.text, 0);
    store_sweep(store);
    return status;
}

static Status make_commit(Commit *commit, const char *owner, Error *error) {
    int persistent_count = 0;
    for (int i = 0; i < commit->count; i++) {
        TRY(create_version(commit->store, owner, &commit->items[i], &commit->versions[i], error));
        persistent_count += commit->items[i].persist;
    }
    if (persistent_count > 0)
        return commit_to_disk(commit, persistent_count, error);
    if (commit_to_memory(commit, error) == STATUS_OK)
        return STATUS_OK;
    store_expire(commit->store); /* what has expired may be in the way */
    return commit_to_memory(commit, error);
}

Status store_commit_if(Store *store, const StoredTensor *expected, const char *owner,
                       const StoreItem *items, int count, uint64_t *sequence, Error *error) {
    if (count == 0)
        return STATUS_OK;
    Commit commit = {store, expected, items, count, calloc((size_t)count, sizeof(StoredTensor *))};
    if (!commit.versions)
        return FAIL_NO_MEMORY(error);
    Status status = make_commit(&commit, owner, error);
    for (int i = 0; i < count; i++)
        stored_release(commit.versions[i]);
    free(commit.versions);
    free(commit.pack);
    *sequence = commit.sequence;
    return status;
}

Status store_commit(Store *store, const char *owner, const StoreItem *items, int count,
                    Error *error) {
    return store_commit_if(store, NULL, owner, items, count, &(uint64_t){0}, error);
}

/* In a turn. */
static Status delete_saved(Store *store, StoredTensor *stored, Error *error) {
    TRY(check_current(stored, error));
    Change change = {store->position + 1, stored->place.pack->sequence,
                     (uint32_t)stored->place.entry, CHANGE_DELETE};
    int code = store_feed_write(store, change);
    if (code != 0)
        return store_disk_fail(store, "write to", code, error);
    return end_change(store, change, store_follow_delete(store, stored), error);
}

Status store_delete_version(Store *store, StoredTensor *stored, Error *error) {
    TRY(store_follow_begin_turn(store, error));
    Status status = delete_saved(store, stored, error);
    store_follow_end_turn(store);
    return status;
}

/* Removes the name, unless it has a version on disk: then it only sets `saved` to that version,
 * which stays valid under disk_lock alone. */
static Status remove_result(Store *store, const char *owner, const char *name, StoredTensor **saved,
                            Error *error) {
    StoredTensor *removed = NULL;
    pthread_mutex_lock(&store->lock);
    Status status = store_check_exists(store, owner, name, error);
    *saved = store_table_find_saved(&store->table, owner, name);
    if (!*saved)
        store_table_remove(&store->table, owner, name, &removed);
    pthread_mutex_unlock(&store->lock);
    stored_release_list(removed);
    return status;
}

Status store_delete(Store *store, const char *owner, const char *name, Error *error) {
    StoredTensor *saved;
    store_look(store);
    TRY(remove_result(store, owner, name, &saved, error));
    if (!saved)
        return STATUS_OK;
    TRY(store_follow_begin_turn(store, error));
    Status status = remove_result(store, owner, name, &saved, error);
    if (saved)
        status = delete_saved(store, saved, error);
    store_follow_end_turn(store);
    store_sweep(store);
    return status;
}
