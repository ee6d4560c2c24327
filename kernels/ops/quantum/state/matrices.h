/* Tasks that turn angles into matrices, and the moments of a backward pass into derivatives. */
#pragma once

#include "kernels/ops/quantum/state/chunk.h"

/* `value` where a phase acts, and `rest` elsewhere. */
FORMULA_INLINE Matrix phase_matrix(Factor factor, Amplitude value, Amplitude rest) {
    return matrix_diagonal(factor.entry != 1 ? value : rest, factor.entry != 0 ? value : rest);
}

FORMULA_INLINE Matrix collapse_matrix(Collapse collapse, bool resets) {
    Amplitude zero = amplitude_of(0, 0), scale = amplitude_of(collapse.scale, 0);
    if (collapse.outcome == 0)
        return matrix_diagonal(scale, zero);
    return resets ? matrix_crossed(scale, zero) : matrix_diagonal(zero, scale);
}

FORMULA_INLINE Matrix rotation_matrix(Factor factor, double angle) {
    double turn = factor.kind == GATE_PHASE ? angle : angle / 2;
    double c = cos(turn), s = sin(turn);
    switch (factor.kind) {
    case GATE_PHASE:
        return phase_matrix(factor, amplitude_of(c, s), amplitude_of(1, 0));
    case GATE_RX:
        return matrix_of(amplitude_of(c, 0), amplitude_of(0, -s), amplitude_of(0, -s),
                         amplitude_of(c, 0));
    case GATE_RY:
        return matrix_of(amplitude_of(c, 0), amplitude_of(-s, 0), amplitude_of(s, 0),
                         amplitude_of(c, 0));
    default:
        return matrix_diagonal(amplitude_of(c, -s), amplitude_of(c, s));
    }
}

/* The G of a gate that is exp(i angle G). */
FORMULA_INLINE Matrix generator_matrix(Factor factor) {
    switch (factor.kind) {
    case GATE_PHASE:
        return phase_matrix(factor, amplitude_of(1, 0), amplitude_of(0, 0));
    case GATE_RX:
        return matrix_crossed(amplitude_of(-0.5, 0), amplitude_of(-0.5, 0));
    case GATE_RY:
        return matrix_crossed(amplitude_of(0, 0.5), amplitude_of(0, -0.5));
    default:
        return matrix_diagonal(amplitude_of(-0.5, 0), amplitude_of(0.5, 0));
    }
}

/* The factor's matrix on its own target. */
FORMULA_INLINE Matrix factor_matrix(const Chunk *chunk, int64_t row, Factor factor) {
    const Instruction *instruction = &chunk->tables.instructions[factor.instruction];
    const Amplitude *given = instruction->matrix;
    Amplitude one = amplitude_of(1, 0);
    if (!chunk_runs(chunk, row, instruction))
        return matrix_diagonal(one, one);
    switch (factor.kind) {
    case GATE_MATRIX:
        return matrix_of(given[0], given[1], given[2], given[3]);
    case GATE_FACTOR:
        return phase_matrix(factor, given[0], one);
    case FACTOR_FLIP:
        return matrix_crossed(one, one);
    case FACTOR_COLLAPSE:
        return collapse_matrix(chunk->collapses[row], instruction->kind == INSTRUCTION_RESET);
    default:
        break;
    }
    Dual angle = chunk_evaluate(chunk, row, instruction, -1);
    if (!isfinite(angle.value))
        raise_fault(chunk->fault, instruction->line);
    return rotation_matrix(factor, angle.value);
}

/* What `own` does to the fused gate's target when the selector is `side`. Where the factor's
 * control does not hold, it multiplies by `idle`. */
FORMULA_INLINE Matrix factor_on_side(Factor factor, Matrix own, int side, double idle) {
    Amplitude rest = amplitude_of(idle, 0);
    if (factor.turned) {
        Amplitude value = side ? own.at[3] : own.at[0];
        return factor.control ? matrix_diagonal(rest, value) : matrix_diagonal(value, rest);
    }
    bool acts = factor.control == EITHER_VALUE || factor.control == side;
    return acts ? own : matrix_diagonal(rest, rest);
}

/* For each row and fused gate: its two matrices. */
FORMULA_INLINE void task_matrices(const Chunk *chunk, const Task *task, bool wide, int64_t index) {
    int64_t row = index / task->length;
    FusedGate gate = chunk->tables.gates[task->first + index % task->length];
    Matrix sides[2];
    sides[0] = sides[1] = matrix_diagonal(amplitude_of(1, 0), amplitude_of(1, 0));
    for (int i = 0; i < gate.factor_count; i++) {
        Factor factor = chunk->tables.factors[gate.first_factor + i];
        Matrix own = factor_matrix(chunk, row, factor);
        own = task->backward ? matrix_adjoint(own) : own;
        for (int side = 0; side < 2; side++)
            sides[side] = matrix_product(factor_on_side(factor, own, side, 1), sides[side]);
    }
    for (int i = 0; i < 8; i++)
        amplitude_store(wide, chunk->matrices, 8 * index + i, sides[i / 4].at[i % 4]);
}

/* With H = (state adjoint* - adjoint state*) / 2i just after a gate exp(i angle G), the derivative
 * by its angle is -2 trace(G H). Undoing a factor F turns H into F* H F. */
FORMULA_INLINE void task_slopes(const Chunk *chunk, const Task *task, int64_t index) {
    int64_t row = index / task->length;
    FusedGate gate = chunk->tables.gates[task->first + index % task->length];
    if (!gate.varies)
        return;
    Matrix sides[2];
    for (int side = 0; side < 2; side++) {
        const double *moments = task->sums + index * GATE_MOMENTS + 4 * side;
        Amplitude corner = amplitude_of(moments[3] / 2, -moments[2] / 2);
        sides[side] = matrix_of(amplitude_of(moments[0], 0), corner, amplitude_conjugate(corner),
                                amplitude_of(moments[1], 0));
    }
    for (int i = 0; i < gate.factor_count; i++) {
        Factor factor = chunk->tables.factors[gate.first_factor + i];
        Matrix own = factor_matrix(chunk, row, factor);
        double trace = 0;
        for (int side = 0; side < 2; side++) {
            Matrix generator = factor_on_side(factor, generator_matrix(factor), side, 0);
            Matrix product = matrix_product(generator, sides[side]);
            trace += product.at[0].real + product.at[3].real;
            Matrix undone = factor_on_side(factor, own, side, 1);
            sides[side] =
                matrix_product(matrix_adjoint(undone), matrix_product(sides[side], undone));
        }
        if (factor_varies(factor))
            chunk->slopes[row * chunk->instruction_count + factor.instruction] = -2 * trace;
    }
}

/* For each row and input: the chain rule over the angles that depend on it. */
FORMULA_INLINE void task_gradient(const Chunk *chunk, int64_t index) {
    const Tables *tables = &chunk->tables;
    int64_t row = index / chunk->input_count;
    int input = (int)(index % chunk->input_count);
    double sum = 0;
    for (int use = tables->use_starts[input]; use < tables->use_starts[input + 1]; use++) {
        const Instruction *instruction = &tables->instructions[tables->uses[use]];
        if (!chunk_runs(chunk, row, instruction))
            continue;
        Dual angle = chunk_evaluate(chunk, row, instruction, input);
        sum += angle.slope * chunk->slopes[row * chunk->instruction_count + tables->uses[use]];
    }
    chunk->gradient[chunk->first_row * chunk->input_count + index] = sum;
}
