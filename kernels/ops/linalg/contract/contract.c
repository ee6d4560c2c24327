/* The Contract op. Its payload is a Header and then the packed networks. */
#include "kernels/ops/linalg/contract/contract.h"

#include <math.h>

#include "kernels/core/batching.h"
#include "kernels/core/util.h"
#include "kernels/ops/linalg/contract/tree.h"

typedef struct Header {
    int32_t dtype;
    int32_t backward;
    int64_t network_count;
    uint64_t workspace_limit;
} Header;

/* A node in the making. An output of DTYPE_NONE is not wanted. */
typedef struct Blueprint {
    Header header;
    Network *networks;
    Inputs inputs;
    int output_count;
    ValueType *outputs;
    Region region;
} Blueprint;

static int64_t count_in(DType contracted, DType dtype, const Shape *shape) {
    return dtype == DTYPE_NONE ? 0 : (int64_t)(shape_bytes(shape, dtype) / dtype_size(contracted));
}

size_t contract_workspace_limit(const Builder *builder, Inputs inputs, const ValueType *output) {
    size_t room = builder->device ? builder->device->memory_limit : SIZE_MAX;
    room -= min_size(room, shape_bytes(&output->shape, output->dtype));
    for (int i = 0; i < inputs.count; i++)
        room -= min_size(room, value_bytes(inputs.values[i]));
    return min_size(room / 2, builder->options->workspace_limit);
}

/* False when memory is short, here and below. */
static bool assign(Blueprint *blueprint, DeviceKind device, Assignment *assignment) {
    const Header *header = &blueprint->header;
    int64_t *sizes = REGION_NEW(&blueprint->region, int64_t, blueprint->output_count);
    for (int i = 0; sizes && i < blueprint->output_count; i++)
        sizes[i] =
            count_in(header->dtype, blueprint->outputs[i].dtype, &blueprint->outputs[i].shape);
    *assignment = (Assignment){
        .dtype = header->dtype,
        .device = device,
        .workspace_limit = header->workspace_limit,
        .network_count = (int)header->network_count,
        .networks = blueprint->networks,
        .input_count = blueprint->inputs.count,
        .output_count = blueprint->output_count,
        .output_sizes = sizes,
        .backward = header->backward,
    };
    return sizes;
}

/* Its networks point into the node's payload. */
static bool read_blueprint(const Node *node, Blueprint *blueprint) {
    const Header *header = node->payload;
    *blueprint = (Blueprint){*header, NULL, {node->input_count, node->inputs}, node->output_count};
    blueprint->networks = REGION_NEW(&blueprint->region, Network, header->network_count);
    blueprint->outputs = REGION_NEW(&blueprint->region, ValueType, node->output_count);
    if (!blueprint->networks || !blueprint->outputs)
        return false;
    const char *at = (const char *)(header + 1);
    for (int i = 0; i < header->network_count; i++)
        blueprint->networks[i] = network_unpack(&at);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            blueprint->outputs[i] = (ValueType){node->outputs[i]->dtype, node->outputs[i]->shape};
    return true;
}

/* Slices a network afresh, and adds to the totals. */
static Status fit(const Assignment *assignment, Network *network, double totals[2], Error *error) {
    Region region = {0};
    Tree tree;
    for (int index = 0; index < network->index_count; index++)
        network->parts[index] = 1;
    bool made = tree_create(&region, network, &tree);
    double cost = made && tree_follow(&tree) ? tree_cost(&tree) : INFINITY;
    region_destroy(&region);
    if (!made)
        return FAIL_NO_MEMORY(error);
    TRY(contraction_fit(assignment, network, &cost, error));
    totals[0] += cost;
    totals[1] = fmax(totals[1], network_slices(network));
    return STATUS_OK;
}

