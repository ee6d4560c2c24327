/* `weights` and `train` become what a request could spell out: an input for each weight and state,
 * the weights' gradients, one optimiser node, and the feeds that store its results. */
#include "api/run/training.h"

#include <stdio.h>
#include <string.h>

#include "api/formats/onnx.h"
#include "kernels/core/util.h"
#include "kernels/ops/loss/optimisers.h"

enum { PART_BYTES = 48 };

typedef struct Binding {
    Decoder *decoder;
    const Model *model;
    Tuned tuned;
    Training *training; /* NULL unless it trains */
    Role *roles;        /* by the id of a value of the model */
    int *positions;     /* likewise: the input that it is */
    const Value **mapped;
    Error *error;
} Binding;

static Status add_host_input(Decoder *decoder, const ValueType *type, const void *data,
                             PendingInput **input) {
    Tensor tensor = {type->dtype, type->shape, (void *)data,
                     shape_bytes(&type->shape, type->dtype)};
    const Value *value;
    TRY(inputs_add_ready(decoder, NULL, &tensor, &value));
    *input = decoder->last_input;
    (*input)->is_default = true;
    return STATUS_OK;
}

/* Adds an input for FOLDER/<part><name> if that is stored, and else leaves `input` NULL. */
static Status add_stored_input(Binding *binding, const char *part, const char *name,
                               const ValueType *type, const char **full, PendingInput **input) {
    Decoder *decoder = binding->decoder;
    StoredTensor *stored;
    *input = NULL;
    TRY(tuned_name(&binding->tuned, part, name, &decoder->scratch, full, binding->error));
    TRY(tuned_find(&binding->tuned, *full, type, &stored, binding->error));
    ModelInput source = {.stored = *full, .form = &(TensorForm){FORM_STORED, .stored = *full}};
    return stored ? inputs_add_default(decoder, &source, input) : STATUS_OK;
}

static Status store_at_end(Binding *binding, PendingInput *input, const char *full) {
    input->update_store = full;
    input->form.persist = binding->training->recipe.persist;
    TRY_WITHIN(store_check_name(full, binding->error), binding->error, "weights");
    return STATUS_OK;
}

/* A state starts as zeros. */
static Status add_state(Binding *binding, const char *part, const char *name, const ValueType *type,
                        const void *zeros, PendingInput **input) {
    const char *full;
    TRY(add_stored_input(binding, part, name, type, &full, input));
    if (!*input)
        TRY(add_host_input(binding->decoder, type, zeros, input));
    return store_at_end(binding, *input, full);
}

static Status add_own_input(Binding *binding, const OnnxInitializer *weight, PendingInput **input) {
    const Value *value = weight->value;
    if (value->kind == VALUE_CONSTANT)
        return add_host_input(binding->decoder, &weight->type, value->constant, input);
    const ModelInput *own = &binding->model->inputs[binding->positions[value->id]];
    return inputs_add_default(binding->decoder, &(ModelInput){.constant = own->constant}, input);
}

/* Leaves `input` NULL for a weight that stays the model's own, or that the node binds itself. */
static Status add_weight(Binding *binding, const OnnxInitializer *weight, PendingInput **input) {
    int id = weight->value->id;
    const char *full;
    *input = NULL;
    if (binding->mapped[id])
        return STATUS_OK;
    TRY(add_stored_input(binding, "", weight->name, &weight->type, &full, input));
    bool changes = binding->training && binding->roles[id] != ROLE_FROZEN;
    if (!*input && changes)
        TRY(add_own_input(binding, weight, input));
    if (*input)
        binding->mapped[id] = (*input)->value;
    return changes && *input ? store_at_end(binding, *input, full) : STATUS_OK;
}

static Status add_states(Binding *binding, const OnnxInitializer *const *weights) {
    Training *training = binding->training;
    const Op *op = training->recipe.optimiser;
    size_t most = sizeof(int64_t);
    for (int i = 0; i < training->count; i++)
        most = max_size(most, shape_bytes(&weights[i]->type.shape, weights[i]->type.dtype));
    const void *zeros = region_allocate(&binding->decoder->graph->region, most, 1);
    int kinds = optimisers_state_count(op);
    training->states =
        REGION_NEW(&binding->decoder->scratch, PendingInput *, (size_t)kinds * training->count);
    if (!zeros || !training->states)
        return FAIL_NO_MEMORY(binding->error);
    PendingInput **state = training->states;
    for (int kind = 0; kind < kinds; kind++) {
        char part[PART_BYTES];
        snprintf(part, sizeof part, "%s.%d/", op->name, kind + 1);
        for (int i = 0; i < training->count; i++)
            TRY(add_state(binding, part, weights[i]->name, &weights[i]->type, zeros, state++));
    }
    return add_state(binding, op->name, ".steps", &(ValueType){DTYPE_INT64}, zeros,
                     &training->steps);
}

