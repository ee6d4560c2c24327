/* The registry's table, and finding models in it. */
#include <stdlib.h>
#include <string.h>

#include "api/models/registry_internal.h"
#include "kernels/core/names.h"
#include "kernels/core/util.h"

enum { SUGGEST_AMONG = 1024, SUGGEST_UP_TO_BYTES = 128, SUGGEST_WITHIN_EDITS = 3 };

static int compare(const Entry *entry, const char *owner, const char *name) {
    int order = strcmp(entry->owner, owner);
    return order ? order : strcmp(entry->name, name);
}

/* Under the lock, like the five after it. Where the name is, or would go. */
static int place_of(const Registry *registry, const char *owner, const char *name) {
    int low = 0;
    for (int high = registry->count; low < high;) {
        int middle = low + (high - low) / 2;
        if (compare(&registry->entries[middle], owner, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

Entry *registry_find_own(const Registry *registry, const char *owner, const char *name) {
    int place = place_of(registry, owner, name);
    bool found = place < registry->count && compare(&registry->entries[place], owner, name) == 0;
    return found ? &registry->entries[place] : NULL;
}

static Entry *find_visible(const Registry *registry, const char *owner, const char *name) {
    Entry *entry = registry_find_own(registry, owner, name);
    return entry ? entry : registry_find_own(registry, SHARED_OWNER, name);
}

/* Whether the models that it has taken in are still the current ones. */
static bool is_fresh(const Registry *registry, const char *owner, const Model *model) {
    for (const ModelCall *call = model->calls; call; call = call->next) {
        const Entry *entry = find_visible(registry, owner, call->model->name);
        if (!entry || entry->model != call->model || !is_fresh(registry, owner, call->model))
            return false;
    }
    return true;
}

static Entry *insert(Registry *registry, const char *owner, const char *name) {
    if (registry->count == registry->capacity) {
        int capacity = 2 * registry->capacity + 8;
        Entry *entries = realloc(registry->entries, (size_t)capacity * sizeof *entries);
        if (!entries)
            return NULL;
        registry->entries = entries;
        registry->capacity = capacity;
    }
    Entry entry = {strdup(owner), strdup(name)};
    if (!entry.owner || !entry.name) {
        free(entry.owner);
        free(entry.name);
        return NULL;
    }
    int place = place_of(registry, owner, name);
    Entry *at = &registry->entries[place];
    memmove(at + 1, at, (size_t)(registry->count++ - place) * sizeof *at);
    *at = entry;
    return at;
}

Entry *registry_enter(Registry *registry, const char *owner, const char *name) {
    Entry *entry = registry_find_own(registry, owner, name);
    return entry ? entry : insert(registry, owner, name);
}

Status registry_set(Registry *registry, const char *owner, const char *name, Model *model,
                    const char *reason, Error *error) {
    pthread_mutex_lock(&registry->lock);
    Entry *entry = registry_enter(registry, owner, name);
    Model *old = entry ? entry->model : NULL;
    if (entry) {
        free(entry->reason);
        entry->model = model ? model_retain(model) : NULL;
        entry->reason = model ? NULL : strdup(reason);
        entry->retry_ns = model ? 0 : RETRY_NEVER;
        entry->revision = model ? model->revision : entry->revision;
        entry->is_new = false;
        registry->shelf_changes = 0; /* another process may have changed that model meanwhile */
    }
    pthread_mutex_unlock(&registry->lock);
    model_release(old);
    return entry ? STATUS_OK : FAIL_NO_MEMORY(error);
}

void registry_destroy_entry(Entry *entry) {
    model_release(entry->model);
    free(entry->owner);
    free(entry->name);
    free(entry->reason);
}

void registry_close(Registry *registry) {
    if (!registry)
        return;
    registry->is_closing = true;
    ticker_stop(registry->builder);
    for (int i = 0; i < registry->count; i++)
        registry_destroy_entry(&registry->entries[i]);
    pthread_mutex_destroy(&registry->lock);
    pthread_mutex_destroy(&registry->build_lock);
    pthread_mutex_destroy(&registry->change_lock);
    free(registry->entries);
    free(registry->op_statistics);
    free(registry);
}

const char *registry_holder(Registry *registry, const char *owner, const char *name) {
    pthread_mutex_lock(&registry->lock);
    const char *holder = registry_find_own(registry, owner, name) ? owner : NULL;
    if (!holder && registry_find_own(registry, SHARED_OWNER, name))
        holder = SHARED_OWNER;
    pthread_mutex_unlock(&registry->lock);
    return holder;
}

bool registry_has(Registry *registry, const char *owner, const char *name) {
    return registry_holder(registry, owner, name) != NULL;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

Status registry_list(Registry *registry, const char *owner, Region *region, const char ***names,
                     int *count, Error *error) {
    *count = 0;
    TRY(registry_look(registry, error));
    pthread_mutex_lock(&registry->lock);
    const char **list = REGION_NEW(region, const char *, (size_t)registry->count);
    for (int i = 0; list && i < registry->count; i++) {
        const Entry *entry = &registry->entries[i];
        if (find_visible(registry, owner, entry->name) != entry)
            continue;
        list[*count] = region_string(region, entry->name);
        if (!list[(*count)++])
            list = NULL;
    }
    pthread_mutex_unlock(&registry->lock);
    if (!list)
        return FAIL_NO_MEMORY(error);
    qsort((void *)list, (size_t)*count, sizeof *list, compare_names);
    *names = list;
    return STATUS_OK;
}

Status registry_fail_missing(Registry *registry, const char *owner, const char *name,
                             Error *error) {
    NameSearch search = {.typed = name};
    pthread_mutex_lock(&registry->lock);
    bool suggests = registry->count <= SUGGEST_AMONG && strlen(name) <= SUGGEST_UP_TO_BYTES;
    for (int i = 0; suggests && i < registry->count; i++) {
        const Entry *entry = &registry->entries[i];
        if (find_visible(registry, owner, entry->name) == entry)
            names_offer(&search, entry->name);
    }
    if (search.nearest && search.distance <= SUGGEST_WITHIN_EDITS)
        error_format(error, STATUS_NOT_FOUND, "there is no model \"%s\"; the nearest is \"%s\"",
                     name, search.nearest);
    else
        error_format(error, STATUS_NOT_FOUND,
                     "there is no model \"%.200s\"; PUT /v1/models/{name} stores one, and GET "
                     "/v1/models lists them",
                     name);
    pthread_mutex_unlock(&registry->lock);
    store_mention_damage(registry->settings.store, error);
    return STATUS_NOT_FOUND;
}

/* What the table has for a name. */
typedef struct Lookup {
    bool exists;
    Model *model; /* a reference; NULL when it must be built */
    uint64_t revision;
} Lookup;

static Status look_up(Registry *registry, const char *owner, const char *name, Lookup *lookup,
                      Error *error) {
    TRY(registry_follow(registry, error));
    Status status = STATUS_OK;
    pthread_mutex_lock(&registry->lock);
    const Entry *entry = find_visible(registry, owner, name);
    *lookup = (Lookup){entry != NULL, NULL, entry ? entry->revision : 0};
    if (entry && entry->model && is_fresh(registry, owner, entry->model))
        lookup->model = model_retain(entry->model);
    else if (entry && !entry->model && clock_ns() < entry->retry_ns)
        status = FAIL(error, STATUS_UNAVAILABLE, "the model \"%.80s\" is not ready: %s",
                      entry->name, entry->reason ? entry->reason : "it did not load");
    pthread_mutex_unlock(&registry->lock);
    return status;
}

/* Each request for an op at /v2 first misses a model of its name, and must not read the disk. */
static bool serves_as_op(Registry *registry, const char *name) {
    const Op *op;
    int spatial_rank;
    Error error;
    return op_find(name, &op, &spatial_rank, &error) == STATUS_OK &&
           registry_op_statistics(registry, op)->successes > 0;
}

static Status find_or_build(Registry *registry, const char *owner, const Lineage *lineage,
                            Model **model, Error *error) {
    Lookup lookup;
    TRY(look_up(registry, owner, lineage->name, &lookup, error));
    if (!lookup.exists)
        return registry_fail_missing(registry, owner, lineage->name, error);
    *model = lookup.model;
    return *model ? STATUS_OK
                  : registry_rebuild(registry, owner, lineage, lookup.revision, model, error);
}

Status registry_acquire_built(Registry *registry, const char *owner, const char *name,
                              Model **model, Error *error) {
    Lookup lookup;
    TRY(look_up(registry, owner, name, &lookup, error));
    if (!lookup.exists && !serves_as_op(registry, name)) {
        store_look(registry->settings.store);
        TRY(look_up(registry, owner, name, &lookup, error));
    }
    if (!lookup.exists)
        return registry_fail_missing(registry, owner, name, error);
    if (!lookup.model)
        return FAIL(error, STATUS_CONFLICT, "the model \"%.80s\" is not built yet", name);
    *model = lookup.model;
    return STATUS_OK;
}

static Status find_current(Registry *registry, const char *owner, const Lineage *lineage,
                           Model **model, Error *error) {
    Status status = registry_acquire_built(registry, owner, lineage->name, model, error);
    if (status != STATUS_CONFLICT)
        return status;
    if (lineage->caller) /* the outermost build may have the lock */
        return find_or_build(registry, owner, lineage, model, error);
    pthread_mutex_lock(&registry->build_lock);
    status = find_or_build(registry, owner, lineage, model, error);
    pthread_mutex_unlock(&registry->build_lock);
    return status;
}

static bool is_or_calls(const Model *model, const char *name) {
    for (const ModelCall *call = model->calls; call; call = call->next)
        if (is_or_calls(call->model, name))
            return true;
    return strcmp(model->name, name) == 0;
}

/* `model` is NULL while only its name is known. */
static Status check_callers(const Lineage *callers, const char *name, const Model *model,
                            Error *error) {
    int depth = model ? model->depth : 0;
    for (; callers; callers = callers->caller, depth++)
        if (model ? is_or_calls(model, callers->name) : strcmp(name, callers->name) == 0)
            return FAIL(error, STATUS_INVALID_ARGUMENT,
                        "calling \"%.80s\" leads back to \"%.80s\", a cycle; no model may call "
                        "itself",
                        name, callers->name);
    if (depth > MODEL_MAX_DEPTH)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "with \"%.80s\", models call models %d deep; the most is %d", name, depth,
                    MODEL_MAX_DEPTH);
    return STATUS_OK;
}

Status registry_acquire(Registry *registry, const char *owner, const char *name,
                        const Lineage *callers, Model **model, Error *error) {
    TRY(check_callers(callers, name, NULL, error));
    Model *found = NULL;
    TRY(find_current(registry, owner, &(Lineage){name, callers}, &found, error));
    Status status = check_callers(callers, name, found, error);
    if (status == STATUS_OK)
        *model = found;
    else
        model_release(found);
    return status;
}

Statistics *registry_op_statistics(Registry *registry, const Op *op) {
    int index = 0;
    while (op_at(index) != op)
        index++;
    return &registry->op_statistics[index];
}
