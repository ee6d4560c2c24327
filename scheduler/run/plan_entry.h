/* All that one device keeps for one plan key: the expanded graph, and a variant for each batch size
 * that has been needed. Bucket b serves up to 2^b requests.
 *
 * The fields that change are guarded by the lock of the device's Worker. */
#pragma once

#include "kernels/core/util.h"
#include "scheduler/run/backlog.h"
#include "scheduler/run/conversion.h"
#include "scheduler/run/job_state.h"
#include "scheduler/run/variant.h"

enum { BUCKETS = 7, BATCH_MAX = 1 << (BUCKETS - 1) };

/* A smaller value between segments goes through the host, which lets both segments batch. */
#define LEAST_STAYING_BYTES MIB

/* Less urgent than any job. */
#define PRIORITY_UNAWAITED ((int64_t)INT32_MAX + 1)

typedef struct PlanEntry {
    atomic_int references;
    Text key;
    uint64_t hash;
    Target target;
    bool is_step; /* of a loop */
    Graph *expanded;
    Conversions conversions;    /* they supply its inputs past the job's own */
    const bool *kept;           /* by output: it stays on the device */
    Variant *variants[BUCKETS]; /* the first is set once the entry is built */
    int bucket_limit;           /* the buckets from this one on cannot be had */
    unsigned wanted;            /* a bit for each bucket that waits to be built */
    int demand;                 /* jobs that a missing bucket would have served, less lone ones */
    struct JobList waiting;     /* for the first variant */
    const Job *lent; /* the one of them that a planner reads with no lock held, so it must stay */

    unsigned hot; /* a bit for each bucket that waits to be tuned */
    Errand planning;
    Errand tuning;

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

/* These count only the waiting jobs that are still wanted. The priority is the most urgent one's.
 */
bool plan_entry_is_awaited(const PlanEntry *entry);
int64_t plan_entry_priority(const PlanEntry *entry);

/* These run with no lock held. Expanding comes first, and is all that needs a job. Clearing undoes
 * it, while there is no variant yet. `target` is the entry's own, or that with a tuning stream. The
 * caller publishes the variant. */
Status plan_entry_expand(PlanEntry *entry, const Job *job, const Target *target, Error *error);
void plan_entry_clear(PlanEntry *entry);
Status plan_entry_build(const PlanEntry *entry, int bucket, const Target *target, Variant **variant,
                        Error *error);

/* How many buckets are worth having, given the plan for one request. */
int plan_entry_useful_buckets(const Plan *single);
