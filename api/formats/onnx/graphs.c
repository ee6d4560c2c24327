/* The parts of a GraphProto, the order of its nodes, and subgraphs. */
#include <string.h>

#include "api/formats/onnx/reader.h"

/* `tensor` is as it was read; its data need not live on. */
static void list_initializer(Scope *scope, const Value *value, const Tensor *tensor) {
    Reader *reader = scope->reader;
    OnnxInitializer entry = {value->name, value, {tensor->dtype, tensor->shape}};
    entry.in_file = tensor->buffer == reader->buffer ? tensor->data : NULL;
    if (!scope->outer && reader_ok(reader) && value != scope_placeholder())
        reader_append(reader, &reader->initializers, &entry, sizeof entry);
}

void graphs_read_initializers(Scope *scope, Span graph) {
    Reader *reader = scope->reader;
    if (proto_count(graph, GRAPH_SPARSE) > 0)
        reader_lacks(reader, "sparse initializers");
    OnnxModel *model = reader->model;
    for (Span proto; reader_ok(reader) && proto_next(&graph, GRAPH_INITIALIZER, &proto);) {
        const char *name = reader_field(reader, proto, TENSOR_NAME);
        const json_t *known = scope->outer ? NULL : json_object_get(scope->names, name);
        json_int_t id = known ? json_integer_value(known) : -1;
        /* The inputs are the main graph's first values. */
        OnnxPort *input = id >= 0 && id < model->input_count ? &model->inputs[id] : NULL;
        Tensor tensor;
        if (input && input->fallback.dtype == DTYPE_NONE) {
            if (tensors_read(reader, proto, &input->fallback) &&
                input->fallback.dtype != input->dtype)
                READER_INVALID(reader, "the input \"%.80s\" is %s, but its initializer is %s", name,
                               dtype_name(input->dtype), dtype_name(input->fallback.dtype));
            list_initializer(scope, model->graph->values[id], &input->fallback);
        } else if (tensors_read(reader, proto, &tensor)) {
            Tensor read = tensor;
            const Value *value = scope_add_tensor(scope, name, &tensor);
            scope_bind(scope, name, value);
            list_initializer(scope, value, &read);
        } else {
            scope_bind(scope, name, scope_placeholder());
        }
    }
}

typedef struct Pending {
    Span proto;
    Span unseen; /* the rest of the node, whose inputs are yet to be looked at */
    bool met;
    struct Pending *waiting; /* the node that needs this one first */
} Pending;

/* The next producer of the node's inputs that has not been met. */
static Pending *next_needed(Reader *reader, Pending *node, Pending *nodes,
                            const json_t *producers) {
    for (Span name; proto_next(&node->unseen, NODE_INPUT, &name);) {
        const json_t *index = json_object_get(producers, reader_string(reader, name));
        if (index && !nodes[json_integer_value(index)].met)
            return &nodes[json_integer_value(index)];
    }
    return NULL;
}

/* Converters often leave nodes out of order, so each is read after those that it needs. In a cycle,
 * one then reads a value that is not yet defined. */
static void read_in_order(Scope *scope, Pending *nodes, size_t count, const json_t *producers) {
    for (size_t i = 0; i < count; i++) {
        Pending *node = nodes[i].met ? NULL : &nodes[i];
        while (node && reader_ok(scope->reader)) {
            node->met = true;
            Pending *needed = next_needed(scope->reader, node, nodes, producers);
            if (needed)
                needed->waiting = node;
            else
                nodes_read(scope, node->proto);
            node = needed ? needed : node->waiting;
        }
    }
}

void graphs_read_nodes(Scope *scope, Span owner, int field) {
    Reader *reader = scope->reader;
    size_t count = proto_count(owner, field);
    if (count > ONNX_MOST_VALUES)
        reader_fail(reader, STATUS_TOO_LARGE, "a graph has %zu nodes; the most is %d", count,
                    GRAPH_MAX_NODES);
    if (++reader->depth > ONNX_MOST_DEPTH)
        READER_INVALID(
            reader,
            "subgraphs and function calls nest more than %d deep, or a function calls itself",
            ONNX_MOST_DEPTH);
    Pending *nodes = reader_allocate(reader, count, sizeof *nodes);
    json_t *producers = json_object();
    Span proto;
    for (int i = 0; nodes && reader_ok(reader) && proto_next(&owner, field, &proto); i++) {
        nodes[i] = (Pending){proto, proto};
        for (Span name; reader_ok(reader) && proto_next(&proto, NODE_OUTPUT, &name);)
            if (name.length > 0)
                reader_enter(reader, producers, reader_string(reader, name), i);
    }
    if (nodes)
        read_in_order(scope, nodes, count, producers);
    json_decref(producers);
    reader->depth--;
}

void graphs_read_outputs(Scope *scope, Span graph) {
    Reader *reader = scope->reader;
    if (proto_count(graph, GRAPH_OUTPUT) > ONNX_MOST_VALUES)
        reader_fail(reader, STATUS_TOO_LARGE, "a graph has more than %d outputs", ONNX_MOST_VALUES);
    for (Span info; reader_ok(reader) && proto_next(&graph, GRAPH_OUTPUT, &info);) {
        const char *name = reader_field(reader, info, INFO_NAME);
        const Value *value = scope_find(scope, name);
        if (!value)
            READER_INVALID(reader, "the output \"%.80s\" is an input that was left out", name);
        reader_has(reader, graph_add_output(scope->level->graph, value) ? value : NULL);
    }
}

