/* How the store keeps an uploaded model: as "file/NAME" and "calibration/NAME" on a shelf of its
 * owner. A PUT commits both, the second empty, so no calibration outlives its file's replacement.
 */
#pragma once

#include "scheduler/run/store/shared.h"

/* The digit is the version of this arrangement. */
#define SAVED_SHELF ".models1"

enum { MODEL_MAX_NAME_BYTES = 512 };

typedef struct SavedText {
    char text[STORE_MAX_NAME_BYTES + 1];
} SavedText;

/* Pins, from one snapshot. */
typedef struct Saved {
    StoredTensor *file;
    StoredTensor *calibration;
} Saved;

/* STATUS_NOT_FOUND, with a message that is not for users, when there is no such model. */
Status saved_pin(Store *store, const char *owner, const char *name, Saved *saved, Error *error);
void saved_release(Saved *saved);

/* A revision is the sequence of the last commit to a model's file or calibration. */
Status saved_put(Store *store, const char *owner, const char *name, const Tensor *file,
                 uint64_t *revision, Error *error);

/* STATUS_CONFLICT if the model has changed since it was pinned. */
Status saved_put_calibration(Store *store, const Saved *saved, const Tensor *calibration,
                             Error *error);

Status saved_delete(Store *store, const char *owner, const char *name, Error *error);

/* Deletes the calibrations that a crash has left without a file. */
void saved_remove_orphans(Store *store);

/* Of a version on the shelf. */
SavedText saved_owner(const StoredTensor *stored);
const char *saved_name(const StoredTensor *stored);
bool saved_is_file(const StoredTensor *stored);