static Status add_weights(Binding *binding) {
    const OnnxModel *onnx = binding->model->onnx;
    Training *training = binding->training;
    Region *scratch = &binding->decoder->scratch;
    size_t most = (size_t)onnx->initializer_count;
    const OnnxInitializer **weights = REGION_NEW(scratch, const OnnxInitializer *, most);
    PendingInput **learnt = REGION_NEW(scratch, PendingInput *, most);
    if (!weights || !learnt)
        return FAIL_NO_MEMORY(binding->error);
    int count = 0;
    bool any = false;
    for (int i = 0; i < onnx->initializer_count; i++) {
        weights[count] = &onnx->initializers[i];
        TRY(add_weight(binding, weights[count], &learnt[count]));
        any |= learnt[count] != NULL;
        count += learnt[count] && binding->roles[weights[count]->value->id] == ROLE_LEARNT;
    }
    if (!training)
        return any ? STATUS_OK : tuned_fail_empty(&binding->tuned, binding->model, binding->error);
    if (count == 0)
        return INVALID(binding->error, "train",
                       "no weight is left to train; those that can be are FP32 or FP64, and have "
                       "at least one axis");
    training->count = count;
    training->learnt = learnt;
    return add_states(binding, weights);
}

static Status bind(Binding *binding, const NodeForm *form, int node) {
    Decoder *decoder = binding->decoder;
    const Graph *graph = binding->model->graph;
    TRY(tuned_open(decoder->source->store, decoder->request->job->owner, form->weights,
                   binding->model, &binding->tuned, binding->error));
    binding->roles = REGION_NEW(&decoder->scratch, Role, (size_t)graph->value_count);
    binding->positions = REGION_NEW(&decoder->scratch, int, (size_t)graph->value_count);
    Training *training = REGION_NEW(&decoder->scratch, Training, 1);
    if (!binding->roles || !binding->positions || !training)
        return FAIL_NO_MEMORY(binding->error);
    for (int i = 0; i < graph->input_count; i++)
        binding->positions[graph->inputs[i]->id] = i;
    if (form->train) {
        binding->training = training;
        training->node = node;
        TRY_WITHIN(training_read(form->train, &training->recipe, binding->error), binding->error,
                   "train");
        TRY_WITHIN(training_choose(&training->recipe, binding->model, &decoder->scratch,
                                   binding->roles, binding->error),
                   binding->error, "train");
    }
    return add_weights(binding);
}

Status training_bind(Decoder *decoder, const NodeForm *form, const Model *model, int node,
                     const Value **mapped, Training **training) {
    if (decoder->defines)
        return FAIL_AT(decoder->error, STATUS_UNSUPPORTED, "weights",
                       "a stored graph cannot have `weights` or `train`; keep the tuned model "
                       "under a name of its own, and call that");
    Binding binding = {decoder, model, .mapped = mapped, .error = decoder->error};
    Status status = bind(&binding, form, node);
    tuned_close(&binding.tuned);
    *training = binding.training;
    return status;
}

Status training_feed_statistics(Decoder *decoder, const Model *model, const Value *const *mapped) {
    Graph *graph = decoder->graph;
    PendingInput **by_value =
        REGION_NEW(&decoder->scratch, PendingInput *, (size_t)graph->value_count);
    if (!by_value)
        return FAIL_NO_MEMORY(decoder->error);
    for (PendingInput *input = decoder->first_input; input; input = input->next)
        by_value[input->value->id] = input->is_default && input->update_store ? input : NULL;
    for (int n = 0; n < model->graph->node_count; n++) {
        const Node *norm = model->graph->nodes[n];
        const Value *statistics[2];
        if (!training_find_statistics(norm, statistics) || !node_int(norm, "training_mode") ||
            !norm->outputs[0])
            continue;
        Node *copy = graph->nodes[mapped[norm->outputs[0]->id]->producer->id];
        for (int i = 0; i < 2; i++) {
            const Value *held = mapped[statistics[i]->id];
            if (held->producer || !by_value[held->id])
                continue;
            if (!copy->outputs[1 + i] && !graph_add_result(graph, copy, 1 + i, NULL))
                return FAIL_NO_MEMORY(decoder->error);
            by_value[held->id]->fed_by = copy->outputs[1 + i];
        }
    }
    return STATUS_OK;
}

