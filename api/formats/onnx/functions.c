/* A model's own functions, whose nodes take the place of each call. */
#include <inttypes.h>
#include <string.h>

#include "api/formats/onnx/reader.h"

/* What one call counts for at the least, so that calls of small functions are bounded too. */
enum { CALL_BYTES = 1024 };

int64_t functions_opset(Reader *reader, Span owner, int field) {
    int64_t version = 0;
    for (Span opset; proto_next(&owner, field, &opset);) {
        const char *domain = reader_field(reader, opset, OPSET_DOMAIN);
        if (!*domain || strcmp(domain, "ai.onnx") == 0)
            version = proto_integer(opset, OPSET_VERSION, 0);
    }
    if (version > ONNX_NEWEST_OPSET)
        reader_lacks(reader, "opset %" PRId64 " (the newest is %d)", version, ONNX_NEWEST_OPSET);
    return version;
}

/* Lengths keep the parts apart, whatever they hold. */
static const char *key_of(Reader *reader, Span domain, Span name, Span overload) {
    Text key = {0};
    text_printf(&key, "%zu %zu ", domain.length, name.length);
    text_add(&key, reader_string(reader, domain));
    text_add(&key, reader_string(reader, name));
    text_add(&key, reader_string(reader, overload));
    reader_has(reader, key.failed ? NULL : &key);
    const char *string = reader_string(reader, (Span){key.data, key.length});
    text_destroy(&key);
    return string;
}

void functions_index(Reader *reader, Span model) {
    reader->functions = reader_allocate(reader, proto_count(model, MODEL_FUNCTION), sizeof(Span));
    Span function;
    for (int i = 0; reader_ok(reader) && proto_next(&model, MODEL_FUNCTION, &function); i++) {
        const char *key =
            key_of(reader, proto_bytes(function, FUNCTION_DOMAIN),
                   proto_bytes(function, FUNCTION_NAME), proto_bytes(function, FUNCTION_OVERLOAD));
        if (json_object_get(reader->functions_by_name, key))
            READER_INVALID(reader, "the function %.80s is defined twice",
                           reader_field(reader, function, FUNCTION_NAME));
        reader->functions[i] = function;
        reader_enter(reader, reader->functions_by_name, key, i);
    }
}

static void mark_declared(const Draft *call, Span name, bool *declared) {
    const Argument *given = nodes_argument(call, reader_string(call->scope->reader, name));
    if (given)
        declared[given - call->arguments] = true;
}

/* Refuses attributes that the function lacks, and adds its defaults for those left out. */
static void complete_arguments(Draft *call, Span function) {
    Reader *reader = call->scope->reader;
    bool declared[ONNX_MOST_ARGUMENTS] = {0};
    for (Span rest = function, name; proto_next(&rest, FUNCTION_PARAMETER, &name);)
        mark_declared(call, name, declared);
    for (Span rest = function, proto;
         reader_ok(reader) && proto_next(&rest, FUNCTION_DEFAULT, &proto);) {
        if (!nodes_argument(call, reader_field(reader, proto, ARGUMENT_NAME)))
            nodes_add_argument(call, proto);
        mark_declared(call, proto_bytes(proto, ARGUMENT_NAME), declared);
    }
    for (int i = 0; i < call->argument_count; i++)
        if (!declared[i])
            READER_INVALID(reader, "the function has no attribute \"%.80s\"",
                           call->arguments[i].name);
}

static void check_count(Reader *reader, const char *what, int given, size_t declared) {
    if ((size_t)given > declared)
        READER_INVALID(reader, "it has %d %s, but the function has %zu", given, what, declared);
}

static void read_body(Draft *call, Scope *scope, Span function) {
    Reader *reader = scope->reader;
    check_count(reader, "inputs", call->input_count, proto_count(function, FUNCTION_INPUT));
    check_count(reader, "outputs", call->output_count, proto_count(function, FUNCTION_OUTPUT));
    Span rest = function;
    Span name;
    for (int i = 0; reader_ok(reader) && proto_next(&rest, FUNCTION_INPUT, &name); i++)
        scope_bind(scope, reader_string(reader, name),
                   i < call->input_count ? call->inputs[i] : NULL);
    graphs_read_nodes(scope, function, FUNCTION_NODE);
    for (int i = 0; i < call->output_count && proto_next(&function, FUNCTION_OUTPUT, &name); i++)
        if (*call->names[i])
            call->results[i] = scope_find(scope, reader_string(reader, name));
}

bool functions_inline(Draft *draft, Span node) {
    Reader *reader = draft->scope->reader;
    if (json_object_size(reader->functions_by_name) == 0)
        return false;
    const char *key = key_of(reader, proto_bytes(node, NODE_DOMAIN), proto_bytes(node, NODE_OP),
                             proto_bytes(node, NODE_OVERLOAD));
    const json_t *index = json_object_get(reader->functions_by_name, key);
    if (!index)
        return false;
    Span function = reader->functions[json_integer_value(index)];
    if (!reader_spend(reader, function.length + CALL_BYTES))
        return true;
    complete_arguments(draft, function);
    int64_t opset = functions_opset(reader, function, FUNCTION_OPSET);
    Scope scope = {reader, draft->scope->level,         NULL, json_object(),
                   draft,  opset ? opset : draft->opset};
    read_body(draft, &scope, function);
    json_decref(scope.names);
    return true;
}
