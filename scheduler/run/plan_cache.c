#include "scheduler/run/plan_cache.h"

#include <string.h>

#include "kernels/core/util.h"

#define MOST_BYTES GIB

void plan_cache_init(PlanCache *cache, int count_limit) {
    TAILQ_INIT(&cache->by_use);
    cache->count_limit = count_limit;
}

static bool has_key(const PlanEntry *entry, const JobState *state) {
    return entry->hash == state->hash && entry->key.length == state->key.length &&
           memcmp(entry->key.data, state->key.data, state->key.length) == 0;
}

PlanEntry *plan_cache_find(PlanCache *cache, const JobState *state) {
    PlanEntry *entry = cache->slots[state->hash % PLAN_CACHE_SLOTS];
    while (entry && !has_key(entry, state))
        entry = entry->next_in_slot;
    if (entry && entry != TAILQ_FIRST(&cache->by_use)) {
        TAILQ_REMOVE(&cache->by_use, entry, use_link);
        TAILQ_INSERT_HEAD(&cache->by_use, entry, use_link);
    }
    return entry;
}

void plan_cache_add(PlanCache *cache, PlanEntry *entry) {
    PlanEntry **slot = &cache->slots[entry->hash % PLAN_CACHE_SLOTS];
    entry->next_in_slot = *slot;
    entry->cached = true;
    *slot = entry;
    TAILQ_INSERT_HEAD(&cache->by_use, entry, use_link);
    cache->count++;
}

void plan_cache_remove(PlanCache *cache, PlanEntry *entry) {
    PlanEntry **link = &cache->slots[entry->hash % PLAN_CACHE_SLOTS];
    while (*link != entry)
        link = &(*link)->next_in_slot;
    *link = entry->next_in_slot;
    entry->cached = false;
    TAILQ_REMOVE(&cache->by_use, entry, use_link);
    cache->count--;
    cache->bytes -= entry->bytes;
}

void plan_cache_recount(PlanCache *cache, PlanEntry *entry) {
    if (!entry->cached)
        return;
    size_t bytes = sizeof *entry + entry->key.capacity + entry->expanded->region.bytes;
    for (int bucket = 0; bucket < BUCKETS; bucket++)
        if (entry->variants[bucket])
            bytes += variant_bytes(entry->variants[bucket]);
    cache->bytes += bytes - entry->bytes;
    entry->bytes = bytes;
}

PlanEntry *plan_cache_evict(PlanCache *cache) {
    if (cache->count <= cache->count_limit && cache->bytes <= MOST_BYTES)
        return NULL;
    PlanEntry *entry = TAILQ_LAST(&cache->by_use, PlanEntryList);
    while (entry && !entry->variants[0])
        entry = TAILQ_PREV(entry, PlanEntryList, use_link);
    if (entry)
        plan_cache_remove(cache, entry);
    return entry;
}
