/* The turn: all that happens on the device between two steps of a loop, in one launch. It records
 * the step's outputs, applies the feeds, fetches the next rows, counts, and tests whether the loop
 * has ended. What it does is a table in the device's memory, so a captured turn can replay.
 *
 * The host enqueues steps before it knows whether they are wanted. Once the loop has ended, turns
 * do nothing, and so no later step leaves a trace in what was recorded or kept. */
#pragma once

#include "kernels/core/draws.h"
#include "kernels/core/fault.h"

#ifdef __CUDACC__
#define TURN_INLINE static inline __host__ __device__
#else
#define TURN_INLINE static inline
#endif

/* Moves are cut into pieces of this size, which the device shares out. */
enum { TURN_PIECE_BYTES = 16384 };

/* In the order in which the table lists them. */
typedef enum MoveKind {
    MOVE_LOAD,   /* only in the turn before the first step */
    MOVE_ROWS,   /* in every turn, from a ring */
    MOVE_FEED,   /* after every step */
    MOVE_RECORD, /* after every step, to a ring */
    MOVE_KEEP,   /* only after the last step */
    MOVE_KINDS,
} MoveKind;

typedef struct Move {
    MoveKind kind;
    char *target;
    const char *source;
    int64_t bytes;
    /* Of a ring: its size, how far each turn goes on, and where the next one starts. Else 0. */
    int64_t span, stride, cursor;
    int64_t first_piece; /* the count of pieces in the moves before it */
} Move;

typedef struct TurnOutcome {
    int64_t end;        /* 0 while the loop goes on; then the index after its last step */
    bool condition_met; /* these two say why, if it was not the count */
    Fault fault;
} TurnOutcome;

typedef struct Turn {
    int64_t index; /* of the step, which reads it as a tensor: so it comes first */
    int64_t end;   /* the index after the last step, at the latest */
    Draws draws;
    Fault fault;
    /* The loop ends once all of these bytes are `ending`. NULL for never. */
    const uint8_t *condition;
    int64_t condition_count;
    uint8_t ending;
    bool has_begun;
    bool has_ended;
    unsigned finished_blocks;
    TurnOutcome *outcome;      /* in pinned memory */
    int first[MOVE_KINDS + 1]; /* where each kind's moves start */
    Move *moves;               /* and one more, for its `first_piece` */
} Turn;

/* The rest is for the back ends. */

typedef struct MoveRange {
    int first, end;
} MoveRange;

TURN_INLINE MoveRange turn_moves(const Turn *turn, bool condition_met) {
    bool is_last = condition_met || turn->index + 1 == turn->end;
    MoveRange before = {0, turn->first[MOVE_FEED]};
    MoveRange after = {turn->first[MOVE_ROWS], turn->first[is_last ? MOVE_KINDS : MOVE_KEEP]};
    return turn->has_begun ? after : before;
}

/* Bytes that are neighbours at both ends of a move. */
typedef struct MoveRun {
    char *target;
    const char *source;
    int64_t bytes;
} MoveRun;

/* The longest run that starts `from` bytes into the move and goes no further than `to`. */
TURN_INLINE MoveRun move_run(const Move *move, int64_t from, int64_t to) {
    MoveRun run = {move->target + from, move->source + from, to - from};
    if (move->kind == MOVE_RECORD)
        run.target += move->cursor;
    if (move->kind == MOVE_ROWS) {
        int64_t offset = (move->cursor + from) % move->span;
        run.source = move->source + offset;
        run.bytes = run.bytes < move->span - offset ? run.bytes : move->span - offset;
    }
    return run;
}

/* This and turn_conclude come once all the turn's bytes have been read. */
TURN_INLINE void move_advance(Move *move) {
    if (move->span > 0)
        move->cursor = (move->cursor + move->stride) % move->span;
}

TURN_INLINE void turn_conclude(Turn *turn, bool condition_met) {
    if (!turn->has_begun) {
        turn->has_begun = true;
        return;
    }
    turn->index++;
    turn->draws.step++;
    if (!condition_met && turn->fault.step == 0 && turn->index != turn->end)
        return;
    turn->has_ended = true;
    turn->outcome->condition_met = condition_met;
    turn->outcome->fault = turn->fault;
    turn->outcome->end = turn->index;
}
