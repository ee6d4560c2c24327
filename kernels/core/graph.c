#include "kernels/core/graph.h"

#include <assert.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"

enum { FIRST_LIST_LENGTH = 8 };

Graph *graph_create(void) {
    return calloc(1, sizeof(Graph));
}

void graph_destroy(Graph *graph) {
    if (!graph)
        return;
    region_destroy(&graph->region);
    free(graph);
}

/* A list of `count` pointers with room for one more. Lists double when their length reaches a
 * power of two, so they need no capacity of their own. */
static void *with_room(Graph *graph, void *list, int count) {
    bool full = count == 0 || (count >= FIRST_LIST_LENGTH && (count & (count - 1)) == 0);
    if (!full)
        return list;
    size_t length = max_size(2 * (size_t)count, FIRST_LIST_LENGTH);
    void **grown = REGION_NEW(&graph->region, void *, length);
    if (grown && count > 0)
        memcpy(grown, list, (size_t)count * sizeof(void *));
    return grown;
}

Value *graph_add_value(Graph *graph, const char *name, ValueKind kind) {
    Value **values = with_room(graph, graph->values, graph->value_count);
    Value *value = REGION_NEW(&graph->region, Value, 1);
    const char *copy = name ? region_string(&graph->region, name) : NULL;
    if (!values || !value || (name && !copy))
        return NULL;
    value->id = graph->value_count;
    value->name = copy;
    value->kind = kind;
    graph->values = values;
    values[graph->value_count++] = value;
    return value;
}

static bool append_value(Graph *graph, const Value ***list, int *count, const Value *value) {
    const Value **grown = with_room(graph, *list, *count);
    if (!grown)
        return false;
    grown[(*count)++] = value;
    *list = grown;
    return true;
}

bool graph_add_input(Graph *graph, const Value *value) {
    return append_value(graph, &graph->inputs, &graph->input_count, value);
}

bool graph_add_output(Graph *graph, const Value *value) {
    return append_value(graph, &graph->outputs, &graph->output_count, value);
}

static Attribute *default_attributes(Graph *graph, const Op *op) {
    int count = op_attribute_count(op);
    Attribute *attributes = REGION_NEW(&graph->region, Attribute, count);
    for (int i = 0; attributes && i < count; i++) {
        const AttributeSpec *spec = &op->attributes[i];
        attributes[i].integer = spec->integer;
        attributes[i].real = spec->real;
        attributes[i].choice = spec->choices ? spec->choices[0] : NULL;
    }
    return attributes;
}

Node *graph_add_node(Graph *graph, const Op *op, int input_count, int output_count) {
    Node **nodes = with_room(graph, graph->nodes, graph->node_count);
    Node *node = REGION_NEW(&graph->region, Node, 1);
    if (!nodes || !node)
        return NULL;
    Origin origin = {graph->node_count, op};
    node->id = graph->node_count;
    node->op = op;
    node->input_count = (int)max_i64(input_count, op_port_count(op->inputs));
    node->output_count = (int)max_i64(output_count, op_port_count(op->outputs));
    node->inputs = REGION_NEW(&graph->region, const Value *, node->input_count);
    node->outputs = REGION_NEW(&graph->region, const Value *, node->output_count);
    node->attributes = default_attributes(graph, op);
    node->origin_count = 1;
    node->origins = region_copy(&graph->region, &origin, sizeof origin);
    if (!node->inputs || !node->outputs || !node->attributes || !node->origins)
        return NULL;
    graph->nodes = nodes;
    nodes[graph->node_count++] = node;
    return node;
}

Value *graph_add_result(Graph *graph, Node *node, int index, const char *name) {
    Value *value = graph_add_value(graph, name, VALUE_COMPUTED);
    if (value)
        value->producer = node;
    node->outputs[index] = value;
    return value;
}

const Attribute *node_attribute(const Node *node, const char *name) {
    int index = op_attribute_index(node->op, name);
    assert(index >= 0);
    return &node->attributes[index];
}

int64_t node_int(const Node *node, const char *name) {
    return node_attribute(node, name)->integer;
}

double node_real(const Node *node, const char *name) {
    return node_attribute(node, name)->real;
}

bool node_chose(const Node *node, const char *name, const char *choice) {
    return strcmp(node_attribute(node, name)->choice, choice) == 0;
}

