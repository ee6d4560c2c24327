#include "kernels/core/typing.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_GROUPS = 8 };

/* Values that must have one type form a class, kept by union-find. A class is the set of types
 * that its members' ports still allow. */
typedef struct TypeClass {
    int parent;
    DTypeSet allowed;
} TypeClass;

static TypeClass *class_of(TypeClass *classes, const Value *value) {
    int id = value->id;
    while (classes[id].parent != id) {
        classes[id].parent = classes[classes[id].parent].parent;
        id = classes[id].parent;
    }
    return &classes[id];
}

/* A conflict changes nothing; typing_check_node reports it. */
static bool narrow(TypeClass *class, DTypeSet types) {
    if ((class->allowed & types) == 0)
        return false;
    class->allowed &= types;
    return true;
}

static void unite(TypeClass *classes, const Value *a, const Value *b) {
    TypeClass *first = class_of(classes, a);
    TypeClass *second = class_of(classes, b);
    if (narrow(first, second->allowed))
        second->parent = first->parent;
}

static DType usual_type(DTypeSet allowed) {
    if (dtype_in(DTYPE_FP32, allowed))
        return DTYPE_FP32;
    return dtype_in(DTYPE_INT64, allowed) ? DTYPE_INT64 : (DType)__builtin_ctz(allowed);
}

DType typing_result_type(DType dtype) {
    return dtype_widened(dtype) == DTYPE_FP32 ? DTYPE_FP32 : DTYPE_FP64;
}

/* What is derived from a type must not be outdated by a later preference. */
static DType settle(TypeClass *class) {
    DType dtype = usual_type(class->allowed);
    class->allowed = 1U << dtype;
    return dtype;
}

/* The type of a port with PORT_RESULT_OF_FIRST or _ALL. Without `classes`, inputs have types. */
static DType result_type(TypeClass *classes, const Node *node, const Port *port) {
    int count = port->flags & PORT_RESULT_OF_ALL ? node->input_count : 1;
    for (int i = 0; i < count; i++) {
        const Value *input = node->inputs[i];
        if (!input)
            continue;
        DType dtype = classes ? settle(class_of(classes, input)) : input->dtype;
        if (typing_result_type(dtype) == DTYPE_FP64)
            return DTYPE_FP64;
    }
    return DTYPE_FP32;
}

static void join_group(TypeClass *classes, const Value *first, const Port *port,
                       const Value *value) {
    DType group = usual_type(class_of(classes, first)->allowed);
    if (op_port_type(port, group) == group)
        unite(classes, first, value);
    else
        narrow(class_of(classes, value), 1U << op_port_type(port, group));
}

/* What an output's type_attribute names. A real output takes the parts of a complex type. */
static DType named_type(const Node *node, const Port *port) {
    int64_t named = node_int(node, port->type_attribute);
    DType dtype = named > DTYPE_NONE && named < DTYPE_END ? (DType)named : DTYPE_NONE;
    if (port->types == (TYPE(FP32) | TYPE(FP64)) && dtype_in(dtype, TYPES_COMPLEX))
        return dtype == DTYPE_COMPLEX64 ? DTYPE_FP32 : DTYPE_FP64;
    return dtype;
}

static void constrain_ports(TypeClass *classes, const Node *node, const Port *ports,
                            const Value *const *values, int count, const Value **groups) {
    for (int i = 0; i < count; i++) {
        const Port *port = op_port_at(ports, i);
        if (!values[i] || !port)
            continue;
        narrow(class_of(classes, values[i]), port->types);
        DType named = port->type_attribute ? named_type(node, port) : DTYPE_NONE;
        if (named != DTYPE_NONE)
            narrow(class_of(classes, values[i]), 1U << named);
        if (port->group && groups[port->group])
            join_group(classes, groups[port->group], port, values[i]);
        else if (port->group)
            groups[port->group] = values[i];
    }
}

