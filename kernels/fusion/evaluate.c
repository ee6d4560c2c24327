/* The evaluator works on a run of neighbouring points at a time, one instruction after another.
 * Floats are computed in double and rounded to each instruction's type; folds round once. */
#include "kernels/fusion/evaluate.h"

#include <math.h>
#include <stdlib.h>

#include "kernels/core/util.h"

enum { RUN = 256 };

typedef struct Register {
    int step; /* 0 while cells[0] stands for the whole run */
    Cell cells[RUN];
    Cell best[RUN]; /* of a LOCATE, whose cells hold positions */
} Register;

typedef struct Machine {
    const Program *program;
    const Launch *launch;
    Walk walk;
    /* The run starts at point `position` of row `row`. It goes across rows in WALK_COLUMNS. */
    int64_t row;
    int64_t position;
    int count;
    Needs *needs; /* by pass */
    Register registers[];
} Machine;

static Operand operand_of(const Machine *machine, int instruction) {
    const Register *source = &machine->registers[instruction];
    return (Operand){source->cells, source->step};
}

static int64_t first_element(const Machine *machine, int access) {
    return space_offset(&machine->walk.rows, access, machine->row) +
           space_offset(&machine->walk.span, access, machine->position);
}

static int64_t run_stride(const Machine *machine, int access) {
    return space_last_stride(walk_dense_space(&machine->walk), access);
}

static void load(const Machine *machine, const Instruction *instruction, Register *target) {
    int access = instruction->access;
    const void *array = machine->launch->inputs[machine->program->accesses[access].port];
    int64_t stride = run_stride(machine, access);
    target->step = stride != 0;
    cells_load(target->cells, stride != 0 ? machine->count : 1, instruction->dtype, array,
               first_element(machine, access), stride);
}

static void store(const Machine *machine, int access) {
    const Access *target = &machine->program->accesses[access];
    DType dtype = machine->program->instructions[target->instruction].dtype;
    void *array = machine->launch->outputs[target->port];
    Operand value = operand_of(machine, target->instruction);
    int64_t first = first_element(machine, access);
    int64_t stride = run_stride(machine, access);
    if (value.step != 0) {
        cells_store(value.cells, machine->count, dtype, array, first, stride);
        return;
    }
    for (int i = 0; i < machine->count; i++)
        cells_store(value.cells, 1, dtype, array, first + i * stride, 0);
}

static void check_divisors(const Machine *machine, Operand dividend, Operand divisor, int count) {
    for (ptrdiff_t i = 0; i < count; i++)
        if (divisor.cells[i * divisor.step].integer == 0)
            launch_raise_fault(machine->launch, dividend.cells[i * dividend.step].integer);
}

static CellKind working_kind(const Machine *machine, const Instruction *instruction) {
    return cell_kind(program_working_type(machine->program, instruction));
}

static void apply(const Machine *machine, const Instruction *instruction, Register *target) {
    Operand operands[SCALAR_MAX_OPERANDS];
    target->step = 0;
    for (int i = 0; i < SCALAR_MAX_OPERANDS; i++) {
        int source = instruction->operands[i < instruction->operand_count ? i : 0];
        operands[i] = operand_of(machine, source);
        target->step |= operands[i].step;
    }
    int count = target->step != 0 ? machine->count : 1;
    if (instruction_can_fault(instruction))
        check_divisors(machine, operands[0], operands[1], count);
    CellKind kind = working_kind(machine, instruction);
    scalar_at(instruction->function)->loops[kind](target->cells, operands, count);
    cells_convert(target->cells, count, kind, instruction->dtype, instruction->saturate);
}

/* Positive when `a` beats `b`, and 0 for a tie. NaN beats every number. */
static int compare(Cell a, Cell b, CellKind kind, ScalarId function) {
    int order = (a.natural > b.natural) - (a.natural < b.natural);
    if (kind == CELL_SIGNED)
        order = (a.integer > b.integer) - (a.integer < b.integer);
    if (kind == CELL_REAL && (isnan(a.real) || isnan(b.real)))
        return (isnan(a.real) != 0) - (isnan(b.real) != 0);
    if (kind == CELL_REAL)
        order = (a.real > b.real) - (a.real < b.real);
    return function == SCALAR_Max ? order : -order;
}

static void locate(const Machine *machine, const Instruction *instruction, Register *target) {
    Operand value = operand_of(machine, instruction->operands[0]);
    CellKind kind = working_kind(machine, instruction);
    bool across_rows = machine->walk.kind == WALK_COLUMNS;
    for (ptrdiff_t i = 0; i < machine->count; i++) {
        ptrdiff_t lane = across_rows ? i : 0;
        int64_t position = machine->position + (across_rows ? 0 : i);
        Cell cell = value.cells[i * value.step];
        int order =
            position == 0 ? 1 : compare(cell, target->best[lane], kind, instruction->function);
        if (order > 0 || (order == 0 && instruction->last)) {
            target->best[lane] = cell;
            target->cells[lane].integer = position;
        }
    }
}

