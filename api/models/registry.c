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

/* Under the lock, like the four after it. Where the name is, or would go. */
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

static Entry *find_own(const Registry *registry, const char *owner, const char *name) {
    int place = place_of(registry, owner, name);
    bool found = place < registry->count && compare(&registry->entries[place], owner, name) == 0;
    return found ? &registry->entries[place] : NULL;
}

static Entry *find_visible(const Registry *registry, const char *owner, const char *name) {
    Entry *entry = find_own(registry, owner, name);
    return entry ? entry : find_own(registry, SHARED_OWNER, name);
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

Status registry_set(Registry *registry, const char *owner, const char *name, Model *model,
                    const Error *failure, Error *error) {
    pthread_mutex_lock(&registry->lock);
    Entry *entry = find_own(registry, owner, name);
    if (!entry)
        entry = insert(registry, owner, name);
    Model *old = entry ? entry->model : NULL;
    if (entry) {
        free(entry->reason);
        entry->model = model ? model_retain(model) : NULL;
        entry->reason = model ? NULL : strdup(failure->message);
        entry->retries =
            !model && strcmp(owner, SHARED_OWNER) != 0 && failure->status == STATUS_NOT_FOUND;
        registry->changes++;
    }
    pthread_mutex_unlock(&registry->lock);
    model_release(old);
    return entry ? STATUS_OK : FAIL_NO_MEMORY(error);
}

static void destroy_entry(Entry *entry) {
    model_release(entry->model);
    free(entry->owner);
    free(entry->name);
    free(entry->reason);
}

void registry_remove(Registry *registry, const char *owner, const char *name) {
    pthread_mutex_lock(&registry->lock);
    Entry *entry = find_own(registry, owner, name);
    Entry old = entry ? *entry : (Entry){0};
    if (entry) {
        const Entry *last = &registry->entries[--registry->count];
        memmove(entry, entry + 1, (size_t)(last - entry) * sizeof *entry);
        registry->changes++;
    }
    pthread_mutex_unlock(&registry->lock);
    destroy_entry(&old);
}

void registry_close(Registry *registry) {
    if (!registry)
        return;
    for (int i = 0; i < registry->count; i++)
        destroy_entry(&registry->entries[i]);
    pthread_mutex_destroy(&registry->lock);
    pthread_mutex_destroy(&registry->change_lock);
    free(registry->entries);
    free(registry->op_statistics);
    free(registry);
}

const char *registry_holder(Registry *registry, const char *owner, const char *name) {
    pthread_mutex_lock(&registry->lock);
    const char *holder = find_own(registry, owner, name) ? owner : NULL;
    if (!holder && find_own(registry, SHARED_OWNER, name))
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
    return STATUS_NOT_FOUND;
}

/* Builds a stored graph again, around the current versions of the models that it calls. */
static Status rebuild(Registry *registry, const char *owner, const Lineage *lineage,
                      uint64_t changes, Model **model, Error *error) {
    if (build_saved(registry, owner, lineage, model, error) != STATUS_OK) {
        error_prefix(error, "model \"%.80s\": ", lineage->name);
        return error->status;
    }
    Model *old = NULL;
    pthread_mutex_lock(&registry->lock);
    Entry *entry = find_own(registry, owner, lineage->name);
    if (entry && registry->changes == changes) { /* else this may be out of date already */
        old = entry->model;
        entry->model = model_retain(*model);
    }
    pthread_mutex_unlock(&registry->lock);
    model_release(old);
    return STATUS_OK;
}

static Status find_current(Registry *registry, const char *owner, const Lineage *lineage,
                           Model **model, Error *error) {
    Status status = STATUS_OK;
    *model = NULL;
    pthread_mutex_lock(&registry->lock);
    uint64_t changes = registry->changes;
    const Entry *entry = find_visible(registry, owner, lineage->name);
    if (entry && entry->model && is_fresh(registry, owner, entry->model))
        *model = model_retain(entry->model);
    else if (entry && !entry->model && !entry->retries)
        status = FAIL(error, STATUS_UNAVAILABLE, "the model \"%.80s\" is not ready: %s",
                      entry->name, entry->reason ? entry->reason : "it did not load");
    pthread_mutex_unlock(&registry->lock);
    if (!entry)
        return registry_fail_missing(registry, owner, lineage->name, error);
    if (*model || status != STATUS_OK)
        return status;
    return rebuild(registry, owner, lineage, changes, model, error);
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
    Model *found;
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
