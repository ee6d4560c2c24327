/* Finds out what a word names, and lists its ports. */
#include "client/cli/run/target.h"

#include <string.h>

#include "client/cli/json.h"
#include "client/cli/session.h"
#include "client/src/verbatim.h"

bool member_is_named(const json_t *member, const char *name) {
    const json_t *aliases = json_object_get(member, "aliases");
    for (size_t i = 0; i < json_array_size(aliases); i++)
        if (names_match(json_shown(json_array_get(aliases, i)), name))
            return true;
    return names_match(json_text_at(member, "name"), name);
}

/* From a declaration like {"datatype": "FP32", "shape": [-1, 3]}. */
static Demand wanted_by(const json_t *declared) {
    Demand wanted = {dtype_from_name(json_text_at(declared, "datatype"))};
    const json_t *sizes = json_object_get(declared, "shape");
    if (json_array_size(sizes) > SHAPE_MAX_RANK)
        return wanted;
    wanted.shape.rank = (int)json_array_size(sizes);
    for (int axis = 0; axis < wanted.shape.rank; axis++) {
        double size = verbatim_number(json_array_get(sizes, (size_t)axis));
        wanted.shape.dims[axis] =
            size >= 1 && size < (double)SHAPE_MAX_ELEMENTS ? (int64_t)size : -1;
    }
    /* That is also how the server describes an unknown rank. */
    if (wanted.shape.rank == 1 && wanted.shape.dims[0] < 0 && wanted.dtype == DTYPE_NONE)
        wanted.shape.rank = 0;
    return wanted;
}

static void list_ports(Target *target) {
    const json_t *inputs = json_object_get(target->described, "inputs");
    target->port_count = (int)json_array_size(inputs);
    target->ports = allocate(json_array_size(inputs), sizeof(Port));
    for (int i = 0; i < target->port_count; i++) {
        const json_t *input = json_array_get(inputs, (size_t)i);
        Port *port = &target->ports[i];
        *port = (Port){json_text_at(input, "name"), input, wanted_by(input),
                       json_is_true(json_object_get(input, "optional")),
                       json_is_true(json_object_get(input, "variadic"))};
        const json_t *types = json_object_get(input, "types");
        if (json_array_size(types) == 1)
            port->wanted.dtype = dtype_from_name(json_shown(json_array_get(types, 0)));
        port->wanted.is_encoded =
            target->kind == TARGET_OP && strcmp(target->name, "ImageDecoder") == 0;
    }
}

static bool find_op(const char *name, Target *target) {
    tp_result *result;
    tp_status status = tp_get_op(session(), name, &result);
    if (session_lacks(status))
        return false;
    const json_t *op =
        json_array_get(json_object_get(json_of_result(session_take(status, &result)), "ops"), 0);
    if (!*json_text_at(op, "name"))
        quit(EXIT_UNREACHABLE, "the reply describes no op; is this a tensorpost server?");
    *target = (Target){TARGET_OP, json_text_at(op, "name"), op,
                       own_request(tp_request_op(json_text_at(op, "name")))};
    list_ports(target);
    return true;
}

static bool find_model(const char *name, Target *target) {
    tp_result *result;
    tp_status status = tp_get_model(session(), name, &result);
    if (session_lacks(status))
        return false;
    *target = (Target){TARGET_MODEL, name, json_of_result(session_take(status, &result)),
                       own_request(tp_request_model(name))};
    list_ports(target);
    return true;
}

Target target_find_model(const char *name) {
    Target target;
    if (!find_model(name, &target))
        session_quit_lacking("model", name, session_names(tp_list_models));
    return target;
}

/* A node's values are a list, or for a call of a model an object. */
static json_t *values_of(const json_t *node, const char *key) {
    json_t *values = json_object_get(node, key), *value;
    if (!json_is_object(values))
        return values;
    json_t *list = own_json(json_array());
    const char *port;
    json_object_foreach (values, port, value) {
        json_array_append(list, value);
    }
    return list;
}

static json_t *graph_inputs(const json_t *graph) {
    json_t *inputs = json_object_get(graph, "inputs"), *input;
    json_t *by_name = own_json(json_is_object(inputs) ? json_copy(inputs) : json_object());
    size_t index;
    json_array_foreach (inputs, index, input) {
        json_object_set(by_name, json_text_at(input, "name"), input);
    }
    return by_name;
}

