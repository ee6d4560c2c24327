/* Reading the whole directory, and dealing with what is damaged or abandoned in it. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/core/log.h"
#include "scheduler/run/store/disk.h"

/* No commit has a higher number, so such a file is not the store's. */
#define MOST_SEQUENCE ((uint64_t)1 << 56)

/* For anything that begins with its number. */
static int compare_numbers(const void *a, const void *b) {
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

static void *find_number(uint64_t number, const void *array, size_t count, size_t size) {
    return array ? bsearch(&number, array, count, size, compare_numbers) : NULL;
}

static size_t count_numbers(const Text *numbers) {
    return numbers->length / sizeof(uint64_t);
}

static void note_file(const Store *store, const char *name, Listing *listing, Text *damaged) {
    char *suffix;
    uint64_t number = strtoull(name, &suffix, 16);
    if (suffix != name + 16 || strspn(name, "0123456789abcdef") != 16)
        return;
    if (strcmp(suffix, PACK_DRAFT_SUFFIX) == 0 &&
        !store_locks_writer_lives(store, (uint32_t)(number >> 32)))
        unlinkat(store->directory, name, 0);
    bool is_pack = strcmp(suffix, PACK_SUFFIX) == 0;
    if (number > MOST_SEQUENCE || (!is_pack && strcmp(suffix, PACK_DAMAGED_SUFFIX) != 0))
        return;
    text_append(is_pack ? &listing->sequences : damaged, &number, sizeof number);
    if (number > listing->last)
        listing->last = number;
}

/* Returns 0 or an errno. */
static int note_files(const Store *store, Listing *listing, Text *damaged) {
    int file = openat(store->directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (file < 0)
        return errno;
    DIR *folder = fdopendir(file);
    if (!folder)
        return store_close_written(file, errno);
    for (const struct dirent *entry; errno = 0, (entry = readdir(folder));)
        note_file(store, entry->d_name, listing, damaged);
    int code = errno;
    closedir(folder);
    return code;
}

/* The latest damaged file that is no longer in use as a pack, or 0. */
static uint64_t find_lost(const Text *packs, const Text *damaged) {
    uint64_t lost = 0;
    for (size_t i = 0; i < count_numbers(damaged); i++) {
        uint64_t number = ((const uint64_t *)damaged->data)[i];
        if (number > lost && !find_number(number, packs->data, count_numbers(packs), sizeof number))
            lost = number;
    }
    return lost;
}

Status store_scan_list(Store *store, Listing *listing, Error *error) {
    *listing = (Listing){0};
    Text damaged = {0}, *packs = &listing->sequences;
    int code = note_files(store, listing, &damaged);
    Status status = code ? store_disk_fail(store, "list", code, error) : STATUS_OK;
    if (packs->failed || damaged.failed)
        status = FAIL_NO_MEMORY(error);
    if (packs->data)
        qsort(packs->data, count_numbers(packs), sizeof(uint64_t), compare_numbers);
    if (status == STATUS_OK)
        store->lost_pack = find_lost(packs, &damaged);
    listing->damaged_count = (int)count_numbers(&damaged);
    text_destroy(&damaged);
    return status;
}

/* A listed file, and what loading it gave. */
typedef struct Found {
    uint64_t sequence;
    Pack *pack; /* NULL if it is gone or damaged */
    char *damage;
    bool is_known;
} Found;

static Status read_found(Store *store, Found *found, Error *error) {
    Status status = store_pack_load(store, found->sequence, &found->pack, error);
    if (status == STATUS_INVALID_ARGUMENT) {
        found->damage = strdup(error->message);
        return found->damage ? STATUS_OK : FAIL_NO_MEMORY(error);
    }
    return status == STATUS_NOT_FOUND ? STATUS_OK : status;
}

static void set_aside(Store *store, const Found *found) {
    PackName name = store_pack_name(found->sequence, PACK_SUFFIX);
    PackName aside = store_pack_name(found->sequence, PACK_DAMAGED_SUFFIX);
    if (renameat(store->directory, name.text, store->directory, aside.text) == 0) {
        /* If the two names were links to one file already, renaming has left both. */
        if (unlinkat(store->directory, name.text, 0) != 0)
            store->damaged_files++;
        store->must_reset_feed = true;
    }
    store->lost_pack = found->sequence;
    log_error("%s/%s is damaged: %s. It is set aside as %s, and its tensors must be PUT again",
              store->path, name.text, found->damage, aside.text);
}

/* Under the lock. Removes the versions of a known pack that are not live in `loaded`. */
static void remove_dead(Store *store, const Pack *known, const Pack *loaded,
                        StoredTensor **removed) {
    for (int i = 0; i < known->count; i++) {
        StoredTensor *stored = known->versions[i];
        if (!stored || (loaded && i < loaded->count && !loaded->versions[i]->place.dead))
            continue;
        stored->place.dead = true;
        store_table_remove(&store->table, stored->owner, stored->info.name, removed);
    }
}

static void publish_found(Store *store, Found *found, size_t count) {
    StoredTensor *removed = NULL;
    pthread_mutex_lock(&store->lock);
    for (const Pack *known = LIST_FIRST(&store->packs); known; known = LIST_NEXT(known, link)) {
        Found *same = find_number(known->sequence, found, count, sizeof *found);
        remove_dead(store, known, same ? same->pack : NULL, &removed);
        if (same)
            same->is_known = true;
    }
    for (size_t i = 0; i < count; i++) {
        if (!found[i].pack || found[i].is_known)
            continue;
        store_space_publish(store, found[i].pack, &removed);
        found[i].pack = NULL;
    }
    pthread_mutex_unlock(&store->lock);
    /* A crash can come between a commit and the marking of what it replaced. */
    store_space_retire(store, removed, true);
}

Status store_scan_load(Store *store, const Listing *listing, Error *error) {
    size_t count = count_numbers(&listing->sequences);
    Found *found = calloc(count + 1, sizeof *found);
    if (!found)
        return FAIL_NO_MEMORY(error);
    Status status = STATUS_OK;
    for (size_t i = 0; i < count && status == STATUS_OK; i++) {
        found[i].sequence = ((const uint64_t *)listing->sequences.data)[i];
        status = read_found(store, &found[i], error);
    }
    if (status == STATUS_OK)
        publish_found(store, found, count);
    for (size_t i = 0; i < count; i++) {
        if (status == STATUS_OK && found[i].damage)
            set_aside(store, &found[i]);
        store_space_discard(found[i].pack);
        free(found[i].damage);
    }
    free(found);
    return status;
}

void store_mention_damage(const Store *store, Error *error) {
    uint64_t lost = store->lost_pack;
    if (lost != 0)
        error_format(error, error->status,
                     "%s. If it was stored, it may have been in the server's damaged file %s",
                     error->message, store_pack_name(lost, PACK_DAMAGED_SUFFIX).text);
}

/* The pack's other tensors may be sound, so it stays in use, and gains a second name that keeps it
 * whole for the operator. */
static Status report_damage(const StoredTensor *stored, Error *error) {
    Store *store = stored->store;
    PackName name = store_pack_name(stored->place.pack->sequence, PACK_SUFFIX);
    PackName aside = store_pack_name(stored->place.pack->sequence, PACK_DAMAGED_SUFFIX);
    if (linkat(store->directory, name.text, store->directory, aside.text, 0) == 0) {
        store->damaged_files++;
        log_error("%s/%s is damaged: %s (\"%s\"). It is set aside as %s", store->path, name.text,
                  error->message, stored->info.name, aside.text);
    } else {
        log_error("%s/%s is damaged: %s (\"%s\")", store->path, name.text, error->message,
                  stored->info.name);
    }
    return FAIL(error, STATUS_INTERNAL,
                "the stored \"%.300s\" is damaged in the server's file %s; PUT it again",
                stored->info.name, name.text);
}

Status store_scan_read(const StoredTensor *stored, Device *device, void *target, Error *error) {
    Status status = store_pack_read(stored, device, target, error);
    if (status != STATUS_INVALID_ARGUMENT && status != STATUS_NOT_FOUND)
        return status;
    /* A process that was cut off from a network file system has lost its locks there, and the
     * others may have freed what it pins. */
    Store *store = stored->store;
    store_look(store);
    pthread_mutex_lock(&store->disk_lock);
    bool is_dead = stored->place.dead;
    pthread_mutex_unlock(&store->disk_lock);
    if (is_dead)
        return FAIL(error, STATUS_UNAVAILABLE,
                    "\"%.300s\" was replaced or deleted before it could be read; send the request "
                    "again",
                    stored->info.name);
    return report_damage(stored, error);
}
