/* A reply's tensors and report. Nothing that a reply claims is trusted: a tensor's size is checked
 * against its shape and against the bytes that come. */
#include "client/src/result.h"

#include <stdlib.h>
#include <string.h>

#include "client/src/base64.h"
#include "client/src/report.h"
#include "client/src/tensor.h"

struct tp_result {
    ReplyKind kind;
    char *text; /* ends with NUL */
    size_t text_bytes;
    size_t text_capacity;
    json_t *json;        /* once the text is whole */
    const json_t *reply; /* the same, or a job's result */
    tp_job job;
    Arena arena;
    size_t count;
    tp_tensor *tensors;
    const tp_report *report;
    tp_strings names;
    Origin origin;
    size_t filling; /* the tensor that the next raw byte belongs to */
    size_t filled;  /* how many bytes it has */
};

tp_result *result_create(ReplyKind kind) {
    tp_result *result = calloc(1, sizeof *result);
    if (result)
        result->kind = kind;
    return result;
}

void result_clear(tp_result *result) {
    arena_destroy(&result->arena);
    json_decref(result->json);
    free(result->text);
    *result = (tp_result){.kind = result->kind};
}

void tp_result_destroy(tp_result *result) {
    if (result)
        result_clear(result);
    free(result);
}

tp_status result_append_text(tp_result *result, const char *data, size_t bytes, Failure *failure) {
    size_t needed = result->text_bytes + bytes + 1;
    if (needed > result->text_capacity) {
        size_t capacity = needed + result->text_capacity;
        char *text = realloc(result->text, capacity);
        if (!text)
            return failure_no_memory(failure);
        result->text = text;
        result->text_capacity = capacity;
    }
    memcpy(result->text + result->text_bytes, data, bytes);
    result->text_bytes += bytes;
    result->text[result->text_bytes] = '\0';
    return TP_OK;
}

static tp_status malformed(Failure *failure, const tp_tensor *tensor, const char *fault) {
    return failure_set(failure, TP_ERROR_PROTOCOL, "tensor '%s' of the reply %s", tensor->name,
                       fault);
}

static tp_status read_shape(const json_t *list, Arena *arena, tp_tensor *tensor, Failure *failure) {
    tensor->rank = json_array_size(list);
    int64_t *shape = arena_allocate(arena, tensor->rank, sizeof *shape);
    if (!shape)
        return failure_no_memory(failure);
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        const json_t *length = json_array_get(list, axis);
        shape[axis] = json_is_integer(length) ? json_integer_value(length) : -1;
    }
    tensor->shape = shape;
    if (!json_is_array(list) ||
        !tensor_measure(tensor->datatype, tensor->rank, shape, &tensor->count, &tensor->bytes))
        return malformed(failure, tensor, "has no valid shape");
    return TP_OK;
}

static tp_status read_tensor(tp_result *result, const json_t *json, tp_tensor *tensor,
                             Failure *failure) {
    const char *name = json_string_value(json_object_get(json, "name"));
    *tensor = (tp_tensor){
        .name = name ? name : "",
        .datatype = tp_datatype_named(json_string_value(json_object_get(json, "datatype"))),
        .stored = json_string_value(json_object_get(json, "stored")),
        .persistent = json_is_true(json_object_get(json, "persistent")),
    };
    if (tensor->datatype == TP_NO_DATATYPE)
        return malformed(failure, tensor, "has a datatype that this library does not know");
    tp_status status = read_shape(json_object_get(json, "shape"), &result->arena, tensor, failure);
    if (status != TP_OK)
        return status;
    if (result->kind == REPLY_LISTING)
        tensor->bytes = (size_t)json_integer_value(json_object_get(json, "bytes"));
    if (result->kind == REPLY_LISTING || tensor->stored)
        return TP_OK;

    const json_t *size = json_object_get(json_object_get(json, "parameters"), "binary_data_size");
    if (tensor->datatype == TP_BYTES)
        tensor->bytes = (size_t)json_integer_value(size);
    if (size && (size_t)json_integer_value(size) != tensor->bytes)
        return malformed(failure, tensor, "has a size that its shape contradicts");
    void *data = arena_allocate(&result->arena, tensor->bytes, 1);
    tensor->data = data;
    if (!data)
        return failure_no_memory(failure);
    const char *encoded = json_string_value(json_object_get(json, "base64"));
    if (encoded && !base64_decode(encoded, data, tensor->bytes))
        return malformed(failure, tensor, "has base64 that its shape contradicts");
    if (encoded) /* then all have, and no raw bytes follow */
        result->filling = result->count;
    return TP_OK;
}

