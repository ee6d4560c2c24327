/* Builds a network backward, from the observable to the first gates.
 *
 * A control, or the qubit of a diagonal gate, does not cut its wire: it joins the wire's index. So
 * a gate is left out if it commutes with all that follows it, and a ladder of CZs widens the cone
 * by one qubit, whatever its order. */
#include "kernels/ops/quantum/network/cone.h"

#include "kernels/core/util.h"

enum { KET, BRA, NO_INDEX = -1, SETS_INDEX = 0, MOST_AXES = 4 };

/* A gate with one target. A phase on several controls has the last of them as its target. */
typedef struct Parts {
    const Instruction *gate;
    const Control *controls;
    int control_count;
    int target, phased_value;
    bool is_diagonal;
} Parts;

/* Where its tensor joins the network, on one side. */
typedef struct Joints {
    int control, active_value; /* one index for all its controls */
    int out, in;
} Joints;

static bool is_zero(Amplitude number) {
    return number.real == 0 && number.imaginary == 0;
}

static Parts take_apart(const Circuit *circuit, const Instruction *gate) {
    Parts parts = {gate, gate->control_count ? circuit->controls + gate->first_control : NULL,
                   gate->control_count, gate->target};
    parts.is_diagonal = gate->kind != GATE_RX && gate->kind != GATE_RY &&
                        is_zero(gate->matrix[1]) && is_zero(gate->matrix[2]);
    if (gate->target < 0 && parts.controls) {
        Control last = parts.controls[--parts.control_count];
        parts.target = last.qubit;
        parts.phased_value = last.value;
    }
    return parts;
}

static Amplitude constant_at(const Parts *parts, bool active, int row, int column) {
    const Instruction *gate = parts->gate;
    if (active && gate->kind == GATE_MATRIX)
        return gate->matrix[2 * row + column];
    return active && row == parts->phased_value ? gate->matrix[0] : (Amplitude){row == column};
}

static Entry entry_at(const Parts *parts, bool active, int row, int column) {
    const Instruction *gate = parts->gate;
    if (!active || (gate->kind == GATE_PHASE && row != parts->phased_value))
        return (Entry){.real = (int8_t)(row == column)};
    Entry entry = {gate->formula, gate->line, .cosine = (int8_t)(row == column),
                   .is_halved = gate->kind != GATE_PHASE};
    if (gate->kind == GATE_RY)
        entry.sine_real = (int8_t)(row - column);
    else if (gate->kind == GATE_RX)
        entry.sine_imaginary = (int8_t)(row == column ? 0 : -1);
    else
        entry.sine_imaginary = (int8_t)(gate->kind == GATE_RZ && row == 0 ? -1 : 1);
    return entry;
}

static void add_constant(Cones *cones, Amplitude number) {
    text_append(&cones->constants, &number, sizeof number);
}

/* Starts a tensor at the end of a pool, with a size of 2 for each index that is not NO_INDEX. */
static void start_tensor(Cones *cones, int pool, const int indices[3]) {
    bool varies = pool == POOL_ENTRIES;
    int64_t stride = varies ? cones->sets : 1;
    size_t count = varies ? cones->entries.length / sizeof(Entry)
                          : cones->constants.length / sizeof(Amplitude);
    network_add_view(&cones->network, pool, (int64_t)count * stride);
    if (varies)
        network_add_axis(&cones->network, SETS_INDEX, 1);
    for (int i = 2; i >= 0; i--) {
        if (indices[i] == NO_INDEX)
            continue;
        network_add_axis(&cones->network, indices[i], stride);
        stride *= 2;
    }
}

static void add_number(Cones *cones, const Parts *parts, int side, bool active, int row,
                       int column) {
    if (parts->gate->formula.count > 0) {
        Entry entry = entry_at(parts, active, row, column);
        entry.sine_imaginary = (int8_t)(side == BRA ? -entry.sine_imaginary : entry.sine_imaginary);
        text_append(&cones->entries, &entry, sizeof entry);
    } else {
        Amplitude number = constant_at(parts, active, row, column);
        add_constant(cones,
                     (Amplitude){number.real, side == BRA ? -number.imaginary : number.imaginary});
    }
}

static void add_gate_tensor(Cones *cones, const Parts *parts, int side, Joints joints) {
    int pool = parts->gate->formula.count > 0 ? POOL_ENTRIES : POOL_CONSTANTS;
    start_tensor(cones, pool, (int[]){joints.control, joints.out, joints.in});
    for (int value = 0; value < (joints.control == NO_INDEX ? 1 : 2); value++)
        for (int place = 0; place < 4; place += parts->is_diagonal ? 3 : 1)
            add_number(cones, parts, side, value == joints.active_value, place / 2, place % 2);
}

/* The index at which a qubit enters from that side. */
static int touch(Cones *cones, int qubit, int side) {
    Wire *wire = &cones->wires[qubit];
    if (wire->sides[KET] == NO_INDEX)
        wire->sides[KET] = wire->sides[BRA] = network_add_index(&cones->network, 2);
    return wire->sides[side];
}

