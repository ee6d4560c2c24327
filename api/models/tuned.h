/* Tuned weights: stored tensors named FOLDER/NAME, which stand in for an ONNX model's initialisers.
 */
#pragma once

#include "api/models/model.h"

/* One snapshot of a folder. */
typedef struct Tuned {
    const char *folder; /* without the @ */
    StoredTensor **pinned;
    int count;
} Tuned;

/* Reads a member `weights`, like "@tuned", that is to suit `model`. Whatever happens, tuned_close
 * must follow. */
Status tuned_open(Store *store, const char *owner, const json_t *weights, const Model *model,
                  Tuned *tuned, Error *error);
void tuned_close(Tuned *tuned);

/* The full name of FOLDER/<part><name>, in `region`. */
Status tuned_name(const Tuned *tuned, const char *part, const char *name, Region *region,
                  const char **full, Error *error);

/* Sets `found` to the tensor with that full name, or NULL. Refuses one of another type or shape. */
Status tuned_find(const Tuned *tuned, const char *full, const ValueType *type, StoredTensor **found,
                  Error *error);

/* The error for a folder that holds none of the model's weights. */
Status tuned_fail_empty(const Tuned *tuned, const Model *model, Error *error);

/* A copy of the model's file that has the folder's weights in place of its own. */
Status tuned_write_file(const Tuned *tuned, const Model *model, Tensor *file, Error *error);
