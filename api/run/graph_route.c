/* POST /v1/run: named inputs and nodes, in any order, become a graph in an order that can run. */
#include "api/run/decoder.h"
#include "api/run/name_table.h"
#include "api/run/node_form.h"
#include "api/run/training.h"

enum { NO_NODE = -1, SUGGESTIONS_MAX = 10000 };

/* A named value: an input, an output of a node, or the gradient of either. */
typedef struct Definition {
    const char *name;
    int node;           /* the request's node that writes it, or NO_NODE */
    const Value *value; /* NULL until that node is in the graph */
    bool is_read;
    struct Definition *stem; /* of a gradient: the value that it belongs to */
} Definition;

typedef enum Visit { VISIT_NOT_YET, VISIT_OPEN, VISIT_DONE } Visit;

typedef struct NodeState {
    NodeForm form;
    Visit visit;
    int waiting;           /* while open: the node that needs this one, or NO_NODE */
    int next_input;        /* those before it are in the graph */
    Definition **operands; /* by input; NULL for a skipped one */
    Definition **results;  /* by output */
    Training *training;    /* of a call that has `train` */
} NodeState;

typedef struct Wiring {
    Decoder *decoder;
    int node_count;
    NodeState *nodes;
    int definition_count;
    Definition *definitions;
    NameTable names; /* to indices of `definitions` */
    bool seeding;    /* the nodes being added are those that a seeded value needs */
    Error *error;
} Wiring;

static int size_of(const json_t *list) {
    return (int)json_array_size(list);
}

static Status define(Wiring *wiring, const char *name, int node, Definition **definition) {
    int earlier = name_table_add(&wiring->names, name, wiring->definition_count);
    if (earlier < 0) {
        *definition = &wiring->definitions[wiring->definition_count++];
        **definition = (Definition){name, node};
        return STATUS_OK;
    }
    if (wiring->definitions[earlier].node == NO_NODE)
        return FAIL(wiring->error, STATUS_INVALID_ARGUMENT,
                    "\"%.80s\" is defined twice: it is an input already; give each its own name",
                    name);
    return FAIL(wiring->error, STATUS_INVALID_ARGUMENT,
                "\"%.80s\" is defined twice: nodes[%d] writes it already; give each its own name",
                name, wiring->definitions[earlier].node);
}

static void explain_name(const Wiring *wiring, const char *name) {
    if (name[0] == '@') {
        error_format(wiring->error, STATUS_INVALID_ARGUMENT,
                     "a stored tensor needs a name in the request's `inputs` first, like "
                     "{\"w\": \"%.80s\"}",
                     name);
        return;
    }
    ValidNames valid = {.search.typed = name};
    for (int i = 0; i < wiring->definition_count && i < SUGGESTIONS_MAX; i++)
        field_offer(&valid, wiring->definitions[i].name);
    field_explain_unknown(&valid, "the graph", "value", wiring->error);
}

static Status refuse_name(const Wiring *wiring, const char *name) {
    explain_name(wiring, name);
    return STATUS_INVALID_ARGUMENT;
}

/* For a name "V.grad": V, and its definition if it is an input or a node's output, else NULL. */
static Status find_stem(Wiring *wiring, const char *name, char **stem, Definition **definition) {
    TRY(gradients_stem(wiring->decoder, name, stem));
    int index = name_table_find(&wiring->names, *stem);
    *definition =
        index >= 0 && !wiring->definitions[index].stem ? &wiring->definitions[index] : NULL;
    return STATUS_OK;
}

static Status define_index(Wiring *wiring, const char *name, Definition **definition) {
    Decoder *decoder = wiring->decoder;
    if (!decoder->repeat.given && !decoder->defines)
        return FAIL(wiring->error, STATUS_INVALID_ARGUMENT,
                    "%s counts the steps of a `repeat`, and the request has none", name);
    TRY(define(wiring, name, NO_NODE, definition));
    return repeat_index(decoder, &(*definition)->value);
}

