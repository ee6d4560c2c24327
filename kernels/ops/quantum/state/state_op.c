#include "kernels/ops/quantum/state/state_op.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "kernels/core/batching.h"
#include "kernels/core/device.h"
#include "kernels/core/disk_cache.h"
#include "kernels/core/util.h"
#include "kernels/ops/quantum/observables.h"
#include "kernels/ops/quantum/state/chunk.h"
#include "kernels/ops/quantum/state/idle.h"

/* A larger state fills the device by itself. */
enum { MOST_BATCHED_AMPLITUDES = 1 << 20 };

Status state_read_program(const Node *node, Program *program, Error *error) {
    return program_read(node_string(node, "qasm"), node_chose(node, "qubit_order", "big"),
                        !node->inputs[CIRCUIT_INITIAL_STATE], program, error);
}

void state_describe_outputs(const Node *node, const StateSizes *sizes, ValueType *outputs) {
    int64_t sets = circuit_sets(node);
    Shape states = SHAPE(sets, (int64_t)1 << min_i64(sizes->qubits, STATE_MAX_QUBITS + 1));
    DType real = circuit_real_type(node);
    outputs[CIRCUIT_STATE].shape = states;
    outputs[CIRCUIT_PROBABILITIES] = (ValueType){real, states};
    outputs[CIRCUIT_EXPECTATIONS] = (ValueType){real, SHAPE(sets, sizes->observables)};
    outputs[CIRCUIT_SAMPLES].shape = SHAPE(sets, node_int(node, "shots"), sizes->columns);
}

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    (void)error;
    const StateSizes *sizes = node->payload;
    state_describe_outputs(node, sizes, outputs);
    outputs[STATE_GRADIENT].shape = SHAPE(circuit_sets(node), sizes->inputs);
    return STATUS_OK;
}

static Status check_memory(const Builder *builder, const Node *node, int qubits) {
    DType dtype = (DType)node_int(node, "datatype");
    int power = qubits + __builtin_ctzll(dtype_size(dtype));
    size_t limit = builder->device->memory_limit;
    if (qubits <= STATE_MAX_QUBITS && (limit == 0 || (size_t)1 << power <= limit))
        return STATUS_OK;
    char bytes[32];
    if (power < 64)
        snprintf(bytes, sizeof bytes, "%" PRIu64, (uint64_t)1 << power);
    else
        snprintf(bytes, sizeof bytes, "2^%d", power);
    return FAIL_AT(builder->error, STATUS_OUT_OF_MEMORY, "attributes.qasm",
                   "a state of %d qubits in %s needs %s bytes, and %s allows %zu bytes and at most "
                   "%d qubits; use fewer qubits%s, or ask a shallow circuit only for expectations",
                   qubits, dtype_name(dtype), bytes, builder->device->name, limit, STATE_MAX_QUBITS,
                   dtype == DTYPE_COMPLEX128 ? " or COMPLEX64" : "");
}

/* Each pass infers the node anew, and a long program takes a second to read. So a thread remembers
 * the sizes of its latest. */
static Status measure_text(const char *qasm, StateSizes *sizes, Error *error) {
    static _Thread_local CacheKey known_key;
    static _Thread_local StateSizes known;
    CacheKey key = disk_cache_key(qasm, strlen(qasm), 0);
    if (memcmp(&key, &known_key, sizeof key) != 0) {
        Circuit circuit;
        TRY(circuit_read(qasm, &circuit, error));
        StateSizes found = {circuit.qubit_count, circuit.input_count, program_columns(&circuit)};
        found.extra_steps = circuit.extra_steps;
        Status status = circuit_drop_idle_qubits(&circuit, error);
        found.sampled_qubits = circuit.qubit_count;
        circuit_destroy(&circuit);
        TRY(status);
        known = found;
        known_key = key;
    }
    *sizes = known;
    return STATUS_OK;
}

Status state_measure_circuit(const Node *node, StateSizes *sizes, Error *error) {
    TRY(measure_text(node_string(node, "qasm"), sizes, error));
    if (sizes->qubits == 0)
        return INVALID(error, "attributes.qasm",
                       "the program has no qubits; declare some, like `qreg q[2];`");
    Observables observables;
    TRY(observables_read(node, sizes->qubits, &observables, error));
    sizes->observables = observables.count;
    return STATUS_OK;
}

static Status measure_program(const Builder *builder, const Node *node, StateSizes *sizes) {
    TRY(state_measure_circuit(node, sizes, builder->error));
    if (!node->outputs[CIRCUIT_STATE] && !node->outputs[CIRCUIT_PROBABILITIES] &&
        sizes->observables == 0)
        sizes->qubits = sizes->sampled_qubits;
    TRY(check_memory(builder, node, sizes->qubits));
    Program program;
    Status status = state_read_program(node, &program, builder->error);
    sizes->collapses = program_collapses(&program);
    program_destroy(&program);
    return status;
}

/* Adds a node with the attributes of `like`, and the outputs that are not NULL in `wanted`. */
static void add_node(Builder *builder, const Node *like, const StateSizes *sizes, Inputs inputs,
                     const Value **wanted, const Value **results) {
    bool draws = sizes->collapses || wanted[CIRCUIT_SAMPLES];
    Node model = {
        .op = draws ? &op_random_state_vector : &op_state_vector,
        .output_count = STATE_OUTPUTS,
        .outputs = wanted,
        .attributes = like->attributes,
        .algorithm = like->algorithm,
        .payload = sizes,
        .payload_bytes = sizeof *sizes,
    };
    build_like(builder, &model, inputs, NULL, results);
}

