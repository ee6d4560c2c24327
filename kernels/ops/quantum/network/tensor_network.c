/* Makes a network for each observable, and expands Circuit into one Contract of them all. */
#include "kernels/ops/quantum/network/tensor_network.h"

#include <string.h>

#include "kernels/core/util.h"
#include "kernels/ops/linalg/contract/contract.h"
#include "kernels/ops/linalg/contract/order.h"
#include "kernels/ops/quantum/network/cone.h"
#include "kernels/ops/quantum/network/entries.h"

#define ALGORITHM "tensor_network"
#define FIELD "parameters.algorithm"

/* Over all the observables. */
#define MOST_TENSORS (1 << 20)
#define MOST_GATES_TRACED 0x1p28
#define MOST_MOVES 8e6

/* The state vector is quick enough for fewer qubits, and needs no search. */
enum { LEAST_QUBITS = 24 };
/* An operation of a contraction takes about as long as this many gates on one amplitude. */
#define SLOWNESS 4.0
/* How much better than the greedy order the search may be hoped to do. */
#define HOPE 64.0

typedef struct Planner {
    Builder *builder;
    const Node *node;
    Error *error;
    Region region;
    Circuit circuit;
    Observables observables;
    Cones cones;
    Text packed;      /* the networks */
    double most_cost; /* beyond which the state vector is quicker */
} Planner;

static Status check_ports(const Node *node, Error *error) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && i != CIRCUIT_EXPECTATIONS)
            return FAIL_AT(error, STATUS_UNSUPPORTED, FIELD,
                           ALGORITHM " gives only expectations, not %s; state_vector gives all",
                           node->op->outputs[i].name);
    if (node->inputs[CIRCUIT_INITIAL_STATE])
        return FAIL_AT(error, STATUS_UNSUPPORTED, FIELD,
                       ALGORITHM " takes no initial_state; state_vector does");
    return STATUS_OK;
}

typedef enum QubitState { QUBIT_FRESH, QUBIT_USED, QUBIT_MEASURED } QubitState;

/* Moves its qubits' states on. False if it makes the result depend on a draw. */
static bool is_certain(const Circuit *circuit, const Instruction *instruction, uint8_t *states) {
    if (instruction->kind == INSTRUCTION_TEST)
        return false;
    if (instruction->kind == INSTRUCTION_RESET)
        return states[instruction->target] == QUBIT_FRESH;
    if (instruction->kind == INSTRUCTION_MEASURE) {
        states[instruction->target] = QUBIT_MEASURED;
        return true;
    }
    for (int i = -2; i < instruction->control_count; i++) {
        int qubit = i == -2   ? instruction->target
                    : i == -1 ? instruction->other
                              : circuit->controls[instruction->first_control + i].qubit;
        if (qubit >= 0 && states[qubit] == QUBIT_MEASURED)
            return false;
        if (qubit >= 0)
            states[qubit] = QUBIT_USED;
    }
    return true;
}

static Status check_circuit(Planner *planner) {
    const Circuit *circuit = &planner->circuit;
    uint8_t *states = REGION_NEW(&planner->region, uint8_t, circuit->qubit_count);
    if (!states)
        return FAIL_NO_MEMORY(planner->error);
    double traced = 0;
    for (int i = 0; i < circuit->instruction_count; i++) {
        traced += (1.0 + circuit->instructions[i].control_count) * planner->observables.count;
        if (!is_certain(circuit, &circuit->instructions[i], states))
            return FAIL_AT(planner->error, STATUS_UNSUPPORTED, FIELD,
                           ALGORITHM " takes no conditions, and no resets or measurements in "
                                     "mid-circuit, as line %d needs; state_vector does",
                           circuit->instructions[i].line);
    }
    if (traced > MOST_GATES_TRACED)
        return FAIL_AT(planner->error, STATUS_TOO_LARGE, "attributes.observables",
                       "for " ALGORITHM ", observables times gates may be at most %.0f",
                       MOST_GATES_TRACED);
    return STATUS_OK;
}

static Status refuse_slow(const Planner *planner) {
    return FAIL(planner->error, STATUS_UNSUPPORTED, "the state vector is quicker");
}

static Status search(Planner *planner, double *total) {
    Network *network = &planner->cones.network;
    double cost;
    if (isfinite(planner->most_cost)) {
        TRY(order_search(network, (Effort){0}, &cost, planner->error));
        if (*total + cost / HOPE > planner->most_cost)
            return refuse_slow(planner);
    }
    Effort effort = {.most_moves = MOST_MOVES / planner->observables.count};
    TRY(order_search(network, effort, &cost, planner->error));
    *total += cost;
    return *total > planner->most_cost ? refuse_slow(planner)
                                       : order_check_cost(*total, planner->error);
}

/* Adds the cone's tensors to the count. */
static Status trace(Planner *planner, int observable, int *tensors) {
    bool traced = cones_trace(&planner->cones, observable);
    *tensors += planner->cones.network.operand_count;
    if (traced && *tensors <= MOST_TENSORS)
        return STATUS_OK;
    return FAIL_AT(planner->error, STATUS_TOO_LARGE, "attributes.observables",
                   "at observables[%d] the light cones pass the limit of %d tensors in one, "
                   "or %d in all",
                   observable, NETWORK_MAX_OPERANDS, MOST_TENSORS);
}

