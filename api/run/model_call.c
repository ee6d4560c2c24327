/* Bringing a model's nodes and weights into a request's graph, for a run of the model or for a node
 * that calls it. */
#include "api/formats/onnx.h"
#include "api/run/training.h"
#include "kernels/core/util.h"

/* Planning copies a model's constants and attributes for each call of it. */
#define MOST_CALLED_BYTES (64 * MIB)

Status model_call_add_defaults(Decoder *decoder, const Model *model, const Value **bound,
                               bool keeps_names) {
    for (int i = 0; i < model->graph->input_count; i++) {
        const ModelInput *source = &model->inputs[i];
        if (bound[i])
            continue;
        if (model_input_is_required(source)) {
            error_format(decoder->error, STATUS_INVALID_ARGUMENT,
                         "the model needs the input \"%.80s\"", source->declared.name);
            error_locate(decoder->error, "inputs.%s", source->declared.name);
            return STATUS_INVALID_ARGUMENT;
        }
        PendingInput *input;
        TRY(inputs_add_default(decoder, source, &input));
        if (keeps_names)
            input->value->name = model->graph->inputs[i]->name;
        bound[i] = input->value;
        TRY(repeat_note_free_axes(decoder, input->value, source->free_axes));
    }
    return STATUS_OK;
}

/* `mapped` may have counterparts for constants already. */
static Status copy_nodes(Decoder *decoder, const Model *model, const Value *const *bound,
                         int first_origin, const Value **mapped) {
    Graph *graph = decoder->graph;
    for (int i = 0; i < model->graph->input_count; i++)
        mapped[model->graph->inputs[i]->id] = bound[i];
    text_append(&decoder->request->job->models, &model->serial, sizeof model->serial);
    int first_node = graph->node_count;
    TRY(model_copy_nodes(model, graph, first_origin, mapped, decoder->error));
    for (int i = first_node; decoder->algorithm && i < graph->node_count; i++)
        if (!graph->nodes[i]->algorithm)
            TRY(algorithm_apply(decoder, graph->nodes[i], NULL));
    return STATUS_OK;
}

Status model_call_copy(Decoder *decoder, const Model *model, const Value *const *bound,
                       int first_origin, const Value ***mapped) {
    *mapped = REGION_NEW(&decoder->scratch, const Value *, (size_t)model->graph->value_count);
    return *mapped ? copy_nodes(decoder, model, bound, first_origin, *mapped)
                   : FAIL_NO_MEMORY(decoder->error);
}

static size_t node_bytes(const Node *node) {
    size_t words = (size_t)node->input_count + (size_t)node->output_count;
    for (int i = 0; i < op_attribute_count(node->op); i++)
        words += (size_t)node->attributes[i].count;
    return words * sizeof(int64_t);
}

/* What a call brings into the graph, weights aside, which calls share. */
static size_t call_bytes(const Model *model) {
    const Graph *graph = model->graph;
    size_t bytes = 0;
    for (int i = 0; i < graph->node_count; i++)
        bytes += node_bytes(graph->nodes[i]);
    for (int i = 0; i < graph->value_count; i++)
        bytes += graph->values[i]->kind == VALUE_CONSTANT ? value_bytes(graph->values[i]) : 0;
    for (int i = 0; i < graph->input_count; i++) {
        const TensorForm *form = model->inputs[i].form;
        bytes += form ? (size_t)(form->data.end - form->data.start) : 0;
    }
    return bytes;
}

/* The request keeps the model from here on. */
static Status open_call(Decoder *decoder, const char *name, int node, ModelCall **opened) {
    const RunSource *source = decoder->source;
    RunRequest *request = decoder->request;
    ModelCall *call = REGION_NEW(&decoder->graph->region, ModelCall, 1);
    if (!call)
        return FAIL_NO_MEMORY(decoder->error);
    if (!source->registry)
        return FAIL(decoder->error, STATUS_NOT_FOUND, "there is no model \"%.200s\"", name);
    const char *owner = request->job->owner;
    if (source->cannot_wait)
        TRY(registry_acquire_built(source->registry, owner, name, &call->model, decoder->error));
    else
        TRY(registry_acquire(source->registry, owner, name, source->lineage, &call->model,
                             decoder->error));
    call->node = node;
    call->first = decoder->next_origin;
    call->next = request->calls;
    *opened = request->calls = call;
    decoder->next_origin += call->model->origin_count;
    if (call->model->has_seeds)
        return FAIL(decoder->error, STATUS_UNSUPPORTED,
                    "\"%.80s\" computes gradients, and a node cannot call such a model; run it on "
                    "its own route",
                    name);
    int64_t values = (int64_t)decoder->graph->value_count + call->model->graph->value_count;
    if (decoder->graph->node_count + call->model->graph->node_count > GRAPH_MAX_NODES ||
        values > 8LL * GRAPH_MAX_NODES || decoder->next_origin > 8 * GRAPH_MAX_NODES)
        return FAIL(decoder->error, STATUS_TOO_LARGE,
                    "with the models that it calls, the graph is too large; the most is %d nodes",
                    GRAPH_MAX_NODES);
    decoder->called_bytes += call_bytes(call->model);
    if (call->next && decoder->called_bytes > MOST_CALLED_BYTES)
        return FAIL(decoder->error, STATUS_TOO_LARGE,
                    "the calls of models copy more than %zu MiB of attributes and constants; make "
                    "fewer, or use `repeat`",
                    MOST_CALLED_BYTES / MIB);
    return STATUS_OK;
}

