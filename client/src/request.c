/* The request builder. It keeps the JSON document, and beside it the caller's data pointers, so
 * that a run with new data reuses the text of the last one. */
#include "client/src/request.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/src/effects.h"
#include "client/src/tensor.h"
#include "client/src/verbatim.h"

enum { POSITION_DIGITS = 5 };

struct tp_request {
    char *name; /* of the op or the model; NULL for a graph */
    bool is_model;
    json_t *document;
    json_t *inputs; /* in the document */
    json_t *slots;  /* each input's place in `pieces`, which is its place in `inputs` */
    Piece *pieces;  /* their data is NULL for the inputs that are not from tp_input */
    size_t piece_capacity;
    char *head; /* the document's text; NULL after a change */
    size_t head_bytes;
    Effects effects;     /* of the document that `head` is from */
    bool has_repetition; /* the caller has said what it is */
    Repetition repetition;
    Failure failure;
};

static bool usable(const tp_request *request) {
    return request && request->failure.status == TP_OK;
}

/* Records a mistake unless `holds`, and says whether building goes on. */
static bool require(tp_request *request, bool holds, const char *mistake) {
    if (!holds && usable(request))
        failure_set(&request->failure, TP_ERROR_ARGUMENT, "%s", mistake);
    return holds && usable(request);
}

/* jansson fails alike for NULL, for text that is not UTF-8 and for lack of memory. */
static void changed(tp_request *request, bool succeeded, const char *what) {
    free(request->head);
    request->head = NULL;
    if (!succeeded && usable(request))
        failure_set(&request->failure, TP_ERROR_ARGUMENT,
                    "cannot set '%s': names and strings must be UTF-8 and no argument NULL (or "
                    "memory ran out)",
                    what ? what : "(NULL)");
}

/* Takes over `value`, as does `append`. */
static void set(tp_request *request, json_t *object, const char *key, json_t *value) {
    changed(request, json_object_set_new(object, key, value) == 0, key);
}

static json_t *member(json_t *object, const char *key, json_t *(*create)(void)) {
    if (!json_object_get(object, key))
        json_object_set_new(object, key, create());
    return json_object_get(object, key);
}

static void append(tp_request *request, const char *key, json_t *value) {
    json_t *list = member(request->document, key, json_array);
    changed(request, json_array_append_new(list, value) == 0, key);
}

static json_t *latest(const tp_request *request, const char *key) {
    json_t *list = request ? json_object_get(request->document, key) : NULL;
    return json_array_get(list, json_array_size(list) - 1);
}

static json_t *number_value(double value) {
    if (isfinite(value))
        return json_real(value);
    if (isnan(value))
        return json_string("NaN");
    return json_string(value > 0 ? "Infinity" : "-Infinity");
}

/* Appends to a list under construction; after a failure the list is NULL. */
static json_t *extended(json_t *list, json_t *item) {
    if (json_array_append_new(list, item) == 0)
        return list;
    json_decref(list);
    return NULL;
}

static json_t *string_list(const char *const *strings) {
    json_t *list = strings ? json_array() : NULL;
    for (; list && *strings; strings++)
        list = extended(list, json_string(*strings));
    return list;
}

static json_t *integer_list(size_t count, const int64_t *values) {
    return values || count == 0 ? tensor_integers(count, values) : NULL;
}

tp_request *tp_request_graph(void) {
    tp_request *request = calloc(1, sizeof *request);
    if (!request)
        return NULL;
    request->document = json_pack("{s{} s{sb}}", "inputs", "parameters", "binary_data_output", 1);
    request->inputs = json_object_get(request->document, "inputs");
    request->slots = json_object();
    if (!request->document || !request->slots)
        failure_no_memory(&request->failure);
    return request;
}

static tp_request *named_request(const char *name, bool is_model, const char *mistake) {
    tp_request *request = tp_request_graph();
    if (!require(request, name && *name, mistake))
        return request;
    request->name = strdup(name);
    request->is_model = is_model;
    if (!request->name)
        failure_no_memory(&request->failure);
    return request;
}

tp_request *tp_request_op(const char *op) {
    return named_request(op, false, "tp_request_op needs the name of an op");
}

tp_request *tp_request_model(const char *model) {
    return named_request(model, true, "tp_request_model needs the name of a model");
}

void tp_request_destroy(tp_request *request) {
    if (!request)
        return;
    json_decref(request->document);
    json_decref(request->slots);
    json_decref(request->effects.mentions);
    free(request->pieces);
    free(request->head);
    free(request->name);
    free(request);
}

void tp_request_id(tp_request *request, const char *id) {
    if (usable(request))
        set(request, request->document, "id", json_string(id));
}

void tp_request_repeatable(tp_request *request, bool repeatable) {
    if (!request)
        return;
    request->has_repetition = true;
    request->repetition = repeatable ? REPEAT_SAFELY : REPEAT_NEVER;
}

