/* A request's inputs: they enter the graph as they are met, and get their data once it is whole. */
#include "api/run/decoder.h"
#include "kernels/core/typing.h"

static Status add_pending(Decoder *decoder, const char *name, PendingInput **added) {
    if (decoder->graph->input_count >= GRAPH_MAX_NODES)
        return FAIL(decoder->error, STATUS_TOO_LARGE, "a request may have at most %d inputs",
                    GRAPH_MAX_NODES);
    PendingInput *input = REGION_NEW(&decoder->scratch, PendingInput, 1);
    Value *value = graph_add_value(decoder->graph, name, VALUE_REQUEST);
    if (!input || !value || !graph_add_input(decoder->graph, value))
        return FAIL_NO_MEMORY(decoder->error);
    input->value = value;
    if (decoder->last_input)
        decoder->last_input->next = input;
    else
        decoder->first_input = input;
    *added = decoder->last_input = input;
    return STATUS_OK;
}

Status inputs_blame(const PendingInput *input, Status status, Error *error) {
    if (status == STATUS_OK)
        return status;
    if (input->is_default && !input->label)
        return status;
    if (input->label)
        field_nest(error, "inputs.%s", input->label);
    else
        field_nest(error, "inputs[%zu]", input->position);
    return status;
}

static Status read_form(Decoder *decoder, json_t *tensor, PendingInput *input) {
    const TensorForm *form = &input->form;
    Status status = decoder->defines && definition_is_declaration(tensor)
                        ? definition_declare(decoder, tensor, input)
                        : form_read(&decoder->document, tensor, &input->form, decoder->error);
    if (!input->label)
        input->label = form->name;
    TRY(status);
    input->value->dtype = form->dtype;
    if (form->kind != FORM_STORED)
        return STATUS_OK;
    input->value->kind = VALUE_STORED;
    return store_check_name(form->stored, decoder->error);
}

Status inputs_add(Decoder *decoder, json_t *tensor, const char *key, size_t position,
                  PendingInput **input) {
    TRY(add_pending(decoder, NULL, input));
    (*input)->label = key;
    (*input)->position = position;
    return inputs_blame(*input, read_form(decoder, tensor, *input), decoder->error);
}

Status inputs_add_ready(Decoder *decoder, const char *name, const Tensor *tensor,
                        const Value **value) {
    PendingInput *input;
    TRY(add_pending(decoder, name, &input));
    input->ready = *tensor;
    input->value->dtype = tensor->dtype;
    *value = input->value;
    return STATUS_OK;
}

Status inputs_add_default(Decoder *decoder, const ModelInput *source, PendingInput **input) {
    TRY(add_pending(decoder, NULL, input));
    PendingInput *added = *input;
    added->is_default = true;
    added->is_index = source->is_index;
    added->label = source->declared.name;
    added->constant = source->constant;
    added->document = source->document;
    if (source->form)
        added->form = *source->form;
    if (!source->form || source->stored)
        added->value->kind = VALUE_STORED;
    if (source->constant)
        added->value->dtype = stored_info(source->constant)->dtype;
    return STATUS_OK;
}

/* After a failed pin: finds the input that it was for. */
static Status blame_missing(Decoder *decoder, Status status) {
    const char *owner = decoder->request->job->owner;
    for (const PendingInput *input = decoder->first_input; input; input = input->next) {
        if (input->form.kind != FORM_STORED)
            continue;
        StoredTensor *stored;
        Error again;
        if (store_pin(decoder->source->store, owner, &input->form.stored, 1, &stored, &again) ==
            STATUS_OK) {
            stored_release(stored);
            continue;
        }
        decoder->error->field[0] = '\0';
        return inputs_blame(input, status, decoder->error);
    }
    return status;
}

/* The graph sees only one step's rows. */
static Status take_batch(const PendingInput *input, Error *error) {
    Value *value = input->value;
    if (input->form.batch == 0)
        return STATUS_OK;
    if (value->shape.rank == 0 || value->shape.dims[0] == 0 || value->dtype == DTYPE_BYTES)
        return INVALID(error, "batch", "`batch` takes rows of numbers, and \"%.80s\" is %s %s",
                       input->form.stored, dtype_name(value->dtype),
                       shape_text(&value->shape).text);
    value->shape.dims[0] = input->form.batch;
    TRY_WITHIN(shape_check(&value->shape, error), error, "batch");
    return STATUS_OK;
}

