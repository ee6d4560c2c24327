/* POST /v1/ops/{op}: a graph of one node, whose inputs and outputs are named by the op's ports. */
#include <string.h>

#include "api/run/decoder.h"
#include "kernels/core/util.h"

/* Whether `name` is the op's variadic input, which by name takes a list of tensors. */
bool op_route_is_list(const char *name, const void *op) {
    const Port *ports = ((const Op *)op)->inputs;
    int index = ports_find(ports, name);
    return index >= 0 && (ports[index].flags & PORT_VARIADIC);
}

static Status refuse_port(const Op *op, const Port *ports, const char *name, Error *error) {
    ValidNames valid = {.search.typed = name};
    for (const Port *port = ports; port->name; port++)
        field_offer(&valid, port->name);
    return FIELD_UNKNOWN(&valid, op->name, ports == op->inputs ? "input" : "output", error);
}

static Status find_input(const Op *op, const char *name, int *index, Error *error) {
    *index = ports_find(op->inputs, name);
    if (*index < 0 && op->inputs[0].name && names_match_any("x input", name))
        *index = 0;
    return *index < 0 ? refuse_port(op, op->inputs, name, error) : STATUS_OK;
}

/* Gives the input to the node, at a position that it has. */
static Status connect(Node *node, int position, PendingInput *input, Error *error) {
    const Port *port = op_port_at(node->op->inputs, position);
    if (node->inputs[position])
        return FAIL(error, STATUS_INVALID_ARGUMENT, "the input %s is given twice; keep one",
                    port->name);
    node->inputs[position] = input->value;
    input->value->name = port->name;
    if (!input->label && !(port->flags & PORT_VARIADIC))
        input->label = port->name;
    return STATUS_OK;
}

static Status connect_entry(Node *node, int position, PendingInput *input, Error *error) {
    const Op *op = node->op;
    const char *name = input->form.name;
    if (name) {
        int named;
        TRY(find_input(op, name, &named, error));
        /* The entries of a variadic input share its name, and keep their places. */
        if (!(op->inputs[named].flags & PORT_VARIADIC) || position < named)
            position = named;
    }
    if (!op_port_at(op->inputs, position))
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "%s takes at most %d input(s). Each entry of the list is one tensor, so a "
                    "single array needs its own brackets, like \"inputs\": [[1, 2, 3]]",
                    op->name, op_port_count(op->inputs));
    return connect(node, position, input, error);
}

static bool skips_input(const json_t *entry) {
    return json_is_null(entry) || (json_is_string(entry) && json_string_length(entry) == 0);
}

static bool is_named_seed(const json_t *entry) {
    return gradients_is_name(json_string_value(json_object_get(entry, "name")));
}

/* op_gradients_connect finds its value later. */
static Status read_seed(Decoder *decoder, json_t *entry, const char *key) {
    PendingInput *input;
    TRY(inputs_add(decoder, entry, key, 0, &input));
    input->is_seed = true;
    return STATUS_OK;
}

/* The list's entries, seeds aside, go to the positions from `first` on. */
static Status read_list(Decoder *decoder, Node *node, json_t *list, int first) {
    size_t index;
    json_t *entry;
    json_array_foreach (list, index, entry) {
        if (skips_input(entry))
            continue;
        if (is_named_seed(entry)) {
            TRY(read_seed(decoder, entry, json_string_value(json_object_get(entry, "name"))));
            first--;
            continue;
        }
        int position = first + (int)index;
        const Port *port = op_port_at(node->op->inputs, position);
        bool goes_by_position =
            port && !(port->flags & PORT_VARIADIC) && !json_object_get(entry, "name");
        PendingInput *input;
        TRY(inputs_add(decoder, entry, goes_by_position ? port->name : NULL, (size_t)position,
                       &input));
        TRY(inputs_blame(input, connect_entry(node, position, input, decoder->error),
                         decoder->error));
    }
    return STATUS_OK;
}

static Status read_object(Decoder *decoder, Node *node, json_t *object) {
    Error *error = decoder->error;
    const char *key;
    json_t *entry;
    json_object_foreach (object, key, entry) {
        if (gradients_is_name(key)) {
            TRY(skips_input(entry) ? STATUS_OK : read_seed(decoder, entry, key));
            continue;
        }
        int position;
        TRY_WITHIN(find_input(node->op, key, &position, error), error, "inputs.%s", key);
        if (op_route_is_list(key, node->op) && !json_is_null(entry)) {
            if (!json_is_array(entry))
                TRY_WITHIN(FAIL(error, STATUS_INVALID_ARGUMENT,
                                "%s takes a list of tensors for its input %s", node->op->name, key),
                           error, "inputs.%s", key);
            TRY(read_list(decoder, node, entry, position));
        } else if (!skips_input(entry)) {
            PendingInput *input;
            TRY(inputs_add(decoder, entry, key, 0, &input));
            TRY(inputs_blame(input, connect(node, position, input, error), error));
        }
    }
    return STATUS_OK;
}

static bool ends_variadic(const Port *ports) {
    int count = op_port_count(ports);
    return count > 0 && (ports[count - 1].flags & PORT_VARIADIC);
}

static size_t count_operands(const json_t *list) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(list); i++)
        count += !is_named_seed(json_array_get(list, i));
    return count;
}