/* Adds, as {}, the values that nodes read and nothing defines. Returns those that are decoded. */
static json_t *add_free_values(json_t *inputs, const json_t *nodes) {
    json_t *made = own_json(json_pack("{sb sb}", "", 1, "repeat.index", 1));
    json_t *encoded = own_json(json_object()), *node, *value;
    size_t index, place;
    json_array_foreach (nodes, index, node) {
        const json_t *outputs = values_of(node, "outputs");
        json_array_foreach (outputs, place, value) {
            json_object_set_new(made, json_shown(value), json_true());
        }
    }
    json_array_foreach (nodes, index, node) {
        const json_t *read = values_of(node, "inputs");
        json_array_foreach (read, place, value) {
            const char *name = json_is_string(value) ? json_string_value(value) : "";
            if (!json_object_get(made, name) && !json_object_get(inputs, name) &&
                !path_ends_with(name, ".grad"))
                json_object_set_new(inputs, name, json_object());
            if (names_match(json_text_at(node, "op"), "ImageDecoder"))
                json_object_set_new(encoded, name, json_true());
        }
    }
    return encoded;
}

static bool has_value(const json_t *input) {
    return !json_is_object(input) || json_object_get(input, "data") ||
           json_object_get(input, "from");
}

static Target read_graph(File file) {
    const char *text = file_text(file), *name;
    Target target = {TARGET_GRAPH, file.name, input_parse(text, file.name),
                     own_request(tp_request_graph())};
    const json_t *nodes = json_object_get(target.described, "nodes");
    if (!nodes)
        quit(EXIT_USAGE,
             "%s is no graph: it has no \"nodes\", in lower case. The name of an op or a model "
             "comes first, as in `tensorpost run softmax %s`",
             file.name, file.name);
    tp_request_json(target.request, text);
    json_t *inputs = graph_inputs(target.described), *input;
    const json_t *encoded = add_free_values(inputs, nodes);
    target.ports = allocate(json_object_size(inputs), sizeof(Port));
    for (int is_optional = 0; is_optional < 2; is_optional++) {
        json_object_foreach (inputs, name, input) {
            if (has_value(input) != is_optional)
                continue;
            Port *port = &target.ports[target.port_count++];
            *port = (Port){name, input, wanted_by(input), is_optional};
            port->wanted.is_encoded = json_object_get(encoded, name) != NULL;
        }
    }
    return target;
}

static Target read_target(const char *path) {
    if (path_ends_with(path, ".onnx"))
        quit(EXIT_USAGE,
             "store the model first, with `tensorpost models put NAME %s`, and then run NAME",
             path);
    File file = file_read(path);
    FileKind kind = file_kind(file);
    if (kind == FILE_JSON)
        return read_graph(file);
    if (kind != FILE_CIRCUIT)
        quit(EXIT_USAGE,
             "%s is no graph or circuit. An op's name comes first, as in `tensorpost run softmax "
             "%s`",
             file.name, path);
    Target target;
    if (!find_op("Circuit", &target))
        quit(EXIT_REFUSED, "this server does not simulate circuits");
    tp_attribute_string(target.request, "qasm", file_text(file));
    return target;
}

static _Noreturn void refuse_name(const char *name) {
    tp_strings ops = session_names(tp_list_ops), models = session_names(tp_list_models);
    const char **both = allocate(ops.count + models.count, sizeof *both);
    for (size_t i = 0; i < ops.count + models.count; i++)
        both[i] = i < ops.count ? ops.items[i] : models.items[i - ops.count];
    session_quit_lacking("op, model or file", name, (tp_strings){ops.count + models.count, both});
}

Target target_find(const char *word) {
    if (option_is_set(OPTION_MODEL))
        return target_find_model(word);
    if (strcmp(word, "-") == 0 || path_ends_with(word, ".json") || path_ends_with(word, ".qasm") ||
        (strpbrk(word, "./") && file_exists(word)))
        return read_target(word);
    if (input_is_inline(word))
        quit(EXIT_USAGE, "an op's name comes first, as in `tensorpost run softmax '[[1,2,3]]'`");
    Target target;
    if (find_op(word, &target) || find_model(word, &target))
        return target;
    if (file_exists(word))
        return read_target(word);
    refuse_name(word);
}