static void fit_all(Builder *builder, Blueprint *blueprint, bool notes_cost) {
    Assignment assignment;
    if (!assign(blueprint, builder->device ? builder->device->kind : DEVICE_CPU, &assignment))
        builder_has(builder, NULL);
    double totals[2] = {0, 1};
    for (int i = 0; i < blueprint->header.network_count && builder->status == STATUS_OK; i++) {
        Network *network = &blueprint->networks[i];
        network->parts = REGION_NEW(&blueprint->region, int64_t, network->index_count);
        if (builder_has(builder, network->parts))
            builder->status = fit(&assignment, network, totals, builder->error);
    }
    if (notes_cost && builder->status == STATUS_OK)
        builder_note_cost(builder, totals[0], (int)totals[1]);
}

/* Sets the wanted results, and frees the blueprint. */
static void build(Builder *builder, Blueprint *blueprint, bool notes_cost, const Value **results) {
    fit_all(builder, blueprint, notes_cost);
    Text payload = {0};
    text_append(&payload, &blueprint->header, sizeof blueprint->header);
    for (int i = 0; i < blueprint->header.network_count && builder->status == STATUS_OK; i++)
        network_pack(&blueprint->networks[i], &payload);
    builder_has(builder, payload.failed ? NULL : payload.data);
    Node *node = build_typed(builder, &op_contract, blueprint->inputs, blueprint->output_count,
                             blueprint->outputs, payload.data, payload.length);
    for (int i = 0; node && i < blueprint->output_count; i++)
        results[i] = node->outputs[i];
    text_destroy(&payload);
    region_destroy(&blueprint->region);
}

const Value *contract_build(Builder *builder, const ContractSpec *spec) {
    ValueType output = spec->output;
    size_t limit = contract_workspace_limit(builder, spec->inputs, &output);
    Blueprint blueprint = {
        {spec->dtype, false, spec->network_count, limit}, spec->networks, spec->inputs, 1, &output};
    const Value *result = spec->inputs.values[0];
    build(builder, &blueprint, true, &result);
    return result;
}

static const Value *conjugate(Builder *builder, DType dtype, const Value *value) {
    if (!dtype_in(dtype, TYPES_COMPLEX))
        return value;
    const Value *signs = build_constant(builder, DTYPE_FP32, &SHAPE(2), (const float[]){1, -1});
    return BUILD(builder, "Mul", value, build_cast(builder, signs, value->dtype));
}

static bool turn_backward(Blueprint *blueprint, const Value *seed, const bool *wanted) {
    int count = blueprint->inputs.count;
    const Value **inputs = REGION_NEW(&blueprint->region, const Value *, count + 1);
    ValueType *outputs = REGION_NEW(&blueprint->region, ValueType, count);
    if (!inputs || !outputs)
        return false;
    for (int i = 0; i < count; i++) {
        inputs[i] = blueprint->inputs.values[i];
        outputs[i] = (ValueType){wanted[i] ? inputs[i]->dtype : DTYPE_NONE, inputs[i]->shape};
    }
    inputs[count] = seed;
    blueprint->header.backward = true;
    blueprint->inputs = (Inputs){count + 1, inputs};
    blueprint->outputs = outputs;
    blueprint->output_count = count;
    return true;
}

/* The engine's derivatives are complex ones; those by real and imaginary parts are their
 * conjugates. */
static void differentiate(Builder *builder, const Node *node, const Backward *backward) {
    DType dtype = ((const Header *)node->payload)->dtype;
    const Value *seed = conjugate(builder, dtype, backward->output_grads[0]);
    Blueprint blueprint;
    if (!read_blueprint(node, &blueprint) || !turn_backward(&blueprint, seed, backward->wanted))
        builder_has(builder, NULL);
    build(builder, &blueprint, false, backward->input_grads);
    for (int i = 0; i < node->input_count && builder->status == STATUS_OK; i++)
        if (backward->wanted[i])
            backward->input_grads[i] = conjugate(builder, dtype, backward->input_grads[i]);
}