/* The node's count of inputs, where that is more than its op declares. */
static int count_inputs(const Op *op, json_t *inputs) {
    if (!ends_variadic(op->inputs))
        return 0;
    size_t count = count_operands(inputs);
    const char *key;
    json_t *entry;
    json_object_foreach (inputs, key, entry)
        if (op_route_is_list(key, op))
            count = max_size(count, (size_t)op_port_count(op->inputs) - 1 + count_operands(entry));
    return (int)count; /* the envelope's size bounds it */
}

Status op_route_add_result(Decoder *decoder, Node *node, int position) {
    const char *name = op_port_at(node->op->outputs, position)->name;
    if (node->outputs[position] || graph_add_result(decoder->graph, node, position, name))
        return STATUS_OK;
    return FAIL_NO_MEMORY(decoder->error);
}

/* The required outputs. Where none is required, those that the op picks, or else all. */
static Status choose_default_outputs(Decoder *decoder, Node *node) {
    bool any_required = false;
    for (int i = 0; i < node->output_count; i++)
        any_required |= node->outputs[i] != NULL;
    TRY(outputs_reserve(decoder, (size_t)node->output_count));
    for (int i = 0; i < node->output_count; i++) {
        const Op *op = node->op;
        if (!any_required && (!op->returns_by_default || op->returns_by_default(node, i)))
            TRY(op_route_add_result(decoder, node, i));
        if (node->outputs[i])
            outputs_add_default(decoder, node->outputs[i]);
    }
    return STATUS_OK;
}

/* An op with a variadic output gets as many as are listed, in order, under any names. */
static Status connect_outputs(Decoder *decoder, Node *node) {
    const Op *op = node->op;
    for (int i = 0; i < node->output_count; i++)
        if (!(op_port_at(op->outputs, i)->flags & PORT_OPTIONAL))
            TRY(op_route_add_result(decoder, node, i));
    TRY(op_gradients_connect(decoder, node));
    if (!decoder->outputs)
        return decoder->seeds ? STATUS_OK : choose_default_outputs(decoder, node);
    for (int i = 0, next = 0; i < decoder->output_count; i++) {
        WantedOutput *output = &decoder->outputs[i];
        if (gradients_is_name(output->name))
            continue;
        int position = ends_variadic(op->outputs) ? next++ : ports_find(op->outputs, output->name);
        if (position < 0)
            TRY_WITHIN(refuse_port(op, op->outputs, output->name, decoder->error), decoder->error,
                       "outputs[%d]", i);
        TRY(op_route_add_result(decoder, node, position));
        output->value = node->outputs[position];
    }
    return STATUS_OK;
}

typedef struct OpScope {
    Decoder *decoder;
    Node *node;
} OpScope;

static Status find_given_input(const OpScope *scope, const char *name, const Value **value) {
    int position;
    TRY(find_input(scope->node->op, name, &position, scope->decoder->error));
    *value = scope->node->inputs[position];
    if (*value && !(scope->node->op->inputs[position].flags & PORT_VARIADIC))
        return STATUS_OK;
    return FAIL(scope->decoder->error, STATUS_INVALID_ARGUMENT,
                "the request gives no single tensor as %.80s; a list's entries are fed by `update`",
                name);
}

/* A value is an entry of `outputs`, else a gradient or an output of the op, else an input. */
static Status find_in_scope(void *context, const char *name, bool is_input, const Value **value) {
    const OpScope *scope = context;
    Decoder *decoder = scope->decoder;
    const Op *op = scope->node->op;
    for (int i = 0; !is_input && i < decoder->output_count; i++) {
        *value = decoder->outputs[i].value;
        if (strcmp(decoder->outputs[i].name, name) == 0)
            return STATUS_OK;
    }
    if (!is_input && gradients_is_name(name))
        return op_gradients_find(decoder, scope->node, name, value);
    int position = ports_find(op->outputs, name);
    if (is_input || (position < 0 && ports_find(op->inputs, name) >= 0))
        return find_given_input(scope, name, value);
    if (position < 0)
        return refuse_port(op, op->outputs, name, decoder->error);
    TRY(op_route_add_result(decoder, scope->node, position));
    *value = scope->node->outputs[position];
    return STATUS_OK;
}

Status op_route_build(Decoder *decoder, const Op *op, int spatial_rank, json_t *inputs,
                      json_t *attributes) {
    int output_count = 0;
    if (ends_variadic(op->outputs)) {
        for (int i = 0; i < decoder->output_count; i++)
            output_count += !gradients_is_name(decoder->outputs[i].name);
        TRY(op_gradients_count_outputs(decoder, op, inputs, &output_count));
    }
    Node *node = graph_add_node(decoder->graph, op, count_inputs(op, inputs), output_count);
    if (!node)
        return FAIL_NO_MEMORY(decoder->error);
    node->spatial_rank = spatial_rank;
    TRY(json_is_array(inputs) ? read_list(decoder, node, inputs, 0)
                              : read_object(decoder, node, inputs));
    TRY(attributes_read(decoder, node, attributes));
    TRY(algorithm_apply(decoder, node, NULL));
    TRY(connect_outputs(decoder, node));
    TRY(repeat_connect(decoder, &(Scope){find_in_scope, &(OpScope){decoder, node}}));
    return !op->split || op->split(decoder->graph, node) ? STATUS_OK
                                                         : FAIL_NO_MEMORY(decoder->error);
}
