/* Works out a Program's index spaces and passes. */
#include "kernels/fusion/walk.h"

#include <string.h>

int64_t space_last_size(const Space *space) {
    return space->shape.rank == 0 ? 1 : space->shape.dims[space->shape.rank - 1];
}

int64_t space_last_stride(const Space *space, int access) {
    return space->shape.rank == 0 ? 0 : space->strides[access][space->shape.rank - 1];
}

bool space_moves(const Space *space, int access) {
    for (int axis = 0; axis < space->shape.rank; axis++)
        if (space->strides[access][axis] != 0)
            return true;
    return false;
}

int64_t space_offset(const Space *space, int access, int64_t index) {
    int64_t offset = 0;
    for (int axis = space->shape.rank - 1; axis > 0; axis--) {
        offset += index % space->shape.dims[axis] * space->strides[access][axis];
        index /= space->shape.dims[axis];
    }
    return offset + index * space->strides[access][0];
}

static void space_append(Space *space, const Program *program, int axis) {
    int64_t size = program->domain.dims[axis];
    bool merges = space->shape.rank > 0;
    for (int a = 0; merges && a < program->access_count; a++)
        merges = space_last_stride(space, a) == program->accesses[a].strides[axis] * size;
    if (!merges)
        space->shape.dims[space->shape.rank++] = 1;

    int last = space->shape.rank - 1;
    space->shape.dims[last] *= size;
    space->count *= size;
    for (int a = 0; a < program->access_count; a++)
        space->strides[a][last] = program->accesses[a].strides[axis];
}

static WalkKind kind_of(const Program *program) {
    int rank = program->domain.rank;
    for (int axis = rank - 1; axis >= 0; axis--)
        if (program->reduced[axis])
            return axis == rank - 1 ? WALK_ROWS : WALK_COLUMNS;
    return WALK_POINTWISE;
}

static void classify(Walk *walk, int index) {
    const Instruction *instruction = &walk->program->instructions[index];
    if (instruction->kind == INSTRUCTION_LOAD)
        walk->varies[index] = space_moves(&walk->span, instruction->access);
    for (int i = 0; i < instruction->operand_count; i++) {
        int operand = instruction->operands[i];
        walk->varies[index] |= walk->varies[operand];
        if (walk->ready[operand] > walk->ready[index])
            walk->ready[index] = walk->ready[operand];
    }
    if (instruction_reduces(instruction)) {
        walk->varies[index] = false;
        if (++walk->ready[index] > walk->rounds)
            walk->rounds = walk->ready[index];
    }
}

void walk_plan(const Program *program, Walk *walk) {
    memset(walk, 0, sizeof *walk);
    walk->program = program;
    walk->kind = kind_of(program);
    walk->rows.count = walk->span.count = 1;
    for (int axis = 0; axis < program->domain.rank; axis++) {
        bool along_row = program->reduced[axis] || walk->kind == WALK_POINTWISE;
        space_append(along_row ? &walk->span : &walk->rows, program, axis);
    }
    for (int i = 0; i < program->instruction_count; i++)
        classify(walk, i);
}

const char *walk_algorithm(const Walk *walk) {
    if (walk->rounds == 0)
        return "pointwise";
    return walk->kind == WALK_ROWS ? "row_reduction" : "column_reduction";
}

const Space *walk_dense_space(const Walk *walk) {
    return walk->kind == WALK_COLUMNS ? &walk->rows : &walk->span;
}

bool walk_pass_feeds(const Walk *walk, int pass, int instruction) {
    return instruction_reduces(&walk->program->instructions[instruction]) &&
           walk->ready[instruction] == pass + 1;
}

bool walk_pass_stores(const Walk *walk, int pass, int access) {
    if (access < walk->program->load_count)
        return false;
    if (!space_moves(&walk->span, access))
        return pass == walk_row_pass(walk);
    return pass == walk->ready[walk->program->accesses[access].instruction];
}

bool walk_pass_has_stores(const Walk *walk, int pass) {
    for (int a = 0; a < walk->program->access_count; a++)
        if (walk_pass_stores(walk, pass, a))
            return true;
    return false;
}

Needs walk_needs(const Walk *walk, int pass, const Needs *known) {
    const Program *program = walk->program;
    Needs needs = {0};
    for (int a = 0; a < program->access_count; a++)
        if (walk_pass_stores(walk, pass, a))
            needs.has[program->accesses[a].instruction] = true;
    for (int i = program->instruction_count - 1; i >= 0; i--) {
        const Instruction *instruction = &program->instructions[i];
        if (instruction_reduces(instruction) || (known && known->has[i]))
            needs.has[i] = false;
        if (needs.has[i] || walk_pass_feeds(walk, pass, i))
            for (int k = 0; k < instruction->operand_count; k++)
                needs.has[instruction->operands[k]] = true;
    }
    return needs;
}
