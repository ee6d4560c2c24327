/* One NodeProto: a constant, a call of a function, or an op. */
#include <string.h>

#include "api/formats/onnx/reader.h"
#include "kernels/core/util.h"

Argument *nodes_argument(const Draft *draft, const char *name) {
    for (int i = 0; i < draft->argument_count; i++)
        if (strcmp(draft->arguments[i].name, name) == 0)
            return &draft->arguments[i];
    return NULL;
}

Argument nodes_take(Draft *draft, const char *name, ArgumentType type) {
    Argument *given = nodes_argument(draft, name);
    if (!given || !argument_expect(draft->scope->reader, given, type))
        return (Argument){0};
    Argument taken = *given;
    *given = draft->arguments[--draft->argument_count];
    return taken;
}

static Argument parse_argument(Span proto) {
    return (Argument){
        .type = proto_integer(proto, ARGUMENT_TYPE, 0),
        .integer = proto_integer(proto, ARGUMENT_INT, 0),
        .real = proto_float((uint64_t)proto_integer(proto, ARGUMENT_FLOAT, 0)),
        .string = proto_bytes(proto, ARGUMENT_STRING),
        .proto = proto,
    };
}

void nodes_add_argument(Draft *draft, Span proto) {
    Reader *reader = draft->scope->reader;
    const char *name = reader_field(reader, proto, ARGUMENT_NAME);
    const char *reference = reader_field(reader, proto, ARGUMENT_REFERENCE);
    if (nodes_argument(draft, name))
        READER_INVALID(reader, "the attribute \"%.80s\" is given twice", name);
    if (draft->argument_count == ONNX_MOST_ARGUMENTS)
        READER_INVALID(reader, "it has more than %d attributes", ONNX_MOST_ARGUMENTS);
    const Draft *call = draft->scope->call;
    if (*reference && !call)
        READER_INVALID(
            reader, "the attribute \"%.80s\" refers to a function's, outside any function", name);
    Argument argument = parse_argument(proto);
    if (*reference && call) {
        const Argument *passed = nodes_argument(call, reference);
        if (!passed || !reader_spend(reader, passed->proto.length))
            return;
        argument = *passed;
        argument.passed = true;
    }
    argument.name = name;
    if (reader_ok(reader))
        draft->arguments[draft->argument_count++] = argument;
}

static bool read_ports(Draft *draft, Span node) {
    Reader *reader = draft->scope->reader;
    size_t inputs = proto_count(node, NODE_INPUT);
    size_t outputs = proto_count(node, NODE_OUTPUT);
    if (inputs > ONNX_MOST_VALUES || outputs > ONNX_MOST_VALUES)
        reader_fail(reader, STATUS_TOO_LARGE, "it has more than %d inputs or outputs",
                    ONNX_MOST_VALUES);
    draft->inputs = reader_allocate(reader, inputs + DRAFT_SPARE_ROOM, sizeof(const Value *));
    draft->names = reader_allocate(reader, outputs, sizeof(const char *));
    draft->results = reader_allocate(reader, outputs, sizeof(const Value *));
    if (!draft->inputs || !draft->names || !draft->results)
        return false;
    for (Span rest = node, name; proto_next(&rest, NODE_INPUT, &name);)
        draft->inputs[draft->input_count++] =
            name.length > 0 ? scope_find(draft->scope, reader_string(reader, name)) : NULL;
    while (draft->input_count > 0 && !draft->inputs[draft->input_count - 1])
        draft->input_count--;
    for (Span rest = node, name; proto_next(&rest, NODE_OUTPUT, &name);) {
        draft->results[draft->output_count] = scope_placeholder();
        draft->names[draft->output_count++] = reader_string(reader, name);
    }
    if (outputs == 0)
        READER_INVALID(reader, "it has no outputs");
    return reader_ok(reader);
}

static const struct {
    const char *name;
    ArgumentType type;
} constant_forms[] = {
    {"value", GIVES_TENSOR},  {"value_float", GIVES_FLOAT}, {"value_floats", GIVES_FLOATS},
    {"value_int", GIVES_INT}, {"value_ints", GIVES_INTS},   {0},
};