static bool reserve_piece(tp_request *request) {
    if (json_object_size(request->slots) < request->piece_capacity)
        return true;
    size_t capacity = request->piece_capacity * 2 + 8;
    Piece *pieces = realloc(request->pieces, capacity * sizeof *pieces);
    if (!pieces) {
        failure_no_memory(&request->failure);
        return false;
    }
    request->pieces = pieces;
    request->piece_capacity = capacity;
    return true;
}

static Piece *piece_of(const tp_request *request, const char *name) {
    const json_t *slot = json_object_get(request->slots, name);
    return slot ? &request->pieces[json_integer_value(slot)] : NULL;
}

static void set_input(tp_request *request, const char *name, json_t *value, Piece piece) {
    set(request, request->inputs, name, value);
    if (usable(request) && !json_object_get(request->slots, name) && reserve_piece(request)) {
        json_int_t slot = (json_int_t)json_object_size(request->slots);
        set(request, request->slots, name, json_integer(slot));
    }
    Piece *place = usable(request) ? piece_of(request, name) : NULL;
    if (place)
        *place = piece;
}

void tp_input(tp_request *request, const char *name, tp_datatype datatype, size_t rank,
              const int64_t *shape, const void *data, size_t bytes) {
    tp_tensor tensor = {name, datatype, rank, shape, .bytes = bytes, .data = data};
    if (!require(request, name, "tp_input needs a name") ||
        tensor_check(&tensor, &request->failure) != TP_OK)
        return;
    json_t *value = tensor_describe(&tensor);
    set(request, value, "parameters", json_pack("{sI}", "binary_data_size", (json_int_t)bytes));
    set_input(request, name, value, (Piece){data ? data : "", bytes});
}

void tp_input_data(tp_request *request, const char *name, const void *data) {
    if (!require(request, name, "tp_input_data needs a name"))
        return;
    Piece *piece = piece_of(request, name);
    if (!piece || !piece->data) {
        failure_set(&request->failure, TP_ERROR_ARGUMENT,
                    "tp_input_data: describe the input '%s' with tp_input first", name);
        return;
    }
    if (piece->bytes > 0 && require(request, data, "tp_input_data: the data is NULL"))
        piece->data = data;
}

void tp_input_stored(tp_request *request, const char *name, const char *stored) {
    if (require(request, stored, "tp_input_stored needs the name of a stored tensor"))
        set_input(request, name, json_sprintf("@%s", stored), (Piece){0});
}

void tp_input_number(tp_request *request, const char *name, double value) {
    if (usable(request))
        set_input(request, name, number_value(value), (Piece){0});
}

/* NULL after a mistake, in the text or before it. */
static json_t *parsed(tp_request *request, const char *json) {
    return require(request, json, "the JSON text is NULL") ? verbatim_parse(json, &request->failure)
                                                           : NULL;
}

void tp_input_json(tp_request *request, const char *name, const char *json) {
    json_t *value = parsed(request, json);
    if (value)
        set_input(request, name, value, (Piece){0});
}

/* A list of inputs becomes an object, so its entries need names. */
static void merge_inputs(tp_request *request, json_t *inputs) {
    const char *name;
    json_t *value;
    size_t index;
    require(request, json_is_object(inputs) || json_is_array(inputs) || json_is_null(inputs),
            "\"inputs\" is an object, with a member for each input");
    json_object_foreach (inputs, name, value)
        set_input(request, name, json_incref(value), (Piece){0});
    json_array_foreach (inputs, index, value) {
        name = json_string_value(json_object_get(value, "name"));
        if (require(request, name, "in a list of \"inputs\", give each its \"name\""))
            set_input(request, name, json_incref(value), (Piece){0});
    }
}

/* Adds the members of `json` to `target`. Where both have an object, the two are joined. */
static void merge(tp_request *request, json_t *target, const char *json) {
    json_t *members = parsed(request, json), *value;
    require(request, json_is_object(members), "the JSON is not an object, like {\"nodes\": [...]}");
    const char *key;
    json_object_foreach (members, key, value) {
        json_t *old = json_object_get(target, key);
        if (old == request->inputs)
            merge_inputs(request, value);
        else if (json_is_object(old) && json_is_object(value))
            changed(request, json_object_update(old, value) == 0, key);
        else
            set(request, target, key, json_incref(value));
    }
    json_decref(members);
}

void tp_request_json(tp_request *request, const char *json) {
    if (usable(request))
        merge(request, request->document, json);
}

void tp_node(tp_request *request, const char *op, const char *const *inputs,
             const char *const *outputs) {
    if (!require(request, request && !request->name,
                 "tp_node needs a request from tp_request_graph"))
        return;
    json_t *node = json_object();
    set(request, node, "op", json_string(op));
    set(request, node, "inputs", string_list(inputs));
    set(request, node, "outputs", string_list(outputs));
    append(request, "nodes", node);
}