/* Several controls become one by a chain of ANDs, so that no tensor has more than eight numbers. */
static Joints join_controls(Cones *cones, const Parts *parts, int side) {
    Joints joints = {NO_INDEX};
    for (int i = 0; i < parts->control_count; i++) {
        Control next = parts->controls[i];
        int index = touch(cones, next.qubit, side);
        if (i == 0) {
            joints = (Joints){index, next.value};
            continue;
        }
        int both = network_add_index(&cones->network, 2);
        start_tensor(cones, POOL_CONSTANTS, (int[]){both, joints.control, index});
        for (int place = 0; place < 8; place++) {
            bool hold = (place & 3) == 2 * joints.active_value + next.value;
            add_constant(cones, (Amplitude){hold == place >> 2});
        }
        joints = (Joints){both, 1};
    }
    return joints;
}

static void add_gate(Cones *cones, const Parts *parts) {
    for (int side = KET; side <= BRA; side++) {
        Joints joints = join_controls(cones, parts, side);
        joints.out = touch(cones, parts->target, side);
        joints.in = parts->is_diagonal ? NO_INDEX : network_add_index(&cones->network, 2);
        add_gate_tensor(cones, parts, side, joints);
        if (!parts->is_diagonal)
            cones->wires[parts->target].sides[side] = joints.in;
    }
}

static bool is_diagonal_at(const Cones *cones, int qubit) {
    return cones->wires[qubit].sides[KET] == cones->wires[qubit].sides[BRA];
}

static bool commutes(const Cones *cones, const Parts *parts) {
    if (parts->target < 0)
        return true;
    for (int i = 0; i < parts->control_count; i++)
        if (!is_diagonal_at(cones, parts->controls[i].qubit))
            return false;
    return parts->is_diagonal ? is_diagonal_at(cones, parts->target)
                              : cones->wires[parts->target].sides[KET] == NO_INDEX;
}

static void add_letter(Cones *cones, int qubit, char letter) {
    static const Amplitude x[] = {{0}, {1}, {1}, {0}}, y[] = {{0}, {0, -1}, {0, 1}, {0}};
    static const Amplitude z[] = {{1}, {0}, {0}, {-1}};
    Wire *wire = &cones->wires[qubit];
    *wire = (Wire){{NO_INDEX, NO_INDEX}};
    if (letter == 'I')
        return;
    touch(cones, qubit, KET);
    if (letter != 'Z')
        wire->sides[BRA] = network_add_index(&cones->network, 2);
    start_tensor(cones, POOL_CONSTANTS, (int[]){NO_INDEX, wire->sides[BRA], wire->sides[KET]});
    text_append(&cones->constants, letter == 'X' ? x : letter == 'Y' ? y : z, sizeof x);
}

static bool has_room(const Cones *cones, int tensors) {
    return cones->network.operand_count + 1 + tensors <= cones->most_operands;
}

static bool add_gates(Cones *cones) {
    const Circuit *circuit = cones->circuit;
    for (int i = circuit->instruction_count - 1; i >= 0; i--) {
        const Instruction *gate = &circuit->instructions[i];
        if (gate->kind == GATE_SWAP) {
            Wire first = cones->wires[gate->target];
            cones->wires[gate->target] = cones->wires[gate->other];
            cones->wires[gate->other] = first;
        } else if (instruction_is_gate(gate)) {
            Parts parts = take_apart(circuit, gate);
            if (commutes(cones, &parts))
                continue;
            if (!has_room(cones, 2 * (int)max_i64(parts.control_count, 1)))
                return false;
            add_gate(cones, &parts);
        }
    }
    return true;
}

bool cones_trace(Cones *cones, int observable) {
    Network *network = &cones->network;
    int qubits = cones->circuit->qubit_count;
    network->operand_count = -1;
    network->index_count = network->axis_count = 0;
    network_add_index(network, cones->sets);
    start_tensor(cones, POOL_CONSTANTS, (int[]){NO_INDEX, NO_INDEX, NO_INDEX});
    add_constant(cones, (Amplitude){1}); /* so that even the identity has an operand */
    for (int qubit = 0; qubit < qubits; qubit++) {
        if (!has_room(cones, 1))
            return false;
        int bit = cones->big_endian ? qubits - 1 - qubit : qubit;
        add_letter(cones, qubit, observables_letter(cones->observables, observable, bit));
    }
    if (!add_gates(cones))
        return false;

    /* Every qubit starts at 0, so its first indices take no other value. */
    for (int qubit = 0; qubit < qubits; qubit++)
        for (int side = KET; side <= BRA && cones->wires[qubit].sides[KET] != NO_INDEX; side++)
            network->sizes[cones->wires[qubit].sides[side]] = 1;
    network_add_view(network, 0, observable);
    network_add_axis(network, SETS_INDEX, cones->observables->count);
    return true;
}

bool cones_start(Cones *cones, Region *region) {
    const Circuit *circuit = cones->circuit;
    int64_t tensors = 1 + circuit->qubit_count;
    for (int i = 0; i < circuit->instruction_count; i++)
        tensors += 2 * max_i64(circuit->instructions[i].control_count, 1);
    int most = cones->most_operands = (int)min_i64(tensors, NETWORK_MAX_OPERANDS);
    cones->wires = REGION_NEW(region, Wire, circuit->qubit_count);
    return cones->wires &&
           network_create(region, most, MOST_AXES * most, MOST_AXES * most, &cones->network);
}