static void read_constant(Draft *draft) {
    Reader *reader = draft->scope->reader;
    if (draft->argument_count != 1 || draft->input_count != 0 || draft->output_count != 1) {
        READER_INVALID(reader, "it must have one attribute, no input and one output");
        return;
    }
    const Argument *argument = draft->arguments;
    int form = 0;
    while (constant_forms[form].name && strcmp(constant_forms[form].name, argument->name) != 0)
        form++;
    if (!constant_forms[form].name) {
        reader_lacks(reader, "Constant with %.40s", argument->name);
        return;
    }
    if (!argument_expect(reader, argument, constant_forms[form].type))
        return;
    Tensor tensor;
    if (argument->type == GIVES_TENSOR) {
        if (tensors_read(reader, proto_bytes(argument->proto, ARGUMENT_TENSOR), &tensor))
            draft->results[0] = scope_add_tensor(draft->scope, NULL, &tensor);
    } else if (tensors_from_argument(reader, argument, &tensor)) {
        draft->results[0] =
            scope_constant(draft->scope, NULL, tensor.dtype, &tensor.shape, tensor.data);
    }
}

static void read_op(Draft *draft, const char *domain) {
    Reader *reader = draft->scope->reader;
    if (strcmp(domain, "ai.onnx") == 0)
        domain = "";
    if (!*domain && draft->opset < 1)
        READER_INVALID(reader,
                       "the file imports no opset, so it may be cut off; send the whole file");
    else if (!*domain && strcmp(draft->op, "Constant") == 0)
        read_constant(draft);
    else if (spelled_out_emit(draft, domain))
        return;
    else if (!emit_find_op(domain, upgrades_new_name(draft->op)))
        reader_lacks(reader, "%.40s%s%.60s", domain, *domain ? "." : "", draft->op);
    else if (*domain)
        emit_draft(draft);
    else
        upgrades_emit(draft);
}

/* The names inside a function would clash between its calls, so its values go without. */
static void bind_result(Scope *scope, const char *name, const Value *result) {
    scope_bind(scope, name, result);
    if (scope->call || !reader_ok(scope->reader) || !result || result == scope_placeholder() ||
        result->name)
        return;
    Graph *graph = scope->level->graph;
    graph->values[result->id]->name = region_string(&graph->region, name);
    reader_has(scope->reader, result->name);
}

/* Names the main graph's nodes from `first` on. A function's call comes last, and so overrules. */
static void name_nodes(const Scope *scope, int first, const char *name) {
    Reader *reader = scope->reader;
    Graph *graph = reader->model->graph;
    if (scope->level->graph != graph)
        return;
    Text *names = &reader->node_names;
    const char *copy = region_string(&graph->region, name);
    names->length = min_size(names->length, (size_t)first * sizeof copy);
    for (int i = (int)(names->length / sizeof copy); i < graph->node_count; i++)
        text_append(names, (const void *)(i < first ? &(const char *){NULL} : &copy), sizeof copy);
    reader_has(reader, names->failed ? NULL : copy);
}

void nodes_read(Scope *scope, Span node) {
    Reader *reader = scope->reader;
    Argument arguments[ONNX_MOST_ARGUMENTS + DRAFT_SPARE_ROOM];
    Draft draft = {scope, reader_field(reader, node, NODE_OP), scope->opset,
                   .arguments = arguments};
    const char *op = draft.op;
    const char *name = reader_field(reader, node, NODE_NAME);
    for (Span rest = node, proto; reader_ok(reader) && proto_next(&rest, NODE_ARGUMENT, &proto);)
        nodes_add_argument(&draft, proto);
    int first = reader->model->graph->node_count;
    if (read_ports(&draft, node) && !functions_inline(&draft, node))
        read_op(&draft, reader_field(reader, node, NODE_DOMAIN));
    for (int i = 0; i < draft.output_count && reader_ok(reader); i++)
        if (*draft.names[i])
            bind_result(scope, draft.names[i], draft.results[i]);
    if (reader_ok(reader))
        name_nodes(scope, first, *name || draft.output_count == 0 ? name : draft.names[0]);
    if (reader_ok(reader) || reader->located)
        return;
    reader->located = true;
    if (*name || draft.output_count == 0)
        error_prefix(reader->error, "the %.60s node \"%.80s\": ", op, name);
    else
        error_prefix(reader->error, "the %.60s node that writes \"%.80s\": ", op, draft.names[0]);
}
