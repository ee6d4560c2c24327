/* Triton's model repository at /v2: the index, loading and unloading. These run on workers. */
#include <jansson.h>

#include "api/formats/json_tree.h"
#include "api/json_write.h"
#include "api/routes.h"
#include "kernels/core/util.h"

#define LONGEST_BODY (64 * KIB)

typedef struct Options {
    bool only_ready;
    bool has_override; /* a configuration or a file, in place of the server's own */
} Options;

static Status read_options(const Call *call, Options *options, Error *error) {
    *options = (Options){0};
    if (call->body_bytes == 0)
        return STATUS_OK;
    json_t *body = NULL;
    if (call->body_bytes <= LONGEST_BODY)
        TRY(json_tree_try(call_body(call), call->body_bytes, 0, &body, error));
    bool is_object = json_is_object(body);
    options->only_ready = json_is_true(json_object_get(body, "ready"));
    options->has_override = json_object_size(json_object_get(body, "parameters")) > 0;
    json_decref(body);
    if (!is_object)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "the body must be empty, or a small JSON object; to send a model, PUT it to "
                    "/v1/models/{name}");
    return STATUS_OK;
}

typedef struct Index {
    Options options;
    int written;
} Index;

static void write_entry(Text *text, const char *name, const Model *model, const Error *failure,
                        void *context) {
    Index *index = context;
    if (!model && index->options.only_ready)
        return;
    text_add(text, index->written++ ? ",{\"name\":" : "{\"name\":");
    json_write_string(text, name);
    if (model) {
        text_printf(text, ",\"version\":\"%lld\",\"state\":\"READY\"}", (long long)model->version);
        return;
    }
    text_add(text, ",\"state\":\"UNAVAILABLE\",\"reason\":");
    json_write_string(text, failure->message);
    text_add(text, "}");
}

Status route_v2_index(Call *call, Error *error) {
    Index index = {0};
    TRY(read_options(call, &index.options, error));
    text_add(&call->reply.text, "[");
    TRY(route_write_models(call, write_entry, &index, error));
    text_add(&call->reply.text, "]\n");
    return call_reply(call, CONTENT_JSON, error);
}

static Status reply_done(Call *call, const char *action, Error *error) {
    text_add(&call->reply.text, "{\"name\":");
    json_write_string(&call->reply.text, call->name);
    text_printf(&call->reply.text, ",\"%s\":true}\n", action);
    return call_reply(call, CONTENT_JSON, error);
}

Status route_v2_load(Call *call, Error *error) {
    Options options;
    TRY(read_options(call, &options, error));
    if (options.has_override)
        return FAIL_AT(error, STATUS_UNSUPPORTED, "parameters",
                       "a load takes no configuration or file; PUT the ONNX file to "
                       "/v1/models/{name}");
    TRY(registry_load(call->api->registry, call->owner, call->name, error));
    return reply_done(call, "load", error);
}

Status route_v2_unload(Call *call, Error *error) {
    TRY(registry_unload(call->api->registry, call->owner, call->name, error));
    return reply_done(call, "unload", error);
}
