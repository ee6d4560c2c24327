/* A model's life, its names, and copies of its nodes. */
#include "api/models/model.h"

#include <stdlib.h>
#include <string.h>

#include "api/formats/onnx.h"
#include "api/json/field.h"
#include "api/models/instance.h"
#include "kernels/core/util.h"

Model *model_create(void) {
    static atomic_uint_fast64_t last_serial;
    Model *model = calloc(1, sizeof *model);
    if (!model)
        return NULL;
    atomic_init(&model->references, 1);
    model->serial = ++last_serial;
    pthread_mutex_init(&model->lock, NULL);
    return model;
}

Model *model_retain(Model *model) {
    model->references++;
    return model;
}

void model_release_calls(ModelCall *calls) {
    for (const ModelCall *call = calls; call; call = call->next)
        model_release(call->model);
}

void model_release(Model *model) {
    if (!model || --model->references > 0)
        return;
    for (int i = 0; i < MODEL_MAX_INSTANCES; i++)
        instance_release(model->instances[i]);
    for (int i = 0; model->inputs && i < model->graph->input_count; i++)
        stored_release(model->inputs[i].constant);
    model_release_calls(model->calls);
    if (!model->onnx)
        graph_destroy(model->graph);
    onnx_destroy(model->onnx);
    tensor_release(&model->onnx_file);
    document_destroy(&model->document);
    buffer_release(model->file);
    pthread_mutex_destroy(&model->lock);
    free(model);
}

Status model_set_graph(Model *model, Graph *graph, Error *error) {
    model->graph = graph;
    model->inputs = REGION_NEW(&graph->region, ModelInput, (size_t)graph->input_count);
    model->outputs = REGION_NEW(&graph->region, ModelOutput, (size_t)graph->output_count);
    return model->inputs && model->outputs ? STATUS_OK : FAIL_NO_MEMORY(error);
}

Status model_index(Model *model, Error *error) {
    Graph *graph = model->graph;
    size_t names = (size_t)graph->value_count + (size_t)graph->output_count;
    int weights = model->onnx ? model->onnx->initializer_count : 0;
    if (!name_table_init(&model->weight_names, &graph->region, (size_t)weights) ||
        !name_table_init(&model->input_names, &graph->region, (size_t)graph->input_count) ||
        !name_table_init(&model->value_names, &graph->region, names))
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < weights; i++)
        name_table_add(&model->weight_names, model->onnx->initializers[i].name, i);
    for (int i = 0; i < graph->output_count; i++)
        name_table_add(&model->value_names, model->outputs[i].declared.name, graph->outputs[i]->id);
    for (int i = 0; i < graph->input_count; i++) {
        const char *name = model->inputs[i].declared.name;
        if (!name)
            continue;
        name_table_add(&model->input_names, name, i);
        name_table_add(&model->value_names, name, graph->inputs[i]->id);
    }
    for (int id = 0; id < graph->value_count; id++)
        if (graph->values[id]->name)
            name_table_add(&model->value_names, graph->values[id]->name, id);
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i]->origin_count > 0)
            model->origin_count =
                (int)max_i64(model->origin_count, graph->nodes[i]->origins[0].index + 1);
    for (const ModelCall *call = model->calls; call; call = call->next)
        model->depth = (int)max_i64(model->depth, call->model->depth + 1);
    return STATUS_OK;
}

unsigned declaration_free_axes(const Declaration *declared) {
    unsigned axes = declared->has_shape ? 0 : ~0U;
    for (int axis = 0; declared->has_shape && axis < declared->shape.rank; axis++)
        axes |= (unsigned)(declared->shape.dims[axis] == AXIS_FREE) << axis;
    return axes;
}

bool model_input_is_required(const ModelInput *input) {
    return !input->constant && !input->stored && !input->form;
}

Status model_find_input(const Model *model, const char *name, int *position, Error *error) {
    *position = name_table_find(&model->input_names, name);
    if (*position >= 0)
        return STATUS_OK;
    ValidNames valid = {.search.typed = name};
    for (int i = 0; i < model->graph->input_count; i++)
        if (model->inputs[i].declared.name)
            field_offer(&valid, model->inputs[i].declared.name);
    return FIELD_UNKNOWN(&valid, "the model", "input", error);
}

