/* Adds nodes to the graph, keeping out what the API has beyond ONNX. */
#include <string.h>

#include "api/formats/onnx/reader.h"
#include "kernels/core/util.h"

static const char *const own_ops[] = {"AdaptiveAveragePool",
                                      "AdaptiveMaxPool",
                                      "Circuit",
                                      "DecisionTreeFit",
                                      "ForestPredict",
                                      "KMeansFit",
                                      "KMeansPredict",
                                      "Linear",
                                      "LinearRegressionFit",
                                      "LinearRegressionPredict",
                                      "PCAFit",
                                      "PCATransform",
                                      "RandomForestFit",
                                      "Sample",
                                      "Silu",
                                      "TSNE",
                                      NULL};
static const char *const own_attributes[] = {"channels_last", "gate_order", NULL};

/* The ops of other domains than the default one. */
static const struct {
    const char *name;
    const char *const *ops;
} domains[] = {
    {"ai.onnx.preview.training", CHOICES("Adagrad", "Adam", "Momentum")},
    {"ai.onnx.ml", CHOICES("ArrayFeatureExtractor", "Binarizer")},
};

/* A window's lists, and how many numbers each has for a spatial axis. */
static const struct {
    const char *name;
    int width;
} window_lists[] = {
    {"kernel_shape", 1}, {"strides", 1}, {"dilations", 1}, {"output_padding", 1}, {"pads", 2}};

static bool is_among(const char *const *names, const char *name) {
    for (; *names; names++)
        if (strcmp(*names, name) == 0)
            return true;
    return false;
}

const Op *emit_find_op(const char *domain, const char *name) {
    const Op *op = op_named(name);
    const char *home = "";
    for (int i = 0; i < COUNT_OF(domains); i++)
        if (is_among(domains[i].ops, name))
            home = domains[i].name;
    bool standard = op && (!(op->flags & OP_INTERNAL) || op->flags & OP_CONTROL);
    bool found = standard && !is_among(own_ops, name) && strcmp(home, domain) == 0;
    return found ? op : NULL;
}

static Node *add_node(Scope *scope, const Op *op, Inputs inputs, int output_count) {
    Reader *reader = scope->reader;
    if (reader->node_count++ >= GRAPH_MAX_NODES)
        reader_fail(reader, STATUS_TOO_LARGE, "the model has more than %d nodes, which is the most",
                    GRAPH_MAX_NODES);
    Node *node = reader_ok(reader)
                     ? graph_add_node(scope->level->graph, op, inputs.count, output_count)
                     : NULL;
    reader_has(reader, node);
    if (!node)
        return NULL;
    for (int i = 0; i < inputs.count; i++)
        node->inputs[i] = inputs.values[i];
    return node;
}

static const Value *add_result(Scope *scope, Node *node, int index) {
    Value *value = scope_add_value(scope->reader, scope->level->graph, NULL, VALUE_COMPUTED);
    if (!value)
        return scope_placeholder();
    value->producer = node;
    node->outputs[index] = value;
    return value;
}

const Value *emit_helper(Scope *scope, const char *op, Inputs inputs, const Setting *settings) {
    const Op *declared = op_named(op);
    if (!declared)
        reader_lacks(scope->reader, "%s", op);
    Node *node = declared ? add_node(scope, declared, inputs, 1) : NULL;
    if (!node)
        return scope_placeholder();
    for (; settings && settings->name; settings++) {
        Attribute *attribute = &node->attributes[op_attribute_index(declared, settings->name)];
        *attribute = settings->value;
        attribute->given = true;
    }
    return add_result(scope, node, 0);
}

const Value *emit_integer(Draft *draft, int64_t number) {
    return scope_constant(draft->scope, NULL, DTYPE_INT64, &SHAPE(1), &number);
}

/* The API spreads a short list over the axes. In a file, each says how many axes there are. */
static void fix_spatial_rank(Reader *reader, Node *node) {
    if (op_attribute_index(node->op, "kernel_shape") < 0)
        return;
    for (int i = 0; i < COUNT_OF(window_lists); i++) {
        int index = op_attribute_index(node->op, window_lists[i].name);
        int count = index < 0 ? 0 : node->attributes[index].count;
        if (node->spatial_rank == 0)
            node->spatial_rank = count / window_lists[i].width;
        if (count != 0 && count != node->spatial_rank * window_lists[i].width)
            READER_INVALID(reader, "%s has %d numbers, but must have %d for each spatial axis",
                           window_lists[i].name, count, window_lists[i].width);
    }
}

static void set_attributes(Draft *draft, Node *node, const Graph *const *graphs) {
    Reader *reader = draft->scope->reader;
    const Op *op = node->op;
    for (int i = 0; i < draft->argument_count; i++) {
        const Argument *argument = &draft->arguments[i];
        int index = op_attribute_index(op, argument->name);
        if (index < 0 || is_among(own_attributes, argument->name)) {
            reader_lacks(reader, "%s with the attribute \"%.40s\"", op->name, argument->name);
            continue;
        }
        argument_convert(draft->scope, &op->attributes[index], argument, &node->attributes[index]);
        if (graphs[i])
            node->attributes[index].graph = graphs[i];
    }
    for (int i = 0; i < op_attribute_count(op); i++)
        if (op->attributes[i].required && !node->attributes[i].given)
            READER_INVALID(reader, "the attribute %s is required", op->attributes[i].name);
    fix_spatial_rank(reader, node);
}

static void check_ports(Reader *reader, const Node *node) {
    const Op *op = node->op;
    for (int i = 0; i < node->input_count; i++) {
        const Port *port = op_port_at(op->inputs, i);
        if (!port)
            READER_INVALID(reader, "it has %d inputs, but takes at most %d", node->input_count,
                           op_port_count(op->inputs));
        else if (!node->inputs[i] && !(port->flags & PORT_OPTIONAL))
            READER_INVALID(reader, "the input %s is required", port->name);
    }
    if (!op_port_at(op->outputs, node->output_count - 1))
        READER_INVALID(reader, "it has %d outputs, but gives at most %d", node->output_count,
                       op_port_count(op->outputs));
}

void emit_draft(Draft *draft) {
    Scope *scope = draft->scope;
    const Op *op = op_named(draft->op);
    const Graph *graphs[ONNX_MOST_ARGUMENTS + DRAFT_SPARE_ROOM] = {0};
    graphs_read_subgraphs(draft, op, graphs);
    int count = draft->output_count;
    while (count > 1 && !op_port_at(op->outputs, count - 1) && !*draft->names[count - 1])
        count--;
    Node *node = add_node(scope, op, (Inputs){draft->input_count, draft->inputs}, count);
    if (!node)
        return;
    check_ports(scope->reader, node);
    set_attributes(draft, node, graphs);
    for (int i = 0; i < node->output_count && reader_ok(scope->reader); i++) {
        bool named = i < count && *draft->names[i];
        unsigned flags = op_port_at(op->outputs, i)->flags;
        if (named)
            draft->results[i] = add_result(scope, node, i);
        else if (!(flags & PORT_OPTIONAL))
            add_result(scope, node, i);
    }
}
