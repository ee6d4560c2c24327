/* A node's `attributes`, among which a request may also give the inputs that decide shapes. */
#include <string.h>

#include "api/run/decoder.h"

enum { LIST_MAX = 65536 };

int ports_find(const Port *ports, const char *name) {
    for (int i = 0; ports[i].name; i++)
        if (strcmp(ports[i].name, name) == 0)
            return i;
    for (int i = 0; ports[i].name; i++)
        if (names_match(ports[i].name, name) || names_match_any(ports[i].aliases, name))
            return i;
    return -1;
}

static int find_attribute(const Op *op, const char *name) {
    for (int i = 0; op->attributes && op->attributes[i].name; i++)
        if (names_match(op->attributes[i].name, name) ||
            names_match_any(op->attributes[i].aliases, name))
            return i;
    return -1;
}

static Status read_integer(const json_t *value, const char *name, int64_t *result, Error *error) {
    if (!json_is_boolean(value))
        return field_integer(value, name, INT64_MIN, INT64_MAX, result, error);
    *result = json_is_true(value);
    return STATUS_OK;
}

/* A list of real numbers, in the graph's region. */
static Status read_list(Decoder *decoder, const json_t *value, const char *name, DType dtype,
                        Tensor *list) {
    size_t count = field_list_size(value);
    if (count > LIST_MAX)
        return INVALID(decoder->error, name, "%s lists %zu numbers; the most is %d", name, count,
                       LIST_MAX);
    void *data = region_allocate(&decoder->graph->region, count, dtype_size(dtype));
    if (!data)
        return FAIL_NO_MEMORY(decoder->error);
    for (size_t i = 0; i < count; i++) {
        const json_t *entry = field_list_at(value, i);
        if (dtype_in(dtype, TYPES_INTEGER | TYPE(BOOL))) {
            int64_t integer = 0;
            TRY(read_integer(entry, name, &integer, decoder->error));
            dtype_store_integer(dtype, data, (int64_t)i, integer);
            if (dtype_load(dtype, data, (int64_t)i) != (double)integer)
                return INVALID(decoder->error, name, "%s holds %lld, which %s cannot", name,
                               (long long)integer, dtype_name(dtype));
            continue;
        }
        double real = 0;
        TRY(field_real(entry, name, &real, decoder->error));
        dtype_store(dtype, data, (int64_t)i, real);
    }
    *list = (Tensor){dtype, SHAPE((int64_t)count), data, count * dtype_size(dtype)};
    return STATUS_OK;
}

static Status read_choices(Decoder *decoder, const AttributeSpec *spec, const json_t *value,
                           Attribute *attribute) {
    size_t count = field_list_size(value);
    if (count > LIST_MAX)
        return INVALID(decoder->error, spec->name, "%s lists %zu names; the most is %d", spec->name,
                       count, LIST_MAX);
    int64_t *positions = REGION_NEW(&decoder->graph->region, int64_t, count);
    if (!positions)
        return FAIL_NO_MEMORY(decoder->error);
    for (size_t i = 0; i < count; i++) {
        int choice = 0;
        TRY(field_choice(field_list_at(value, i), spec->name, spec->choices, &choice,
                         decoder->error));
        positions[i] = choice;
    }
    attribute->count = (int)count;
    attribute->integers = positions;
    return STATUS_OK;
}

static Status read_dtype(const json_t *value, const char *name, int64_t *result, Error *error) {
    json_int_t code = json_integer_value(value);
    DType dtype = code > 0 && code < DTYPE_END ? (DType)code : DTYPE_NONE;
    if (!dtype_in(dtype, TYPES_ALL))
        TRY(field_dtype(value, name, &dtype, error));
    *result = dtype;
    return STATUS_OK;
}

static Status read_string(Decoder *decoder, const char *name, const json_t *value,
                          Attribute *attribute) {
    const char *string = json_string_value(value);
    if (!string || strlen(string) != json_string_length(value))
        return FIELD_WRONG(value, name, "a string", decoder->error);
    if (!attribute_set_string(decoder->graph, attribute, string, strlen(string)))
        return FAIL_NO_MEMORY(decoder->error);
    return STATUS_OK;
}