static const Value *build_angles(Builder *builder, const Node *circuit, int count) {
    const Value *angles = circuit->inputs[CIRCUIT_ANGLES];
    if (!angles)
        return NULL;
    angles = build_cast(builder, angles, DTYPE_FP64);
    int64_t own_sets = angles->shape.rank == 2 ? angles->shape.dims[0] : 1;
    angles = build_reshape(builder, angles, SHAPE(own_sets, count));
    return build_broadcast(builder, angles, SHAPE(circuit_sets(circuit), count));
}

void state_vector_build(Builder *builder, const Node *circuit, const Value **results) {
    StateSizes sizes = {0};
    builder->status = measure_program(builder, circuit, &sizes);
    if (builder->status != STATUS_OK)
        return;
    const Value *wanted[STATE_OUTPUTS] = {0};
    const Value *made[STATE_OUTPUTS];
    for (int i = CIRCUIT_STATE; i <= CIRCUIT_SAMPLES; i++)
        wanted[i] = circuit->outputs[i];
    const Value *angles = build_angles(builder, circuit, sizes.inputs);
    add_node(builder, circuit, &sizes, INPUTS(angles, circuit->inputs[CIRCUIT_INITIAL_STATE]),
             wanted, made);
    for (int i = CIRCUIT_STATE; i <= CIRCUIT_SAMPLES; i++)
        if (wanted[i])
            results[i] = build_reshape(builder, made[i], wanted[i]->shape);
}

static void gradient(Builder *builder, const Node *node, const Backward *backward) {
    const StateSizes *sizes = node->payload;
    if (backward->wanted[CIRCUIT_INITIAL_STATE]) {
        builder_fail(builder, STATUS_UNSUPPORTED, "inputs.initial_state",
                     "initial_state has no gradient; ask only for that of angles");
        return;
    }
    if (sizes->collapses) {
        builder_fail(builder, STATUS_UNSUPPORTED, "attributes.qasm",
                     "a circuit that measures or resets in mid-circuit has no gradient; use "
                     "controlled gates in place of the measurement");
        return;
    }
    const Value *wanted[STATE_OUTPUTS] = {[STATE_GRADIENT] = &(Value){0}};
    const Value *made[STATE_OUTPUTS];
    add_node(builder, node, sizes,
             INPUTS(node->inputs[CIRCUIT_ANGLES], node->inputs[CIRCUIT_INITIAL_STATE],
                    backward->output_grads[CIRCUIT_PROBABILITIES],
                    backward->output_grads[CIRCUIT_EXPECTATIONS]),
             wanted, made);
    backward->input_grads[CIRCUIT_ANGLES] = made[STATE_GRADIENT];
}

/* Requests that differ only in their angles become one sweep. */
static bool batch(Builder *builder, const Node *node, const Batching *batching,
                  const Value **results) {
    const StateSizes *sizes = node->payload;
    const Value *initial = node->inputs[CIRCUIT_INITIAL_STATE];
    if (!batching->has_axis[CIRCUIT_ANGLES] || node->outputs[STATE_GRADIENT] ||
        (initial && initial->shape.rank > 1))
        return false;
    int64_t sets = batch_single_shape(node, batching, CIRCUIT_ANGLES).dims[0];
    return sets <= (int64_t)MOST_BATCHED_AMPLITUDES >> sizes->qubits &&
           batch_rows(builder, node, batching, results);
}

static Status explain_fault(const Node *node, int64_t value, Error *error) {
    if (value == FAULT_NO_NORM)
        return INVALID(
            error, node->inputs[CIRCUIT_INITIAL_STATE] ? "inputs.initial_state" : "inputs.angles",
            "the state cannot be measured, since its norm is zero, NaN or infinite");
    return INVALID(error, "inputs.angles",
                   "with these angles, a gate in line %" PRId64 " has an angle that is NaN or "
                   "infinite",
                   value);
}

#define OPTIONAL(name, set) \
    { name, .types = (set), .flags = PORT_OPTIONAL }

static const Port INPUT_PORTS[] = {
    OPTIONAL("angles", TYPE(FP64)),
    OPTIONAL("initial_state", TYPES_COMPLEX | TYPES_FLOAT),
    OPTIONAL("probability_weights", TYPES_FLOAT),
    OPTIONAL("expectation_weights", TYPES_FLOAT),
    {0},
};

static const Port OUTPUT_PORTS[] = {
    {"state", .types = TYPES_COMPLEX, .flags = PORT_OPTIONAL, .type_attribute = "datatype"},
    OPTIONAL("probabilities", TYPES_FLOAT),
    OPTIONAL("expectations", TYPES_FLOAT),
    OPTIONAL("samples", TYPE(UINT8)),
    OPTIONAL("gradient", TYPE(FP64)),
    {0},
};

static const char *const ALGORITHMS[] = {"state_vector", NULL};

#define STATE_VECTOR_OP                                                               \
    .inputs = INPUT_PORTS, .outputs = OUTPUT_PORTS, .attributes = CIRCUIT_ATTRIBUTES, \
    .algorithms = ALGORITHMS, .infer = infer, .gradient = gradient, .explain_fault = explain_fault

const Op op_state_vector = {"StateVector", .flags = OP_INTERNAL, .batch = batch, STATE_VECTOR_OP};
OP_REGISTER(op_state_vector);

const Op op_random_state_vector = {"RandomStateVector", .flags = OP_INTERNAL | OP_RANDOM,
                                   STATE_VECTOR_OP};
OP_REGISTER(op_random_state_vector);
