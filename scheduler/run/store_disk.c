/* The store's directory: locking it, loading its packs, and freeing the space of dead versions. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernels/core/log.h"
#include "scheduler/run/store_internal.h"

Status store_disk_fail(const Store *store, const char *action, int code, Error *error) {
    if (code == ENOSPC || code == EDQUOT || code == EFBIG)
        return FAIL(error, STATUS_OUT_OF_MEMORY,
                    "the server's disk is full (%s), so nothing was changed; delete stored "
                    "tensors, or give --data-dir more room",
                    strerror(code));
    return FAIL(error, STATUS_INTERNAL, "cannot %s %s: %s", action, store->path, strerror(code));
}

/* Makes a new directory's own name durable. Returns 0 or an errno. */
static int sync_parent(const char *path) {
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%s/..", path);
    int directory = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return errno;
    int code = fsync(directory) == 0 ? 0 : errno;
    close(directory);
    return code;
}

/* Like mkdir -p. Returns 0 or an errno. */
static int make_directories(char *path) {
    for (char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        char kept = *end;
        *end = '\0';
        int code = mkdir(path, 0700) == 0 ? sync_parent(path) : errno;
        *end = kept;
        if (code != 0 && code != EEXIST)
            return code;
    }
    return 0;
}

static Status lock_directory(Store *store, Error *error) {
    int code = make_directories(store->path);
    if (code != 0)
        return store_disk_fail(store, "create", code, error);
    store->directory = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->directory < 0)
        return store_disk_fail(store, "open", errno, error);
    if (flock(store->directory, LOCK_EX | LOCK_NB) == 0)
        return STATUS_OK;
    if (errno != EWOULDBLOCK)
        return store_disk_fail(store, "lock", errno, error);
    return FAIL(error, STATUS_CONFLICT,
                "another tensorpostd is using %s; stop it, or give this one its own --data-dir",
                store->path);
}

/* A file in the directory, and what loading it gave. */
typedef struct Found {
    uint64_t sequence;
    StoredTensor *versions;
    char *damage;
} Found;

static bool is_named(const char *name, uint64_t number, const char *suffix) {
    return strcmp(name, store_pack_name(number, suffix).text) == 0;
}

static Status read_found(Store *store, const char *name, Found *found, Error *error) {
    found->sequence = strtoull(name, NULL, 16);
    bool is_pack = is_named(name, found->sequence, PACK_SUFFIX);
    if ((is_pack || is_named(name, found->sequence, PACK_DAMAGED_SUFFIX)) &&
        found->sequence > store->last_sequence)
        store->last_sequence = found->sequence;
    if (!is_pack)
        return STATUS_OK;
    Status status = store_pack_load(store, found->sequence, &found->versions, error);
    if (status == STATUS_INVALID_ARGUMENT) {
        found->damage = strdup(error->message);
        return found->damage ? STATUS_OK : FAIL_NO_MEMORY(error);
    }
    if (status != STATUS_OK)
        error_prefix(error, "%s/%s: ", store->path, name);
    return status;
}

static void set_aside(Store *store, const char *name, const Found *found) {
    PackName aside = store_pack_name(found->sequence, PACK_DAMAGED_SUFFIX);
    store->damaged_files++;
    /* If the two names are links to one file already, renaming leaves both. */
    if (renameat(store->directory, name, store->directory, aside.text) == 0)
        unlinkat(store->directory, name, 0);
    log_error("%s/%s is damaged: %s. It is set aside as %s, and its tensors must be PUT again",
              store->path, name, found->damage, aside.text);
}

static Status publish_pack(Store *store, Found *found, Error *error) {
    Pack *pack = calloc(1, sizeof *pack);
    if (!pack)
        return FAIL_NO_MEMORY(error);
    pack->sequence = found->sequence;
    StoredTensor *replaced = NULL;
    for (StoredTensor *stored = found->versions, *next; stored; stored = next) {
        next = stored->next;
        stored->place.pack = pack;
        pack->needed = ++pack->users;
        if (stored->place.dead)
            stored_release(stored);
        else
            store_table_publish(&store->table, stored, &replaced);
    }
    found->versions = NULL;
    /* A crash can come between a commit and the marking of what it replaced. */
    store_disk_retire(store, replaced);
    stored_release_list(replaced);
    return STATUS_OK;
}

