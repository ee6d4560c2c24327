/* A plan: prepared steps and memory offsets for concrete shapes on one device. It holds no address
 * of a request's or a stored tensor, so any lane can run it, several at once. */
#pragma once

#include "kernels/core/candidate.h"
#include "scheduler/passes/passes.h"
#include "scheduler/passes/tuning.h"

typedef enum Space {
    SPACE_NONE, /* no step touches it */
    SPACE_ARENA,
    SPACE_EXTERNAL, /* a stored input, or an output that stays on the device */
    SPACE_CONSTANT,
} Space;

typedef struct Place {
    Space space;
    size_t offset; /* for SPACE_EXTERNAL, an index into PlanMemory.externals */
} Place;

typedef struct Step {
    Kernel kernel;
    bool borrows; /* the kernel's state is an earlier step's */
    size_t workspace_offset;
    int measurement_count; /* 0 unless the autotuner chose the kernel */
    const Measurement *measurements;
} Step;

/* A run of the arena that crosses to or from the host in one copy. */
typedef struct Span {
    size_t offset;
    size_t bytes;
} Span;

typedef struct Plan {
    Graph *graph; /* its region holds the arrays below */
    Device *device;
    int requests; /* above 1, request inputs and all outputs have a leading axis of this size */
    int step_count;
    Step *steps;
    bool tunable;  /* measuring might change a step's kernel */
    Place *places; /* by value id */
    size_t arena_bytes;
    size_t live_bytes; /* the most of it that is in use at once */
    Span inputs;
    Span outputs;
    bool draws; /* a step is OP_RANDOM, and so the span of the inputs starts with room for Draws */
    int external_count;
    size_t constant_bytes;
    Buffer *constants;

    pthread_mutex_t launch_lock; /* a library's prepared state may not be launched by two threads */
    void **addresses;            /* scratch, under that lock */
} Plan;

/* Where one run of a plan has its memory. */
typedef struct PlanMemory {
    char *arena;
    void **externals;
    Fault *fault;
    const Draws *draws;
} PlanMemory;

/* Batches, fuses, prepares and lays out an expanded graph. kept[i] says that output i stays on the
 * device; `kept` may be NULL. */
Status plan_create(const Graph *expanded, int requests, const bool *kept, const Target *target,
                   Plan **plan, Error *error);
void plan_destroy(Plan *plan);

/* For plan_create: sets the places and sizes, once the steps are prepared. */
Status plan_lay_out(Plan *plan, const bool *kept, Error *error);

void *plan_address(const Plan *plan, const Value *value, const PlanMemory *memory);

/* The value's index among the externals; -1 when it has none, or is NULL. */
int plan_external(const Plan *plan, const Value *value);

/* Enqueues steps [first, end). */
Status plan_launch(Plan *plan, int first, int end, Stream *stream, const PlanMemory *memory,
                   Error *error);

/* Enqueues every step, outside a capture. With `step_ns` it waits for each, using the marks
 * PLAN_FIRST_MARK and the next, and adds the step's time to its entry. */
enum { PLAN_FIRST_MARK = STREAM_MARKS - 3 };
Status plan_launch_uncaptured(Plan *plan, Stream *stream, const PlanMemory *memory,
                              int64_t *step_ns, Error *error);

/* After the steps have run: the error for a Fault that one of them raised, if any. */
Status plan_check_fault(const Plan *plan, const Fault *fault, Error *error);
