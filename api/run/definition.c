/* The body of a PUT that stores a graph. It is read like a request for that graph, but some inputs
 * are only declared, and the result is a Model. */
#include "api/models/output_type.h"
#include "api/run/decoder.h"
#include "kernels/core/typing.h"

bool definition_is_declaration(json_t *tensor) {
    const char *key;
    json_t *value;
    json_object_foreach (tensor, key, value)
        if (names_match_any("data parameters from", key))
            return false;
    return json_is_object(tensor);
}

static Status read_shape(Decoder *decoder, const json_t *sizes, Declaration *declared) {
    Error *error = decoder->error;
    if (!json_is_array(sizes) || json_array_size(sizes) > SHAPE_MAX_RANK)
        return FIELD_WRONG(sizes, "shape", "a list of up to 16 sizes, like [-1, 3]", error);
    declared->has_shape = true;
    declared->shape.rank = (int)json_array_size(sizes);
    const char **names = REGION_NEW(&decoder->graph->region, const char *, SHAPE_MAX_RANK);
    if (!names)
        return FAIL_NO_MEMORY(error);
    declared->axis_names = names;
    for (int axis = 0; axis < declared->shape.rank; axis++) {
        const json_t *size = json_array_get(sizes, (size_t)axis);
        names[axis] = json_string_value(size);
        declared->shape.dims[axis] = AXIS_FREE;
        if (!names[axis])
            TRY(field_integer(size, "shape", AXIS_FREE, SHAPE_MAX_ELEMENTS,
                              &declared->shape.dims[axis], error));
    }
    return STATUS_OK;
}

Status definition_declare(Decoder *decoder, json_t *tensor, PendingInput *input) {
    enum { NAME, DATATYPE, DIMS, DATA, MEMBER_COUNT };
    static const Member MEMBERS[MEMBER_COUNT] = {
        {"name"}, {"datatype", "dtype"}, {"shape"}, {"data"}};
    Error *error = decoder->error;
    json_t *members[MEMBER_COUNT];
    TRY(field_members(tensor, "a tensor", MEMBERS, MEMBER_COUNT, members, error));
    Declaration *declared = input->declared = REGION_NEW(&decoder->scratch, Declaration, 1);
    if (!declared)
        return FAIL_NO_MEMORY(error);
    TRY(field_string(members[NAME], "name", &input->form.name, error));
    TRY(field_dtype(members[DATATYPE], "datatype", &declared->dtype, error));
    input->form.dtype = declared->dtype;
    return members[DIMS] ? read_shape(decoder, members[DIMS], declared) : STATUS_OK;
}

/* Whether every run will give short forms the same types. */
static bool types_are_fixed(const Decoder *decoder) {
    for (const PendingInput *input = decoder->first_input; input; input = input->next)
        if (input->value->dtype == DTYPE_NONE &&
            (input->declared || input->form.kind == FORM_STORED))
            return false;
    return true;
}

static Status keep_data(Decoder *decoder, const PendingInput *input, ModelInput *kept) {
    Tensor tensor = {0};
    Status status = inputs_read_data(decoder, input, &tensor);
    if (status == STATUS_OK)
        status =
            store_add_constant(decoder->source->store, &tensor, &kept->constant, decoder->error);
    kept->declared.dtype = tensor.dtype;
    tensor_release(&tensor);
    return status;
}

static Status keep_form(Decoder *decoder, Model *model, const PendingInput *input,
                        ModelInput *kept) {
    kept->form = region_copy(&model->graph->region, &input->form, sizeof input->form);
    return kept->form ? STATUS_OK : FAIL_NO_MEMORY(decoder->error);
}

static Status keep_input(Decoder *decoder, Model *model, const PendingInput *input,
                         ModelInput *kept) {
    if (input->declared) {
        kept->declared = *input->declared;
    } else if (input->constant) {
        kept->constant = stored_retain(input->constant);
    } else if (input->form.kind == FORM_STORED) {
        kept->stored = input->form.stored;
        TRY(keep_form(decoder, model, input, kept));
    } else if (input->value->dtype != DTYPE_NONE) {
        TRY(keep_data(decoder, input, kept));
    } else {
        kept->document = input->document ? input->document : &model->document;
        TRY(keep_form(decoder, model, input, kept));
    }
    if (input->is_default || input->ready.data)
        input->value->name = NULL;
    kept->is_index = input->is_index;
    kept->declared.name = input->value->name;
    return STATUS_OK;
}