/* A node that the report and errors put down to the call. */
static Status add_node(Decoder *decoder, const Training *training, const Op *op, int input_count,
                       int output_count, Node **added) {
    Node *node = *added = graph_add_node(decoder->graph, op, input_count, output_count);
    Origin *origin = REGION_NEW(&decoder->graph->region, Origin, 1);
    if (!node || !origin)
        return FAIL_NO_MEMORY(decoder->error);
    *origin = (Origin){training->node, training->recipe.optimiser};
    node->origins = origin;
    for (int i = 0; i < output_count; i++)
        if (!graph_add_result(decoder->graph, node, i, NULL))
            return FAIL_NO_MEMORY(decoder->error);
    return STATUS_OK;
}

static Status add_number(Decoder *decoder, DType dtype, double number, const Value **value) {
    void *data = REGION_NEW(&decoder->graph->region, int64_t, 1);
    if (!data)
        return FAIL_NO_MEMORY(decoder->error);
    dtype_store(dtype, data, 0, number);
    PendingInput *input;
    TRY(add_host_input(decoder, &(ValueType){dtype}, data, &input));
    *value = input->value;
    return STATUS_OK;
}

/* Gives the optimiser's T. Adam counts its steps from 1, and the others from 0. */
static Status count_step(Decoder *decoder, const Training *training, const Value **step) {
    const Value *one;
    Node *add;
    TRY(add_number(decoder, DTYPE_INT64, 1, &one));
    TRY(add_node(decoder, training, op_named("Add"), 2, 1, &add));
    add->inputs[0] = training->steps->value;
    add->inputs[1] = one;
    training->steps->fed_by = add->outputs[0];
    *step = training->recipe.optimiser == op_named("Adam") ? add->outputs[0] : add->inputs[0];
    return STATUS_OK;
}

static Status check_request(const Decoder *decoder) {
    if (!decoder->seeds)
        return FAIL(decoder->error, STATUS_INVALID_ARGUMENT,
                    "`train` needs a seed: an input named after the loss, like \"loss.grad\": 1");
    if (!decoder->outputs)
        return FAIL(decoder->error, STATUS_INVALID_ARGUMENT,
                    "a request that trains must list its `outputs`, like [\"loss\"]");
    return STATUS_OK;
}

Status training_add_step(Decoder *decoder, const Training *training, const Value *rate) {
    const Recipe *recipe = &training->recipe;
    int count = training->count, states = optimisers_state_count(recipe->optimiser) * count;
    int input_count = OPTIMISER_FIRST_TENSOR + 2 * count + states;
    TRY(check_request(decoder));
    const Value **inputs = REGION_NEW(&decoder->scratch, const Value *, (size_t)input_count);
    if (!inputs)
        return FAIL_NO_MEMORY(decoder->error);
    inputs[OPTIMISER_RATE] = rate;
    if (!rate)
        TRY(add_number(decoder, DTYPE_FP64, json_number_value(recipe->rate),
                       &inputs[OPTIMISER_RATE]));
    TRY(count_step(decoder, training, &inputs[OPTIMISER_STEP]));
    const Value **tensors = inputs + OPTIMISER_FIRST_TENSOR;
    for (int i = 0; i < count; i++) {
        tensors[i] = training->learnt[i]->value;
        TRY(gradients_ask(decoder, tensors[i], NULL, &tensors[count + i]));
    }
    for (int i = 0; i < states; i++)
        tensors[2 * count + i] = training->states[i]->value;

    Node *node;
    TRY(add_node(decoder, training, recipe->optimiser, input_count, count + states, &node));
    memcpy((void *)node->inputs, (void *)inputs, (size_t)input_count * sizeof(void *));
    for (int i = 0; i < count + states; i++)
        (i < count ? training->learnt[i] : training->states[i - count])->fed_by = node->outputs[i];
    return attributes_read(decoder, node, recipe->attributes);
}