/* Tracing is quick beside the searches, so cones that may be too many are counted before any. */
static Status check_cones(Planner *planner) {
    Cones *cones = &planner->cones;
    if ((int64_t)cones->most_operands * planner->observables.count <= MOST_TENSORS)
        return STATUS_OK;
    for (int i = 0, tensors = 0; i < planner->observables.count; i++)
        TRY(trace(planner, i, &tensors));
    text_destroy(&cones->constants);
    text_destroy(&cones->entries);
    return STATUS_OK;
}

static Status make_networks(Planner *planner) {
    Cones *cones = &planner->cones;
    *cones = (Cones){&planner->circuit, &planner->observables,
                     node_chose(planner->node, "qubit_order", "big"),
                     max_i64(circuit_sets(planner->node), 1)};
    if (!cones_start(cones, &planner->region))
        return FAIL_NO_MEMORY(planner->error);
    TRY(check_cones(planner));
    double cost = 0;
    for (int i = 0, tensors = 0; i < planner->observables.count; i++) {
        TRY(trace(planner, i, &tensors));
        TRY(search(planner, &cost));
        network_pack(&cones->network, &planner->packed);
    }
    bool failed = planner->packed.failed || cones->constants.failed || cones->entries.failed;
    return failed ? FAIL_NO_MEMORY(planner->error) : STATUS_OK;
}

/* What the state vector would take, in operations of a contraction. */
static double rival_cost(const Planner *planner) {
    const Node *node = planner->node;
    double amplitudes = ldexp(1, planner->circuit.qubit_count);
    double bytes = amplitudes * (double)dtype_size((DType)node_int(node, "datatype"));
    if (bytes > (double)planner->builder->device->memory_limit)
        return INFINITY;
    double steps = planner->circuit.instruction_count + planner->observables.count;
    return amplitudes * steps * (double)circuit_sets(node) / SLOWNESS;
}

static Status plan(Planner *planner, bool forced) {
    const Node *node = planner->node;
    TRY(check_ports(node, planner->error));
    /* A string has a letter for each qubit, so a narrow circuit need not be read. */
    if (!forced && strcspn(node_string(node, "observables"), " ") < LEAST_QUBITS)
        return refuse_slow(planner);
    TRY(circuit_read(node_string(node, "qasm"), &planner->circuit, planner->error));
    TRY(observables_read(node, planner->circuit.qubit_count, &planner->observables,
                         planner->error));
    TRY(check_circuit(planner));
    planner->most_cost = forced ? INFINITY : rival_cost(planner);
    return make_networks(planner);
}

static const Value *build_entries(Planner *planner, DType real) {
    Builder *builder = planner->builder;
    const Text *entries = &planner->cones.entries;
    const Value *angles = build_cast(builder, planner->node->inputs[CIRCUIT_ANGLES], DTYPE_FP64);
    angles =
        build_reshape(builder, angles, SHAPE(planner->cones.sets, planner->circuit.input_count));
    return entries_build(builder, &planner->circuit, (const void *)entries->data,
                         (int)(entries->length / sizeof(Entry)), angles, real);
}

static const Value *build_constants(Planner *planner, DType real) {
    const Text *constants = &planner->cones.constants;
    Shape shape = SHAPE((int64_t)(constants->length / sizeof(Amplitude)), 2);
    void *rounded =
        region_allocate(&planner->region, (size_t)shape_count(&shape), dtype_size(real));
    if (builder_has(planner->builder, rounded))
        dtype_convert(real, rounded, DTYPE_FP64, constants->data, shape_count(&shape));
    return build_constant(planner->builder, real, &shape, rounded);
}

static const Value *build_expectations(Planner *planner) {
    Builder *builder = planner->builder;
    const Value *wanted = planner->node->outputs[CIRCUIT_EXPECTATIONS];
    int count = planner->observables.count;
    Network *networks = REGION_NEW(&planner->region, Network, count);
    if (!builder_has(builder, networks) || shape_count(&wanted->shape) == 0)
        return build_zeros_like(builder, wanted);
    const char *at = planner->packed.data;
    for (int i = 0; i < count; i++)
        networks[i] = network_unpack(&at);

    builder_name_algorithm(builder, ALGORITHM);
    const Value *pools[] = {[POOL_CONSTANTS] = build_constants(planner, wanted->dtype), NULL};
    if (planner->cones.entries.length > 0)
        pools[POOL_ENTRIES] = build_entries(planner, wanted->dtype);
    ContractSpec spec = {(DType)node_int(planner->node, "datatype"),
                         {pools[POOL_ENTRIES] ? 2 : 1, pools},
                         {wanted->dtype, SHAPE(planner->cones.sets, count, 2)},
                         networks,
                         count};
    const Value *real_parts = build_slice(builder, contract_build(builder, &spec), 2, 0, 1, 1);
    return build_reshape(builder, real_parts, wanted->shape);
}

bool tensor_network_build(Builder *builder, const Node *circuit, const Value **results) {
    bool forced = circuit->algorithm != NULL;
    if (forced && strcmp(circuit->algorithm, ALGORITHM) != 0)
        return false;
    Error passed_over;
    Planner planner = {builder, circuit, forced ? builder->error : &passed_over};
    Status status = plan(&planner, forced);
    if (status == STATUS_OK)
        results[CIRCUIT_EXPECTATIONS] = build_expectations(&planner);
    else if (forced)
        builder->status = status;
    circuit_destroy(&planner.circuit);
    text_destroy(&planner.cones.constants);
    text_destroy(&planner.cones.entries);
    text_destroy(&planner.packed);
    region_destroy(&planner.region);
    return forced || status == STATUS_OK;
}
