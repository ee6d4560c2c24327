#include "kernels/ops/quantum/state/program.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/core/region.h"
#include "kernels/ops/quantum/state/idle.h"

/* What the rest of the circuit does first with a classical bit. */
typedef enum Fate { FATE_KEPT, FATE_READ, FATE_OVERWRITTEN } Fate;

typedef struct Lowering {
    Program *program;
    Stretch stretch;
    bool *is_final;   /* by instruction */
    uint8_t *fates;   /* by bit */
    int32_t *results; /* by flag: where the record has the result of its latest test */
    uint64_t moved;   /* the qubits that may have left zero */
    int latest_target;
} Lowering;

static int place_of(const Program *program, int qubit) {
    return program->big_endian ? program->circuit.qubit_count - 1 - qubit : qubit;
}

/* Returns the qubits of the controls. */
static uint64_t read_controls(const Program *program, const Instruction *instruction,
                              uint64_t *values) {
    uint64_t controls = 0;
    *values = 0;
    for (int i = 0; i < instruction->control_count; i++) {
        Control control = program->circuit.controls[instruction->first_control + i];
        uint64_t bit = mask_of(place_of(program, control.qubit));
        controls |= bit;
        *values |= control.value ? bit : 0;
    }
    return controls;
}

static uint64_t qubits_of(const Program *program, const Instruction *instruction) {
    uint64_t values;
    uint64_t qubits = read_controls(program, instruction, &values);
    if (instruction->target >= 0)
        qubits |= mask_of(place_of(program, instruction->target));
    if (instruction->kind == GATE_SWAP)
        qubits |= mask_of(place_of(program, instruction->other));
    return qubits;
}

static void note_reads(Lowering *lowering, Formula formula) {
    for (int i = 0; i < formula.count; i++) {
        Token token = lowering->program->circuit.tokens[formula.first + i];
        if (token.kind == TOKEN_BITS)
            memset(lowering->fates + token.index, FATE_READ, (size_t)token.number);
    }
}

/* Whether the measurement can wait for the end, given that nothing acts on its qubit. */
static bool settle_measurement(Lowering *lowering, const Instruction *measurement, bool is_idle) {
    bool always = measurement->condition < 0;
    if (measurement->other < 0)
        return is_idle && always;
    uint8_t *fate = &lowering->fates[measurement->other];
    bool is_final = is_idle && always && *fate != FATE_READ;
    if (is_final && *fate == FATE_KEPT)
        lowering->program->sources[measurement->other] =
            place_of(lowering->program, measurement->target);
    *fate = always ? FATE_OVERWRITTEN : FATE_READ;
    return is_final;
}

static void find_final_measurements(Lowering *lowering) {
    Program *program = lowering->program;
    const Circuit *circuit = &program->circuit;
    for (int column = 0; column < program_columns(circuit); column++)
        program->sources[column] = circuit->bit_count ? NO_QUBIT : place_of(program, column);
    uint64_t busy = 0;
    for (int i = circuit->instruction_count - 1; i >= 0; i--) {
        const Instruction *instruction = &circuit->instructions[i];
        uint64_t qubits = qubits_of(program, instruction);
        if (instruction->kind == INSTRUCTION_TEST)
            note_reads(lowering, instruction->formula);
        else if (instruction->kind == INSTRUCTION_MEASURE)
            lowering->is_final[i] = settle_measurement(lowering, instruction, !(busy & qubits));
        if (!lowering->is_final[i])
            busy |= qubits;
    }
}

static void add_gate(Lowering *lowering, Factor factor, int target, uint64_t controls,
                     uint64_t values, bool diagonal) {
    bool single = mask_count(controls) == 1;
    uint64_t own = mask_of(target);
    factor.control = single ? values != 0 : EITHER_VALUE;
    Gate gate = {
        .moves = diagonal ? 0 : own,
        .reads = diagonal ? controls | own : controls,
        .homes = diagonal && single ? controls | own : own,
        .values = values,
        .factor = factor,
        .target = target,
    };
    LIST_ADD(&lowering->program->gates, gate);
    lowering->stretch.gate_count++;
    lowering->moved |= gate.moves;
    lowering->latest_target = target;
}

static bool is_zero(Amplitude amplitude) {
    return amplitude.real == 0 && amplitude.imaginary == 0;
}

/* A phase takes a control as its target. A global one joins the gate before it. */
static void lower_gate(Lowering *lowering, const Instruction *instruction, Factor factor) {
    uint64_t values;
    uint64_t controls = read_controls(lowering->program, instruction, &values);
    if (instruction->target >= 0) {
        bool diagonal = instruction->kind == GATE_RZ ||
                        (instruction->kind == GATE_MATRIX && is_zero(instruction->matrix[1]) &&
                         is_zero(instruction->matrix[2]));
        add_gate(lowering, factor, place_of(lowering->program, instruction->target), controls,
                 values, diagonal);
        return;
    }
    uint64_t own = mask_lowest(controls);
    factor.entry = own ? (values & own) != 0 : EITHER_VALUE;
    int target = own ? __builtin_ctzll(own) : lowering->latest_target;
    add_gate(lowering, factor, target, controls & ~own, values & ~own, true);
}

static void lower_swap(Lowering *lowering, const Instruction *instruction, Factor factor) {
    int ends[2] = {place_of(lowering->program, instruction->target),
                   place_of(lowering->program, instruction->other)};
    factor.kind = FACTOR_FLIP;
    for (int i = 0; i < 3; i++) {
        uint64_t control = mask_of(ends[1 - i % 2]);
        add_gate(lowering, factor, ends[i % 2], control, control, false);
    }
}