/* A gradient is defined when it is first looked up, and so is the index of a loop. */
static Status look_up(Wiring *wiring, const char *name, Definition **definition) {
    int index = name_table_find(&wiring->names, name);
    if (index >= 0) {
        *definition = &wiring->definitions[index];
        return STATUS_OK;
    }
    if (repeat_is_index(name))
        return define_index(wiring, name, definition);
    if (!gradients_is_name(name))
        return refuse_name(wiring, name);
    char *stem_name;
    Definition *stem;
    TRY(find_stem(wiring, name, &stem_name, &stem));
    if (wiring->seeding && stem)
        return FAIL(wiring->error, STATUS_UNSUPPORTED,
                    "a seeded value depends on \"%.80s\", and gradients of gradients are not "
                    "offered; seed only values of the forward pass",
                    name);
    if (!stem)
        return refuse_name(wiring, gradients_is_name(stem_name) ? name : stem_name);
    TRY(define(wiring, name, stem->node, definition));
    (*definition)->stem = stem;
    return STATUS_OK;
}

/* The same, and adds a gradient to the graph if its stem is there. */
static Status look_up_value(Wiring *wiring, const char *name, Definition **definition) {
    TRY(look_up(wiring, name, definition));
    Definition *found = *definition;
    found->is_read = true;
    if (found->value || !found->stem || !found->stem->value)
        return STATUS_OK;
    return gradients_ask(wiring->decoder, found->stem->value, name, &found->value);
}

static Status define_named(Wiring *wiring, const char *name, int node, Definition **definition) {
    if (repeat_is_index(name))
        return FAIL(wiring->error, STATUS_INVALID_ARGUMENT,
                    "the name %s is kept for the step of a `repeat`; choose another", name);
    return define(wiring, name, node, definition);
}

static Status name_input(void *context, PendingInput *input) {
    Wiring *wiring = context;
    const char *name = input->label;
    if (!name || !name[0])
        return FIELD_WRONG(NULL, "name", "each input a name, or `inputs` as an object by name",
                           wiring->error);
    Definition *definition;
    TRY(define_named(wiring, name, NO_NODE, &definition));
    definition->value = input->value;
    input->value->name = region_string(&wiring->decoder->graph->region, name);
    return input->value->name ? STATUS_OK : FAIL_NO_MEMORY(wiring->error);
}

static Status define_results(Wiring *wiring, int index) {
    NodeState *state = &wiring->nodes[index];
    for (int i = 0; i < state->form.outputs.count; i++) {
        const char *name = state->form.outputs.names[i];
        if (name)
            TRY_WITHIN(define_named(wiring, name, index, &state->results[i]), wiring->error,
                       "nodes[%d].outputs[%d]", index, i);
    }
    return STATUS_OK;
}

/* Required outputs that the request skips get values too, since kernels write them. */
static Status add_results(Wiring *wiring, const NodeState *state, Node *node) {
    for (int i = 0; i < node->output_count; i++) {
        Definition *result = i < state->form.outputs.count ? state->results[i] : NULL;
        if (!result && (op_port_at(node->op->outputs, i)->flags & PORT_OPTIONAL))
            continue;
        const Value *value =
            graph_add_result(wiring->decoder->graph, node, i, result ? result->name : NULL);
        if (!value)
            return FAIL_NO_MEMORY(wiring->error);
        if (result)
            result->value = value;
    }
    return STATUS_OK;
}

static Status add_call(Wiring *wiring, int index) {
    NodeState *state = &wiring->nodes[index];
    const NodeForm *form = &state->form;
    Region *scratch = &wiring->decoder->scratch;
    const Value **operands = REGION_NEW(scratch, const Value *, (size_t)form->inputs.count);
    const Value **results = REGION_NEW(scratch, const Value *, (size_t)form->outputs.count);
    if (!operands || !results)
        return FAIL_NO_MEMORY(wiring->error);
    for (int i = 0; i < form->inputs.count; i++)
        operands[i] = state->operands[i] ? state->operands[i]->value : NULL;
    TRY(model_call_add(wiring->decoder, form, index, operands, results, &state->training));
    for (int i = 0; i < form->outputs.count; i++)
        if (state->results[i])
            state->results[i]->value = results[i];
    return STATUS_OK;
}

static Status add_node(Wiring *wiring, int index) {
    Decoder *decoder = wiring->decoder;
    const NodeState *state = &wiring->nodes[index];
    const NodeForm *form = &state->form;
    if (form->model)
        return add_call(wiring, index);
    Node *node = graph_add_node(decoder->graph, form->op, form->inputs.count, form->outputs.count);
    Origin *origin = REGION_NEW(&decoder->graph->region, Origin, 1);
    if (!node || !origin)
        return FAIL_NO_MEMORY(wiring->error);
    *origin = (Origin){index, form->op};
    node->origins = origin;
    node->spatial_rank = form->spatial_rank;
    for (int i = 0; i < form->inputs.count; i++)
        node->inputs[i] = state->operands[i] ? state->operands[i]->value : NULL;
    TRY(attributes_read(decoder, node, form->attributes));
    TRY_WITHIN(algorithm_apply(decoder, node, form->algorithm), wiring->error, "algorithm");
    TRY(add_results(wiring, state, node));
    bool fine = !node->op->split || node->op->split(decoder->graph, node);
    return fine ? STATUS_OK : FAIL_NO_MEMORY(wiring->error);
}

