/* Circuit: checks a request, and expands it into the algorithm that simulates it. */
#include "kernels/ops/quantum/circuit_op.h"

#include <inttypes.h>

#include "kernels/core/util.h"
#include "kernels/ops/quantum/network/tensor_network.h"
#include "kernels/ops/quantum/observables.h"
#include "kernels/ops/quantum/state/state_op.h"
#include "kernels/ops/quantum/tally.h"

static bool has_sets(const Value *input) {
    return input && input->shape.rank == 2;
}

bool circuit_is_swept(const Node *node) {
    return has_sets(node->inputs[CIRCUIT_ANGLES]) || has_sets(node->inputs[CIRCUIT_INITIAL_STATE]);
}

int64_t circuit_sets(const Node *node) {
    for (int i = CIRCUIT_ANGLES; i <= CIRCUIT_INITIAL_STATE; i++)
        if (has_sets(node->inputs[i]))
            return node->inputs[i]->shape.dims[0];
    return 1;
}

/* A lone number counts as a list of one. */
static bool has_rows_of(const Value *input, int64_t length) {
    const Shape *shape = &input->shape;
    return shape->rank <= 2 && (shape->rank ? shape->dims[shape->rank - 1] : 1) == length;
}

static Status check_angles(const Value *angles, int count, Error *error) {
    if (!angles && count > 0)
        return INVALID(error, "inputs.angles",
                       "the program declares %d input(s); give their values as `angles`", count);
    if (angles && !has_rows_of(angles, count))
        return INVALID(error, "inputs.angles",
                       "angles is %s, but the program declares %d input(s), so it must be [%d] or "
                       "[B, %d]",
                       shape_text(&angles->shape).text, count, count, count);
    return STATUS_OK;
}

static Status check_initial_state(const Node *node, int qubits, Error *error) {
    const Value *initial = node->inputs[CIRCUIT_INITIAL_STATE];
    if (initial && (qubits > STATE_MAX_QUBITS || !has_rows_of(initial, (int64_t)1 << qubits)))
        return INVALID(error, "inputs.initial_state",
                       "initial_state is %s, but the program has %d qubit(s), so it must be [2^%d] "
                       "or [B, 2^%d]. Complex numbers need a datatype, like COMPLEX128",
                       shape_text(&initial->shape).text, qubits, qubits, qubits);
    if (has_sets(initial) && initial->shape.dims[0] != circuit_sets(node))
        return INVALID(error, "inputs.initial_state",
                       "initial_state has %" PRId64 " rows and angles has %" PRId64
                       "; give one state, or one for each set of angles",
                       initial->shape.dims[0], circuit_sets(node));
    return STATUS_OK;
}

static Status check_shots(const Node *node, Error *error) {
    int64_t shots = node_int(node, "shots");
    int64_t most = TALLY_MAX_SHOTS / max_i64(circuit_sets(node), 1);
    if (shots < 0 || shots > most)
        return INVALID(error, "attributes.shots",
                       "shots is %" PRId64 ", but must be from 0 to %" PRId64
                       " (%d over all sets of angles)",
                       shots, most, TALLY_MAX_SHOTS);
    return STATUS_OK;
}

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    StateSizes sizes;
    TRY(state_measure_circuit(node, &sizes, error));
    TRY(check_angles(node->inputs[CIRCUIT_ANGLES], sizes.inputs, error));
    TRY(check_initial_state(node, sizes.qubits, error));
    TRY(check_shots(node, error));
    state_describe_outputs(node, &sizes, outputs);
    for (int i = CIRCUIT_STATE; i <= CIRCUIT_SAMPLES && !circuit_is_swept(node); i++)
        shape_remove(&outputs[i].shape, 0);
    return STATUS_OK;
}

static bool has_observables(const Node *node) {
    return *node_string(node, "observables") != '\0';
}

static void check_wanted(Builder *builder, const Node *node) {
    if (node->outputs[CIRCUIT_EXPECTATIONS] && !has_observables(node))
        builder_fail(builder, STATUS_INVALID_ARGUMENT, "attributes.observables",
                     "expectations need `observables`, like [\"ZZ\", \"XI\"]");
    if (node->outputs[CIRCUIT_SAMPLES] && node_int(node, "shots") == 0)
        builder_fail(builder, STATUS_INVALID_ARGUMENT, "attributes.shots",
                     "samples, outcomes and counts need `shots`, like 1024");
    if (node->outputs[CIRCUIT_OUTCOMES] || node->outputs[CIRCUIT_COUNTS])
        builder_fail(builder, STATUS_UNSUPPORTED, NULL,
                     "outcomes and counts are not offered within a model file; use samples");
}

