/* A job: one request to run a graph, and its outcome. Its creator fills it and hands it to the
 * scheduler, then leaves it alone, job_cancel aside, until it is done. */
#pragma once

#include <stdatomic.h>

#include "kernels/core/draws.h"
#include "kernels/core/graph.h"
#include "kernels/core/tensor.h"
#include "scheduler/run/devices.h"
#include "scheduler/run/repeat.h"
#include "scheduler/run/report.h"
#include "scheduler/run/store/store.h"

typedef enum ReportLevel { REPORT_SUMMARY, REPORT_STEPS, REPORT_PROFILE, REPORT_NONE } ReportLevel;

enum { PRIORITY_DEFAULT = 100, DEVICE_ANY = -1 };

typedef struct Parameters {
    PlanOptions plan;
    bool cuda_graph;
    bool batching;
    ReportLevel report;
    int priority;        /* 1 is the most urgent */
    int device;          /* an index among the scheduler's devices, or DEVICE_ANY */
    int64_t deadline_ns; /* on clock_ns(); 0 for none */
    /* With two or more, the job is split over these devices, of which `device` is the first. */
    int device_count;
    uint8_t devices[DEVICES_MAX];
} Parameters;

/* Where a job ran, for the report. */
typedef struct Placement {
    int count; /* 0 where the scheduler has only one device */
    uint8_t devices[DEVICES_MAX];
    /* With two or more: */
    const char *input; /* whose rows they shared; may be NULL */
    int64_t rows;      /* 0 if they shared only the trees of a forest */
    int64_t sums;      /* tensors that were summed over them */
    int64_t sum_ns;
    const char *summed_by; /* NULL if there were none */
} Placement;

/* The job owns these references. The graph's input has the same type and shape. */
typedef struct JobInput {
    Tensor tensor;        /* of a VALUE_REQUEST */
    StoredTensor *stored; /* of a VALUE_STORED */
} JobInput;

typedef struct JobOutput {
    const char *store; /* keep the result under this name; NULL returns it */
    bool persist;
    double ttl_s;  /* 0 for no end */
    bool may_stay; /* for the driver: if it is large, `tensor` is the device's memory */
    Tensor tensor; /* set on success; a stored result has only its type and shape */
} JobOutput;

/* What the scheduler would otherwise work out from a graph's nodes for each job. */
typedef struct SharedGraph {
    Text identity;        /* stands for the nodes, and the inputs' types, in the plan's key */
    bool is_models;       /* else the identity is plan_key_add_graph's, as for a job's own graph */
    const bool *deciding; /* by value, from pass_mark_deciding */
    bool needs_cutting;
} SharedGraph;

typedef struct Job Job;

struct Job {
    Graph *graph;       /* owned; its region also serves for the arrays and strings below */
    JobInput *inputs;   /* one for each of the graph's inputs */
    JobOutput *outputs; /* one for each of its outputs */
    /* Of a request whose connection awaits the job, else NULL. Inputs may lie in it. Borrowed. */
    const Buffer *body;
    Parameters parameters;
    Repeat *repeat; /* NULL to run the graph once */
    Draws draws;
    const char *owner; /* whose stored names it uses */
    uint64_t client;   /* tells connections apart; 0 when unknown */
    bool names_nodes;  /* errors name "nodes[i]" even when the graph has only one */
    bool is_segment;   /* the driver made it, and does not cut it again */
    /* Such a segment that is a loop's whole step. It is planned but not run: see JobState.lease.
     * Its outputs stay on the device, and so do its VALUE_STORED inputs that have no `stored`. */
    bool is_step;
    /* Such a segment of a split job. Outputs that may stay on the device do, whatever their size.
     */
    bool is_shard;

    /* Tells apart the models whose nodes the graph holds, since a subgraph is known only by its
     * address, which a later model may have too. Owned. */
    Text models;
    /* Set when the graph's values and nodes are shared with other jobs, and must not change. */
    const SharedGraph *shared;

    void (*done)(Job *job); /* called once, on any thread, after scheduler_submit */
    void *context;          /* for `done` */

    Status status;
    Error error;
    Report report;
    Placement placement;

    atomic_bool has_started;
    atomic_bool cancelled;
    _Atomic double progress; /* from 0 to 1, for any thread to read */
    struct JobState *state;  /* the scheduler's */
};

/* A job with an empty graph, default parameters and STORE_DEFAULT_OWNER; NULL without memory. */
Job *job_create(void);

/* Allocates `inputs` and `outputs`, once the graph has all of its own. */
Status job_allocate_ports(Job *job, Error *error);

/* The inputs' part of that, for a caller who needs them before the outputs are chosen. */
Status job_allocate_inputs(Job *job, Error *error);

/* Sets all but the identity and its kind, in the graph's region. */
Status job_study_graph(Graph *graph, SharedGraph *facts, Error *error);

/* Progress never goes back, so the first of several procedures in a job sets its pace. */
void job_note_progress(Job *job, double progress);

/* Asks that the job be dropped, or stopped where it can be. From any thread; `done` still comes. */
void job_cancel(Job *job);

/* Before the scheduler is destroyed. NULL is fine. */
void job_destroy(Job *job);