/* `reader` needs `operand`, whose node is waiting, through others, for `reader`. */
static Status refuse_cycle(const Wiring *wiring, int reader, const Definition *operand) {
    enum { SHOWN_MAX = 8 };
    Text path = {0};
    int at = reader;
    for (int shown = 0; at != operand->node && shown < SHOWN_MAX; shown++) {
        at = wiring->nodes[at].waiting;
        const NodeState *state = &wiring->nodes[at];
        text_printf(&path, "\"%.40s\" -> ", state->operands[state->next_input]->name);
    }
    error_format(wiring->error, STATUS_INVALID_ARGUMENT,
                 "the graph has a cycle: \"%.40s\" -> %s%s\"%.40s\"; no value may depend on itself",
                 operand->name, text_string(&path), at == operand->node ? "" : "... -> ",
                 operand->name);
    text_destroy(&path);
    return STATUS_INVALID_ARGUMENT;
}

/* Sets `needed` to the node that must come first for the next input, if one must. */
static Status visit_input(Wiring *wiring, int index, int *needed) {
    NodeState *state = &wiring->nodes[index];
    const char *name = state->form.inputs.names[state->next_input];
    if (!name)
        return STATUS_OK;
    Definition *operand = NULL;
    TRY(look_up_value(wiring, name, &operand));
    state->operands[state->next_input] = operand;
    if (operand->value)
        return STATUS_OK;
    if (wiring->nodes[operand->node].visit == VISIT_OPEN)
        return refuse_cycle(wiring, index, operand);
    *needed = operand->node;
    return STATUS_OK;
}

/* Adds a node after all that it needs: depth first, with `waiting` in place of a stack. */
static Status add_in_order(Wiring *wiring, int at) {
    wiring->nodes[at].waiting = NO_NODE;
    while (at != NO_NODE) {
        NodeState *state = &wiring->nodes[at];
        state->visit = VISIT_OPEN;
        if (state->next_input == state->form.inputs.count) {
            TRY_WITHIN(add_node(wiring, at), wiring->error, "nodes[%d]", at);
            state->visit = VISIT_DONE;
            at = state->waiting;
            continue;
        }
        int needed = NO_NODE;
        TRY_WITHIN(visit_input(wiring, at, &needed), wiring->error, "nodes[%d].inputs[%d]", at,
                   state->next_input);
        if (needed == NO_NODE) {
            state->next_input++;
        } else {
            wiring->nodes[needed].waiting = at;
            at = needed;
        }
    }
    return STATUS_OK;
}

/* Adds each seed, after the nodes that its value needs and before any other. */
static Status add_seeds(Wiring *wiring) {
    for (PendingInput *input = wiring->decoder->first_input; input; input = input->next) {
        char *stem_name;
        Definition *stem = NULL;
        if (!input->is_default && gradients_is_name(input->label))
            TRY(find_stem(wiring, input->label, &stem_name, &stem));
        if (!stem)
            continue;
        wiring->seeding = true;
        if (!stem->value)
            TRY(add_in_order(wiring, stem->node));
        wiring->seeding = false;
        TRY(gradients_seed(wiring->decoder, stem->value, input));
    }
    return STATUS_OK;
}

static Status add_training_step(Wiring *wiring, const Training *training) {
    const char *name = json_string_value(training->recipe.rate);
    Definition *rate = NULL;
    if (name)
        TRY_WITHIN(look_up_value(wiring, name, &rate), wiring->error, "rate");
    return training_add_step(wiring->decoder, training, rate ? rate->value : NULL);
}

/* An input "V.grad" that has no V and that nothing reads is a seed with a typing error. */
static Status refuse_stray_seeds(Wiring *wiring) {
    for (const PendingInput *input = wiring->decoder->first_input; input; input = input->next) {
        if (input->is_seed || input->is_default || !gradients_is_name(input->label) ||
            wiring->definitions[name_table_find(&wiring->names, input->label)].is_read)
            continue;
        char *stem;
        TRY(gradients_stem(wiring->decoder, input->label, &stem));
        return inputs_blame(input, refuse_name(wiring, stem), wiring->error);
    }
    return STATUS_OK;
}