const char *node_string(const Node *node, const char *name) {
    const char *string = node_attribute(node, name)->string;
    return string ? string : "";
}

/* Zeroed room for `bytes`, as the attribute's list. */
static void *attribute_room(Graph *graph, Attribute *attribute, size_t bytes) {
    size_t count = align_up(bytes, sizeof(int64_t)) / sizeof(int64_t);
    int64_t *words = count <= INT_MAX ? REGION_NEW(&graph->region, int64_t, count) : NULL;
    if (words)
        *attribute = (Attribute){.given = true, .count = (int)count, .integers = words};
    return words;
}

bool attribute_set_string(Graph *graph, Attribute *attribute, const char *bytes, size_t length) {
    char *string = attribute_room(graph, attribute, length + 1);
    if (string && length > 0)
        memcpy(string, bytes, length);
    return string != NULL;
}

bool attribute_set_tensor(Graph *graph, Attribute *attribute, const Tensor *tensor) {
    AttributeTensor *copy = attribute_room(graph, attribute, sizeof *copy + tensor->bytes);
    if (!copy)
        return false;
    copy->dtype = tensor->dtype;
    copy->shape.rank = tensor->shape.rank;
    memcpy(copy->shape.dims, tensor->shape.dims, (size_t)tensor->shape.rank * sizeof(int64_t));
    if (tensor->bytes > 0)
        memcpy(copy->data, tensor->data, tensor->bytes);
    return true;
}

Status node_host_integers(const Node *node, int input, int64_t integers[SHAPE_MAX_RANK], int *count,
                          Error *error) {
    const Value *value = node->inputs[input];
    *count = 0;
    if (!value)
        return STATUS_OK;
    const char *port = op_port_at(node->op->inputs, input)->name;
    if (value->kind != VALUE_CONSTANT)
        return FAIL(error, STATUS_INTERNAL, "%s is not known when the plan is built", port);
    if (value->shape.rank > 1 || shape_count(&value->shape) > SHAPE_MAX_RANK) {
        error_format(error, STATUS_INVALID_ARGUMENT,
                     "%s has the shape %s; it must be a flat list of at most %d integers", port,
                     shape_text(&value->shape).text, SHAPE_MAX_RANK);
        error_locate(error, "inputs.%s", port);
        return STATUS_INVALID_ARGUMENT;
    }
    *count = (int)shape_count(&value->shape);
    for (int i = 0; i < *count; i++)
        integers[i] = dtype_load_integer(value->dtype, value->constant, i);
    return STATUS_OK;
}

double node_range(const Node *node) {
    for (int i = 0; i < node->origin_count; i++)
        if (node->origins[i].range > 0)
            return node->origins[i].range;
    return 0;
}

bool node_set_range(Graph *graph, Node *node, double range) {
    Origin *origins =
        region_copy(&graph->region, node->origins, (size_t)node->origin_count * sizeof *origins);
    if (!origins)
        return false;
    for (int i = 0; i < node->origin_count; i++)
        origins[i].range = range;
    node->origins = origins;
    return true;
}

bool node_has_marked_output(const Node *node, const bool *marks) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && marks[node->outputs[i]->id])
            return true;
    return false;
}

void graph_mark_needed(const Graph *graph, bool *needed) {
    for (int i = 0; i < graph->output_count; i++)
        needed[graph->outputs[i]->id] = true;
    for (int index = graph->node_count - 1; index >= 0; index--) {
        const Node *node = graph->nodes[index];
        int count = node_has_marked_output(node, needed) ? node->input_count : 0;
        for (int i = 0; i < count; i++)
            if (node->inputs[i])
                needed[node->inputs[i]->id] = true;
    }
}

const Origin *node_algorithm_origin(const Node *node) {
    for (int i = 0; i < node->origin_count; i++)
        if (node->origins[i].algorithm)
            return &node->origins[i];
    return NULL;
}

void node_locate_error(const Node *node, Error *error) {
    if (node->origin_count != 1)
        return;
    const Origin *origin = &node->origins[0];
    error_prefix(error, "%s: ", origin->op->name);
    if (strncmp(error->field, "parameters", strlen("parameters")) != 0)
        error_locate(error, "nodes[%d]%s%s", origin->index, error->field[0] ? "." : "",
                     error->field);
}
