/* An op's declaration as an OpenAPI operation: its inputs, attributes, outputs and example. */
#include "api/openapi/op_paths.h"

#include "api/json_write.h"
#include "api/ops_listing.h"

#define SCHEMA(name) "{\"$ref\":\"#/components/schemas/" name "\"}"
#define PARAMETER(name) "{\"$ref\":\"#/components/parameters/" name "\"}"
#define RESPONSE(name) "{\"$ref\":\"#/components/responses/" name "\"}"

/* Each kind's schema, without its braces. Those with choices are written from the declaration. */
static const char *const KIND_SCHEMAS[] = {
    [ATTRIBUTE_INT] = "\"type\":\"integer\",\"format\":\"int64\"",
    [ATTRIBUTE_FLAG] = "\"enum\":[0,1,false,true]",
    [ATTRIBUTE_DTYPE] = "\"$ref\":\"#/components/schemas/DatatypeAttribute\"",
    [ATTRIBUTE_REAL] = "\"type\":\"number\"",
    [ATTRIBUTE_INTS] = "\"$ref\":\"#/components/schemas/Integers\"",
    [ATTRIBUTE_REALS] = "\"$ref\":\"#/components/schemas/Numbers\"",
    [ATTRIBUTE_STRING] = "\"type\":\"string\"",
    [ATTRIBUTE_WORDS] = "\"$ref\":\"#/components/schemas/Strings\"",
    [ATTRIBUTE_TENSOR] = "\"$ref\":\"#/components/schemas/TensorAttribute\"",
};

static void write_choices(Text *text, const char *const *choices) {
    text_add(text, "\"type\":\"string\",\"enum\":[");
    for (int i = 0; choices[i]; i++) {
        json_write_separator(text, i);
        json_write_string(text, choices[i]);
    }
    text_add(text, "]");
}

static void write_attribute_type(Text *text, const AttributeSpec *spec) {
    if (!spec->choices) {
        text_add(text, KIND_SCHEMAS[spec->kind]);
    } else if (spec->kind == ATTRIBUTE_CHOICE) {
        write_choices(text, spec->choices);
    } else if (spec->kind == ATTRIBUTE_CHOICES) {
        text_add(text, "\"type\":\"array\",\"items\":{");
        write_choices(text, spec->choices);
        text_add(text, "}");
    } else {
        text_printf(text, "\"anyOf\":[{%s},{", KIND_SCHEMAS[spec->kind]);
        write_choices(text, spec->choices);
        text_add(text, "}]");
    }
}

/* Only where sending the default means the same as leaving it out. That is not so for an integer
 * or a list whose default depends on the inputs, nor for a seed. */
static bool states_default(const AttributeSpec *spec) {
    return !spec->required && (spec->kind == ATTRIBUTE_CHOICE || spec->kind == ATTRIBUTE_FLAG);
}

static void write_attribute(Text *text, const AttributeSpec *spec) {
    text_printf(text, "\"%s\":{", spec->name);
    write_attribute_type(text, spec);
    if (states_default(spec))
        ops_listing_write_default(text, spec);
    text_add(text, "}");
}

static void write_required(Text *text, const Op *op) {
    text_add(text, ",\"required\":[");
    for (int i = 0, written = 0; i < op_attribute_count(op); i++) {
        if (!op->attributes[i].required)
            continue;
        json_write_separator(text, written++);
        json_write_string(text, op->attributes[i].name);
    }
    text_add(text, "]");
}

static void write_attributes(Text *text, const Op *op) {
    text_add(text, "\"attributes\":{\"type\":\"object\",\"properties\":{");
    int written = 0;
    for (int i = 0; i < op_attribute_count(op); i++) {
        if (op->attributes[i].kind == ATTRIBUTE_GRAPH)
            continue;
        json_write_separator(text, written++);
        write_attribute(text, &op->attributes[i]);
    }
    for (const Port *port = op->inputs; port->name; port++) {
        if (!(port->flags & PORT_HOST))
            continue;
        json_write_separator(text, written++);
        text_printf(text, "\"%s\":" SCHEMA("Numbers"), port->name);
    }
    text_add(text, "},\"additionalProperties\":false");
    write_required(text, op);
    text_add(text, "}");
}

static void write_input(Text *text, const Port *port) {
    text_printf(text, "\"%s\":{\"$ref\":\"#/components/schemas/%s\",\"description\":\"%s%s%s\"}",
                port->name, port->flags & PORT_VARIADIC ? "InputList" : "Input",
                port->flags & PORT_OPTIONAL ? "Optional. " : "", dtype_set_text(port->types).text,
                port->flags & PORT_HOST ? ". It may be given as an attribute instead" : "");
}

static void write_inputs(Text *text, const Op *op) {
    text_add(text, "\"inputs\":{\"anyOf\":[{\"type\":\"object\",\"properties\":{");
    for (const Port *port = op->inputs; port->name; port++) {
        json_write_separator(text, port - op->inputs);
        write_input(text, port);
    }
    text_add(text, "},\"patternProperties\":{\"\\\\.grad$\":" SCHEMA("Input") "},");
    text_add(text, "\"additionalProperties\":false}," SCHEMA("InputList") "]}");
}

static void write_outputs(Text *text, const Op *op) {
    text_add(text, "\"outputs\":{\"$ref\":\"#/components/schemas/Outputs\",\"description\":\"");
    for (const Port *port = op->outputs; port->name; port++)
        text_printf(text, "%s%s%s", port == op->outputs ? "The op has " : ", ", port->name,
                    port->flags & PORT_VARIADIC ? " (any number, under any names)" : "");
    text_add(text, "\"}");
}

static void write_body(Text *text, const Op *op) {
    text_add(text, "\"requestBody\":{\"required\":true,\"content\":{\"application/json\":{"
                   "\"schema\":{\"type\":\"object\",\"properties\":{");
    write_inputs(text, op);
    text_add(text, ",");
    write_attributes(text, op);
    text_add(text, ",");
    write_outputs(text, op);
    text_add(text, ",\"parameters\":" SCHEMA("Parameters"));
    text_add(text, ",\"repeat\":" SCHEMA("Repeat"));
    text_add(text, ",\"id\":" SCHEMA("Id"));
    text_printf(text, "},\"additionalProperties\":false},\"example\":%s}}}", op->example);
}

static void write_op(Text *text, const Op *op) {
    text_printf(text, "\"/v1/ops/%s\":{\"post\":{\"operationId\":\"%s\",\"tags\":[\"Ops\"],",
                op->name, op->name);
    text_add(text, "\"summary\":");
    json_write_string(text, op->summary);
    text_add(text, ",\"parameters\":[" PARAMETER("prefer") "],");
    write_body(text, op);
    text_add(text, ",\"responses\":{\"200\":" RESPONSE("Result"));
    text_add(text, ",\"202\":" RESPONSE("Started"));
    text_add(text, ",\"4XX\":" RESPONSE("Error"));
    text_add(text, ",\"5XX\":" RESPONSE("Error") "}}}");
}

void op_paths_write(Text *text) {
    for (int i = 0, written = 0; i < op_count(); i++) {
        if (op_at(i)->flags & OP_INTERNAL)
            continue;
        json_write_separator(text, written++);
        write_op(text, op_at(i));
    }
}

void op_paths_write_names(Text *text) {
    text_add(text, "\"OpName\":{\"type\":\"string\",\"enum\":[");
    for (int i = 0, written = 0; i < op_count(); i++) {
        if (op_at(i)->flags & OP_INTERNAL)
            continue;
        json_write_separator(text, written++);
        json_write_string(text, op_at(i)->name);
    }
    text_add(text, "]}");
}
