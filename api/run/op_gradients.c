/* Gradients on POST /v1/ops/{op}, where values go by the names of ports. The tensors of a variadic
 * port go by its name and their place in it, like "inputs.1". */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/run/decoder.h"
#include "kernels/core/util.h"

/* The position that `stem` names among the ports, or -1. */
static int find_position(const Port *ports, char *stem) {
    char *dot = strrchr(stem, '.');
    if (!dot)
        return ports_find(ports, stem);
    *dot = '\0';
    int first = ports_find(ports, stem);
    *dot = '.';
    char *end;
    long place = strtol(dot + 1, &end, 10);
    bool fits = end != dot + 1 && !*end && place >= 0 && place < GRAPH_MAX_NODES;
    return first >= 0 && ports[first].flags & PORT_VARIADIC && fits ? first + (int)place : -1;
}

static void explain_stem(const Op *op, const char *stem, Error *error) {
    ValidNames valid = {.search.typed = stem};
    for (const Port *port = op->outputs; port->name; port++)
        field_offer(&valid, port->name);
    for (const Port *port = op->inputs; port->name; port++)
        field_offer(&valid, port->name);
    field_explain_unknown(&valid, op->name, "value", error);
}

/* The value whose gradient `name` is. An optional output becomes wanted. */
static Status find_value(Decoder *decoder, Node *node, const char *name, bool outputs_first,
                         const Value **value) {
    const Op *op = node->op;
    char *stem;
    TRY(gradients_stem(decoder, name, &stem));
    int output = find_position(op->outputs, stem);
    int input = find_position(op->inputs, stem);
    if (input < 0 && output < 0 && op->inputs[0].name && names_match_any("x input", stem))
        input = 0;
    if (input < 0 && output < 0) {
        explain_stem(op, stem, decoder->error);
        return STATUS_INVALID_ARGUMENT;
    }
    *value = NULL;
    if (output >= 0 && output < node->output_count && (outputs_first || input < 0)) {
        TRY(op_route_add_result(decoder, node, output));
        *value = node->outputs[output];
    } else if (input >= 0 && input < node->input_count) {
        *value = node->inputs[input];
    }
    if (!*value)
        return FAIL(decoder->error, STATUS_INVALID_ARGUMENT,
                    "\"%.80s\" is the gradient of %.80s, which the request does not give", name,
                    stem);
    return STATUS_OK;
}

static Status count_seeded(Decoder *decoder, const Op *op, const char *name, int *count) {
    char *stem;
    if (!gradients_is_name(name))
        return STATUS_OK;
    TRY(gradients_stem(decoder, name, &stem));
    *count = (int)max_i64(*count, find_position(op->outputs, stem) + 1);
    return STATUS_OK;
}

Status op_gradients_count_outputs(Decoder *decoder, const Op *op, json_t *inputs, int *count) {
    const char *key;
    size_t index;
    json_t *entry;
    json_object_foreach (inputs, key, entry)
        TRY(count_seeded(decoder, op, key, count));
    json_array_foreach (inputs, index, entry)
        TRY(count_seeded(decoder, op, json_string_value(json_object_get(entry, "name")), count));
    return STATUS_OK;
}

/* `seeded` is by value id. */
static Status add_seed(Decoder *decoder, Node *node, PendingInput *seed, bool *seeded) {
    const Value *value;
    TRY(find_value(decoder, node, seed->label, true, &value));
    if (seeded[value->id])
        return FAIL(decoder->error, STATUS_INVALID_ARGUMENT, "%s is seeded twice; keep one",
                    value->name);
    seeded[value->id] = true;
    seed->value->name = region_string(&decoder->graph->region, seed->label);
    return seed->value->name ? gradients_seed(decoder, value, seed)
                             : FAIL_NO_MEMORY(decoder->error);
}

/* Gives a tensor of a variadic port its own name, after which its default gradient is named. */
static Status name_variadic_inputs(Decoder *decoder, const Node *node) {
    int first = op_port_count(node->op->inputs) - 1;
    if (first < 0 || !(node->op->inputs[first].flags & PORT_VARIADIC))
        return STATUS_OK;
    for (int i = first; i < node->input_count; i++) {
        if (!node->inputs[i])
            continue;
        char name[96];
        snprintf(name, sizeof name, "%s.%d", node->op->inputs[first].name, i - first);
        Value *value = decoder->graph->values[node->inputs[i]->id];
        value->name = region_string(&decoder->graph->region, name);
        if (!value->name)
            return FAIL_NO_MEMORY(decoder->error);
    }
    return STATUS_OK;
}

static Status add_seeds(Decoder *decoder, Node *node) {
    const Graph *graph = decoder->graph;
    size_t most_values = (size_t)graph->value_count + graph->input_count + node->output_count;
    bool *seeded = NULL;
    for (PendingInput *input = decoder->first_input; input; input = input->next) {
        if (!input->is_seed)
            continue;
        seeded = seeded ? seeded : REGION_NEW(&decoder->scratch, bool, most_values);
        if (!seeded)
            return FAIL_NO_MEMORY(decoder->error);
        TRY(inputs_blame(input, add_seed(decoder, node, input, seeded), decoder->error));
    }
    return seeded ? name_variadic_inputs(decoder, node) : STATUS_OK;
}

Status op_gradients_find(Decoder *decoder, Node *node, const char *name, const Value **gradient) {
    const Value *value;
    TRY(find_value(decoder, node, name, false, &value));
    return gradients_ask(decoder, value, name, gradient);
}

Status op_gradients_connect(Decoder *decoder, Node *node) {
    TRY(add_seeds(decoder, node));
    for (int i = 0; i < decoder->output_count; i++)
        if (gradients_is_name(decoder->outputs[i].name))
            TRY_WITHIN(op_gradients_find(decoder, node, decoder->outputs[i].name,
                                         &decoder->outputs[i].value),
                       decoder->error, "outputs[%d]", i);
    return STATUS_OK;
}
