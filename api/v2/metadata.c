/* What /v2 tells of the server and of its models: metadata, configuration and statistics. */
#include "api/json_write.h"
#include "api/models/describe.h"
#include "api/routes.h"
#include "kernels/core/version.h"

static Status find_op(Call *call, const Op **op, Error *error) {
    int spatial_rank;
    Error no_op;
    if (op_find(call->name, op, &spatial_rank, &no_op) == STATUS_OK)
        return STATUS_OK;
    Error no_model = *error;
    return FAIL(error, STATUS_NOT_FOUND, "%s. Ops are models here too, but %s", no_model.message,
                no_op.message);
}

Status route_v2_find(Call *call, Model **model, const Op **op, Error *error) {
    Registry *registry = call->api->registry;
    *model = NULL;
    *op = NULL;
    Status status = call_acquire_model(call, model, error);
    if (status == STATUS_NOT_FOUND && !registry_has(registry, call->owner, call->name))
        status = find_op(call, op, error);
    TRY(status);
    int64_t version = *model ? (*model)->version : 1;
    if (call->version < 0 || call->version == version)
        return STATUS_OK;
    model_release(*model);
    return FAIL(error, STATUS_NOT_FOUND, "\"%.200s\" has no version %lld; the one served is %lld",
                call->name, (long long)call->version, (long long)version);
}

Status route_v2_server(Call *call, Error *error) {
    text_add(&call->reply.text,
             "{\"name\":\"tensorpost\",\"version\":\"" TENSORPOST_VERSION "\",\"extensions\":["
             "\"binary_tensor_data\",\"model_configuration\",\"model_repository\",\"parameters\","
             "\"schedule_policy\",\"statistics\"]}\n");
    return call_reply(call, CONTENT_JSON, error);
}

/* What a path names. Of `model` and `op`, one is NULL. */
typedef struct Subject {
    const char *name;
    const Model *model;
    const Op *op;
    const Statistics *statistics;
} Subject;

static Status reply_about(Call *call, void (*write)(Text *text, const Subject *subject),
                          Error *error) {
    Model *model;
    const Op *op;
    TRY(route_v2_find(call, &model, &op, error));
    const Statistics *statistics =
        model ? &model->statistics : registry_op_statistics(call->api->registry, op);
    write(&call->reply.text, &(Subject){call->name, model, op, statistics});
    model_release(model);
    text_add(&call->reply.text, "\n");
    return call_reply(call, CONTENT_JSON, error);
}

static void open_named(Text *text, const char *name) {
    text_add(text, "{\"name\":");
    json_write_string(text, name);
}

/* A port takes many types and shapes, and the protocol has room for one: the usual type. */
static Declaration declare_port(const Port *port) {
    DType dtype = dtype_in(DTYPE_INT64, port->types) ? DTYPE_INT64 : __builtin_ctz(port->types);
    return (Declaration){port->name, dtype_in(DTYPE_FP32, port->types) ? DTYPE_FP32 : dtype};
}

static void write_op_ports(Text *text, const char *lead, const Port *ports) {
    text_add(text, lead);
    for (int i = 0, written = 0; ports[i].name; i++) {
        if (ports[i].flags & PORT_OPTIONAL && i > 0)
            continue;
        Declaration declared = declare_port(&ports[i]);
        describe_port(text, written++, &declared);
    }
    text_add(text, "]");
}

static void write_metadata(Text *text, const Subject *subject) {
    if (!subject->op) {
        text_add(text, "{");
        describe_model(text, subject->model);
    } else {
        open_named(text, subject->name);
        text_add(text, ",\"versions\":[\"1\"],\"platform\":\"tensorpost_op\"");
        write_op_ports(text, ",\"inputs\":[", subject->op->inputs);
        write_op_ports(text, ",\"outputs\":[", subject->op->outputs);
    }
    text_add(text, "}");
}

Status route_v2_model(Call *call, Error *error) {
    return reply_about(call, write_metadata, error);
}

static void write_ready(Text *text, const Subject *subject) {
    open_named(text, subject->name);
    text_add(text, ",\"ready\":true}");
}

Status route_v2_model_ready(Call *call, Error *error) {
    return reply_about(call, write_ready, error);
}

static void write_config_port(Text *text, int index, const Declaration *declared, bool optional) {
    const char *type = declared->dtype == DTYPE_BYTES ? "STRING" : dtype_name(declared->dtype);
    json_write_separator(text, index);
    open_named(text, declared->name);
    text_printf(text, ",\"data_type\":\"TYPE_%s\",\"dims\":",
                declared->dtype == DTYPE_NONE ? "INVALID" : type);
    describe_sizes(text, declared);
    text_add(text, optional ? ",\"optional\":true}" : "}");
}

static void write_op_config(Text *text, const Port *ports, bool are_inputs) {
    for (int i = 0; ports[i].name; i++) {
        Declaration declared = declare_port(&ports[i]);
        write_config_port(text, i, &declared, are_inputs && ports[i].flags & PORT_OPTIONAL);
    }
}

/* `max_batch_size` is 0 since no axis is implied: requests are batched whatever their shapes mean.
 */
static void write_config(Text *text, const Subject *subject) {
    const Model *model = subject->model;
    open_named(text, subject->name);
    text_printf(text,
                ",\"platform\":\"%s\",\"backend\":\"tensorpost\",\"max_batch_size\":0,\"input\":[",
                model ? describe_platform(model) : "tensorpost_op");
    for (int i = 0, written = 0; model && i < model->graph->input_count; i++)
        if (model_input_is_required(&model->inputs[i]))
            write_config_port(text, written++, &model->inputs[i].declared, false);
    if (subject->op)
        write_op_config(text, subject->op->inputs, true);
    text_add(text, "],\"output\":[");
    for (int i = 0; model && i < model->graph->output_count; i++)
        write_config_port(text, i, &model->outputs[i].declared, false);
    if (subject->op)
        write_op_config(text, subject->op->outputs, false);
    text_add(text, "]}");
}

Status route_v2_config(Call *call, Error *error) {
    return reply_about(call, write_config, error);
}

static void write_counters(Text *text, const Subject *subject) {
    open_named(text, subject->name);
    text_printf(text, ",\"version\":\"%lld\",",
                subject->model ? (long long)subject->model->version : 1);
    statistics_write(text, subject->statistics);
    text_add(text, "}");
}

static void write_statistics(Text *text, const Subject *subject) {
    text_add(text, "{\"model_stats\":[");
    write_counters(text, subject);
    text_add(text, "]}");
}

static void write_listed(Text *text, const char *name, const Model *model, const Error *failure,
                         void *written) {
    (void)failure;
    if (!model)
        return;
    json_write_separator(text, (*(int *)written)++);
    write_counters(text, &(Subject){name, model, NULL, &model->statistics});
}

Status route_v2_statistics(Call *call, Error *error) {
    if (call->name)
        return reply_about(call, write_statistics, error);
    text_add(&call->reply.text, "{\"model_stats\":[");
    TRY(route_write_models(call, write_listed, &(int){0}, error));
    text_add(&call->reply.text, "]}\n");
    return call_reply(call, CONTENT_JSON, error);
}
