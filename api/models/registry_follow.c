/* Keeping the registry's table in step with the store, which other processes change too. A model
 * that is new to the table is built by a thread of the registry's, or by a request that is first.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/models/registry_internal.h"
#include "kernels/core/log.h"
#include "kernels/core/util.h"

/* A file that could not be read, or is too new, is not read again for every request. */
#define REST_AFTER_FAILURE_NS INT64_C(10000000000)

/* Under the lock, like the four after it. */
static bool is_being_saved(const Registry *registry, const char *owner, const char *name) {
    return registry->saving_name && strcmp(registry->saving_name, name) == 0 &&
           strcmp(registry->saving_owner, owner) == 0;
}

/* Sets each entry's `listed` to its revision in the store, and enters the names that are new. */
static Status note_revisions(Registry *registry, StoredTensor **list, int count, Error *error) {
    for (int i = 0; i < registry->count; i++)
        registry->entries[i].listed = 0;
    for (int i = 0; i < count; i++) {
        if (!saved_is_file(list[i]))
            continue;
        SavedText owner = saved_owner(list[i]);
        if (is_being_saved(registry, owner.text, saved_name(list[i])))
            continue;
        Entry *entry = registry_enter(registry, owner.text, saved_name(list[i]));
        if (!entry)
            return FAIL_NO_MEMORY(error);
        entry->listed = stored_sequence(list[i]);
    }
    for (int i = 0; i < count; i++) {
        Entry *entry = registry_find_own(registry, saved_owner(list[i]).text, saved_name(list[i]));
        if (entry && entry->listed != 0 && entry->listed < stored_sequence(list[i]))
            entry->listed = stored_sequence(list[i]);
    }
    return STATUS_OK;
}

/* `dropped` has room for every entry's model. Returns how many it has. */
static int drop_outdated(Registry *registry, Model **dropped) {
    int dropped_count = 0, kept = 0;
    for (int i = 0; i < registry->count; i++) {
        Entry entry = registry->entries[i];
        bool stays = strcmp(entry.owner, SHARED_OWNER) == 0 ||
                     is_being_saved(registry, entry.owner, entry.name) ||
                     (entry.listed != 0 && entry.listed == entry.revision);
        if (!stays) {
            dropped[dropped_count++] = entry.model;
            free(entry.reason);
            entry = (Entry){entry.owner, entry.name, .revision = entry.listed, .is_new = true};
            registry->has_new = true;
        }
        if (stays || entry.revision != 0)
            registry->entries[kept++] = entry;
        else
            registry_destroy_entry(&entry);
    }
    registry->count = kept;
    return dropped_count;
}

static Status read_shelves(Registry *registry, Model ***dropped, int *dropped_count, Error *error) {
    uint64_t changes = store_shelf_changes(registry->settings.store);
    StoredTensor **list;
    int count;
    TRY(store_list(registry->settings.store, SAVED_SHELF, &list, &count, error));
    Status status = note_revisions(registry, list, count, error);
    for (int i = 0; i < count; i++)
        stored_release(list[i]);
    free((void *)list);
    TRY(status);
    *dropped = calloc((size_t)registry->count + 1, sizeof(Model *));
    if (!*dropped)
        return FAIL_NO_MEMORY(error);
    *dropped_count = drop_outdated(registry, *dropped);
    registry->shelf_changes = changes;
    return STATUS_OK;
}

static bool is_in_step(const Registry *registry) {
    return registry->shelf_changes == store_shelf_changes(registry->settings.store);
}

Status registry_follow(Registry *registry, Error *error) {
    if (is_in_step(registry))
        return STATUS_OK;
    Model **dropped = NULL;
    int count = 0;
    pthread_mutex_lock(&registry->lock);
    Status status =
        is_in_step(registry) ? STATUS_OK : read_shelves(registry, &dropped, &count, error);
    pthread_mutex_unlock(&registry->lock);
    for (int i = 0; i < count; i++)
        model_release(dropped[i]);
    free((void *)dropped);
    return status;
}

Status registry_look(Registry *registry, Error *error) {
    store_look(registry->settings.store);
    return registry_follow(registry, error);
}

void registry_set_saving(Registry *registry, const char *owner, const char *name) {
    pthread_mutex_lock(&registry->lock);
    registry->saving_owner = owner;
    registry->saving_name = name;
    if (!name) /* another process may have changed that model meanwhile */
        registry->shelf_changes = 0;
    pthread_mutex_unlock(&registry->lock);
}

/* Under the lock. Other failures are for want of memory or of a model that it calls. */
static void note_failure(Entry *entry, const Error *failure) {
    if (entry->is_new && failure->status != STATUS_NOT_FOUND)
        log_warning("the stored model \"%s\" does not load: %s", entry->name, failure->message);
    if (entry->model || entry->retry_ns == RETRY_NEVER ||
        (failure->status != STATUS_INTERNAL && failure->status != STATUS_UNSUPPORTED))
        return;
    free(entry->reason);
    entry->reason = strdup(failure->message);
    entry->retry_ns = clock_ns() + REST_AFTER_FAILURE_NS;
}

Status registry_rebuild(Registry *registry, const char *owner, const Lineage *lineage,
                        uint64_t revision, Model **model, Error *error) {
    Model *built = NULL, *old = NULL;
    Status status = build_saved(registry, owner, lineage, &built, error);
    pthread_mutex_lock(&registry->lock);
    Entry *entry = registry_find_own(registry, owner, lineage->name);
    if (entry && entry->revision == revision) {
        if (status != STATUS_OK) {
            note_failure(entry, error);
        } else if (built->revision == revision && entry->retry_ns != RETRY_NEVER) {
            old = entry->model;
            entry->model = model_retain(built);
        }
        entry->is_new = false;
    }
    pthread_mutex_unlock(&registry->lock);
    model_release(old);
    *model = built;
    if (status != STATUS_OK)
        error_prefix(error, "model \"%.80s\": ", lineage->name);
    return status;
}

/* Copies the owner and name of a model that waits to be built. `place` is where to go on from. */
static bool find_new(Registry *registry, int *place, SavedText *owner, SavedText *name) {
    pthread_mutex_lock(&registry->lock);
    while (*place < registry->count && !registry->entries[*place].is_new)
        ++*place;
    bool found = *place < registry->count;
    if (found) {
        const Entry *entry = &registry->entries[(*place)++];
        snprintf(owner->text, sizeof owner->text, "%s", entry->owner);
        snprintf(name->text, sizeof name->text, "%s", entry->name);
    }
    pthread_mutex_unlock(&registry->lock);
    return found;
}

void registry_build_new(void *context) {
    Registry *registry = context;
    Error error;
    if (registry_follow(registry, &error) != STATUS_OK ||
        !atomic_exchange(&registry->has_new, false))
        return;
    SavedText owner, name;
    for (int place = 0; !registry->is_closing && find_new(registry, &place, &owner, &name);) {
        Model *model = NULL;
        registry_acquire(registry, owner.text, name.text, NULL, &model, &error);
        model_release(model);
    }
}