static void fold(const Machine *machine, const Instruction *instruction, Cell *totals,
                 Operand value, int count) {
    Operand operands[SCALAR_MAX_OPERANDS] = {{totals, 1}, value, value};
    CellKind kind = working_kind(machine, instruction);
    scalar_at(instruction->function)->loops[kind](totals, operands, count);
}

/* A fold keeps a total for each place in the run. Along a row, those are folded in turn. */
static void finish_fold(const Machine *machine, const Instruction *instruction, Register *target,
                        int lanes) {
    while (target->step == 0 && lanes > 1) {
        int half = lanes / 2;
        lanes -= half;
        fold(machine, instruction, target->cells, (Operand){target->cells + lanes, 1}, half);
    }
    cells_convert(target->cells, lanes, working_kind(machine, instruction), instruction->dtype,
                  false);
}

static void evaluate_run(Machine *machine, int pass) {
    const Program *program = machine->program;
    for (int i = 0; i < program->instruction_count; i++) {
        const Instruction *instruction = &program->instructions[i];
        Register *target = &machine->registers[i];
        bool needed = machine->needs[pass].has[i];
        bool fed = walk_pass_feeds(&machine->walk, pass, i);
        if (needed && instruction->kind == INSTRUCTION_LOAD)
            load(machine, instruction, target);
        else if (needed && instruction->kind == INSTRUCTION_APPLY)
            apply(machine, instruction, target);
        else if (fed && instruction->kind == INSTRUCTION_LOCATE)
            locate(machine, instruction, target);
        else if (fed)
            fold(machine, instruction, target->cells, operand_of(machine, instruction->operands[0]),
                 machine->count);
    }
    for (int a = program->load_count; a < program->access_count; a++)
        if (walk_pass_stores(&machine->walk, pass, a))
            store(machine, a);
}

/* A run stays within the space's last axis, so that it has one stride. */
static int run_length(const Space *space, int64_t index) {
    int64_t size = space_last_size(space);
    return (int)min_i64(RUN, size - index % size);
}

static bool pass_folds(const Machine *machine, int pass, int instruction) {
    return machine->program->instructions[instruction].kind == INSTRUCTION_REDUCE &&
           walk_pass_feeds(&machine->walk, pass, instruction);
}

static void evaluate_pass(Machine *machine, int pass, int rows) {
    const Program *program = machine->program;
    const Space *span = &machine->walk.span;
    bool across_rows = machine->walk.kind == WALK_COLUMNS;
    int lanes = across_rows ? rows : run_length(span, 0);
    for (int i = 0; i < program->instruction_count; i++)
        if (pass_folds(machine, pass, i))
            for (int lane = 0; lane < lanes; lane++)
                machine->registers[i].cells[lane] = program->instructions[i].constant;

    for (machine->position = 0; machine->position < span->count;) {
        machine->count = across_rows ? rows : run_length(span, machine->position);
        evaluate_run(machine, pass);
        machine->position += across_rows ? 1 : machine->count;
    }

    for (int i = 0; i < program->instruction_count; i++)
        if (pass_folds(machine, pass, i))
            finish_fold(machine, &program->instructions[i], &machine->registers[i], lanes);
}

static void evaluate_rows(Machine *machine) {
    const Walk *walk = &machine->walk;
    for (machine->row = 0; machine->row < walk->rows.count;) {
        int rows = walk->kind == WALK_COLUMNS ? run_length(&walk->rows, machine->row) : 1;
        for (int pass = 0; pass <= walk->rounds; pass++)
            evaluate_pass(machine, pass, rows);
        machine->position = 0;
        machine->count = rows;
        evaluate_run(machine, walk_row_pass(walk));
        machine->row += rows;
    }
}

Status evaluate_program(const Program *program, const Launch *launch, Error *error) {
    Machine *machine = malloc(sizeof *machine + program->instruction_count * sizeof(Register));
    if (!machine)
        return FAIL_NO_MEMORY(error);
    machine->program = program;
    machine->launch = launch;
    walk_plan(program, &machine->walk);

    Needs needs[PROGRAM_MAX_INSTRUCTIONS + 2];
    machine->needs = needs;
    for (int pass = 0; pass <= walk_row_pass(&machine->walk); pass++)
        needs[pass] = walk_needs(&machine->walk, pass, NULL);
    for (int i = 0; i < program->instruction_count; i++) {
        const Instruction *instruction = &program->instructions[i];
        machine->registers[i].cells[0] = instruction->constant;
        machine->registers[i].step =
            instruction_reduces(instruction) && machine->walk.kind == WALK_COLUMNS;
    }
    evaluate_rows(machine);
    free(machine);
    return STATUS_OK;
}