static Status pin_stored(Decoder *decoder) {
    Job *job = decoder->request->job;
    size_t most = (size_t)decoder->graph->input_count;
    const char **names = REGION_NEW(&decoder->scratch, const char *, most);
    StoredTensor **pinned = REGION_NEW(&decoder->scratch, StoredTensor *, most);
    if (!names || !pinned)
        return FAIL_NO_MEMORY(decoder->error);
    int count = 0;
    for (const PendingInput *input = decoder->first_input; input; input = input->next)
        if (input->form.kind == FORM_STORED)
            names[count++] = input->form.stored;
    Status status =
        store_pin(decoder->source->store, job->owner, names, count, pinned, decoder->error);
    if (status != STATUS_OK)
        return blame_missing(decoder, status);
    JobInput *slot = job->inputs;
    for (PendingInput *input = decoder->first_input; input; input = input->next, slot++) {
        if (input->value->kind != VALUE_STORED)
            continue;
        slot->stored = input->constant ? stored_retain(input->constant) : *pinned++;
        input->value->dtype = stored_info(slot->stored)->dtype;
        input->value->shape = stored_info(slot->stored)->shape;
    }
    for (const PendingInput *input = decoder->first_input; input; input = input->next)
        TRY(inputs_blame(input, take_batch(input, decoder->error), decoder->error));
    return STATUS_OK;
}

/* The tensor borrows the next bytes of the body. */
static Status take_raw(Decoder *decoder, const TensorForm *form, Tensor *tensor) {
    const char *field = "parameters.binary_data_size";
    size_t bytes = form->binary_bytes;
    size_t left = (size_t)(decoder->raw.end - decoder->raw.start);
    if (form->dtype != DTYPE_BYTES && bytes != shape_bytes(&form->shape, form->dtype))
        return INVALID(decoder->error, field, "binary_data_size is %zu, but %s %s takes %zu bytes",
                       bytes, dtype_name(form->dtype), shape_text(&form->shape).text,
                       shape_bytes(&form->shape, form->dtype));
    if (bytes > left)
        return INVALID(decoder->error, field,
                       "binary_data_size is %zu, but the body has %zu bytes left; raw tensors "
                       "follow the JSON, whose length goes in Inference-Header-Content-Length",
                       bytes, left);
    *tensor = (Tensor){form->dtype, form->shape, (void *)decoder->raw.start, bytes};
    decoder->raw.start += bytes;
    return tensor_check(tensor, decoder->error);
}

Status inputs_read_data(Decoder *decoder, const PendingInput *input, Tensor *tensor) {
    if (input->ready.data)
        *tensor = input->ready;
    else if (input->form.kind == FORM_BINARY)
        TRY(take_raw(decoder, &input->form, tensor));
    else
        TRY(form_parse(input->document ? input->document : &decoder->document, &input->form,
                       input->value->dtype, tensor, decoder->error));
    input->value->shape = tensor->shape;
    return STATUS_OK;
}

static bool has_untyped(const Graph *graph) {
    for (int i = 0; i < graph->input_count; i++)
        if (graph->inputs[i]->dtype == DTYPE_NONE)
            return true;
    return false;
}

Status inputs_settle_types(Decoder *decoder) {
    if (!has_untyped(decoder->graph))
        return STATUS_OK;
    const Value **feeds = REGION_NEW(&decoder->scratch, const Value *, decoder->graph->input_count);
    if (!feeds)
        return FAIL_NO_MEMORY(decoder->error);
    const Value **feed = feeds;
    for (const PendingInput *input = decoder->first_input; input; input = input->next)
        *feed++ = input->fed_by;
    return typing_settle_fed_inputs(decoder->graph, feeds, decoder->error);
}

Status inputs_settle(Decoder *decoder) {
    TRY(job_allocate_inputs(decoder->request->job, decoder->error));
    TRY(pin_stored(decoder));
    return inputs_settle_types(decoder);
}

Status inputs_load(Decoder *decoder) {
    JobInput *slot = decoder->request->job->inputs;
    for (const PendingInput *input = decoder->first_input; input; input = input->next, slot++)
        if (input->value->kind == VALUE_REQUEST)
            TRY(inputs_blame(input, inputs_read_data(decoder, input, &slot->tensor),
                             decoder->error));
    if (decoder->raw.start != decoder->raw.end)
        return INVALID(decoder->error, "inputs",
                       "%zu bytes of the body are left over; the inputs' binary_data_size must add "
                       "up to all that follows the JSON",
                       (size_t)(decoder->raw.end - decoder->raw.start));
    return STATUS_OK;
}

static Status add_and_bind(Decoder *decoder, json_t *tensor, const char *key, size_t position,
                           InputBinder bind, void *context) {
    PendingInput *input;
    TRY(inputs_add(decoder, tensor, key, position, &input));
    return inputs_blame(input, bind(context, input), decoder->error);
}

Status inputs_add_all(Decoder *decoder, json_t *inputs, InputBinder bind, void *context) {
    const char *key;
    size_t index;
    json_t *tensor;
    json_object_foreach (inputs, key, tensor)
        if (!json_is_null(tensor))
            TRY(add_and_bind(decoder, tensor, key, 0, bind, context));
    json_array_foreach (inputs, index, tensor)
        TRY(add_and_bind(decoder, tensor, NULL, index, bind, context));
    return STATUS_OK;
}
