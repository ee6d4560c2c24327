/* Preparing the ops that only move elements, and their CPU candidates. */
#include "kernels/ops/shape/moves.h"

#include <stdlib.h>

#include "kernels/core/util.h"

void moves_add(Moves *moves, int input, int output, const StridedCopy *copy) {
    if (shape_count(&copy->shape) == 0)
        return;
    Move *move = &moves->list[moves->count++];
    *move = (Move){input, output, *copy};
    strided_copy_simplify(&move->copy);
}

Status moves_prepare(const Problem *problem, Kernel *kernel, Error *error) {
    const Node *node = problem->node;
    size_t most = (size_t)max_i64(node->input_count, node->output_count);
    Moves *moves = calloc(1, sizeof(Moves) + most * sizeof(Move));
    if (!moves)
        return FAIL_NO_MEMORY(error);
    const MoveTraits *traits = node->op->traits;
    traits->describe(node, moves);
    kernel->state = moves;
    return STATUS_OK;
}

static Status launch_moves(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    const Moves *moves = kernel->state;
    for (int i = 0; i < moves->count; i++) {
        const Move *move = &moves->list[i];
        strided_copy_run(&move->copy, launch->outputs[move->output], launch->inputs[move->input]);
    }
    return STATUS_OK;
}

MOVES_REGISTER(DEVICE_CPU, launch_moves);
