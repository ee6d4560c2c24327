/* Where a stint has its tensors, and the table that its turns work through.
 *
 * All that the steps write is the stint's own, so a failure leaves the loop's inputs as they were.
 * It is one block, which the pool tends to hand to the next such loop too, and then the captured
 * graph still fits. Results get buffers of their own, which the last turn fills. */
#pragma once

#include "kernels/core/turn.h"
#include "scheduler/run/driver/step_plan.h"

enum { CHUNKS_IN_FLIGHT = 3 };

/* An output of the plan. */
typedef struct StintOutput {
    const Value *value;
    int external;
    bool is_recorded;
    size_t record_offset; /* within a step's entry in the ring */
    Buffer *result;       /* NULL unless it outlives the stint */
    bool lives_in_result; /* steps write it there, and it is not in the block */
} StintOutput;

/* Start from {0}, with the first four fields set. */
typedef struct StintMemory {
    Repetition *loop;
    const StepPlan *step;
    Stream *stream;
    int64_t end;

    Region region;
    Buffer *block;
    size_t bytes; /* of the block and the results */
    Buffer *pinned;
    Buffer **held; /* by input: the stored tensor that it is loaded from */
    PlanMemory plan;
    StintOutput *outputs;
    Turn *turn;
    const TurnOutcome *outcome;
    int64_t piece_count; /* that a turn is launched with */

    /* The ring of recorded steps. */
    char *ring;
    size_t entry_bytes;
    int64_t slots;
    bool ring_is_pinned;
} StintMemory;

/* Allocates, and enqueues all that comes before the first step. */
Status stint_memory_open(StintMemory *memory, Error *error);

/* Once the stream is idle, also after a failure. */
void stint_memory_close(StintMemory *memory);