static void end_stretch(Lowering *lowering, int measurement, int qubit) {
    Stretch *stretch = &lowering->stretch;
    stretch->measurement = measurement;
    stretch->qubit = qubit;
    LIST_ADD(&lowering->program->stretches, *stretch);
    *stretch = (Stretch){.first_gate = stretch->first_gate + stretch->gate_count,
                         .first_test = stretch->first_test + stretch->test_count};
}

/* The collapse is a gate too, whose matrix each shot makes from its own outcome. */
static void lower_measurement(Lowering *lowering, const Instruction *instruction, Factor factor) {
    int qubit = place_of(lowering->program, instruction->target);
    bool resets = instruction->kind == INSTRUCTION_RESET;
    if (resets && !(lowering->moved & mask_of(qubit)))
        return;
    end_stretch(lowering, factor.instruction, qubit);
    factor.kind = FACTOR_COLLAPSE;
    add_gate(lowering, factor, qubit, 0, 0, !resets);
    if (resets && instruction->condition < 0)
        lowering->moved &= ~mask_of(qubit);
}

static void lower_test(Lowering *lowering, const Instruction *test, int32_t index) {
    const Circuit *circuit = &lowering->program->circuit;
    int number = lowering->stretch.first_test + lowering->stretch.test_count++;
    lowering->results[test->other] = circuit->bit_count + circuit->flag_count + number;
    LIST_ADD(&lowering->program->tests, index);
}

static void lower(Lowering *lowering) {
    const Circuit *circuit = &lowering->program->circuit;
    find_final_measurements(lowering);
    for (int i = 0; i < circuit->instruction_count; i++) {
        Instruction *instruction = &circuit->instructions[i];
        Factor factor = {i, (uint8_t)instruction->kind};
        if (instruction->condition >= 0)
            instruction->condition = lowering->results[instruction->condition];
        if (instruction->kind == INSTRUCTION_TEST)
            lower_test(lowering, instruction, i);
        else if (instruction->kind == GATE_SWAP)
            lower_swap(lowering, instruction, factor);
        else if (instruction_is_gate(instruction))
            lower_gate(lowering, instruction, factor);
        else if (!lowering->is_final[i])
            lower_measurement(lowering, instruction, factor);
    }
    end_stretch(lowering, -1, NO_QUBIT);
}

Status program_read(const char *qasm, bool big_endian, bool starts_at_zero, Program *program,
                    Error *error) {
    *program = (Program){.big_endian = big_endian};
    TRY(circuit_read(qasm, &program->circuit, error));
    TRY(circuit_drop_idle_qubits(&program->circuit, error));
    const Circuit circuit = program->circuit;
    program->sources = calloc((size_t)program_columns(&circuit), sizeof *program->sources);
    Region scratch = {0};
    Lowering lowering = {
        .program = program,
        .is_final = REGION_NEW(&scratch, bool, circuit.instruction_count),
        .fates = REGION_NEW(&scratch, uint8_t, circuit.bit_count + circuit.flag_count),
        .results = REGION_NEW(&scratch, int32_t, circuit.bit_count + circuit.flag_count),
        .moved = starts_at_zero ? 0 : UINT64_MAX,
    };
    bool fine = program->sources && lowering.is_final && lowering.fates && lowering.results;
    if (fine)
        lower(&lowering);
    region_destroy(&scratch);
    if (!fine || program->gates.failed || program->stretches.failed || program->tests.failed)
        return FAIL_NO_MEMORY(error);
    return STATUS_OK;
}

void program_destroy(Program *program) {
    circuit_destroy(&program->circuit);
    text_destroy(&program->gates);
    text_destroy(&program->stretches);
    text_destroy(&program->tests);
    free(program->sources);
}

/* Counts each input's uses, or with `uses` also lists them. `latest` starts as zeros. */
static void visit_uses(const Circuit *circuit, int32_t *latest, int32_t *next, int32_t *uses) {
    for (int index = 0; index < circuit->instruction_count; index++) {
        Formula formula = circuit->instructions[index].formula;
        for (int i = 0; i < formula.count; i++) {
            Token token = circuit->tokens[formula.first + i];
            if (token.kind != TOKEN_INPUT || latest[token.index] == index + 1)
                continue;
            latest[token.index] = index + 1;
            if (uses)
                uses[next[token.index]] = index;
            next[token.index]++;
        }
    }
}

void program_list_uses(const Program *program, Text *starts, Text *uses) {
    size_t inputs = (size_t)program->circuit.input_count;
    int32_t *latest = calloc(2 * inputs + 1, sizeof *latest);
    starts->failed |= !latest;
    if (!latest)
        return;
    int32_t *next = latest + inputs;
    visit_uses(&program->circuit, latest, next, NULL);
    int32_t total = 0;
    for (size_t input = 0; input <= inputs; input++) {
        LIST_ADD(starts, total);
        int32_t count = next[input];
        next[input] = total;
        uses->failed |= __builtin_add_overflow(total, count, &total);
    }
    memset(latest, 0, inputs * sizeof *latest);
    if (text_reserve(uses, (size_t)total * sizeof total)) {
        visit_uses(&program->circuit, latest, next, LIST_ITEMS(int32_t, uses));
        uses->length = (size_t)total * sizeof total;
    }
    free(latest);
}
