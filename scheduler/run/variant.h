/* A variant: a plan for one number of requests, with what running it has taught and captured. */
#pragma once

#include "scheduler/passes/plan.h"
#include "scheduler/run/bindings.h"
#include "scheduler/run/report.h"

enum { LANES_MAX = 8 };

typedef struct Variant {
    Plan *plan;
    Report report;   /* the fields that are the same for every run */
    bool is_watched; /* one of its candidates is */
    atomic_bool has_run;
    atomic_bool uncapturable;
    atomic_int captures;
    _Atomic int64_t last_run_ns;  /* wall time; 0 before the first */
    Bindings bindings[LANES_MAX]; /* by lane; for a loop's step, by a slot that the loop claims */
    /* Hashes of the steps and the inputs' types: without the sizes of their first axes, and of
     * those sizes. */
    uint64_t family, batch;
    struct Variant *replaced; /* the one before tuning, which runs and reports may still be using */

    /* Under the Worker's lock. */
    int64_t runs;
    int64_t busy_ns;
    bool tuning_asked;
    unsigned claimed_slots;
} Variant;

Status variant_create(const Graph *expanded, int requests, const bool *kept, const Target *target,
                      Variant **variant, Error *error);
void variant_destroy(Variant *variant);

/* An estimate of the memory that it holds, on the host and in the driver. */
size_t variant_bytes(const Variant *variant);
