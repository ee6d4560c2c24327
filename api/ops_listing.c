/* The ops' declarations as JSON. */
#include "api/ops_listing.h"

#include <string.h>

#include "api/formats/chars.h"
#include "api/json/element.h"
#include "api/json_write.h"

static const char *const KIND_NAMES[] = {
    [ATTRIBUTE_INT] = "integer",   [ATTRIBUTE_FLAG] = "flag",       [ATTRIBUTE_DTYPE] = "datatype",
    [ATTRIBUTE_REAL] = "number",   [ATTRIBUTE_CHOICE] = "choice",   [ATTRIBUTE_INTS] = "integers",
    [ATTRIBUTE_REALS] = "numbers", [ATTRIBUTE_CHOICES] = "choices", [ATTRIBUTE_STRING] = "string",
    [ATTRIBUTE_TENSOR] = "tensor", [ATTRIBUTE_GRAPH] = "graph",     [ATTRIBUTE_WORDS] = "strings",
};

/* Opens an object with its name, and the list of its space-separated aliases. */
static void open_named(Text *text, const char *name, const char *aliases) {
    text_add(text, "{\"name\":");
    json_write_string(text, name);
    text_add(text, ",\"aliases\":[");
    for (int i = 0; aliases && *aliases; i++) {
        size_t length = strcspn(aliases, " ");
        json_write_separator(text, i);
        json_write_bytes(text, aliases, length);
        aliases += length + strspn(aliases + length, " ");
    }
    text_add(text, "]");
}

static void write_strings(Text *text, const char *key, const char *const *strings) {
    text_printf(text, ",\"%s\":[", key);
    for (int i = 0; strings && strings[i]; i++) {
        json_write_separator(text, i);
        json_write_string(text, strings[i]);
    }
    text_add(text, "]");
}

static void write_flag(Text *text, const char *key, bool value) {
    text_printf(text, ",\"%s\":%s", key, value ? "true" : "false");
}

static void write_types(Text *text, DTypeSet types) {
    const char *names[DTYPE_END + 1] = {0};
    int count = 0;
    for (DType dtype = DTYPE_NONE; dtype < DTYPE_END; dtype++)
        if (dtype_in(dtype, types))
            names[count++] = dtype_name(dtype);
    write_strings(text, "types", names);
}

static void write_ports(Text *text, const char *key, const Port *ports) {
    text_printf(text, ",\"%s\":[", key);
    for (const Port *port = ports; port->name; port++) {
        json_write_separator(text, port - ports);
        open_named(text, port->name, port->aliases);
        write_types(text, port->types);
        write_flag(text, "optional", port->flags & PORT_OPTIONAL);
        if (port->group != 0)
            text_printf(text, ",\"type_group\":%d", port->group);
        if (port->flags & PORT_VARIADIC)
            write_flag(text, "variadic", true);
        if (port->flags & PORT_HOST)
            write_flag(text, "also_attribute", true);
        text_add(text, "}");
    }
    text_add(text, "]");
}

void ops_listing_write_default(Text *text, const AttributeSpec *spec) {
    char number[CHARS_MAX];
    text_add(text, ",\"default\":");
    if (spec->kind == ATTRIBUTE_REAL && !spec->choices)
        text_append(text, number,
                    (size_t)(element_print(number, DTYPE_FP64, &spec->real, 0) - number));
    else if (spec->kind == ATTRIBUTE_CHOICE || spec->kind == ATTRIBUTE_REAL)
        json_write_string(text, spec->choices[0]);
    else if (spec->kind == ATTRIBUTE_INTS || spec->kind == ATTRIBUTE_REALS ||
             spec->kind == ATTRIBUTE_CHOICES || spec->kind == ATTRIBUTE_WORDS)
        text_add(text, "[]");
    else if (spec->kind == ATTRIBUTE_STRING)
        json_write_string(text, "");
    else if (spec->kind == ATTRIBUTE_INT || spec->kind == ATTRIBUTE_FLAG)
        json_write_integer(text, spec->integer);
    else if (spec->integer != DTYPE_NONE)
        json_write_string(text, dtype_name((DType)spec->integer));
    else
        text_add(text, "null");
}

static void write_attribute(Text *text, const AttributeSpec *spec) {
    open_named(text, spec->name, spec->aliases);
    text_printf(text, ",\"type\":\"%s\"", KIND_NAMES[spec->kind]);
    write_flag(text, "required", spec->required);
    if (!spec->required)
        ops_listing_write_default(text, spec);
    if (spec->choices)
        write_strings(text, "choices", spec->choices);
    text_add(text, "}");
}

static void write_op(Text *text, const Op *op) {
    open_named(text, op->name, op->aliases);
    text_add(text, ",\"summary\":");
    json_write_string(text, op->summary);
    write_ports(text, "inputs", op->inputs);
    write_ports(text, "outputs", op->outputs);
    text_add(text, ",\"attributes\":[");
    for (int i = 0; i < op_attribute_count(op); i++) {
        json_write_separator(text, i);
        write_attribute(text, &op->attributes[i]);
    }
    text_add(text, "]");
    write_types(text, op->inputs[0].name ? op->inputs[0].types : op->outputs[0].types);
    write_strings(text, "algorithms", op->algorithms);
    write_flag(text, "precision", op->flags & OP_PRODUCT);
    text_printf(text, ",\"example\":%s}", op->example);
}

void ops_listing_write(Text *text, const Op *only) {
    text_add(text, "{\"ops\":[");
    int written = 0;
    for (int i = 0; i < op_count(); i++) {
        const Op *op = op_at(i);
        if ((op->flags & OP_INTERNAL) || (only && op != only))
            continue;
        json_write_separator(text, written++);
        write_op(text, op);
    }
    text_add(text, "]}\n");
}
