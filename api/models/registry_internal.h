/* What the registry's files share.
 *
 *   registry.c         the table, and finding models in it
 *   registry_change.c  opening, and all that writes
 *   registry_follow.c  keeping in step with the store
 *   saved.c            how the store keeps a model
 *   build.c            a file becomes a model
 *   directory.c        finding and reading the files of --models
 *
 * The order of the locks is `change_lock`, `build_lock`, `lock`. Nothing slow happens under `lock`.
 */
#pragma once

#include <limits.h>

#include "api/models/registry.h"
#include "api/models/saved.h"
#include "kernels/core/ticker.h"

#define SHARED_OWNER ""
#define RETRY_NEVER INT64_MAX

typedef struct Entry {
    char *owner;
    char *name;
    Model *model;      /* NULL when it is not loaded */
    char *reason;      /* why not; may be NULL */
    int64_t retry_ns;  /* when a request may next try to build it */
    uint64_t revision; /* in the store; 0 for one of --models */
    uint64_t listed;   /* the same, as last listed */
    bool is_new;       /* nobody has tried to build this revision */
} Entry;

struct Registry {
    RegistrySettings settings;
    pthread_mutex_t change_lock; /* this process makes one change at a time */
    pthread_mutex_t build_lock;  /* so that the requests that wait for a model build it once */
    pthread_mutex_t lock;
    Entry *entries; /* in order of owner, then name */
    int count;
    int capacity;
    atomic_uint_fast64_t shelf_changes; /* the store's, when the table was last in step with it */
    const char *saving_owner, *saving_name;
    atomic_bool has_new;
    atomic_bool is_closing;
    Ticker *builder;
    Statistics *op_statistics;
};

/* registry_follow.c */

/* Brings the table in step with this process's store. */
Status registry_follow(Registry *registry, Error *error);

/* Under change_lock. Until it is called with NULL, registry_follow leaves that name alone, so that
 * the old model serves until the new one is set. */
void registry_set_saving(Registry *registry, const char *owner, const char *name);

/* Builds a saved model, around the current versions of those that it calls. The outcome is entered
 * if the entry is still at that revision. */
Status registry_rebuild(Registry *registry, const char *owner, const Lineage *lineage,
                        uint64_t revision, Model **model, Error *error);

/* Follows, and builds the models that are new. `context` is the registry. */
void registry_build_new(void *context);

/* registry.c */

/* These two under the lock. The second enters a name that is new, and is NULL without memory. */
Entry *registry_find_own(const Registry *registry, const char *owner, const char *name);
Entry *registry_enter(Registry *registry, const char *owner, const char *name);
void registry_destroy_entry(Entry *entry);

/* Enters the name if it is new, which fails only for want of memory. Takes a reference to `model`;
 * if that is NULL, the name is unloaded, and `reason` says so. */
Status registry_set(Registry *registry, const char *owner, const char *name, Model *model,
                    const char *reason, Error *error);

/* Whose model the name means to `owner`: that owner's, SHARED_OWNER's, or NULL for nobody's. */
const char *registry_holder(Registry *registry, const char *owner, const char *name);
Status registry_fail_missing(Registry *registry, const char *owner, const char *name, Error *error);

/* build.c */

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
