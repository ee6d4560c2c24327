/* A loop's turn (kernels/core/turn.h) on the CPU. */
#include "kernels/core/turn.h"

#include <string.h>

#include "kernels/cpu/processor.h"

static bool is_condition_met(const Turn *turn) {
    if (!turn->has_begun || !turn->condition)
        return false;
    for (int64_t i = 0; i < turn->condition_count; i++)
        if (turn->condition[i] != turn->ending)
            return false;
    return true;
}

static void make_move(Move *move) {
    for (int64_t done = 0; done < move->bytes;) {
        MoveRun run = move_run(move, done, move->bytes);
        memcpy(run.target, run.source, (size_t)run.bytes);
        done += run.bytes;
    }
    move_advance(move);
}

void processor_turn(Turn *turn) {
    if (turn->has_ended)
        return;
    bool condition_met = is_condition_met(turn);
    MoveRange range = turn_moves(turn, condition_met);
    for (int i = range.first; i < range.end; i++)
        make_move(&turn->moves[i]);
    turn_conclude(turn, condition_met);
}
