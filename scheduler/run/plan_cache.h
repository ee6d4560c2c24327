/* One device's plans by key, bounded in number and in bytes. The caller does the locking. */
#pragma once

#include "scheduler/run/plan_entry.h"

enum { PLAN_CACHE_SLOTS = 4096 };

typedef struct PlanCache {
    PlanEntry *slots[PLAN_CACHE_SLOTS];
    struct PlanEntryList by_use; /* the last used first */
    int count;
    int count_limit;
    size_t bytes;
} PlanCache;

/* On zeroed memory. */
void plan_cache_init(PlanCache *cache, int count_limit);

/* Borrowed, and marked as just used. NULL when there is none. */
PlanEntry *plan_cache_find(PlanCache *cache, const JobState *state);

/* Takes over the caller's reference. */
void plan_cache_add(PlanCache *cache, PlanEntry *entry);

/* Hands the cache's reference to the caller. */
void plan_cache_remove(PlanCache *cache, PlanEntry *entry);

/* Counts an entry's bytes again, after it has gained a variant or a capture. */
void plan_cache_recount(PlanCache *cache, PlanEntry *entry);

/* While the cache is over a bound: removes and returns the built entry that was used longest ago.
 * The caller releases it with no lock held, since freeing a plan can wait for the device. */
PlanEntry *plan_cache_evict(PlanCache *cache);
