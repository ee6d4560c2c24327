/* Opening the registry, and all that changes it. */
#include <stdlib.h>
#include <string.h>

#include "api/models/registry_internal.h"
#include "kernels/core/log.h"

static Status check_name(const char *name, Error *error) {
    if (strlen(name) <= MODEL_MAX_NAME_BYTES && store_check_name(name, error) == STATUS_OK)
        return STATUS_OK;
    return FAIL(error, STATUS_INVALID_ARGUMENT,
                "a model's name is 1 to %d bytes of UTF-8, with no control characters",
                MODEL_MAX_NAME_BYTES);
}

/* Enters the outcome of a build, and drops the builder's reference. */
static Status enter(Registry *registry, const char *owner, const char *name, Model *model,
                    const Error *failure, Error *error) {
    Status status = registry_set(registry, owner, name, model, failure, error);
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
    return enter(registry, SHARED_OWNER, file->name, model, NULL, error);
}

/* A graph that comes before a model that it calls fails here, and is built at its first use. */
static Status open_saved(Registry *registry, const char *file_name, Error *error) {
    FileName owner;
    size_t length = strcspn(file_name, "/");
    memcpy(owner.text, file_name, length);
    owner.text[length] = '\0';
    const char *name = file_name + length + (file_name[length] == '/');
    Model *model = NULL;
    Error failure;
    Status status = build_saved(registry, owner.text, &(Lineage){name}, &model, &failure);
    if (status != STATUS_OK && status != STATUS_NOT_FOUND)
        log_warning("the stored model \"%s\" does not load: %s", name, failure.message);
    return enter(registry, owner.text, name, model, &failure, error);
}

static Status open_all(Registry *registry, Error *error) {
    const RegistrySettings *settings = &registry->settings;
    registry->op_statistics = calloc((size_t)op_count(), sizeof(Statistics));
    if (!registry->op_statistics)
        return FAIL_NO_MEMORY(error);
    if (settings->directory)
        TRY(directory_visit(settings->directory, open_shared, registry, error));
    StoredTensor **files;
    int count;
    TRY(store_list(settings->store, FILES_OWNER, &files, &count, error));
    Status status = STATUS_OK;
    for (int i = 0; i < count; i++) {
        if (status == STATUS_OK)
            status = open_saved(registry, stored_info(files[i])->name, error);
        stored_release(files[i]);
    }
    free((void *)files);
    return status;
}

Status registry_open(const RegistrySettings *settings, Registry **registry, Error *error) {
    Registry *opened = calloc(1, sizeof *opened);
    if (!opened)
        return FAIL_NO_MEMORY(error);
    opened->settings = *settings;
    pthread_mutex_init(&opened->lock, NULL);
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
    FileName name = build_file_name(owner, model->name);
    StoreItem item = {.name = name.text, .tensor = *file, .persist = true};
    TRY(calibration_delete(registry->settings.store, name.text, error));
    TRY(store_commit(registry->settings.store, FILES_OWNER, &item, 1, error));
    Status status = registry_set(registry, owner, model->name, model, NULL, error);
    if (status != STATUS_OK) /* the name is new, so no old model is lost */
        store_delete(registry->settings.store, FILES_OWNER, name.text, &(Error){0});
    return status;
}

static Status delete_model(Registry *registry, const char *owner, const char *name, Error *error) {
    const char *holder = registry_holder(registry, owner, name);
    if (!holder)
        return registry_fail_missing(registry, owner, name, error);
    if (is_shared(holder))
        return refuse_shared(name, "remove its file, and restart the server", error);
    FileName file = build_file_name(owner, name);
    TRY(calibration_delete(registry->settings.store, file.text, error));
    TRY(store_delete(registry->settings.store, FILES_OWNER, file.text, error));
    registry_remove(registry, owner, name);
    return STATUS_OK;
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
    return enter(search->registry, SHARED_OWNER, file->name, model, NULL, error);
}

/* The name is compared with those in the directory, and never becomes part of a path. */
static Status load_model(Registry *registry, const char *owner, const char *name, Error *error) {
    TRY(check_name(name, error));
    const char *holder = registry_holder(registry, owner, name);
    if (holder && !is_shared(holder)) {
        Model *model = NULL;
        TRY(build_saved(registry, owner, &(Lineage){name}, &model, error));
        return enter(registry, owner, name, model, NULL, error);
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
    Error reason;
    error_format(&reason, STATUS_UNAVAILABLE,
                 "it is unloaded; POST /v2/repository/models/{name}/load brings it back");
    return registry_set(registry, holder, name, NULL, &reason, error);
}

Status registry_put(Registry *registry, const char *owner, const char *name, const Tensor *file,
                    Model **model, Error *error) {
    TRY(check_name(name, error));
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

/* Under change_lock. */
static Status accumulate(Registry *registry, const char *owner, const Model *current,
                         Calibration *calibration, RangeMethod method, Error *error) {
    if (current->fingerprint != calibration->fingerprint)
        return FAIL(error, STATUS_UNAVAILABLE,
                    "\"%.200s\" was replaced while the samples ran; send them again",
                    current->name);
    FileName file = build_file_name(owner, current->name);
    Calibration *saved;
    TRY(calibration_read(registry->settings.store, file.text, current, &saved, error));
    calibration_settle(calibration, saved, method);
    free(saved);
    TRY(calibration_write(registry->settings.store, file.text, calibration, error));
    return load_model(registry, owner, current->name, error);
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
    Status status = change(registry, owner, name, error);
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
