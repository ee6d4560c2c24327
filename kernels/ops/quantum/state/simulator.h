/* The simulator: what both back ends prepare, and the order in which they launch its work. */
#pragma once

#include "kernels/core/candidate.h"
#include "kernels/ops/quantum/state/chunk.h"
#include "kernels/ops/quantum/state/schedule.h"
#include "kernels/ops/quantum/state/state_op.h"

/* What a back end brings. */
typedef struct Engine {
    Geometry forward, backward;
    int64_t threads;    /* so many keep the device busy */
    size_t chunk_bytes; /* a chunk of several rows takes no more */
    Status (*task)(const Launch *launch, const Chunk *chunk, const Task *task, Error *error);
    Status (*sweep)(const Launch *launch, const Chunk *chunk, const Sweep *sweep, Error *error);
} Engine;

/* Offsets, for a chunk of `rows`. */
typedef struct Workspace {
    int64_t rows;
    size_t state, adjoint, matrices, records, collapses, forks, slopes, sums, bytes;
    int64_t expect_slices, measure_slices, moment_slots;
} Workspace;

typedef struct Simulator {
    Engine engine;
    Chunk chunk; /* with its tables and sizes */
    int64_t all_rows;
    Text stretches, courses; /* a Course for each Stretch */
    Course backward;
    Text passes;
    Buffer *tables;
    Workspace workspace;
} Simulator;

/* For a Candidate. */
Status simulator_prepare(const Problem *problem, const Engine *engine, Kernel *kernel,
                         Error *error);
Status simulator_launch(const Kernel *kernel, const Launch *launch, Error *error);
void simulator_destroy(void *state);
bool simulator_works_in_place(const Kernel *kernel, int output, int input);

/* In workspace.c. The largest chunk within `budget`, and never less than a row. */
Workspace simulator_lay_out(const Simulator *simulator, const Node *node, size_t budget);

/* In terms.c. The groups of the observables, and then one of I and Z for each qubit. Returns how
 * many the former are. */
Status simulator_list_terms(const Node *node, int qubits, Text *terms, Text *groups, int *count,
                            Error *error);

/* Whether the state is computed in the output itself. */
static inline bool simulator_uses_output(const Simulator *simulator, const Node *node) {
    return node->outputs[CIRCUIT_STATE] && simulator->chunk.rows_per_set == 1;
}

#define SIMULATOR_CANDIDATE(name, op, kind, prepare_function)                   \
    static const Candidate name = {&(op),                                       \
                                   kind,                                        \
                                   "state_vector",                              \
                                   "tensorpost",                                \
                                   .is_watched = true,                          \
                                   .prepare = (prepare_function),               \
                                   .launch = simulator_launch,                  \
                                   .destroy = simulator_destroy,                \
                                   .works_in_place = simulator_works_in_place}; \
    CANDIDATE_REGISTER(name)