/* An input of the model, or else one of its initialisers. */
static Status find_port(const Model *model, const char *port, const Value **value,
                        Declaration *declared, Error *error) {
    int position, index = name_table_find(&model->weight_names, port);
    if (index >= 0 && name_table_find(&model->input_names, port) < 0) {
        const OnnxInitializer *weight = &model->onnx->initializers[index];
        *value = weight->value;
        *declared = (Declaration){port, weight->type.dtype, true, weight->type.shape};
        return STATUS_OK;
    }
    TRY(model_find_input(model, port, &position, error));
    *value = model->graph->inputs[position];
    *declared = model->inputs[position].declared;
    return STATUS_OK;
}

static Status bind_operands(Decoder *decoder, const Model *model, const NodeForm *form,
                            const Value *const *operands, const Value **mapped) {
    for (int i = 0; i < form->inputs.count; i++) {
        const char *port = form->inputs.ports[i];
        const Value *value;
        Declaration declared;
        TRY_WITHIN(find_port(model, port, &value, &declared, decoder->error), decoder->error,
                   "inputs.%s", port);
        mapped[value->id] = operands[i];
        TRY(repeat_note_free_axes(decoder, operands[i], declaration_free_axes(&declared)));
        if (operands[i] && operands[i]->kind == VALUE_REQUEST && operands[i]->dtype == DTYPE_NONE)
            decoder->graph->values[operands[i]->id]->dtype = declared.dtype;
    }
    for (int i = 0; i < model->graph->input_count; i++)
        if (!mapped[model->graph->inputs[i]->id] && model->inputs[i].stored &&
            model->inputs[i].form->update)
            return FAIL_AT(decoder->error, STATUS_UNSUPPORTED, "inputs",
                           "the model updates its input \"%.80s\", which it can do only on its own "
                           "route; give that input here",
                           model->inputs[i].declared.name);
    return STATUS_OK;
}

/* A value of the caller's own, since the model's may be an input, or have two names. */
static Status add_result(Decoder *decoder, int index, const Value *value, const char *name,
                         const Value **result) {
    Node *node = graph_add_node(decoder->graph, op_named("Identity"), 1, 1);
    Origin *origin = REGION_NEW(&decoder->graph->region, Origin, 1);
    if (!node || !origin)
        return FAIL_NO_MEMORY(decoder->error);
    *origin = (Origin){index, node->op};
    node->origins = origin;
    node->inputs[0] = value;
    *result = graph_add_result(decoder->graph, node, 0, name);
    return *result ? STATUS_OK : FAIL_NO_MEMORY(decoder->error);
}

Status model_call_add(Decoder *decoder, const NodeForm *form, int index,
                      const Value *const *operands, const Value **results, Training **training) {
    Error *error = decoder->error;
    ModelCall *call;
    TRY_WITHIN(open_call(decoder, form->model, index, &call), error, "model");
    const Model *model = call->model;
    const Value **bound =
        REGION_NEW(&decoder->scratch, const Value *, (size_t)model->graph->input_count);
    const Value **mapped =
        REGION_NEW(&decoder->scratch, const Value *, (size_t)model->graph->value_count);
    if (!bound || !mapped)
        return FAIL_NO_MEMORY(error);
    TRY(bind_operands(decoder, model, form, operands, mapped));
    if (form->weights || form->train)
        TRY(training_bind(decoder, form, model, index, mapped, training));
    for (int i = 0; i < model->graph->input_count; i++)
        bound[i] = mapped[model->graph->inputs[i]->id];
    TRY(model_call_add_defaults(decoder, model, bound, false));
    TRY(copy_nodes(decoder, model, bound, call->first, mapped));
    if (form->train)
        TRY(training_feed_statistics(decoder, model, mapped));
    for (int i = 0; i < form->outputs.count; i++) {
        const char *port = form->outputs.ports[i];
        const Value *value;
        TRY_WITHIN(model_find_value(model, port, &value, error), error, "outputs.%s", port);
        if (form->outputs.names[i])
            TRY(add_result(decoder, index, mapped[value->id], form->outputs.names[i], &results[i]));
    }
    return STATUS_OK;
}
