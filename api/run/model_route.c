/* A request to run a model. Most share an instance of its graph; one that changes the graph, or
 * leaves types for the graph to decide, gets a copy of its own. */
#include <inttypes.h>

#include "api/models/instance.h"
#include "api/run/decoder.h"

typedef struct Binder {
    Decoder *decoder;
    Model *model;
    const Value **bound;  /* by input of the model */
    PendingInput **given; /* likewise: those that the request gave */
    int next_required;    /* where the search goes on for an input that has no name */
    bool has_gradients;
    const Value **mapped; /* once the graph is copied: by the id of a value of the model */
    Error *error;
} Binder;

static bool is_gradient(const Model *model, const char *name) {
    return gradients_is_name(name) && name_table_find(&model->value_names, name) < 0;
}

static Status next_position(Binder *binder, int *position) {
    const Model *model = binder->model;
    while (binder->next_required < model->graph->input_count) {
        *position = binder->next_required++;
        if (model_input_is_required(&model->inputs[*position]))
            return STATUS_OK;
    }
    return FAIL(binder->error, STATUS_INVALID_ARGUMENT,
                "the model takes no more inputs by position. Each entry of the list is one tensor, "
                "so a single array needs its own brackets, like \"inputs\": [[1, 2, 3]]");
}

static Status bind(void *context, PendingInput *input) {
    Binder *binder = context;
    if (is_gradient(binder->model, input->label)) {
        input->is_seed = binder->has_gradients = true;
        return STATUS_OK;
    }
    int position;
    TRY(input->label ? model_find_input(binder->model, input->label, &position, binder->error)
                     : next_position(binder, &position));
    const Declaration *declared = &binder->model->inputs[position].declared;
    if (binder->bound[position])
        return FAIL(binder->error, STATUS_INVALID_ARGUMENT,
                    "the input \"%.80s\" is given twice; keep one", declared->name);
    binder->bound[position] = input->value;
    binder->given[position] = input;
    input->label = input->value->name = declared->name;
    if (input->value->dtype == DTYPE_NONE)
        input->value->dtype = declared->dtype;
    return repeat_note_free_axes(binder->decoder, input->value, declaration_free_axes(declared));
}

/* Leaves the model's own value in each output; for a gradient, the value that it belongs to. */
static Status find_value(Binder *binder, const char *name, const Value **value) {
    if (!is_gradient(binder->model, name))
        return model_find_value(binder->model, name, value, binder->error);
    binder->has_gradients = true;
    char *stem;
    TRY(gradients_stem(binder->decoder, name, &stem));
    return model_find_value(binder->model, stem, value, binder->error);
}

static Status choose_calibration_outputs(Binder *binder) {
    Decoder *decoder = binder->decoder;
    const Model *model = binder->model;
    if (binder->has_gradients)
        return INVALID(binder->error, "inputs",
                       "samples cannot hold a gradient's seed; leave it out");
    int sites = decoder->source->observes ? model->site_count : 0;
    TRY(outputs_reserve(decoder, (size_t)model->graph->output_count + (size_t)sites));
    for (int i = 0; i < model->graph->output_count; i++)
        decoder->outputs[decoder->output_count++] = (WantedOutput){"", model->graph->outputs[i]};
    for (int i = 0; i < sites; i++)
        decoder->outputs[decoder->output_count++] = (WantedOutput){"", model->sites[i]->inputs[0]};
    return STATUS_OK;
}

static Status choose_outputs(Binder *binder) {
    Decoder *decoder = binder->decoder;
    const Model *model = binder->model;
    for (int i = 0; i < decoder->output_count; i++)
        TRY_WITHIN(find_value(binder, decoder->outputs[i].name, &decoder->outputs[i].value),
                   binder->error, "outputs[%d]", i);
    if (decoder->outputs || binder->has_gradients)
        return STATUS_OK;
    TRY(outputs_reserve(decoder, (size_t)model->graph->output_count));
    for (int i = 0; i < model->graph->output_count; i++) {
        const ModelOutput *output = &model->outputs[i];
        decoder->outputs[decoder->output_count++] = (WantedOutput){
            output->declared.name, model->graph->outputs[i], output->store, output->persist,
            output->ttl_s,         decoder->binary_outputs,  output->last};
    }
    return STATUS_OK;
}

static Status add_seeds(Binder *binder, const Value *const *mapped) {
    if (binder->has_gradients && binder->model->has_seeds)
        return FAIL(binder->error, STATUS_UNSUPPORTED,
                    "the model has seeds of its own, so a request can ask only for the gradients "
                    "that it names; list the others in its `outputs`");
    for (PendingInput *input = binder->decoder->first_input; input; input = input->next) {
        if (!input->is_seed)
            continue;
        const Value *stem;
        TRY_WITHIN(find_value(binder, input->label, &stem), binder->error, "inputs.%s",
                   input->label);
        TRY(gradients_seed(binder->decoder, mapped[stem->id], input));
    }
    return STATUS_OK;
}

/* The copy of a value that find_value gave for `name`. */
static Status map_value(Binder *binder, const char *name, const Value **value) {
    *value = binder->mapped[(*value)->id];
    if (!is_gradient(binder->model, name))
        return STATUS_OK;
    return gradients_ask(binder->decoder, *value, name, value);
}

static Status find_in_scope(void *binder, const char *name, bool is_input, const Value **value) {
    (void)is_input;
    TRY(find_value(binder, name, value));
    return map_value(binder, name, value);
}