static json_t *port_map(tp_request *request, const char *const *pairs) {
    json_t *map = json_object();
    for (; pairs && pairs[0]; pairs += 2) {
        if (!require(request, pairs[1], "tp_node_model needs a value's name after each port's"))
            break;
        set(request, map, pairs[0], json_string(pairs[1]));
    }
    return map;
}

void tp_node_model(tp_request *request, const char *model, const char *const *inputs,
                   const char *const *outputs) {
    if (!require(request, request && !request->name,
                 "tp_node_model needs a request from tp_request_graph"))
        return;
    json_t *node = json_object();
    set(request, node, "model", json_string(model));
    set(request, node, "inputs", port_map(request, inputs));
    set(request, node, "outputs", port_map(request, outputs));
    append(request, "nodes", node);
}

void tp_node_algorithm(tp_request *request, const char *algorithm) {
    json_t *node = latest(request, "nodes");
    if (require(request, node, "tp_node_algorithm must follow a tp_node"))
        set(request, node, "algorithm", json_string(algorithm));
}

void tp_node_weights(tp_request *request, const char *folder) {
    json_t *node = latest(request, "nodes");
    if (require(request, node && folder, "tp_node_weights needs a tp_node_model, and a folder"))
        set(request, node, "weights", json_sprintf("@%s", folder));
}

void tp_node_train(tp_request *request, const char *optimiser, double rate) {
    json_t *node = latest(request, "nodes");
    if (!require(request, node, "tp_node_train must follow a tp_node_model"))
        return;
    set(request, member(node, "train", json_object), "op", json_string(optimiser));
    set(request, member(node, "train", json_object), "rate", number_value(rate));
}

void tp_node_json(tp_request *request, const char *json) {
    json_t *node = latest(request, "nodes");
    if (require(request, node, "tp_node_json must follow a tp_node"))
        merge(request, node, json);
}

static void set_attribute(tp_request *request, const char *name, json_t *value) {
    json_t *owner = request && request->name ? request->document : latest(request, "nodes");
    if (require(request, owner, "in a graph, an attribute must follow its tp_node"))
        set(request, member(owner, "attributes", json_object), name, value);
    else
        json_decref(value);
}

void tp_attribute_int(tp_request *request, const char *name, int64_t value) {
    set_attribute(request, name, json_integer(value));
}

void tp_attribute_float(tp_request *request, const char *name, double value) {
    set_attribute(request, name, number_value(value));
}

void tp_attribute_string(tp_request *request, const char *name, const char *value) {
    set_attribute(request, name, json_string(value));
}

void tp_attribute_ints(tp_request *request, const char *name, size_t count, const int64_t *values) {
    set_attribute(request, name, integer_list(count, values));
}

void tp_attribute_floats(tp_request *request, const char *name, size_t count,
                         const double *values) {
    json_t *list = values || count == 0 ? json_array() : NULL;
    for (size_t i = 0; list && i < count; i++)
        list = extended(list, number_value(values[i]));
    set_attribute(request, name, list);
}

void tp_attribute_strings(tp_request *request, const char *name, const char *const *values) {
    set_attribute(request, name, string_list(values));
}

void tp_attribute_json(tp_request *request, const char *name, const char *json) {
    set_attribute(request, name, parsed(request, json));
}

void tp_output(tp_request *request, const char *name) {
    if (usable(request))
        append(request, "outputs", json_string(name));
}

void tp_output_store(tp_request *request, const char *name, const char *stored) {
    if (usable(request))
        append(request, "outputs", json_pack("{ss ss}", "name", name, "store", stored));
}

void tp_output_ttl(tp_request *request, double seconds) {
    json_t *output = latest(request, "outputs");
    if (require(request, json_is_object(output), "tp_output_ttl must follow a tp_output_store"))
        set(request, output, "ttl_s", number_value(seconds));
}

void tp_output_persist(tp_request *request) {
    json_t *output = latest(request, "outputs");
    if (require(request, json_is_object(output), "tp_output_persist must follow a tp_output_store"))
        set(request, output, "persist", json_true());
}

static void set_parameter(tp_request *request, const char *name, json_t *value) {
    if (usable(request))
        set(request, json_object_get(request->document, "parameters"), name, value);
    else
        json_decref(value);
}

void tp_parameter_bool(tp_request *request, const char *name, bool value) {
    set_parameter(request, name, json_boolean(value));
}

void tp_parameter_int(tp_request *request, const char *name, int64_t value) {
    set_parameter(request, name, json_integer(value));
}

void tp_parameter_string(tp_request *request, const char *name, const char *value) {
    set_parameter(request, name, json_string(value));
}