static tp_status read_tensors(tp_result *result, Failure *failure) {
    bool single = result->kind == REPLY_TENSOR;
    const char *key = result->kind == REPLY_LISTING ? "tensors" : "outputs";
    const json_t *list = json_object_get(result->reply, key);
    if (!single && !json_is_array(list))
        return failure_set(failure, TP_ERROR_PROTOCOL,
                           "the reply has no \"%s\"; is this a tensorpost server?", key);
    result->count = single ? 1 : json_array_size(list);
    result->tensors = arena_allocate(&result->arena, result->count, sizeof *result->tensors);
    if (!result->tensors)
        return failure_no_memory(failure);
    tp_status status = TP_OK;
    for (size_t i = 0; status == TP_OK && i < result->count; i++) {
        const json_t *json = single ? result->json : json_array_get(list, i);
        status = read_tensor(result, json, &result->tensors[i], failure);
    }
    return status;
}

static tp_status read_job(tp_result *result, Failure *failure) {
    static const char *const STATES[] = {"queued", "running", "succeeded", "failed", "cancelled"};
    const char *id = json_string_value(json_object_get(result->json, "id"));
    const char *name = json_string_value(json_object_get(result->json, "state"));
    double progress = json_number_value(json_object_get(result->json, "progress"));
    result->reply = json_object_get(result->json, "result");
    for (tp_job_state state = TP_JOB_QUEUED; id && name && state <= TP_JOB_CANCELLED; state++)
        if (strcmp(name, STATES[state]) == 0)
            result->job = (tp_job){id, state, progress};
    if (result->job.id)
        return TP_OK;
    return failure_set(failure, TP_ERROR_PROTOCOL,
                       "the reply is no job; is this a tensorpost server?");
}

/* The reply's one member is a list of things that have a name or an id. */
static tp_status read_names(tp_result *result, Failure *failure) {
    const json_t *list = json_object_iter_value(json_object_iter(result->json));
    if (!json_is_array(list))
        return failure_set(failure, TP_ERROR_PROTOCOL,
                           "the reply is no list; is this a tensorpost server?");
    const char **names = arena_allocate(&result->arena, json_array_size(list), sizeof *names);
    if (!names)
        return failure_no_memory(failure);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *name = json_object_get(json_array_get(list, i), "name");
        if (!name)
            name = json_object_get(json_array_get(list, i), "id");
        names[i] = json_is_string(name) ? json_string_value(name) : "";
    }
    result->names = (tp_strings){json_array_size(list), names};
    return TP_OK;
}

static bool has_tensors(const tp_result *result) {
    if (result->kind == REPLY_JOB)
        return result->reply && result->job.state == TP_JOB_SUCCEEDED;
    return result->kind != REPLY_JSON;
}

static tp_status end_text(tp_result *result, Failure *failure) {
    if (result->json || result->kind == REPLY_FILE)
        return TP_OK;
    json_error_t error;
    result->json = json_loadb(tp_result_json(result), result->text_bytes, 0, &error);
    if (!result->json)
        return failure_set(failure, TP_ERROR_PROTOCOL,
                           "the reply is not JSON (%s); is this a tensorpost server?", error.text);
    result->reply = result->json;
    if (result->kind == REPLY_NAMES)
        return read_names(result, failure);
    if (result->kind == REPLY_JOB && read_job(result, failure) != TP_OK)
        return failure->status;
    const json_t *report = json_object_get(result->reply, "report");
    if (report) {
        result->report = report_read(report, &result->arena);
        if (!result->report)
            return failure_no_memory(failure);
    }
    return has_tensors(result) ? read_tensors(result, failure) : TP_OK;
}