Status model_find_value(const Model *model, const char *name, const Value **value, Error *error) {
    int id = name_table_find(&model->value_names, name);
    if (id >= 0) {
        *value = model->graph->values[id];
        return STATUS_OK;
    }
    ValidNames valid = {.search.typed = name};
    for (int i = 0; i < model->graph->output_count; i++)
        field_offer(&valid, model->outputs[i].declared.name);
    return FIELD_UNKNOWN(&valid, "the model", "output", error);
}

static bool copy_constants(const Graph *from, Graph *graph, const Value **mapped) {
    for (int id = 0; id < from->value_count; id++) {
        const Value *old = from->values[id];
        if (old->kind != VALUE_CONSTANT || mapped[id])
            continue;
        Value *value = graph_add_value(graph, NULL, VALUE_CONSTANT);
        if (!value)
            return false;
        value->dtype = old->dtype;
        value->shape = old->shape;
        value->constant = old->constant;
        mapped[id] = value;
    }
    return true;
}

static bool copy_node(const Node *old, Graph *graph, int first_origin, const Value **mapped) {
    Node *node = graph_add_node(graph, old->op, old->input_count, old->output_count);
    Origin *origins = REGION_NEW(&graph->region, Origin, (size_t)old->origin_count);
    if (!node || !origins)
        return false;
    for (int i = 0; i < old->origin_count; i++) {
        origins[i] = old->origins[i];
        origins[i].index += first_origin;
    }
    Node fresh = *node;
    *node = *old;
    node->id = fresh.id;
    node->inputs = fresh.inputs;
    node->outputs = fresh.outputs;
    node->origins = origins;
    for (int i = 0; i < old->input_count; i++)
        node->inputs[i] = old->inputs[i] ? mapped[old->inputs[i]->id] : NULL;
    for (int i = 0; i < old->output_count; i++) {
        if (!old->outputs[i])
            continue;
        if (!graph_add_result(graph, node, i, NULL))
            return false;
        mapped[old->outputs[i]->id] = node->outputs[i];
    }
    return true;
}

Status model_copy_nodes(const Model *model, Graph *graph, int first_origin, const Value **mapped,
                        Error *error) {
    bool copied = copy_constants(model->graph, graph, mapped);
    for (int i = 0; copied && i < model->graph->node_count; i++)
        copied = copy_node(model->graph->nodes[i], graph, first_origin, mapped);
    return copied ? STATUS_OK : FAIL_NO_MEMORY(error);
}

static const ModelCall *find_call(const ModelCall *call, int origin) {
    while (call && (origin < call->first || origin >= call->first + call->model->origin_count))
        call = call->next;
    return call;
}

int model_calling_node(const ModelCall *calls, int origin) {
    const ModelCall *call = find_call(calls, origin);
    return call ? call->node : origin;
}

static void name_origin(const Model *model, const ModelCall *calls, int origin, Error *error) {
    const ModelCall *call = find_call(calls, origin);
    if (call) {
        int inner = origin - call->first;
        name_origin(call->model, call->model->calls, inner, error);
        error_prefix(error, "model \"%.60s\", nodes[%d]: ", call->model->name,
                     model_calling_node(call->model->calls, inner));
    } else if (model && model->onnx && origin >= 0 && origin < model->onnx->named_count &&
               model->onnx->node_names[origin]) {
        error_prefix(error, "node \"%.120s\": ", model->onnx->node_names[origin]);
    }
}

void model_locate_error(const Model *model, const ModelCall *calls, Error *error) {
    static const char LEAD[] = "nodes[";
    if (strncmp(error->field, LEAD, strlen(LEAD)) != 0)
        return;
    int origin = (int)strtol(error->field + strlen(LEAD), NULL, 10);
    name_origin(model, calls, origin, error);
    if (find_call(calls, origin))
        error_locate(error, "nodes[%d]", model_calling_node(calls, origin));
}