static Status read_words(Decoder *decoder, const char *name, const json_t *value,
                         Attribute *attribute) {
    size_t count = field_list_size(value);
    if (count > LIST_MAX)
        return INVALID(decoder->error, name, "%s lists %zu strings; the most is %d", name, count,
                       LIST_MAX);
    Text words = {0};
    Status status = STATUS_OK;
    for (size_t i = 0; i < count && status == STATUS_OK; i++) {
        const json_t *entry = field_list_at(value, i);
        const char *word = json_string_value(entry);
        if (word && *word && strcspn(word, " ") == json_string_length(entry))
            text_printf(&words, i ? " %s" : "%s", word);
        else
            status = FIELD_WRONG(entry, name, "a list of strings, none empty or with a space",
                                 decoder->error);
    }
    if (status == STATUS_OK &&
        (words.failed ||
         !attribute_set_string(decoder->graph, attribute, text_string(&words), words.length)))
        status = FAIL_NO_MEMORY(decoder->error);
    text_destroy(&words);
    return status;
}

/* A number or a flat list, of FP32; or {"datatype", "data"} for another type. */
static Status read_tensor(Decoder *decoder, const char *name, const json_t *value,
                          Attribute *attribute) {
    DType dtype = DTYPE_FP32;
    if (json_is_object(value)) {
        const json_t *datatype = json_object_get(value, "datatype");
        const json_t *data = json_object_get(value, "data");
        if (!datatype || !data || json_object_size(value) != 2)
            return FIELD_WRONG(value, name,
                               "a number, a flat list, or an object of `datatype` and `data`",
                               decoder->error);
        TRY(field_dtype(datatype, name, &dtype, decoder->error));
        value = data;
    }
    if (!dtype_in(dtype, TYPES_REAL))
        return INVALID(decoder->error, name, "%s is %s, but must hold real numbers", name,
                       dtype_name(dtype));
    Tensor list;
    TRY(read_list(decoder, value, name, dtype, &list));
    if (!json_is_array(value))
        list.shape = (Shape){0};
    return attribute_set_tensor(decoder->graph, attribute, &list) ? STATUS_OK
                                                                  : FAIL_NO_MEMORY(decoder->error);
}

static Status read_choice(const AttributeSpec *spec, const json_t *value, Attribute *attribute,
                          Error *error) {
    int choice = 0;
    TRY(field_choice(value, spec->name, spec->choices, &choice, error));
    attribute->choice = spec->choices[choice];
    return STATUS_OK;
}

/* One that declares choices is a word or a number, as in scikit-learn. For a number `choice` is
 * NULL, and `integer` says whether it was written as one, since 1 and 1.0 may differ in meaning. */
static Status read_real(const AttributeSpec *spec, const json_t *value, Attribute *attribute,
                        Error *error) {
    if (spec->choices) {
        if (json_is_string(value))
            return read_choice(spec, value, attribute, error);
        attribute->choice = NULL;
        attribute->integer = json_is_integer(value);
    }
    attribute->real = json_is_true(value);
    return json_is_boolean(value) ? STATUS_OK
                                  : field_real(value, spec->name, &attribute->real, error);
}

static Status read_value(Decoder *decoder, const AttributeSpec *spec, const json_t *value,
                         Attribute *attribute) {
    Error *error = decoder->error;
    bool flag = false;
    Tensor list;
    switch (spec->kind) {
    case ATTRIBUTE_INT:
        return read_integer(value, spec->name, &attribute->integer, error);
    case ATTRIBUTE_FLAG:
        TRY(field_flag(value, spec->name, &flag, error));
        attribute->integer = flag;
        break;
    case ATTRIBUTE_DTYPE:
        return read_dtype(value, spec->name, &attribute->integer, error);
    case ATTRIBUTE_REAL:
        return read_real(spec, value, attribute, error);
    case ATTRIBUTE_CHOICE:
        return read_choice(spec, value, attribute, error);
    case ATTRIBUTE_INTS:
        TRY(read_list(decoder, value, spec->name, DTYPE_INT64, &list));
        attribute->count = (int)list.shape.dims[0];
        attribute->integers = list.data;
        break;
    case ATTRIBUTE_REALS:
        TRY(read_list(decoder, value, spec->name, DTYPE_FP64, &list));
        attribute->count = (int)list.shape.dims[0];
        attribute->reals = list.data;
        break;
    case ATTRIBUTE_CHOICES:
        return read_choices(decoder, spec, value, attribute);
    case ATTRIBUTE_STRING:
        return read_string(decoder, spec->name, value, attribute);
    case ATTRIBUTE_WORDS:
        return read_words(decoder, spec->name, value, attribute);
    case ATTRIBUTE_TENSOR:
        return read_tensor(decoder, spec->name, value, attribute);
    case ATTRIBUTE_GRAPH:
        return FAIL_AT(
            error, STATUS_UNSUPPORTED, spec->name,
            "%s is a subgraph, which only an ONNX file can give; store the file as a model",
            spec->name);
    }
    return STATUS_OK;
}

