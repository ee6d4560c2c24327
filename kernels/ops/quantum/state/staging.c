/* Describes a stage to the threads that run it: which amplitudes each holds, and where it finds the
 * selector and the controls of each gate. */
#include "kernels/ops/quantum/state/schedule.h"

#include "kernels/core/util.h"

typedef struct Roles {
    const Pass *pass;
    uint64_t registers;
    int line;
    int thread_qubit_count;
    uint64_t thread_qubits[STATE_MAX_QUBITS]; /* for each bit of a thread's number */
} Roles;

/* A line's worth of amplitudes fills all banks of shared memory. Each of the tile's qubits also
 * flips one of the bits that pick the bank, in turn. */
static uint64_t bank_bit(const Roles *roles, uint64_t qubit) {
    return mask_of(mask_rank(roles->pass->tile, qubit) % roles->line);
}

static uint16_t step_of(const Roles *roles, uint64_t qubit) {
    uint64_t step = mask_gather(qubit, roles->pass->tile) | bank_bit(roles, qubit);
    return (uint16_t)(step * (LINE_BYTES >> roles->line));
}

/* The lowest bits of a thread's number get qubits that flip different bits of the bank, so that
 * accesses do not conflict. Where no line qubit is in a register, this is their natural order. */
static void order_thread_qubits(Roles *roles) {
    uint64_t left = roles->pass->tile & ~roles->registers;
    uint64_t banks = 0;
    for (uint64_t rest = left; rest; rest &= rest - 1) {
        uint64_t qubit = mask_lowest(rest);
        if (banks & bank_bit(roles, qubit))
            continue;
        banks |= bank_bit(roles, qubit);
        roles->thread_qubits[roles->thread_qubit_count++] = qubit;
        left ^= qubit;
    }
    for (; left; left &= left - 1)
        roles->thread_qubits[roles->thread_qubit_count++] = mask_lowest(left);
}

static uint16_t place_of_thread(const Roles *roles, int thread) {
    uint16_t place = 0;
    for (int bit = 0; bit < roles->thread_qubit_count; bit++)
        place ^= thread >> bit & 1 ? step_of(roles, roles->thread_qubits[bit]) : 0;
    return place;
}

/* Qubits in registers, and those that are still zero everywhere, have no bit in it. */
static uint32_t coordinate_of(const Roles *roles, uint64_t qubits) {
    uint64_t coordinate = mask_gather(qubits, roles->pass->outer) << roles->thread_qubit_count;
    for (int bit = 0; bit < roles->thread_qubit_count; bit++)
        coordinate |= qubits & roles->thread_qubits[bit] ? mask_of(bit) : 0;
    return (uint32_t)coordinate;
}

static uint8_t controlled_pairs(const Roles *roles, const FusedGate *gate) {
    if (gate->values & ~(roles->pass->tile | roles->pass->outer))
        return 0;
    uint64_t others = roles->registers & ~mask_of(gate->target);
    uint8_t pairs = 0;
    for (int pair = 0; pair < 1 << mask_count(others); pair++)
        if ((mask_spread((uint64_t)pair, others) & gate->controls) == (gate->values & others))
            pairs |= 1U << pair;
    return pairs;
}

static RegisterGate describe_gate(const Roles *roles, const FusedGate *gate) {
    uint64_t selector = gate->selector == NO_QUBIT ? 0 : mask_of(gate->selector);
    int target = mask_rank(roles->registers, mask_of(gate->target));
    int other = selector & roles->registers ? mask_rank(roles->registers, selector) : target;
    return (RegisterGate){
        .variant = (uint8_t)GATE_VARIANT(target, gate->controls ? STAGE_MAX_QUBITS : other),
        .varies = gate->varies,
        .pairs = gate->controls ? controlled_pairs(roles, gate) : 0,
        .selector = coordinate_of(roles, selector),
        .controls = coordinate_of(roles, gate->controls),
        .values = coordinate_of(roles, gate->values),
    };
}

static bool is_plain(const Roles *roles, const FusedGate *gate) {
    return !gate->controls &&
           (gate->selector == NO_QUBIT || !(roles->registers & mask_of(gate->selector)));
}

static uint8_t count_links(const Roles *roles, const FusedGate *gate, const FusedGate *end) {
    uint8_t links = 0;
    for (; links < UINT8_MAX && gate + 1 < end && gate[1].target == gate->target &&
           is_plain(roles, gate) && is_plain(roles, gate + 1);
         gate++)
        links++;
    return links;
}

void schedule_stage(Schedule *schedule, const Geometry *geometry, const Pass *pass,
                    uint64_t registers, int first_gate) {
    Roles roles = {pass, registers, geometry->line};
    order_thread_qubits(&roles);
    int end = LIST_COUNT(FusedGate, &schedule->gates);
    Stage stage = {.gate_count = (uint16_t)(end - first_gate)};
    for (int i = 0; i < COUNT_OF(stage.low); i++)
        stage.low[i] = place_of_thread(&roles, i);
    for (int i = 0; i < COUNT_OF(stage.high); i++)
        stage.high[i] = place_of_thread(&roles, i * COUNT_OF(stage.low));
    for (int i = 0; registers; registers &= registers - 1)
        stage.steps[i++] = step_of(&roles, mask_lowest(registers));
    LIST_ADD(&schedule->stages, stage);
    const FusedGate *fused = LIST_ITEMS(FusedGate, &schedule->gates);
    for (int i = first_gate; i < end; i++) {
        RegisterGate gate = describe_gate(&roles, fused + i);
        gate.links = count_links(&roles, fused + i, fused + end);
        LIST_ADD(&schedule->register_gates, gate);
    }
}
