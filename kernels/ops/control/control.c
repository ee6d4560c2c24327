#include "kernels/ops/control/control.h"

#include <inttypes.h>

ControlLayout control_layout(const Node *node) {
    const Graph *body = node_attribute(node, "body")->graph;
    ControlLayout layout = {body};
    if (node->op == &op_loop)
        layout = (ControlLayout){body, .first_input = 2, .first_result = 1};
    else
        layout.scan_inputs = (int)node_int(node, "num_scan_inputs");
    layout.carried =
        body->input_count - body->capture_count - layout.first_input - layout.scan_inputs;
    layout.scan_outputs = body->output_count - layout.first_result - layout.carried;
    return layout;
}

int64_t control_setting(const Node *node, const char *list, int index) {
    const Attribute *attribute = node->op == &op_scan ? node_attribute(node, list) : NULL;
    return attribute && index < attribute->count ? attribute->integers[index] : 0;
}

/* The node must give exactly the inputs up to `end`, of which those before `first` are optional. */
static Status check_ports(const Node *node, int first, int end, int outputs, Error *error) {
    for (int i = first; i < node->input_count || i < end; i++)
        if ((i < node->input_count && node->inputs[i]) != (i < end))
            return INVALID(error, "inputs",
                           "its inputs do not match its subgraph's, from input %d on", i);
    for (int i = outputs; i < node->output_count; i++)
        if (node->outputs[i])
            return INVALID(error, "outputs", "it has %d outputs, but its subgraph gives only %d",
                           i + 1, outputs);
    return STATUS_OK;
}

static Status check_branch(const Node *node, const char *name, Error *error) {
    const Graph *branch = node_attribute(node, name)->graph;
    if (branch->input_count != branch->capture_count)
        return INVALID(error, "attributes", "%s has inputs, but must have none", name);
    return check_ports(node, 0, 1 + branch->input_count, branch->output_count, error);
}

static Status check_list(const Node *node, const char *name, int count, bool directions,
                         Error *error) {
    const Attribute *list = node_attribute(node, name);
    if (list->count != 0 && list->count != count)
        return INVALID(error, "attributes", "%s has %d entries, but must have %d", name,
                       list->count, count);
    for (int i = 0; directions && i < list->count; i++)
        if (list->integers[i] != 0 && list->integers[i] != 1)
            return INVALID(error, "attributes", "%s holds %" PRId64 ", but each must be 0 or 1",
                           name, list->integers[i]);
    return STATUS_OK;
}

static Status check_body(const Node *node, Error *error) {
    const Graph *body = node_attribute(node, "body")->graph;
    int64_t scanned = node->op == &op_scan ? node_int(node, "num_scan_inputs") : 0;
    if (node->op == &op_scan && (scanned < 1 || scanned > body->input_count))
        return INVALID(error, "attributes.num_scan_inputs",
                       "num_scan_inputs is %" PRId64 ", but must be from 1 to the number of inputs",
                       scanned);
    ControlLayout layout = control_layout(node);
    if (layout.carried < 0 || layout.scan_outputs < 0)
        return INVALID(error, "attributes.body",
                       "the body has %d inputs and %d outputs, too few for what the loop passes",
                       body->input_count - body->capture_count, body->output_count);
    TRY(check_ports(node, layout.first_input, body->input_count,
                    layout.carried + layout.scan_outputs, error));
    if (node->op == &op_loop)
        return STATUS_OK;
    TRY(check_list(node, "scan_input_axes", layout.scan_inputs, false, error));
    TRY(check_list(node, "scan_input_directions", layout.scan_inputs, true, error));
    TRY(check_list(node, "scan_output_axes", layout.scan_outputs, false, error));
    return check_list(node, "scan_output_directions", layout.scan_outputs, true, error);
}

Status control_check(const Node *node, Error *error) {
    for (int i = 0; i < op_attribute_count(node->op); i++)
        if (node->op->attributes[i].required && !node->attributes[i].given)
            return INVALID(error, "attributes", "the attribute %s is required",
                           node->op->attributes[i].name);
    if (node->op != &op_if)
        return check_body(node, error);
    TRY(check_branch(node, "then_branch", error));
    return check_branch(node, "else_branch", error);
}

#define ANY_NUMBER_OF(name) \
    { name, .types = TYPES_ALL, .flags = PORT_VARIADIC | PORT_OPTIONAL }
#define SUBGRAPH(name) \
    { name, .kind = ATTRIBUTE_GRAPH, .required = true }

const Op op_if = {
    .name = "If",
    .summary = "Runs one of two subgraphs.",
    .flags = OP_INTERNAL | OP_CONTROL,
    .inputs = PORTS({"cond", .types = TYPE(BOOL)}, ANY_NUMBER_OF("captures")),
    .outputs = PORTS(ANY_NUMBER_OF("outputs")),
    .attributes = ATTRIBUTES(SUBGRAPH("then_branch"), SUBGRAPH("else_branch")),
};
OP_REGISTER(op_if);

const Op op_loop = {
    .name = "Loop",
    .summary = "Runs a subgraph a number of times, or while a condition holds.",
    .flags = OP_INTERNAL | OP_CONTROL,
    .inputs =
        PORTS({"M", .types = TYPE(INT64), .flags = PORT_OPTIONAL},
              {"cond", .types = TYPE(BOOL), .flags = PORT_OPTIONAL}, ANY_NUMBER_OF("v_initial")),
    .outputs = PORTS(ANY_NUMBER_OF("v_final_and_scan_outputs")),
    .attributes = ATTRIBUTES(SUBGRAPH("body")),
};
OP_REGISTER(op_loop);

const Op op_scan = {
    .name = "Scan",
    .summary = "Runs a subgraph on each entry along an axis, carrying a state.",
    .flags = OP_INTERNAL | OP_CONTROL,
    .inputs = PORTS(ANY_NUMBER_OF("initial_state_and_scan_inputs")),
    .outputs = PORTS(ANY_NUMBER_OF("final_state_and_scan_outputs")),
    .attributes = ATTRIBUTES(SUBGRAPH("body"), {"num_scan_inputs", .required = true},
                             {"scan_input_axes", .kind = ATTRIBUTE_INTS},
                             {"scan_input_directions", .kind = ATTRIBUTE_INTS},
                             {"scan_output_axes", .kind = ATTRIBUTE_INTS},
                             {"scan_output_directions", .kind = ATTRIBUTE_INTS}),
};
OP_REGISTER(op_scan);
