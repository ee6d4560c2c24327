/* What the registry's files share.
 *
 *   registry.c         the table, and finding models in it
 *   registry_change.c  opening, and all that writes
 *   build.c            a file becomes a model
 *   directory.c        finding and reading the files of --models
 *
 * `change_lock` is taken before `lock`. Nothing slow happens under `lock`. */
#pragma once

#include <limits.h>

#include "api/models/registry.h"

/* In the store, the file of a model is the tensor "OWNER/NAME" of this owner. The digit is the
 * version of that arrangement. */
#define FILES_OWNER "models1"
#define SHARED_OWNER ""

enum { MODEL_MAX_NAME_BYTES = 512 };

typedef struct FileName {
    char text[STORE_MAX_NAME_BYTES + 1];
} FileName;

typedef struct Entry {
    char *owner;
    char *name;
    Model *model; /* NULL when it is not loaded */
    char *reason; /* why not; may be NULL */
    bool retries; /* it failed for want of a model that it calls, which may yet come */
} Entry;

struct Registry {
    RegistrySettings settings;
    pthread_mutex_t change_lock; /* keeps the table in step with the disk */
    pthread_mutex_t lock;
    Entry *entries; /* in order of owner, then name */
    int count;
    int capacity;
    uint64_t changes;
    Statistics *op_statistics;
};

/* registry.c */

/* Enters the name if it is new, which fails only for want of memory. Takes a reference to `model`;
 * if that is NULL, `failure` says why. */
Status registry_set(Registry *registry, const char *owner, const char *name, Model *model,
                    const Error *failure, Error *error);
void registry_remove(Registry *registry, const char *owner, const char *name);

/* Whose model the name means to `owner`: that owner's, SHARED_OWNER's, or NULL for nobody's. */
const char *registry_holder(Registry *registry, const char *owner, const char *name);
Status registry_fail_missing(Registry *registry, const char *owner, const char *name, Error *error);

/* build.c */

FileName build_file_name(const char *owner, const char *name);

/* Each gives a new model, named by `lineage`. */
Status build_uploaded(Registry *registry, const char *owner, const Lineage *lineage,
                      const Tensor *file, Model **model, Error *error);
Status build_saved(Registry *registry, const char *owner, const Lineage *lineage, Model **model,
                   Error *error);

/* directory.c */

typedef struct ModelFile {
    const char *name;
    int64_t version;
    char folder[PATH_MAX];
    char path[PATH_MAX];
} ModelFile;

typedef Status (*ModelFileVisitor)(const ModelFile *file, void *context, Error *error);

Status directory_visit(const char *directory, ModelFileVisitor visitor, void *context,
                       Error *error);
Status directory_read(const char *path, Tensor *bytes, Error *error);

/* build.c again. */
Status build_shared(Registry *registry, const ModelFile *file, Model **model, Error *error);