static void add_input(Reader *reader, Graph *graph, const Value *value) {
    reader_has(reader, value && graph_add_input(graph, value) ? value : NULL);
}

/* One that is passed would read the names of the function's caller. */
static Span subgraph_of(Reader *reader, const Argument *argument) {
    if (argument->passed)
        reader_fail(
            reader, STATUS_UNSUPPORTED,
            "%s is a subgraph that is passed to a function; export the model without functions",
            argument->name);
    return proto_bytes(argument->proto, ARGUMENT_GRAPH);
}

const Value *graphs_inline(Scope *outer, const Argument *subgraph, const Value *input) {
    Reader *reader = outer->reader;
    Span proto = subgraph_of(reader, subgraph);
    if (proto_count(proto, GRAPH_INPUT) != 1 || proto_count(proto, GRAPH_OUTPUT) != 1)
        READER_INVALID(reader, "%s must have one input and one output", subgraph->name);
    Scope scope = {reader, outer->level, outer, json_object(), outer->call, outer->opset};
    scope_bind(&scope, reader_field(reader, proto_bytes(proto, GRAPH_INPUT), INFO_NAME), input);
    graphs_read_initializers(&scope, proto);
    graphs_read_nodes(&scope, proto, GRAPH_NODE);
    const Value *output =
        scope_find(&scope, reader_field(reader, proto_bytes(proto, GRAPH_OUTPUT), INFO_NAME));
    json_decref(scope.names);
    return output;
}

static Graph *read_subgraph(Scope *outer, Span proto, Captures *captures, int position) {
    Reader *reader = outer->reader;
    Graph *graph = graph_create();
    if (!reader_has(reader, graph) ||
        !reader_append(reader, &reader->subgraphs, &graph, sizeof(Graph *))) {
        graph_destroy(graph);
        return NULL;
    }
    Level level = {graph, outer->level, captures, position};
    Scope scope = {reader, &level, outer, json_object(), outer->call, outer->opset};
    for (Span rest = proto, info; reader_ok(reader) && proto_next(&rest, GRAPH_INPUT, &info);) {
        const char *name = reader_field(reader, info, INFO_NAME);
        const Value *value = scope_add_value(reader, graph, name, VALUE_REQUEST);
        add_input(reader, graph, value);
        scope_bind(&scope, name, value);
    }
    graphs_read_initializers(&scope, proto);
    graphs_read_nodes(&scope, proto, GRAPH_NODE);
    graphs_read_outputs(&scope, proto);
    json_decref(scope.names);
    return graph;
}

/* Captures come after every port that is not variadic. */
static void append_captures(Draft *draft, const Op *op, const Captures *captures, Graph **graphs) {
    Reader *reader = draft->scope->reader;
    const Capture *list = (const Capture *)captures->list.data;
    int count = (int)(captures->list.length / sizeof *list);
    int own = draft->input_count;
    while (op_port_at(op->inputs, own) && !(op_port_at(op->inputs, own)->flags & PORT_VARIADIC))
        own++;
    const Value **inputs = reader_allocate(reader, (size_t)own + count, sizeof(const Value *));
    if (!inputs)
        return;
    memcpy(inputs, draft->inputs, (size_t)draft->input_count * sizeof(const Value *));
    draft->inputs = inputs;
    draft->input_count = own + count;
    for (int i = 0; i < count; i++) {
        inputs[own + i] = list[i].outer;
        for (int at = 0; at < ONNX_MOST_SUBGRAPHS && graphs[at]; at++) {
            const Value *inner = list[i].inner[at];
            add_input(reader, graphs[at],
                      inner ? inner : scope_add_value(reader, graphs[at], NULL, VALUE_REQUEST));
            graphs[at]->capture_count = count;
        }
    }
}

void graphs_read_subgraphs(Draft *draft, const Op *op, const Graph **graphs) {
    Reader *reader = draft->scope->reader;
    Captures captures = {0};
    Graph *read[ONNX_MOST_SUBGRAPHS] = {0};
    int count = 0;
    for (int i = 0; i < draft->argument_count && reader_ok(reader); i++) {
        const Argument *argument = &draft->arguments[i];
        if (argument->type != GIVES_GRAPH)
            continue;
        if (count == ONNX_MOST_SUBGRAPHS)
            READER_INVALID(reader, "it has more than %d subgraphs", ONNX_MOST_SUBGRAPHS);
        Span proto = subgraph_of(reader, argument);
        if (!reader_ok(reader))
            break;
        captures.by_id = captures.by_id ? captures.by_id : json_object();
        read[count] = read_subgraph(draft->scope, proto, &captures, count);
        graphs[i] = read[count++];
    }
    if (count > 0)
        append_captures(draft, op, &captures, read);
    text_destroy(&captures.list);
    json_decref(captures.by_id);
}
