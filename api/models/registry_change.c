/* Opening the registry, and all that changes it. */
#include <stdlib.h>
#include <string.h>

#include "api/models/registry_internal.h"
#include "kernels/core/log.h"

#define BUILDER_REST_NS INT64_C(200000000)

enum { CALIBRATION_ATTEMPTS = 32 };

static Status check_name(const char *name, Error *error) {
    if (strlen(name) <= MODEL_MAX_NAME_BYTES && store_check_name(name, error) == STATUS_OK)
        return STATUS_OK;
    return FAIL(error, STATUS_INVALID_ARGUMENT,
                "a model's name is 1 to %d bytes of UTF-8, with no control characters",
                MODEL_MAX_NAME_BYTES);
}

/* Enters a model, and drops the builder's reference. */
static Status enter(Registry *registry, const char *owner, const char *name, Model *model,
                    Error *error) {
    Status status = registry_set(registry, owner, name, model, NULL, error);
    model_release(model);
    return status;
}

static Status open_shared(const ModelFile *file, void *registry, Error *error) {
    Model *model = NULL;
    Error failure;
    if (registry_has(registry, SHARED_OWNER, file->name)) {
        log_warning("--models: skipping %s: there is a model of that name already", file->path);
        return STATUS_OK;
    }
    if (check_name(file->name, &failure) != STATUS_OK ||
        build_shared(registry, file, &model, &failure) != STATUS_OK) {
        log_warning("--models: skipping %s: %s", file->path, failure.message);
        return STATUS_OK;
    }
    log_info("--models: loaded %s", file->path);
    return enter(registry, SHARED_OWNER, file->name, model, error);
}

static Status open_all(Registry *registry, Error *error) {
    const RegistrySettings *settings = &registry->settings;
    registry->op_statistics = calloc((size_t)op_count(), sizeof(Statistics));
    if (!registry->op_statistics)
        return FAIL_NO_MEMORY(error);
    if (settings->directory)
        TRY(directory_visit(settings->directory, open_shared, registry, error));
    saved_remove_orphans(settings->store);
    TRY(registry_follow(registry, error));
    registry_build_new(registry);
    return ticker_start(BUILDER_REST_NS, registry_build_new, registry, &registry->builder, error);
}

Status registry_open(const RegistrySettings *settings, Registry **registry, Error *error) {
    Registry *opened = calloc(1, sizeof *opened);
    if (!opened)
        return FAIL_NO_MEMORY(error);
    opened->settings = *settings;
    pthread_mutex_init(&opened->lock, NULL);
    pthread_mutex_init(&opened->build_lock, NULL);
    pthread_mutex_init(&opened->change_lock, NULL);
    Status status = open_all(opened, error);
    if (status == STATUS_OK)
        *registry = opened;
    else
        registry_close(opened);
    return status;
}

static bool is_shared(const char *holder) {
    return holder && strcmp(holder, SHARED_OWNER) == 0;
}

static Status refuse_shared(const char *name, const char *advice, Error *error) {
    return FAIL(error, STATUS_FORBIDDEN,
                "\"%.200s\" comes from --models, for every key, and is read-only; %s", name,
                advice);
}

/* Under change_lock, like the three after it. */
static Status save(Registry *registry, const char *owner, Model *model, const Tensor *file,
                   Error *error) {
    registry_set_saving(registry, owner, model->name);
    Status status =
        saved_put(registry->settings.store, owner, model->name, file, &model->revision, error);
    model->file_sequence = model->revision;
    if (status == STATUS_OK) /* should this fail, the model is built again from the store */
        registry_set(registry, owner, model->name, model, NULL, &(Error){0});
    registry_set_saving(registry, NULL, NULL);
    return status;
}

static Status delete_model(Registry *registry, const char *owner, const char *name, Error *error) {
    const char *holder = registry_holder(registry, owner, name);
    if (!holder)
        return registry_fail_missing(registry, owner, name, error);
    if (is_shared(holder))
        return refuse_shared(name, "remove its file, and restart the server", error);
    Status status = saved_delete(registry->settings.store, owner, name, error);
    if (status == STATUS_NOT_FOUND)
        return registry_fail_missing(registry, owner, name, error);
    registry_follow(registry, &(Error){0}); /* frees the model now */
    return status;
}

typedef struct Search {
    Registry *registry;
    const char *name;
    bool found;
} Search;

static Status load_if_named(const ModelFile *file, void *context, Error *error) {
    Search *search = context;
    if (search->found || strcmp(file->name, search->name) != 0)
        return STATUS_OK;
    search->found = true;
    Model *model = NULL;
    TRY(build_shared(search->registry, file, &model, error));
    return enter(search->registry, SHARED_OWNER, file->name, model, error);
}