/* strides[port] is from one request to the next, or 0; the result's follows the operands'. */
static bool add_request_index(Region *region, Network *network, int64_t requests,
                              const int64_t *strides, int result_port) {
    const Network old = *network;
    if (!network_create(region, old.operand_count, old.index_count + 1,
                        old.axis_count + old.operand_count + 1, network))
        return false;
    for (int index = 0; index < old.index_count; index++)
        network_add_index(network, old.sizes[index]);
    int request = network_add_index(network, requests);
    for (int i = 0; i <= old.operand_count; i++) {
        const View *view = &old.views[i];
        int64_t stride = strides[i < old.operand_count ? view->port : result_port];
        network_add_view(network, view->port, view->offset);
        if (stride)
            network_add_axis(network, request, stride);
        for (const Axis *axis = &old.axes[view->first_axis];
             axis < &old.axes[view->first_axis + view->axis_count]; axis++)
            network_add_axis(network, (int)axis->index, axis->stride);
    }
    network->pairs = old.pairs;
    return true;
}

/* An input with a gradient needs the axis even if the requests share it, as does the seed. */
static bool batch_blueprint(Builder *builder, const Node *node, const Batching *batching,
                            Blueprint *blueprint) {
    const Header *header = &blueprint->header;
    int count = node->input_count, result_port = header->backward ? count - 1 : count;
    const Value **inputs = REGION_NEW(&blueprint->region, const Value *, count);
    int64_t *strides = REGION_NEW(&blueprint->region, int64_t, count + 1);
    if (!inputs || !strides)
        return false;
    for (int i = 0; i < count; i++) {
        bool spreads =
            batching->has_axis[i] || (header->backward && (i == result_port || node->outputs[i]));
        Shape single = batch_single_shape(node, batching, i);
        inputs[i] = spreads ? batch_spread(builder, node, batching, i) : node->inputs[i];
        strides[i] = spreads ? count_in(header->dtype, node->inputs[i]->dtype, &single) : 0;
    }
    blueprint->inputs.values = inputs;
    strides[count] =
        count_in(header->dtype, blueprint->outputs[0].dtype, &blueprint->outputs[0].shape);
    for (int i = 0; i < blueprint->output_count; i++)
        blueprint->outputs[i].shape = batch_shape(builder, batching, blueprint->outputs[i].shape);
    for (int i = 0; i < header->network_count; i++)
        if (!add_request_index(&blueprint->region, &blueprint->networks[i], batching->count,
                               strides, result_port))
            return false;
    return true;
}

static bool batch(Builder *builder, const Node *node, const Batching *batching,
                  const Value **results) {
    Blueprint blueprint;
    if (!read_blueprint(node, &blueprint) || !batch_blueprint(builder, node, batching, &blueprint))
        builder_has(builder, NULL);
    build(builder, &blueprint, false, results);
    return true;
}

Status contract_prepare(const Problem *problem, Kernel *kernel, Contraction *contraction,
                        Error *error) {
    Blueprint blueprint;
    Assignment assignment;
    Status status = read_blueprint(problem->node, &blueprint) &&
                            assign(&blueprint, problem->device->kind, &assignment)
                        ? contraction_compile(&assignment, contraction, error)
                        : FAIL_NO_MEMORY(error);
    region_destroy(&blueprint.region);
    TRY(status);
    kernel->workspace_bytes = contraction->workspace_bytes;
    kernel->compute = kernel->accumulate = precision_of(contraction->dtype);
    return STATUS_OK;
}

const Op op_contract = {
    .name = "Contract",
    .summary = "Contracts tensor networks in a given order.",
    .flags = OP_INTERNAL,
    .inputs = PORTS({"inputs", .types = TYPES_CONTRACTED, .flags = PORT_VARIADIC}),
    .outputs =
        PORTS({"outputs", .types = TYPES_CONTRACTED, .flags = PORT_VARIADIC | PORT_OPTIONAL}),
    .batch = batch,
    .gradient = differentiate,
};
OP_REGISTER(op_contract);