void tp_parameter_ints(tp_request *request, const char *name, size_t count, const int64_t *values) {
    set_parameter(request, name, integer_list(count, values));
}

void tp_output_last(tp_request *request, const char *name) {
    if (usable(request))
        append(request, "outputs", json_pack("{ss sb}", "name", name, "last", 1));
}

/* Takes over `value`. */
static void set_input_from(tp_request *request, const char *name, const char *stored,
                           const char *key, json_t *value) {
    if (!require(request, stored, "an input of a loop needs the name of a stored tensor")) {
        json_decref(value);
        return;
    }
    set_input(request, name, json_pack("{so so}", "from", json_sprintf("@%s", stored), key, value),
              (Piece){0});
}

void tp_input_update(tp_request *request, const char *name, const char *stored, const char *value) {
    set_input_from(request, name, stored, "update", json_string(value));
}

void tp_input_persist(tp_request *request, const char *name) {
    json_t *input = request && name ? json_object_get(request->inputs, name) : NULL;
    if (require(request, json_object_get(input, "update"),
                "tp_input_persist must follow that input's tp_input_update"))
        set(request, input, "persist", json_true());
}

void tp_input_batch(tp_request *request, const char *name, const char *stored, int64_t rows) {
    set_input_from(request, name, stored, "batch", json_integer(rows));
}

static json_t *repeat_of(tp_request *request) {
    return member(request->document, "repeat", json_object);
}

void tp_repeat(tp_request *request, int64_t count) {
    if (usable(request))
        set(request, repeat_of(request), "count", json_integer(count));
}

void tp_repeat_feed(tp_request *request, const char *input, const char *value) {
    if (usable(request))
        set(request, member(repeat_of(request), "feed", json_object), input, json_string(value));
}

void tp_repeat_until(tp_request *request, const char *value) {
    if (usable(request))
        set(request, repeat_of(request), "until", json_string(value));
}

void request_set_streaming(tp_request *request, bool streams) {
    if (usable(request))
        set(request, repeat_of(request), "stream", json_boolean(streams));
}

void request_set_method(tp_request *request, const char *method) {
    if (!require(request, request && request->is_model,
                 "tp_calibrate needs a request from tp_request_model"))
        return;
    if (method)
        set(request, request->document, "method", json_string(method));
    else if (json_object_del(request->document, "method") == 0)
        changed(request, true, "method");
}

static bool is_position(const char *name) {
    return *name && strlen(name) <= POSITION_DIGITS && name[strspn(name, "0123456789")] == '\0';
}

/* A copy of the document whose inputs are a list, in the order of their raw bytes. */
static json_t *by_position(tp_request *request) {
    json_t *list = json_array(), *value;
    const char *name;
    json_object_foreach (request->inputs, name, value) {
        size_t position = is_position(name) ? strtoul(name, NULL, 10) : 0;
        require(request, is_position(name) && position >= json_array_size(list),
                "where one input goes by position, all do, and in rising order");
        while (list && json_array_size(list) < position)
            list = extended(list, json_null());
        list = extended(list, json_incref(value));
    }
    json_t *copy = json_copy(request->document);
    if (json_object_set_new(copy, "inputs", list) == 0)
        return copy;
    json_decref(copy);
    return NULL;
}

static void encode(tp_request *request) {
    const char *first = json_object_iter_key(json_object_iter(request->inputs));
    bool is_list = request->name && !request->is_model && first && is_position(first);
    json_t *document = is_list ? by_position(request) : json_incref(request->document);
    json_decref(request->effects.mentions);
    if (effects_find(request->document, &request->effects) && document)
        request->head = tensor_head(document, &request->head_bytes);
    json_decref(document);
}

static Repetition repetition_of(const tp_request *request) {
    if (request->has_repetition)
        return request->repetition;
    if (request->effects.writes)
        return REPEAT_NEVER;
    return request->is_model ? REPEAT_IF_ONNX : REPEAT_SAFELY;
}

tp_status request_message(tp_request *request, Message *message, Failure *failure) {
    if (!request)
        return failure_no_memory(failure);
    if (usable(request) && !request->head)
        encode(request);
    if (!usable(request)) {
        *failure = request->failure;
        return failure->status;
    }
    if (!request->head)
        return failure_no_memory(failure);
    *message = (Message){
        .method = "POST",
        .path = request->is_model ? "/v1/models/" : (request->name ? "/v1/ops/" : "/v1/run"),
        .name = request->name,
        .query = request->is_model ? "/run" : NULL,
        .head = {request->head, request->head_bytes},
        .piece_count = json_object_size(request->slots),
        .pieces = request->pieces,
        .reply = REPLY_OUTPUTS,
        .repetition = repetition_of(request),
        .patience_ms = request->effects.timeout_ms,
        .mentions = request->effects.mentions,
    };
    return TP_OK;
}