static Status keep_outputs(Decoder *decoder) {
    if (!decoder->outputs)
        return INVALID(decoder->error, "outputs",
                       "a stored graph that has a seed must list its `outputs`");
    TRY(outputs_check_repeats(decoder));
    for (int i = 0; i < decoder->output_count; i++)
        if (!graph_add_output(decoder->graph, decoder->outputs[i].value))
            return FAIL_NO_MEMORY(decoder->error);
    return STATUS_OK;
}

/* `graph` is for scratch. Stops, with no error, at the first node that cannot be typed yet. */
static void type_outputs(Model *model, Graph *graph, const Value **mapped) {
    Error ignored;
    for (int i = 0; i < model->graph->input_count; i++) {
        const Value *input = model->graph->inputs[i];
        Value *copy = graph_add_value(graph, NULL, input->kind);
        if (!copy || !graph_add_input(graph, copy) ||
            (input->dtype == DTYPE_NONE && model_input_is_required(&model->inputs[i])))
            return;
        copy->dtype = input->dtype;
        mapped[input->id] = copy;
    }
    if (model_copy_nodes(model, graph, 0, mapped, &ignored) != STATUS_OK ||
        typing_settle_inputs(graph, &ignored) != STATUS_OK)
        return;
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = graph->nodes[i];
        ValueType *types = REGION_NEW(&graph->region, ValueType, (size_t)node->output_count);
        if (!types || typing_check_node(node, types, &ignored) != STATUS_OK)
            break;
        for (int j = 0; j < node->output_count; j++)
            if (node->outputs[j])
                graph->values[node->outputs[j]->id]->dtype =
                    output_type_without_shapes(node, j, types[j].dtype);
    }
    for (int i = 0; i < model->graph->output_count; i++)
        model->outputs[i].declared.dtype = mapped[model->graph->outputs[i]->id]->dtype;
}

static Status describe_outputs(Decoder *decoder, Model *model) {
    for (int i = 0; i < decoder->output_count; i++) {
        const WantedOutput *output = &decoder->outputs[i];
        model->outputs[i] = (ModelOutput){
            {output->name}, output->store, output->persist, output->ttl_s, output->last};
    }
    Graph *scratch = graph_create();
    const Value **mapped =
        REGION_NEW(&decoder->scratch, const Value *, (size_t)model->graph->value_count);
    if (scratch && mapped)
        type_outputs(model, scratch, mapped);
    graph_destroy(scratch);
    return scratch && mapped ? STATUS_OK : FAIL_NO_MEMORY(decoder->error);
}

Status definition_decode(Decoder *decoder, json_t *inputs, json_t *nodes, Model *model) {
    /* The `algorithm` parameter is a default, so it must not settle in the nodes. */
    const char *algorithm = decoder->algorithm;
    decoder->algorithm = NULL;
    TRY(graph_route_build(decoder, inputs, nodes));
    decoder->algorithm = algorithm;
    for (int i = 0; algorithm && i < decoder->graph->node_count; i++)
        decoder->algorithm_fits |= op_algorithm(decoder->graph->nodes[i]->op, algorithm) != NULL;
    TRY(algorithm_check(decoder));
    TRY(keep_outputs(decoder));
    if (types_are_fixed(decoder))
        TRY(inputs_settle_types(decoder));
    const unsigned *free_axes = repeat_find_free_axes(decoder);
    if (!free_axes)
        return FAIL_NO_MEMORY(decoder->error);

    /* The model takes the graph, in whose region the request lives, and with it the calls. */
    RunRequest *request = decoder->request;
    model->calls = request->calls;
    model->has_seeds = decoder->seeds != NULL;
    request->calls = NULL;
    request->job->graph = NULL;
    TRY(model_set_graph(model, decoder->graph, decoder->error));
    ModelInput *kept = model->inputs;
    for (const PendingInput *input = decoder->first_input; input; input = input->next) {
        kept->free_axes = free_axes[input->value->id];
        TRY(inputs_blame(input, keep_input(decoder, model, input, kept++), decoder->error));
    }
    return describe_outputs(decoder, model);
}