/* The name is compared with those in the directory, and never becomes part of a path. */
static Status load_model(Registry *registry, const char *owner, const char *name, Error *error) {
    TRY(check_name(name, error));
    const char *holder = registry_holder(registry, owner, name);
    if (holder && !is_shared(holder)) {
        Model *model = NULL;
        TRY(build_saved(registry, owner, &(Lineage){name}, &model, error));
        return enter(registry, owner, name, model, error);
    }
    Search search = {registry, name};
    if (registry->settings.directory)
        TRY(directory_visit(registry->settings.directory, load_if_named, &search, error));
    if (search.found)
        return STATUS_OK;
    if (holder)
        return FAIL(error, STATUS_NOT_FOUND, "the file of \"%.200s\" is gone from --models", name);
    return registry_fail_missing(registry, owner, name, error);
}

static Status unload_model(Registry *registry, const char *owner, const char *name, Error *error) {
    const char *holder = registry_holder(registry, owner, name);
    if (!holder)
        return registry_fail_missing(registry, owner, name, error);
    if (is_shared(holder) && registry->settings.has_several_owners)
        return refuse_shared(name, "one key cannot unload it for the others", error);
    const char *reason = "it is unloaded; POST /v2/repository/models/{name}/load brings it back";
    return registry_set(registry, holder, name, NULL, reason, error);
}

Status registry_put(Registry *registry, const char *owner, const char *name, const Tensor *file,
                    Model **model, Error *error) {
    TRY(check_name(name, error));
    TRY(registry_look(registry, error));
    if (is_shared(registry_holder(registry, owner, name)))
        return refuse_shared(name, "choose another name", error);
    Model *built;
    TRY(build_uploaded(registry, owner, &(Lineage){name}, file, &built, error));
    pthread_mutex_lock(&registry->change_lock);
    Status status = save(registry, owner, built, file, error);
    pthread_mutex_unlock(&registry->change_lock);
    if (status == STATUS_OK)
        *model = built;
    else
        model_release(built);
    return status;
}

static Status fail_replaced(const Model *model, Error *error) {
    return FAIL(error, STATUS_UNAVAILABLE,
                "\"%.200s\" was replaced while the samples ran; send them again", model->name);
}

/* STATUS_CONFLICT: another process was first. `calibration` changes only on success. */
static Status add_to_saved(Store *store, const char *owner, const Model *current,
                           Calibration *calibration, RangeMethod method, Error *error) {
    Saved saved;
    Status status = saved_pin(store, owner, current->name, &saved, error);
    if (status == STATUS_OK && stored_sequence(saved.file) == current->file_sequence)
        status = calibration_accumulate(store, &saved, current, calibration, method, error);
    else if (status == STATUS_OK || status == STATUS_NOT_FOUND)
        status = fail_replaced(current, error);
    saved_release(&saved);
    return status;
}

/* Under change_lock. */
static Status accumulate(Registry *registry, const char *owner, const Model *current,
                         Calibration *calibration, RangeMethod method, Error *error) {
    if (current->fingerprint != calibration->fingerprint)
        return fail_replaced(current, error);
    registry_set_saving(registry, owner, current->name);
    Status status = STATUS_CONFLICT;
    for (int i = 0; status == STATUS_CONFLICT && i < CALIBRATION_ATTEMPTS; i++)
        status = add_to_saved(registry->settings.store, owner, current, calibration, method, error);
    if (status == STATUS_OK)
        status = load_model(registry, owner, current->name, error);
    registry_set_saving(registry, NULL, NULL);
    if (status == STATUS_CONFLICT)
        return FAIL(error, STATUS_UNAVAILABLE,
                    "other replicas keep calibrating \"%.200s\"; send the samples again",
                    current->name);
    return status;
}

Status registry_calibrate(Registry *registry, const char *owner, const char *name,
                          Calibration *calibration, RangeMethod method, Model **model,
                          Error *error) {
    Model *current = NULL;
    pthread_mutex_lock(&registry->change_lock);
    Status status = registry_acquire(registry, owner, name, NULL, &current, error);
    if (status == STATUS_OK)
        status = accumulate(registry, owner, current, calibration, method, error);
    if (status == STATUS_OK)
        status = registry_acquire(registry, owner, name, NULL, model, error);
    pthread_mutex_unlock(&registry->change_lock);
    model_release(current);
    return status;
}

typedef Status (*Change)(Registry *registry, const char *owner, const char *name, Error *error);

static Status apply(Change change, Registry *registry, const char *owner, const char *name,
                    Error *error) {
    pthread_mutex_lock(&registry->change_lock);
    Status status = registry_look(registry, error);
    if (status == STATUS_OK)
        status = change(registry, owner, name, error);
    pthread_mutex_unlock(&registry->change_lock);
    return status;
}

Status registry_delete(Registry *registry, const char *owner, const char *name, Error *error) {
    return apply(delete_model, registry, owner, name, error);
}

Status registry_load(Registry *registry, const char *owner, const char *name, Error *error) {
    return apply(load_model, registry, owner, name, error);
}

Status registry_unload(Registry *registry, const char *owner, const char *name, Error *error) {
    return apply(unload_model, registry, owner, name, error);
}