static Status copy_graph(Binder *binder) {
    Decoder *decoder = binder->decoder;
    TRY(model_call_copy(decoder, binder->model, binder->bound, 0, &binder->mapped));
    TRY(add_seeds(binder, binder->mapped));
    for (int i = 0; i < decoder->output_count; i++)
        TRY_WITHIN(map_value(binder, decoder->outputs[i].name, &decoder->outputs[i].value),
                   binder->error, "outputs[%d]", i);
    TRY(repeat_connect(decoder, &(Scope){find_in_scope, binder}));
    return algorithm_check(decoder);
}

static Status share_graph(Binder *binder) {
    Decoder *decoder = binder->decoder;
    const Value **outputs =
        REGION_NEW(&decoder->scratch, const Value *, (size_t)decoder->output_count);
    if (!outputs)
        return FAIL_NO_MEMORY(binder->error);
    for (int i = 0; i < decoder->output_count; i++)
        outputs[i] = decoder->outputs[i].value;
    RunRequest *request = decoder->request;
    InstanceForm form = {decoder->graph, binder->bound, outputs, decoder->output_count};
    TRY(instance_acquire(binder->model, &form, &request->instance, binder->error));
    instance_lend(request->instance, request->job);
    for (int i = 0; i < decoder->output_count; i++)
        decoder->outputs[i].value = request->instance->graph->outputs[i];
    return STATUS_OK;
}

static bool has_input(const Graph *graph, ValueKind kind, DType dtype) {
    for (int i = 0; i < graph->input_count; i++)
        if (graph->inputs[i]->kind == kind && graph->inputs[i]->dtype == dtype)
            return true;
    return false;
}

/* `seen` leads from the name of a free axis to where it first came: input * SHAPE_MAX_RANK + axis.
 */
static Status check_axis_names(const Binder *binder, int position, NameTable *seen) {
    const Declaration *declared = &binder->model->inputs[position].declared;
    const Shape *shape = &binder->bound[position]->shape;
    for (int axis = 0; declared->axis_names && axis < shape->rank; axis++) {
        const char *name = declared->axis_names[axis];
        int first = name ? name_table_add(seen, name, position * SHAPE_MAX_RANK + axis) : -1;
        if (first < 0)
            continue;
        const Value *other = binder->bound[first / SHAPE_MAX_RANK];
        int64_t size = other->shape.dims[first % SHAPE_MAX_RANK];
        if (size != shape->dims[axis])
            return INVALID(binder->error, "shape",
                           "the axis \"%.60s\" is %" PRId64 " in \"%.60s\" but %" PRId64
                           " in \"%.60s\"; axes of one name must agree",
                           name, size, other->name, shape->dims[axis], declared->name);
    }
    return STATUS_OK;
}

static Status check_input(const Binder *binder, int position, NameTable *seen) {
    const Declaration *declared = &binder->model->inputs[position].declared;
    const Value *value = binder->bound[position];
    if (declared->dtype != DTYPE_NONE && value->dtype != declared->dtype)
        return INVALID(binder->error, "datatype", "\"%.80s\" is %s, but the model takes %s",
                       declared->name, dtype_name(value->dtype), dtype_name(declared->dtype));
    if (!declared->has_shape)
        return STATUS_OK;
    bool fits = value->shape.rank == declared->shape.rank;
    for (int axis = 0; fits && axis < value->shape.rank; axis++)
        fits = declared->shape.dims[axis] == AXIS_FREE ||
               declared->shape.dims[axis] == value->shape.dims[axis];
    if (!fits)
        return INVALID(binder->error, "shape",
                       "\"%.80s\" has the shape %s, but the model takes %s, where -1 is any size",
                       declared->name, shape_text(&value->shape).text,
                       shape_text(&declared->shape).text);
    return check_axis_names(binder, position, seen);
}

static Status check_inputs(const Binder *binder) {
    int count = binder->model->graph->input_count;
    size_t axes = 0;
    for (int i = 0; i < count; i++)
        axes += binder->given[i] ? (size_t)binder->bound[i]->shape.rank : 0;
    NameTable seen;
    if (!name_table_init(&seen, &binder->decoder->scratch, axes))
        return FAIL_NO_MEMORY(binder->error);
    for (int i = 0; i < count; i++)
        if (binder->given[i])
            TRY(inputs_blame(binder->given[i], check_input(binder, i, &seen), binder->error));
    return STATUS_OK;
}

Status model_route_decode(Decoder *decoder, json_t *inputs) {
    Model *model = decoder->request->model;
    size_t count = (size_t)model->graph->input_count;
    Binder binder = {decoder, model, REGION_NEW(&decoder->scratch, const Value *, count),
                     REGION_NEW(&decoder->scratch, PendingInput *, count), .error = decoder->error};
    if (!binder.bound || !binder.given)
        return FAIL_NO_MEMORY(decoder->error);
    TRY(inputs_add_all(decoder, inputs, bind, &binder));
    TRY(model_call_add_defaults(decoder, model, binder.bound, true));
    TRY(decoder->source->calibrates ? choose_calibration_outputs(&binder)
                                    : choose_outputs(&binder));
    bool copies = binder.has_gradients || decoder->algorithm || repeat_is_wanted(decoder) ||
                  has_input(decoder->graph, VALUE_REQUEST, DTYPE_NONE);
    if (copies)
        TRY(copy_graph(&binder));
    TRY(inputs_settle(decoder));
    TRY(inputs_load(decoder));
    TRY(check_inputs(&binder));
    /* The scheduler changes the kind of an input that holds stored labels. */
    if (!copies)
        TRY(has_input(decoder->graph, VALUE_STORED, DTYPE_BYTES) ? copy_graph(&binder)
                                                                 : share_graph(&binder));
    if (!decoder->outputs)
        TRY(gradients_choose_outputs(decoder));
    return outputs_attach(decoder);
}
