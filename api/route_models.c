/* The routes that store, describe and delete models. They may wait, so they run on workers. */
#include "api/json_write.h"
#include "api/models/describe.h"
#include "api/routes.h"

static void write_model(Text *text, const Model *model) {
    text_add(text, "{");
    describe_model(text, model);
    text_add(text, ",\"optional_inputs\":[");
    for (int i = 0, written = 0; i < model->graph->input_count; i++) {
        const ModelInput *input = &model->inputs[i];
        if (!input->declared.name || model_input_is_required(input))
            continue;
        json_write_separator(text, written++);
        json_write_string(text, input->declared.name);
    }
    text_printf(text, "],\"node_count\":%d,\"bytes\":%zu,\"read_only\":%s,\"ready\":true}",
                model->graph->node_count, model->file_bytes, model->is_shared ? "true" : "false");
}

/* Drops the reference. */
static Status reply_with(Call *call, Model *model, Error *error) {
    write_model(&call->reply.text, model);
    model_release(model);
    text_add(&call->reply.text, "\n");
    return call_reply(call, CONTENT_JSON, error);
}

Status route_model_put(Call *call, Error *error) {
    if (call->body_bytes == 0)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "the body is empty; send an ONNX file, or a graph as JSON");
    if (call->header_length)
        return FAIL(error, STATUS_UNSUPPORTED,
                    "a stored graph cannot hold raw tensors; PUT each to /v1/tensors, and name it "
                    "as \"@name\"");
    Tensor file = {DTYPE_UINT8, SHAPE((int64_t)call->body_bytes), buffer_data(call->body),
                   call->body_bytes, call->body};
    Model *model;
    TRY(registry_put(call->api->registry, call->owner, call->name, &file, &model, error));
    return reply_with(call, model, error);
}

Status route_model_get(Call *call, Error *error) {
    Model *model;
    TRY(registry_acquire(call->api->registry, call->owner, call->name, NULL, &model, error));
    return reply_with(call, model, error);
}

Status route_model_delete(Call *call, Error *error) {
    Text *text = &call->reply.text;
    text_add(text, "{\"deleted\":");
    json_write_string(text, call->name);
    text_add(text, "}\n");
    TRY(call_reply(call, CONTENT_JSON, error));
    return registry_delete(call->api->registry, call->owner, call->name, error);
}

static void write_entry(Text *text, const char *name, const Model *model, const Error *failure,
                        void *written) {
    json_write_separator(text, (*(int *)written)++);
    if (model) {
        write_model(text, model);
        return;
    }
    text_add(text, "{\"name\":");
    json_write_string(text, name);
    text_add(text, ",\"ready\":false,\"reason\":");
    json_write_string(text, failure->message);
    text_add(text, "}");
}

Status route_write_models(Call *call, ModelWriter writer, void *context, Error *error) {
    Registry *registry = call->api->registry;
    Region region = {0};
    const char **names;
    int count;
    Status status = registry_list(registry, call->owner, &region, &names, &count, error);
    for (int i = 0; status == STATUS_OK && i < count; i++) {
        Model *model = NULL;
        Error failure;
        registry_acquire(registry, call->owner, names[i], NULL, &model, &failure);
        writer(&call->reply.text, names[i], model, &failure, context);
        model_release(model);
    }
    region_destroy(&region);
    return status;
}

Status route_model_list(Call *call, Error *error) {
    text_add(&call->reply.text, "{\"models\":[");
    TRY(route_write_models(call, write_entry, &(int){0}, error));
    text_add(&call->reply.text, "]}\n");
    return call_reply(call, CONTENT_JSON, error);
}