static bool expand(Builder *builder, const Node *node, const Value **results) {
    check_wanted(builder, node);
    if (builder->status == STATUS_OK && !tensor_network_build(builder, node, results))
        state_vector_build(builder, node, results);
    return true;
}

static bool returns_by_default(const Node *node, int output) {
    bool has_shots = node_int(node, "shots") != 0;
    if (output == CIRCUIT_OUTCOMES || output == CIRCUIT_COUNTS)
        return has_shots;
    if (output == CIRCUIT_EXPECTATIONS)
        return has_observables(node);
    return output == CIRCUIT_STATE && !has_shots && !has_observables(node);
}

/* How many outcomes there are depends on the samples, so a Tally finds them. */
static bool split(Graph *graph, Node *node) {
    const Value **moved = node->outputs + CIRCUIT_OUTCOMES;
    if (!moved[TALLY_OUTCOMES] && !moved[TALLY_COUNTS])
        return true;
    if (!node->outputs[CIRCUIT_SAMPLES] && !graph_add_result(graph, node, CIRCUIT_SAMPLES, NULL))
        return false;
    Node *tally = graph_add_node(graph, &op_tally, 0, 0);
    if (!tally)
        return false;
    tally->origins = node->origins;
    tally->inputs[0] = node->outputs[CIRCUIT_SAMPLES];
    for (int i = 0; i < tally->output_count; i++) {
        tally->outputs[i] = moved[i];
        if (moved[i])
            graph->values[moved[i]->id]->producer = tally;
        moved[i] = NULL;
    }
    return true;
}

const AttributeSpec CIRCUIT_ATTRIBUTES[] = {
    {"qasm", .kind = ATTRIBUTE_STRING, .required = true},
    {"shots", .kind = ATTRIBUTE_INT},
    {"seed", .kind = ATTRIBUTE_INT},
    {"observables", .kind = ATTRIBUTE_WORDS},
    {"qubit_order", .kind = ATTRIBUTE_CHOICE, .choices = CHOICES("little", "big")},
    {"datatype", "dtype", ATTRIBUTE_DTYPE, .integer = DTYPE_COMPLEX128},
    {0},
};

#define REALS (TYPE(FP32) | TYPE(FP64))
#define IN_DATATYPE(name, set) \
    { name, .types = (set), .flags = PORT_OPTIONAL, .type_attribute = "datatype" }

static const Op op_circuit = {
    .name = "Circuit",
    .summary = "Simulates a quantum circuit in OpenQASM 2 or 3, for its state, expectations or "
               "counts.",
    .example = "{\"inputs\": {\"angles\": [[0.5], [1.5]]}, \"attributes\": {\"qasm\": \"OPENQASM "
               "3; input float t; qubit[2] q; ry(t) q[0]; cx q[0], q[1];\", \"observables\": "
               "[\"ZI\", \"XX\"]}, \"outputs\": [\"expectations\"]}",
    .flags = OP_RANDOM,
    .inputs = PORTS(
        {"angles", .types = TYPES_FLOAT, .flags = PORT_OPTIONAL | PORT_WIDE},
        {"initial_state", .types = TYPES_COMPLEX | REALS, .flags = PORT_OPTIONAL | PORT_WIDE}),
    .outputs = PORTS(IN_DATATYPE("state", TYPES_COMPLEX), IN_DATATYPE("probabilities", REALS),
                     IN_DATATYPE("expectations", REALS),
                     {"samples", .types = TYPE(UINT8), .flags = PORT_OPTIONAL},
                     {"outcomes", .types = TYPE(UINT8), .flags = PORT_OPTIONAL},
                     {"counts", .types = TYPE(INT64), .flags = PORT_OPTIONAL}),
    .attributes = CIRCUIT_ATTRIBUTES,
    .algorithms = CHOICES("state_vector", "tensor_network"),
    .infer = infer,
    .expand = expand,
    .returns_by_default = returns_by_default,
    .split = split,
};
OP_REGISTER(op_circuit);

int circuit_extra_steps(const Node *node) {
    StateSizes sizes;
    Error ignored;
    if (node->op != &op_circuit || state_measure_circuit(node, &sizes, &ignored) != STATUS_OK)
        return 0;
    return sizes.extra_steps;
}
