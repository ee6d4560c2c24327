/* A circuit lowered for the simulator: gates of one target each, in stretches that end where a
 * qubit is measured or reset in mid-circuit. */
#pragma once

#include "kernels/core/text.h"
#include "kernels/ops/quantum/state/tables.h"

/* A Text serves as a growing list. */
#define LIST_ADD(list, item) text_append(list, &(item), sizeof(item))
#define LIST_ITEMS(type, list) ((type *)(void *)(list)->data)
#define LIST_COUNT(type, list) ((int)((list)->length / sizeof(type)))

/* Two gates commute unless one moves a qubit that the other moves or reads. */
typedef struct Gate {
    uint64_t moves;  /* its target, unless it is diagonal */
    uint64_t reads;  /* its other qubits */
    uint64_t homes;  /* the qubits that could be its target */
    uint64_t values; /* of its controls */
    Factor factor;
    int target;
} Gate;

typedef struct Stretch {
    int first_gate, gate_count;
    int first_test, test_count; /* they can all run before its gates */
    int measurement;            /* the instruction that ends it, or -1 for the last stretch */
    int qubit;                  /* which that measures */
} Stretch;

/* Each shot has a record: its classical bits, its flags, and then the result of each test. Gates
 * are reordered, so here their conditions name those results, which no later test overwrites. */
typedef struct Program {
    Circuit circuit;
    bool big_endian;
    Text gates, stretches, tests;
    int32_t *sources; /* as in Tables */
} Program;

/* `starts_at_zero` is false where a state is given. The caller destroys it, even on failure. */
Status program_read(const char *qasm, bool big_endian, bool starts_at_zero, Program *program,
                    Error *error);
void program_destroy(Program *program);

/* The columns of `samples`: the classical bits, or the qubits of a circuit that has none. */
static inline int program_columns(const Circuit *circuit) {
    return circuit->bit_count ? circuit->bit_count : circuit->qubit_count;
}

static inline bool program_collapses(const Program *program) {
    return LIST_COUNT(Stretch, &program->stretches) > 1;
}

/* Fills the `use_starts` and `uses` of Tables. */
void program_list_uses(const Program *program, Text *starts, Text *uses);