/* A preference, so it applies only after every requirement has. */
static void follow_first_input(TypeClass *classes, const Node *node) {
    if (node->input_count == 0 || !node->inputs[0])
        return;
    DType first = usual_type(class_of(classes, node->inputs[0])->allowed);
    for (int i = 1; dtype_in(first, TYPES_FLOAT) && i < node->input_count; i++) {
        const Port *port = op_port_at(node->op->inputs, i);
        if (node->inputs[i] && port && port->flags & PORT_LIKE_FIRST)
            narrow(class_of(classes, node->inputs[i]), 1U << first);
    }
}

static bool has_flag(const Port *ports, int position, unsigned flags) {
    const Port *port = op_port_at(ports, position);
    return port && port->flags & flags;
}

/* Likewise. Nodes come in order, so a result's type reaches the numbers that later meet it. */
static void follow_results(TypeClass *classes, const Node *node) {
    if (node->input_count == 0 || !node->inputs[0])
        return;
    const Port *inputs = node->op->inputs, *outputs = node->op->outputs;
    for (int i = 1; i < node->input_count; i++)
        if (node->inputs[i] && has_flag(inputs, i, PORT_RESULT_OF_FIRST) &&
            class_of(classes, node->inputs[i])->allowed == TYPE(FP64))
            narrow(class_of(classes, node->inputs[0]), TYPE(FP64));
    for (int i = 1; i < node->input_count; i++)
        if (node->inputs[i] && has_flag(inputs, i, PORT_RESULT_OF_FIRST))
            narrow(class_of(classes, node->inputs[i]),
                   1U << result_type(classes, node, op_port_at(inputs, i)));
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && has_flag(outputs, i, PORT_RESULT_OF_FIRST | PORT_RESULT_OF_ALL))
            narrow(class_of(classes, node->outputs[i]),
                   1U << result_type(classes, node, op_port_at(outputs, i)));
}

/* Likewise. */
static void widen_inputs(TypeClass *classes, const Node *node) {
    for (int i = 0; i < node->input_count; i++) {
        const Port *port = op_port_at(node->op->inputs, i);
        if (node->inputs[i] && port && port->flags & PORT_WIDE)
            narrow(class_of(classes, node->inputs[i]), TYPE(FP64));
    }
}

Status typing_settle_inputs(Graph *graph, Error *error) {
    return typing_settle_fed_inputs(graph, NULL, error);
}

Status typing_settle_fed_inputs(Graph *graph, const Value *const *feeds, Error *error) {
    TypeClass *classes = calloc((size_t)graph->value_count + 1, sizeof *classes);
    if (!classes)
        return FAIL_NO_MEMORY(error);
    for (int id = 0; id < graph->value_count; id++) {
        DType known = graph->values[id]->dtype;
        classes[id] = (TypeClass){id, known == DTYPE_NONE ? TYPES_ALL : 1U << known};
    }
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = graph->nodes[i];
        const Value *groups[MOST_GROUPS] = {0};
        constrain_ports(classes, node, node->op->inputs, node->inputs, node->input_count, groups);
        constrain_ports(classes, node, node->op->outputs, node->outputs, node->output_count,
                        groups);
    }
    for (int i = 0; feeds && i < graph->input_count; i++)
        if (feeds[i])
            unite(classes, graph->inputs[i], feeds[i]);
    for (int i = 0; i < graph->node_count; i++)
        widen_inputs(classes, graph->nodes[i]);
    for (int i = 0; i < graph->node_count; i++) {
        follow_first_input(classes, graph->nodes[i]);
        follow_results(classes, graph->nodes[i]);
    }
    for (int i = 0; i < graph->input_count; i++) {
        Value *input = graph->values[graph->inputs[i]->id];
        input->dtype = usual_type(class_of(classes, input)->allowed);
    }
    free(classes);
    return STATUS_OK;
}

/* Completes an error whose message is set. */
static Status refuse_at(const char *section, const char *name, Error *error) {
    error_locate(error, "%s.%s", section, name);
    return STATUS_INVALID_ARGUMENT;
}

