#include "api/models/saved.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FILE_LEAD "file/"
#define CALIBRATION_LEAD "calibration/"

typedef struct Names {
    SavedText shelf, file, calibration;
} Names;

static Names names_of(const char *owner, const char *name) {
    Names names;
    snprintf(names.shelf.text, sizeof names.shelf, "%.64s" SAVED_SHELF, owner);
    snprintf(names.file.text, sizeof names.file, FILE_LEAD "%.1000s", name);
    snprintf(names.calibration.text, sizeof names.calibration, CALIBRATION_LEAD "%.1000s", name);
    return names;
}

/* NULL when there is none. */
static StoredTensor *pin_one(Store *store, const Names *names, const char *name) {
    StoredTensor *stored = NULL;
    store_pin(store, names->shelf.text, &name, 1, &stored, &(Error){0});
    return stored;
}

static bool has_file(Store *store, const Names *names) {
    StoredTensor *file = pin_one(store, names, names->file.text);
    stored_release(file);
    return file != NULL;
}

static bool pin_both(Store *store, const Names *names, Saved *saved) {
    const char *both[] = {names->file.text, names->calibration.text};
    StoredTensor *pinned[2] = {0};
    Status status = store_pin(store, names->shelf.text, both, 2, pinned, &(Error){0});
    *saved = (Saved){pinned[0], pinned[1]};
    return status == STATUS_OK;
}

Status saved_pin(Store *store, const char *owner, const char *name, Saved *saved, Error *error) {
    Names names = names_of(owner, name);
    if (pin_both(store, &names, saved))
        return STATUS_OK;
    if (!has_file(store, &names))
        return FAIL(error, STATUS_NOT_FOUND, "there is no such model");
    if (pin_both(store, &names, saved)) /* it was PUT meanwhile */
        return STATUS_OK;
    error_format(error, STATUS_INTERNAL, "its calibration is lost; PUT the model again");
    store_mention_damage(store, error);
    return STATUS_INTERNAL;
}

void saved_release(Saved *saved) {
    stored_release(saved->file);
    stored_release(saved->calibration);
    *saved = (Saved){0};
}

Status saved_put(Store *store, const char *owner, const char *name, const Tensor *file,
                 uint64_t *revision, Error *error) {
    Names names = names_of(owner, name);
    StoreItem items[] = {
        {.name = names.file.text, .tensor = *file, .persist = true},
        {.name = names.calibration.text, .tensor = {DTYPE_UINT8, SHAPE(0)}, .persist = true},
    };
    return store_commit_if(store, NULL, names.shelf.text, items, 2, revision, error);
}

Status saved_put_calibration(Store *store, const Saved *saved, const Tensor *calibration,
                             Error *error) {
    const StoredTensor *old = saved->calibration;
    StoreItem item = {.name = stored_info(old)->name, .tensor = *calibration, .persist = true};
    return store_commit_if(store, old, stored_owner(old), &item, 1, &(uint64_t){0}, error);
}

/* A PUT that comes meanwhile replaces the pinned calibration, and so keeps its own. */
static void remove_if_orphan(Store *store, const Names *names) {
    StoredTensor *calibration = pin_one(store, names, names->calibration.text);
    if (calibration && !has_file(store, names))
        store_delete_version(store, calibration, &(Error){0});
    stored_release(calibration);
    store_sweep(store);
}

Status saved_delete(Store *store, const char *owner, const char *name, Error *error) {
    Names names = names_of(owner, name);
    TRY(store_delete(store, names.shelf.text, names.file.text, error));
    remove_if_orphan(store, &names);
    return STATUS_OK;
}

void saved_remove_orphans(Store *store) {
    StoredTensor **list;
    int count;
    if (store_list(store, SAVED_SHELF, &list, &count, &(Error){0}) != STATUS_OK)
        return;
    for (int i = 0; i < count; i++) {
        if (!saved_is_file(list[i])) {
            Names names = names_of(saved_owner(list[i]).text, saved_name(list[i]));
            remove_if_orphan(store, &names);
        }
        stored_release(list[i]);
    }
    free((void *)list);
}

SavedText saved_owner(const StoredTensor *stored) {
    SavedText owner;
    const char *shelf = stored_owner(stored);
    snprintf(owner.text, sizeof owner.text, "%.*s", (int)strcspn(shelf, "."), shelf);
    return owner;
}

const char *saved_name(const StoredTensor *stored) {
    const char *slash = strchr(stored_info(stored)->name, '/');
    return slash ? slash + 1 : "";
}

bool saved_is_file(const StoredTensor *stored) {
    return strncmp(stored_info(stored)->name, FILE_LEAD, strlen(FILE_LEAD)) == 0;
}
