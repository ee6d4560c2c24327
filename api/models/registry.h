/* The models that the server has, by owner and name. Uploaded ones are private to their owner, and
 * their files are kept in the store, which other processes may change. Those of --models are shared
 * and read-only. Thread-safe. */
#pragma once

#include "api/models/calibration.h"

typedef struct Registry Registry;

/* The models being built, from the innermost out: each calls the one before it. */
typedef struct Lineage {
    const char *name;
    const struct Lineage *caller;
} Lineage;

typedef struct RegistrySettings {
    Store *store;
    const char *directory; /* of --models, or NULL; it outlives the registry */
    int device_count;
    bool has_several_owners;
} RegistrySettings;

/* Loads every model. One that does not load is logged, and is not ready. */
Status registry_open(const RegistrySettings *settings, Registry **registry, Error *error);

/* After every request has ended, and before the store closes. NULL is fine. */
void registry_close(Registry *registry);

/* Gives a reference to the current model. STATUS_NOT_FOUND: there is none of that name.
 * STATUS_UNAVAILABLE: it is not loaded. `callers` is NULL but while a model is being built. */
Status registry_acquire(Registry *registry, const char *owner, const char *name,
                        const Lineage *callers, Model **model, Error *error);

/* The same for a thread that must not wait. STATUS_CONFLICT: the model has to be built first. */
Status registry_acquire_built(Registry *registry, const char *owner, const char *name,
                              Model **model, Error *error);

/* Takes in what other processes have acknowledged, now rather than at the next poll. Acquiring a
 * missing name, and every change, does this itself. */
Status registry_look(Registry *registry, Error *error);

bool registry_has(Registry *registry, const char *owner, const char *name);

/* The names that the owner can use, in order, in `region`. */
Status registry_list(Registry *registry, const char *owner, Region *region, const char ***names,
                     int *count, Error *error);

/* The counters of an op that runs as a model. */
Statistics *registry_op_statistics(Registry *registry, const Op *op);

/* The rest can wait for the disk. */

/* Builds a model from an ONNX file or a JSON graph, saves the file, and
 * only then replaces the old model. Gives a reference. */
Status registry_put(Registry *registry, const char *owner, const char *name, const Tensor *file,
                    Model **model, Error *error);

Status registry_delete(Registry *registry, const char *owner, const char *name, Error *error);

/* Adds the saved calibration of an uploaded model to `calibration`, chooses its ranges and saves
 * it. Gives a reference to the model that now has them. */
Status registry_calibrate(Registry *registry, const char *owner, const char *name,
                          Calibration *calibration, RangeMethod method, Model **model,
                          Error *error);

/* Builds the model afresh from its file, which may be new in the directory. */
Status registry_load(Registry *registry, const char *owner, const char *name, Error *error);

/* Frees the model, until registry_load or a restart. */
Status registry_unload(Registry *registry, const char *owner, const char *name, Error *error);