/* Changes nothing until every file is known to be of a format that this server reads. */
static Status load_files(Store *store, struct dirent **files, Found *found, int count,
                         Error *error) {
    for (int i = 0; i < count; i++)
        TRY(read_found(store, files[i]->d_name, &found[i], error));
    for (int i = 0; i < count; i++) {
        const char *name = files[i]->d_name;
        if (found[i].versions)
            TRY(publish_pack(store, &found[i], error));
        else if (found[i].damage)
            set_aside(store, name, &found[i]);
        else if (is_named(name, found[i].sequence, PACK_DRAFT_SUFFIX))
            unlinkat(store->directory, name, 0);
    }
    return STATUS_OK;
}

static int compare_files(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

Status store_disk_open(Store *store, Error *error) {
    TRY(lock_directory(store, error));
    struct dirent **files;
    int count = scandirat(store->directory, ".", &files, NULL, compare_files);
    if (count < 0)
        return store_disk_fail(store, "list", errno, error);
    Found *found = calloc((size_t)count + 1, sizeof *found);
    Status status = found ? load_files(store, files, found, count, error) : FAIL_NO_MEMORY(error);
    for (int i = 0; i < count; i++) {
        free(files[i]);
        if (found) {
            stored_release_list(found[i].versions);
            free(found[i].damage);
        }
    }
    free(found);
    free(files);
    store_sweep(store);
    return status;
}

Status store_disk_delete(Store *store, StoredTensor *stored, Error *error) {
    int code = store_pack_mark_dead(stored);
    if (code == 0)
        code = store_pack_sync(store, stored->place.pack);
    if (code != 0)
        return store_disk_fail(store, "write to", code, error);
    stored->place.dead = true;
    return STATUS_OK;
}

static void warn_unmarked(const Store *store, const Pack *pack, int code) {
    if (code != 0)
        log_warning("cannot mark a replaced tensor in %s/%s: %s", store->path,
                    store_pack_name(pack->sequence, PACK_SUFFIX).text, strerror(code));
}

void store_disk_retire(Store *store, StoredTensor *list) {
    for (StoredTensor *stored = list; stored; stored = stored->next) {
        if (!stored->place.pack)
            continue;
        warn_unmarked(store, stored->place.pack, store_pack_mark_dead(stored));
        stored->place.dead = true;
        stored->place.pack->unsynced = true;
    }
    /* Unless the marks are durable, deleting the new version and crashing would revive these. */
    for (const StoredTensor *stored = list; stored; stored = stored->next) {
        Pack *pack = stored->place.pack;
        if (pack && pack->unsynced) {
            warn_unmarked(store, pack, store_pack_sync(store, pack));
            pack->unsynced = false;
        }
    }
}

static void free_garbage(const Store *store, StoredTensor *stored) {
    Pack *pack = stored->place.pack;
    if (stored->place.dead && pack->needed > 0)
        store_pack_free_space(stored);
    free(stored);
    if (--pack->users > 0)
        return;
    if (pack->needed == 0)
        unlinkat(store->directory, store_pack_name(pack->sequence, PACK_SUFFIX).text, 0);
    free(pack);
}

void store_sweep(Store *store) {
    if (!store->garbage)
        return;
    pthread_mutex_lock(&store->disk_lock);
    StoredTensor *garbage = atomic_exchange(&store->garbage, NULL);
    /* Counting first spares a pack that goes whole from having holes punched in it. */
    for (StoredTensor *stored = garbage; stored; stored = stored->next)
        stored->place.pack->needed -= stored->place.dead;
    for (StoredTensor *next; garbage; garbage = next) {
        next = garbage->next;
        free_garbage(store, garbage);
    }
    pthread_mutex_unlock(&store->disk_lock);
}
