/* A file's attribute as a node's. Types must match exactly: a file has no shorthands. */
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "api/formats/onnx/reader.h"

enum { MOST_BYTES = 1 << 26 };

static const char *const type_names[] = {
    [GIVES_FLOAT] = "FLOAT",   [GIVES_INT] = "INT",         [GIVES_STRING] = "STRING",
    [GIVES_TENSOR] = "TENSOR", [GIVES_GRAPH] = "GRAPH",     [GIVES_FLOATS] = "FLOATS",
    [GIVES_INTS] = "INTS",     [GIVES_STRINGS] = "STRINGS",
};

static const ArgumentType types_by_kind[] = {
    [ATTRIBUTE_INT] = GIVES_INT,       [ATTRIBUTE_FLAG] = GIVES_INT,
    [ATTRIBUTE_DTYPE] = GIVES_INT,     [ATTRIBUTE_REAL] = GIVES_FLOAT,
    [ATTRIBUTE_CHOICE] = GIVES_STRING, [ATTRIBUTE_INTS] = GIVES_INTS,
    [ATTRIBUTE_REALS] = GIVES_FLOATS,  [ATTRIBUTE_CHOICES] = GIVES_STRINGS,
    [ATTRIBUTE_STRING] = GIVES_STRING, [ATTRIBUTE_TENSOR] = GIVES_TENSOR,
    [ATTRIBUTE_GRAPH] = GIVES_GRAPH,   [ATTRIBUTE_WORDS] = GIVES_STRING,
};

bool argument_expect(Reader *reader, const Argument *argument, ArgumentType type) {
    bool named = argument->type >= GIVES_FLOAT && argument->type <= GIVES_STRINGS;
    if (argument->type != type)
        READER_INVALID(reader, "the attribute %s is %s, but must be %s", argument->name,
                       named ? type_names[argument->type] : "of another type", type_names[type]);
    return reader_ok(reader);
}

static const char *read_text(Reader *reader, const AttributeSpec *spec, Span string) {
    if (!proto_is_text(string))
        READER_INVALID(reader, "the attribute %s is not UTF-8 text", spec->name);
    return reader_string(reader, string);
}

/* Exporters differ in the case of activations' names, and write "" for a default. */
static int read_choice(Reader *reader, const AttributeSpec *spec, Span string) {
    const char *text = read_text(reader, spec, string);
    for (int i = 0; spec->choices[i]; i++)
        if (strcasecmp(spec->choices[i], text) == 0)
            return i;
    if (*text || spec->kind == ATTRIBUTE_CHOICES)
        reader_lacks(reader, "%s \"%.40s\"", spec->name, text);
    return 0;
}

/* NULL after an error. */
static void *start_list(Scope *scope, size_t count, Attribute *attribute) {
    void *list = REGION_NEW(&scope->level->graph->region, int64_t, count);
    if (!reader_has(scope->reader, list))
        return NULL;
    attribute->count = (int)count;
    attribute->integers = list;
    return list;
}

static void read_choices(Scope *scope, const AttributeSpec *spec, Span proto,
                         Attribute *attribute) {
    int64_t *positions = start_list(scope, proto_count(proto, ARGUMENT_STRINGS), attribute);
    for (Span string; positions && proto_next(&proto, ARGUMENT_STRINGS, &string);)
        *positions++ = read_choice(scope->reader, spec, string);
}

static void read_numbers(Scope *scope, const Argument *argument, Attribute *attribute) {
    Tensor numbers;
    if (!tensors_from_argument(scope->reader, argument, &numbers))
        return;
    void *list = start_list(scope, (size_t)numbers.shape.dims[0], attribute);
    if (list && numbers.dtype == DTYPE_INT64)
        memcpy(list, numbers.data, numbers.bytes);
    else if (list)
        dtype_convert(DTYPE_FP64, list, DTYPE_FP32, numbers.data, attribute->count);
}

static void read_tensor(Scope *scope, Span proto, Attribute *attribute) {
    Tensor tensor;
    if (!tensors_read(scope->reader, proto_bytes(proto, ARGUMENT_TENSOR), &tensor))
        return;
    if (reader_spend(scope->reader, tensor.bytes) &&
        !attribute_set_tensor(scope->level->graph, attribute, &tensor))
        reader_has(scope->reader, NULL);
    tensor_release(&tensor);
}

void argument_convert(Scope *scope, const AttributeSpec *spec, const Argument *argument,
                      Attribute *attribute) {
    Reader *reader = scope->reader;
    if (spec->kind != ATTRIBUTE_GRAPH && argument->proto.length > MOST_BYTES)
        reader_fail(reader, STATUS_TOO_LARGE, "the attribute %s takes more than %d bytes",
                    spec->name, MOST_BYTES);
    if (!argument_expect(reader, argument, types_by_kind[spec->kind]))
        return;
    attribute->given = true;
    switch (spec->kind) {
    case ATTRIBUTE_INT:
        attribute->integer = argument->integer;
        break;
    case ATTRIBUTE_FLAG:
        attribute->integer = argument->integer != 0;
        break;
    case ATTRIBUTE_DTYPE: /* 0 stands for the default */
        attribute->given = argument->integer != 0;
        if (attribute->given)
            attribute->integer = tensors_dtype(reader, argument->integer);
        break;
    case ATTRIBUTE_REAL:
        attribute->real = argument->real;
        break;
    case ATTRIBUTE_CHOICE:
        attribute->choice = spec->choices[read_choice(reader, spec, argument->string)];
        break;
    case ATTRIBUTE_CHOICES:
        read_choices(scope, spec, argument->proto, attribute);
        break;
    case ATTRIBUTE_INTS:
    case ATTRIBUTE_REALS:
        read_numbers(scope, argument, attribute);
        break;
    case ATTRIBUTE_WORDS:
    case ATTRIBUTE_STRING: {
        const char *text = read_text(reader, spec, argument->string);
        if (!attribute_set_string(scope->level->graph, attribute, text, strlen(text)))
            reader_has(reader, NULL);
        break;
    }
    case ATTRIBUTE_TENSOR:
        read_tensor(scope, argument->proto, attribute);
        break;
    case ATTRIBUTE_GRAPH:
        break;
    }
}
