/* The routes that store, describe and delete models. They may wait, so they run on workers. */
#include <string.h>

#include "api/formats/json_tree.h"
#include "api/formats/onnx.h"
#include "api/json/field.h"
#include "api/json_write.h"
#include "api/models/describe.h"
#include "api/models/tuned.h"
#include "api/routes.h"

/* A longer body is no request to keep tuned weights. */
enum { MOST_TUNED_BODY_BYTES = 1 << 14 };

static void write_weights(Text *text, const OnnxModel *onnx) {
    text_add(text, ",\"weights\":[");
    for (int i = 0; i < onnx->initializer_count; i++) {
        const OnnxInitializer *weight = &onnx->initializers[i];
        describe_port(text, i,
                      &(Declaration){weight->name, weight->type.dtype, true, weight->type.shape});
    }
    text_add(text, "]");
}

/* Leaves the object open. */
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
    text_printf(text, "],\"node_count\":%d,\"bytes\":%zu,\"read_only\":%s,\"ready\":true",
                model->graph->node_count, model->file_bytes, model->is_shared ? "true" : "false");
}

/* Drops the reference. */
static Status reply_with(Call *call, Model *model, Error *error) {
    write_model(&call->reply.text, model);
    if (model->onnx)
        write_weights(&call->reply.text, model->onnx);
    model_release(model);
    text_add(&call->reply.text, "}\n");
    return call_reply(call, CONTENT_JSON, error);
}

static Status put_file(Call *call, const Tensor *file, Error *error) {
    Model *model;
    TRY(registry_put(call->api->registry, call->owner, call->name, file, &model, error));
    return reply_with(call, model, error);
}

/* A body like {"model": "net", "weights": "@tuned"}. */
static Status put_tuned(Call *call, json_t *body, Error *error) {
    enum { MODEL, WEIGHTS, MEMBER_COUNT };
    static const Member MEMBERS[MEMBER_COUNT] = {{"model"}, {"weights"}};
    json_t *members[MEMBER_COUNT];
    TRY(field_members(body, "a tuned model", MEMBERS, MEMBER_COUNT, members, error));
    const char *name = json_string_value(members[MODEL]);
    if (!name)
        return FIELD_WRONG(members[MODEL], "model", "the name of an ONNX model", error);
    TRY(registry_look(call->api->registry, error));
    Model *base;
    TRY_WITHIN(registry_acquire(call->api->registry, call->owner, name, NULL, &base, error), error,
               "model");
    Tuned tuned;
    Tensor file = {0};
    Status status =
        tuned_open(call->api->store, call->owner, members[WEIGHTS], base, &tuned, error);
    if (status == STATUS_OK)
        status = tuned_write_file(&tuned, base, &file, error);
    tuned_close(&tuned);
    model_release(base);
    if (status == STATUS_OK)
        status = put_file(call, &file, error);
    tensor_release(&file);
    return status;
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
    json_t *body = NULL;
    if (file.bytes <= MOST_TUNED_BODY_BYTES)
        TRY(json_tree_try(file.data, file.bytes, JSON_REJECT_DUPLICATES, &body, error));
    Status status = json_object_get(body, "model") ? put_tuned(call, body, error)
                                                   : put_file(call, &file, error);
    json_decref(body);
    return status;
}

/* Drops the reference. */
static Status reply_with_file(Call *call, Model *model, Error *error) {
    Status status = model->onnx ? reply_add_tensor(&call->reply, &model->onnx_file, error)
                                : INVALID(error, "format", "a stored graph has no ONNX file");
    model_release(model);
    return status == STATUS_OK ? call_reply(call, CONTENT_BINARY, error) : status;
}

Status route_model_get(Call *call, Error *error) {
    bool as_file = call->format && strcmp(call->format, "onnx") == 0;
    if (call->format && !as_file && strcmp(call->format, "json") != 0)
        return INVALID(error, "format", "there is no format \"%.40s\"; use json or onnx",
                       call->format);
    TRY(registry_look(call->api->registry, error));
    Model *model;
    TRY(call_acquire_model(call, &model, error));
    return (as_file ? reply_with_file : reply_with)(call, model, error);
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
        text_add(text, "}");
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