static Status read_host_input(Decoder *decoder, Node *node, int index, const char *key,
                              const json_t *value) {
    const Port *port = &node->op->inputs[index];
    if (node->inputs[index])
        return INVALID(decoder->error, key, "%s is given twice, the second time as \"%.80s\"; %s",
                       port->name, key, "keep one, as an input or as an attribute");
    DType dtype = dtype_in(DTYPE_INT64, port->types) ? DTYPE_INT64 : DTYPE_FP32;
    Tensor list;
    TRY(read_list(decoder, value, port->name, dtype, &list));
    return inputs_add_ready(decoder, port->name, &list, &node->inputs[index]);
}

static Status refuse_attribute(const Op *op, const char *key, Error *error) {
    int port = ports_find(op->inputs, key);
    if (port >= 0)
        return INVALID(error, key, "%s is an input of %s, not an attribute; move it to `inputs`",
                       op->inputs[port].name, op->name);
    ValidNames valid = {.search.typed = key};
    for (int i = 0; i < op_attribute_count(op); i++)
        field_offer(&valid, op->attributes[i].name);
    for (const Port *input = op->inputs; input->name; input++)
        if (input->flags & PORT_HOST)
            field_offer(&valid, input->name);
    field_explain_unknown(&valid, op->name, "attribute", error);
    error_locate(error, "%s", key);
    return STATUS_INVALID_ARGUMENT;
}

/* A real number's one choice is a word for its default, like "auto". */
static bool means_default(const AttributeSpec *spec, const json_t *value) {
    if (spec->kind == ATTRIBUTE_REAL && spec->choices && json_is_string(value))
        return names_match(spec->choices[0], json_string_value(value));
    return json_is_null(value);
}

/* A null value leaves the default. */
static Status read_member(Decoder *decoder, Node *node, const char *key, const json_t *value) {
    const Op *op = node->op;
    int index = find_attribute(op, key);
    if (index < 0) {
        int port = ports_find(op->inputs, key);
        if (port < 0 || !(op->inputs[port].flags & PORT_HOST))
            return refuse_attribute(op, key, decoder->error);
        return json_is_null(value) ? STATUS_OK : read_host_input(decoder, node, port, key, value);
    }
    if (means_default(&op->attributes[index], value))
        return STATUS_OK;
    if (node->attributes[index].given)
        return INVALID(decoder->error, key,
                       "%s is given twice, the second time as \"%.80s\"; keep one",
                       op->attributes[index].name, key);
    node->attributes[index].given = true;
    return read_value(decoder, &op->attributes[index], value, &node->attributes[index]);
}

static void add_warning(RunRequest *request, Warning warning) {
    for (int i = 0; i < request->warning_count; i++)
        if (request->warnings[i].op == warning.op &&
            request->warnings[i].attribute == warning.attribute)
            return;
    if (request->warning_count < WARNINGS_MAX)
        request->warnings[request->warning_count++] = warning;
}

Status attributes_read(Decoder *decoder, Node *node, json_t *attributes) {
    if (attributes && !json_is_object(attributes))
        return FIELD_WRONG(attributes, "attributes", "an object like {\"axis\": -1}",
                           decoder->error);
    const char *key;
    json_t *value;
    json_object_foreach (attributes, key, value)
        TRY_WITHIN(read_member(decoder, node, key, value), decoder->error, "attributes");
    const AttributeSpec *specs = node->op->attributes;
    for (int i = 0; specs && specs[i].name; i++)
        if (specs[i].warning && !node->attributes[i].given)
            add_warning(decoder->request, (Warning){node->op, &specs[i]});
    return STATUS_OK;
}