/* By default, what nodes write and none reads; with a seed, gradients_choose_outputs decides. */
static Status find_outputs(Wiring *wiring) {
    Decoder *decoder = wiring->decoder;
    for (int i = 0; i < decoder->output_count; i++) {
        Definition *definition = NULL;
        TRY_WITHIN(look_up_value(wiring, decoder->outputs[i].name, &definition), wiring->error,
                   "outputs[%d]", i);
        decoder->outputs[i].value = definition->value;
    }
    TRY(refuse_stray_seeds(wiring));
    if (decoder->outputs || decoder->seeds)
        return STATUS_OK;
    TRY(outputs_reserve(decoder, (size_t)wiring->definition_count));
    for (int i = 0; i < wiring->definition_count; i++)
        if (wiring->definitions[i].node != NO_NODE && !wiring->definitions[i].is_read)
            outputs_add_default(decoder, wiring->definitions[i].value);
    if (decoder->output_count == 0)
        return INVALID(wiring->error, "nodes", "nodes is empty; give a node, or list `outputs`");
    return STATUS_OK;
}

static Status find_in_scope(void *wiring, const char *name, bool is_input, const Value **value) {
    (void)is_input;
    Definition *definition = NULL;
    TRY(look_up_value(wiring, name, &definition));
    *value = definition->value;
    return STATUS_OK;
}

/* Reads each node on its own, and makes room for all the names. */
static Status read_nodes(Wiring *wiring, json_t *nodes, size_t input_count) {
    Region *scratch = &wiring->decoder->scratch;
    wiring->nodes = REGION_NEW(scratch, NodeState, (size_t)wiring->node_count);
    if (!wiring->nodes)
        return FAIL_NO_MEMORY(wiring->error);
    size_t names = input_count + 1; /* and repeat.index */
    for (int i = 0; i < wiring->node_count; i++) {
        NodeState *state = &wiring->nodes[i];
        TRY_WITHIN(
            node_form_read(json_array_get(nodes, (size_t)i), scratch, &state->form, wiring->error),
            wiring->error, "nodes[%d]", i);
        state->operands = REGION_NEW(scratch, Definition *, (size_t)state->form.inputs.count);
        state->results = REGION_NEW(scratch, Definition *, (size_t)state->form.outputs.count);
        if (!state->operands || !state->results)
            return FAIL_NO_MEMORY(wiring->error);
        names += (size_t)state->form.outputs.count;
    }
    names *= 2; /* each may have a gradient */
    wiring->definitions = REGION_NEW(scratch, Definition, names);
    if (!wiring->definitions || !name_table_init(&wiring->names, scratch, names))
        return FAIL_NO_MEMORY(wiring->error);
    return STATUS_OK;
}

Status graph_route_build(Decoder *decoder, json_t *inputs, json_t *nodes) {
    Error *error = decoder->error;
    if (!json_is_array(nodes))
        return FIELD_WRONG(nodes, "nodes",
                           "a list like [{\"op\": \"Relu\", \"inputs\": [\"x\"], "
                           "\"outputs\": [\"y\"]}]",
                           error);
    if (size_of(nodes) > GRAPH_MAX_NODES)
        return FAIL_AT(error, STATUS_TOO_LARGE, "nodes", "the graph has %d nodes; the most is %d",
                       size_of(nodes), GRAPH_MAX_NODES);
    Wiring wiring = {.decoder = decoder, .node_count = size_of(nodes), .error = error};
    decoder->next_origin = wiring.node_count;
    TRY(read_nodes(&wiring, nodes, json_object_size(inputs) + json_array_size(inputs)));
    TRY(inputs_add_all(decoder, inputs, name_input, &wiring));
    for (int i = 0; i < wiring.node_count; i++)
        TRY(define_results(&wiring, i));
    TRY(add_seeds(&wiring));
    for (int i = 0; i < wiring.node_count; i++)
        if (wiring.nodes[i].visit == VISIT_NOT_YET)
            TRY(add_in_order(&wiring, i));
    for (int i = 0; i < wiring.node_count; i++)
        if (wiring.nodes[i].training)
            TRY_WITHIN(add_training_step(&wiring, wiring.nodes[i].training), error,
                       "nodes[%d].train", i);
    TRY(find_outputs(&wiring));
    return repeat_connect(decoder, &(Scope){find_in_scope, &wiring});
}
