/* All that one device keeps for one plan key: the expanded graph, and a variant for each batch size
 * that has been needed. Bucket b serves up to 2^b requests.
 *
 * The fields that change are guarded by the lock of the device's Worker. */
#pragma once

#include "scheduler/run/job_state.h"
#include "scheduler/run/variant.h"

enum { BUCKETS = 7, BATCH_MAX = 1 << (BUCKETS - 1) };

typedef struct PlanEntry {
    atomic_int references;
    Text key;
    uint64_t hash;
    Target target;
    Graph *expanded;
    Variant *variants[BUCKETS]; /* the first is set once the entry is built */
    int bucket_limit;           /* the buckets from this one on cannot be had */
    unsigned wanted;            /* a bit for each bucket that waits to be built */
    struct JobList waiting;     /* for the first variant */

    bool planning; /* it is in the planners' queue, or in a planner's hands */
    TAILQ_ENTRY(PlanEntry) planning_link;

    bool cached;
    size_t bytes; /* as the cache last counted them */
    struct PlanEntry *next_in_slot;
    TAILQ_ENTRY(PlanEntry) use_link;
} PlanEntry;

TAILQ_HEAD(PlanEntryList, PlanEntry);

/* An entry with the job's key and nothing built. NULL when memory is short. */
PlanEntry *plan_entry_create(const Job *job, Device *device);

PlanEntry *plan_entry_retain(PlanEntry *entry);
void plan_entry_release(PlanEntry *entry); /* NULL is fine */

/* These two run with no lock held, one at a time for an entry. The caller publishes the variant. */
Status plan_entry_build_first(PlanEntry *entry, const Job *job, Variant **variant, Error *error);
Status plan_entry_build_batched(const PlanEntry *entry, int bucket, Variant **variant,
                                Error *error);

/* How many buckets are worth having, given the plan for one request. */
int plan_entry_useful_buckets(const Plan *single);
