/* From a list of gates to passes, stages and fused gates (tables.h). */
#pragma once

#include "kernels/ops/quantum/state/grouping.h"

/* What a back end's pass can hold, in qubits. */
typedef struct Geometry {
    int tile;
    int least_tile; /* a smaller state is padded to this with qubits that stay zero */
    int stage;      /* 0 where a pass is not staged */
    int line;       /* the lowest so many, which span LINE_BYTES, are in every tile */
} Geometry;

/* Lists of the types in tables.h. Start from {0}. */
typedef struct Schedule {
    Text passes, stages, gates, register_gates, factors;
} Schedule;

/* The part of a Schedule that runs one list of gates. It has at least one pass. */
typedef struct Course {
    int first_pass, pass_count;
    int first_gate, gate_count;
} Course;

/* Rearranges `gates`. With `from_zero`, the first pass makes the state, and passes leave out what
 * is still zero. */
Course schedule_add(Schedule *schedule, const Geometry *geometry, int qubits, Gate *gates,
                    int count, bool from_zero);

/* Whether memory ran short. */
bool schedule_failed(const Schedule *schedule);
void schedule_destroy(Schedule *schedule);

/* In fusing.c. Appends the fused form of gates that can all run on `qubits`. */
void schedule_fuse(Schedule *schedule, const Gate *gates, int count, uint64_t qubits);

/* In staging.c. Appends the stage that holds `registers`, for the gates from `first_gate` on. */
void schedule_stage(Schedule *schedule, const Geometry *geometry, const Pass *pass,
                    uint64_t registers, int first_gate);
