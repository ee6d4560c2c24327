/* Einsum: searches for an order of contraction, and expands into one of two things. Ordinary
 * products serve one or two operands and the narrower precisions. The contraction engine serves
 * networks, complex numbers, and intermediates that a Shape or the memory cannot hold. */
#include "kernels/ops/linalg/contract/contract.h"
#include "kernels/ops/linalg/contract/order.h"
#include "kernels/ops/linalg/einsum_products.h"

#define TYPES_EINSUM (TYPES_NUMBER | TYPES_COMPLEX)

/* Each product takes about eight nodes, and each kind of them may have to be compiled. */
enum { MOST_PRODUCTS = 256 };

static const Effort effort = {.least_sweeps = 400, .most_moves = 4e6};

typedef struct Einsum {
    Builder *builder;
    const Node *node;
    Region region;
    Equation equation;
    Network network;
    Tree tree;
} Einsum;

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    if (node->input_count > NETWORK_MAX_OPERANDS)
        return INVALID(error, "inputs.Inputs", "there are %d operands; the limit is %d",
                       node->input_count, NETWORK_MAX_OPERANDS);
    Region region = {0};
    Equation equation;
    Status status = equation_read(node, &region, &equation, error);
    if (status == STATUS_OK)
        outputs[0].shape = equation_shape(&equation, &equation.output);
    region_destroy(&region);
    return status;
}

static void add_view(Network *network, int port, const Shape *shape, const Indices *indices) {
    int64_t strides[SHAPE_MAX_RANK];
    shape_strides(shape, strides);
    network_add_view(network, port, 0);
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] != 1)
            network_add_axis(network, indices->list[axis], strides[axis]);
}

static Status find_order(Einsum *einsum, double *cost, Error *error) {
    const Node *node = einsum->node;
    Equation *equation = &einsum->equation;
    Network *network = &einsum->network;
    TRY(equation_read(node, &einsum->region, equation, error));
    if (!network_create(&einsum->region, node->input_count, equation->index_count,
                        SHAPE_MAX_RANK * (node->input_count + 1), network))
        return FAIL_NO_MEMORY(error);
    for (int index = 0; index < equation->index_count; index++)
        network_add_index(network, equation->sizes[index]);
    for (int i = 0; i < node->input_count; i++)
        add_view(network, i, &node->inputs[i]->shape, &equation->terms[i]);
    add_view(network, 0, &node->outputs[0]->shape, &equation->output);

    TRY(order_search(network, effort, cost, error));
    TRY(order_check_cost(*cost, error));
    if (!tree_create(&einsum->region, network, &einsum->tree))
        return FAIL_NO_MEMORY(error);
    tree_follow(&einsum->tree);
    return STATUS_OK;
}

static Inputs inputs_of(const Node *node) {
    return (Inputs){node->input_count, node->inputs};
}

/* A product holds its two operands and its result, and may copy each to transpose it. */
static bool fits_memory(const Einsum *einsum) {
    const Value *output = einsum->node->outputs[0];
    const Tree *tree = &einsum->tree;
    size_t limit = contract_workspace_limit(einsum->builder, inputs_of(einsum->node),
                                            &(ValueType){output->dtype, output->shape});
    for (int i = tree->leaf_count; i < tree->count - 1; i++)
        if (3 * tree->vertices[i].size * (double)dtype_size(output->dtype) > (double)limit)
            return false;
    return true;
}

static bool suits_products(const Einsum *einsum) {
    const Node *node = einsum->node;
    DType dtype = node->inputs[0]->dtype;
    bool is_narrow = einsum->builder->options->precision != PRECISION_NATIVE ||
                     dtype_in(dtype, TYPE(FP16) | TYPE(BF16));
    return !dtype_in(dtype, TYPES_COMPLEX) &&
           node->input_count <= (is_narrow ? MOST_PRODUCTS : 2) &&
           einsum_fits_shapes(&einsum->tree) && fits_memory(einsum);
}

/* Integers wrap alike in any width. */
static const Value *contract(Einsum *einsum) {
    Builder *builder = einsum->builder;
    const Node *node = einsum->node;
    DType dtype = node->inputs[0]->dtype;
    DType working = dtype_in(dtype, TYPES_INTEGER) ? DTYPE_INT64 : dtype_widened(dtype);
    const Precision requested = builder->options->precision;
    if (builder->options->strict && requested != PRECISION_NATIVE)
        return builder_fail(
            builder, STATUS_UNSUPPORTED, "parameters.precision",
            "this contraction runs in %s, not in %s; leave out `strict` to allow it",
            precision_name(precision_of(working)), precision_name(requested));
    const Value **inputs = REGION_NEW(&einsum->region, const Value *, node->input_count);
    if (!builder_has(builder, inputs))
        return node->inputs[0];
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = build_cast(builder, node->inputs[i], working);
    ContractSpec spec = {working,
                         {node->input_count, inputs},
                         {working, node->outputs[0]->shape},
                         &einsum->network,
                         1};
    return build_cast(builder, contract_build(builder, &spec), dtype);
}

static const Value *build(Einsum *einsum) {
    Builder *builder = einsum->builder;
    const Node *node = einsum->node;
    for (int i = 0; i < node->input_count; i++)
        if (shape_count(&node->inputs[i]->shape) == 0)
            return build_zeros_like(builder, node->outputs[0]);
    double cost = 0;
    builder->status = find_order(einsum, &cost, builder->error);
    if (builder->status != STATUS_OK)
        return node->inputs[0];
    if (!suits_products(einsum))
        return contract(einsum);
    builder_note_cost(builder, cost, 1);
    return einsum_by_products(builder, node, &einsum->equation, &einsum->tree, &einsum->region);
}

static bool expand(Builder *builder, const Node *node, const Value **results) {
    Einsum einsum = {builder, node};
    results[0] = build(&einsum);
    region_destroy(&einsum.region);
    return true;
}

static const Op einsum_op = {
    .name = "Einsum",
    .summary = "Sums of products in Einstein's notation, contracted in a searched order.",
    .example = "{\"inputs\": [[[1, 2], [3, 4]], [[5, 6], [7, 8]]], "
               "\"attributes\": {\"equation\": \"ij,kj->ik\"}}",
    .flags = OP_PRODUCT,
    .inputs = PORTS({"Inputs", "operands", TYPES_EINSUM, .group = 1, .flags = PORT_VARIADIC}),
    .outputs = PORTS({"Output", .types = TYPES_EINSUM, .group = 1}),
    .attributes = ATTRIBUTES({"equation", .kind = ATTRIBUTE_STRING, .required = true}),
    .infer = infer,
    .expand = expand,
};
OP_REGISTER(einsum_op);