/* The first tensor that still lacks bytes, or NULL. */
static const tp_tensor *unfilled(tp_result *result) {
    for (; result->filling < result->count; result->filling++, result->filled = 0) {
        const tp_tensor *tensor = &result->tensors[result->filling];
        if (tensor->data && result->filled < tensor->bytes)
            return tensor;
    }
    return NULL;
}

tp_status result_append_raw(tp_result *result, const char *data, size_t bytes, Failure *failure) {
    tp_status status = end_text(result, failure);
    while (status == TP_OK && bytes > 0) {
        const tp_tensor *tensor = unfilled(result);
        if (!tensor)
            return failure_set(failure, TP_ERROR_PROTOCOL,
                               "the reply has more bytes than its tensors take");
        size_t room = tensor->bytes - result->filled;
        size_t taken = bytes < room ? bytes : room;
        memcpy((char *)tensor->data + result->filled, data, taken);
        result->filled += taken;
        data += taken;
        bytes -= taken;
    }
    return status;
}

tp_status result_finish(tp_result *result, Failure *failure) {
    tp_status status = end_text(result, failure);
    const tp_tensor *tensor = status == TP_OK ? unfilled(result) : NULL;
    return tensor ? malformed(failure, tensor, "lacks some of its bytes") : status;
}

void result_set_origin(tp_result *result, const Origin *origin) {
    result->origin = *origin;
}

const char *result_string(const tp_result *result, const char *key) {
    const json_t *value = json_object_get(result->json, key);
    return json_is_string(value) ? json_string_value(value) : "";
}

int64_t result_integer(const tp_result *result, const char *key) {
    return json_integer_value(json_object_get(result->json, key));
}

tp_status result_explain_job(const tp_result *result, Failure *failure) {
    char *text = json_dumps(result->reply, 0);
    failure_from_reply(failure, (int)result_integer(result, "status"), text ? text : "");
    free(text);
    failure->origin = result->origin;
    return failure->status;
}

size_t tp_result_count(const tp_result *result) {
    return result ? result->count : 0;
}

const tp_tensor *tp_result_tensor(const tp_result *result, size_t index) {
    return index < tp_result_count(result) ? &result->tensors[index] : NULL;
}

const tp_tensor *tp_result_find(const tp_result *result, const char *name) {
    for (size_t i = 0; name && i < tp_result_count(result); i++)
        if (strcmp(result->tensors[i].name, name) == 0)
            return &result->tensors[i];
    return NULL;
}

const tp_report *tp_result_report(const tp_result *result) {
    return result ? result->report : NULL;
}

const char *tp_result_id(const tp_result *result) {
    return result ? json_string_value(json_object_get(result->reply, "id")) : NULL;
}

const tp_job *tp_result_job(const tp_result *result) {
    return result && result->job.id ? &result->job : NULL;
}

const char *tp_result_request_id(const tp_result *result) {
    return result ? result->origin.request_id : "";
}

const char *tp_result_replica(const tp_result *result) {
    return result ? result->origin.replica : "";
}

tp_strings tp_result_names(const tp_result *result) {
    return result ? result->names : (tp_strings){0};
}

const void *tp_result_file(const tp_result *result, size_t *bytes) {
    bool is_file = result && result->kind == REPLY_FILE;
    *bytes = is_file ? result->text_bytes : 0;
    return is_file ? tp_result_json(result) : NULL;
}

int64_t tp_result_steps(const tp_result *result) {
    return result ? json_integer_value(json_object_get(result->reply, "steps")) : 0;
}

const char *tp_result_json(const tp_result *result) {
    return result && result->text ? result->text : "";
}