/* groups[g] is the position of the first input of group g so far, plus one. */
static Status check_input(const Node *node, int position, int *groups, Error *error) {
    const Port *port = op_port_at(node->op->inputs, position);
    const Value *value = node->inputs[position];
    if (!port)
        return INVALID(error, "inputs", "%d inputs came, but it takes at most %d",
                       node->input_count, op_port_count(node->op->inputs));
    if (!value && port->flags & PORT_OPTIONAL)
        return STATUS_OK;
    if (!value) {
        error_format(error, STATUS_INVALID_ARGUMENT, "the input %s is required", port->name);
        return refuse_at("inputs", port->name, error);
    }
    if (!dtype_in(value->dtype, port->types)) {
        error_format(error, STATUS_INVALID_ARGUMENT, "%s is %s, but must be %s", port->name,
                     dtype_name(value->dtype), dtype_set_text(port->types).text);
        return refuse_at("inputs", port->name, error);
    }
    if (port->group && !groups[port->group])
        groups[port->group] = position + 1;
    int first = groups[port->group] - 1;
    DType wanted = port->group ? op_port_type(port, node->inputs[first]->dtype) : value->dtype;
    if (wanted != value->dtype && wanted != node->inputs[first]->dtype) {
        error_format(error, STATUS_INVALID_ARGUMENT, "%s is %s, but with %s operands it must be %s",
                     port->name, dtype_name(value->dtype), dtype_name(node->inputs[first]->dtype),
                     dtype_name(wanted));
        return refuse_at("inputs", port->name, error);
    }
    if (wanted != value->dtype) {
        error_format(error, STATUS_INVALID_ARGUMENT,
                     "%s is %s and %s is %s, but they must have one datatype; Cast one of them",
                     op_port_at(node->op->inputs, first)->name,
                     dtype_name(node->inputs[first]->dtype), port->name, dtype_name(value->dtype));
        return refuse_at("inputs", port->name, error);
    }
    return STATUS_OK;
}

static Status type_output(const Node *node, int position, const int *groups, DType *dtype,
                          Error *error) {
    const Port *port = op_port_at(node->op->outputs, position);
    if (!port)
        return INVALID(error, "outputs", "%d outputs are named, but it has at most %d",
                       node->output_count, op_port_count(node->op->outputs));
    if (port->group && groups[port->group]) {
        *dtype = op_port_type(port, node->inputs[groups[port->group] - 1]->dtype);
        return STATUS_OK;
    }
    if (!port->type_attribute) {
        bool is_result = port->flags & (PORT_RESULT_OF_FIRST | PORT_RESULT_OF_ALL);
        *dtype = is_result ? result_type(NULL, node, port) : usual_type(port->types);
        return STATUS_OK;
    }
    int64_t named = node_int(node, port->type_attribute);
    *dtype = named_type(node, port);
    if (dtype_in(*dtype, port->types))
        return STATUS_OK;
    error_format(error, STATUS_INVALID_ARGUMENT, "%s is %s (code %" PRId64 "), but must be %s",
                 port->type_attribute, dtype_name(*dtype), named, dtype_set_text(port->types).text);
    return refuse_at("attributes", port->type_attribute, error);
}

Status typing_check_node(const Node *node, ValueType *outputs, Error *error) {
    int groups[MOST_GROUPS] = {0};
    for (int i = 0; i < node->input_count; i++)
        TRY(check_input(node, i, groups, error));
    for (int i = 0; i < op_attribute_count(node->op); i++) {
        const AttributeSpec *spec = &node->op->attributes[i];
        if (spec->required && !node->attributes[i].given) {
            error_format(error, STATUS_INVALID_ARGUMENT, "the attribute %s is required",
                         spec->name);
            return refuse_at("attributes", spec->name, error);
        }
    }
    for (int i = 0; i < node->output_count; i++)
        TRY(type_output(node, i, groups, &outputs[i].dtype, error));
    return STATUS_OK;
}
