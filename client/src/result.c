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
    const Value *json;  /* once the text is whole */
    const Value *reply; /* the same, or a job's result */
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

static tp_status read_shape(const Value *list, Arena *arena, tp_tensor *tensor, Failure *failure) {
    tensor->rank = value_count(list);
    int64_t *shape = arena_allocate(arena, tensor->rank, sizeof *shape);
    if (!shape)
        return failure_no_memory(failure);
    size_t axis = 0;
    for (const Value *length = value_first(list); length; length = length->next)
        shape[axis++] = value_integer(length, -1);
    tensor->shape = shape;
    if (!value_is(list, VALUE_LIST) ||
        !tensor_measure(tensor->datatype, tensor->rank, shape, &tensor->count, &tensor->bytes))
        return malformed(failure, tensor, "has no valid shape");
    return TP_OK;
}

static tp_status read_tensor(tp_result *result, const Value *json, tp_tensor *tensor,
                             Failure *failure) {
    *tensor = (tp_tensor){
        .name = value_text(value_member(json, "name"), ""),
        .datatype = tp_datatype_named(value_text(value_member(json, "datatype"), NULL)),
        .stored = value_text(value_member(json, "stored"), NULL),
        .persistent = value_is(value_member(json, "persistent"), VALUE_TRUE),
    };
    if (tensor->datatype == TP_NO_DATATYPE && result->kind != REPLY_LISTING)
        return malformed(failure, tensor, "has a datatype that this library does not know");
    tp_status status = read_shape(value_member(json, "shape"), &result->arena, tensor, failure);
    if (status != TP_OK)
        return status;
    if (result->kind == REPLY_LISTING)
        tensor->bytes = (size_t)value_integer(value_member(json, "bytes"), 0);
    if (result->kind == REPLY_LISTING || tensor->stored)
        return TP_OK;

    const Value *parameters = value_member(json, "parameters");
    int64_t size = value_integer(value_member(parameters, "binary_data_size"), -1);
    if (size < 0 && value_member(json, "data"))
        return malformed(failure, tensor,
                         "is in JSON; leave \"binary_data\" and \"binary_data_output\" out of the "
                         "request");
    if (size >= 0 && tensor->datatype == TP_BYTES)
        tensor->bytes = (size_t)size;
    if (size >= 0 && (size_t)size != tensor->bytes)
        return malformed(failure, tensor, "has a size that its shape contradicts");
    void *data = arena_allocate(&result->arena, tensor->bytes, 1);
    tensor->data = data;
    if (!data)
        return failure_no_memory(failure);
    const char *encoded = value_text(value_member(json, "base64"), NULL);
    if (encoded && !base64_decode(encoded, data, tensor->bytes))
        return malformed(failure, tensor, "has base64 that its shape contradicts");
    if (encoded) /* then all have, and no raw bytes follow */
        result->filling = result->count;
    return TP_OK;
}

static tp_status read_tensors(tp_result *result, Failure *failure) {
    bool single = result->kind == REPLY_TENSOR;
    const char *key = result->kind == REPLY_LISTING ? "tensors" : "outputs";
    const Value *list = value_member(result->reply, key);
    if (!single && !value_is(list, VALUE_LIST))
        return failure_set(failure, TP_ERROR_PROTOCOL,
                           "the reply has no \"%s\"; is this a tensorpost server?", key);
    result->count = single ? 1 : value_count(list);
    result->tensors = arena_allocate(&result->arena, result->count, sizeof *result->tensors);
    if (!result->tensors)
        return failure_no_memory(failure);
    tp_status status = TP_OK;
    const Value *json = single ? result->json : value_first(list);
    for (tp_tensor *tensor = result->tensors; status == TP_OK && json; json = json->next)
        status = read_tensor(result, json, tensor++, failure);
    return status;
}

static tp_status read_job(tp_result *result, Failure *failure) {
    static const char *const STATES[] = {"queued", "running", "succeeded", "failed", "cancelled"};
    const char *id = value_text(value_member(result->json, "id"), NULL);
    const char *name = value_text(value_member(result->json, "state"), NULL);
    double progress = value_number(value_member(result->json, "progress"), 0);
    result->reply = value_member(result->json, "result");
    for (tp_job_state state = TP_JOB_QUEUED; id && name && state <= TP_JOB_CANCELLED; state++)
        if (strcmp(name, STATES[state]) == 0)
            result->job = (tp_job){id, state, progress};
    if (result->job.id)
        return TP_OK;
    return failure_set(failure, TP_ERROR_PROTOCOL,
                       "the reply is no job; is this a tensorpost server?");
}

/* The reply's first member is a list of things that have a name or an id. */
static tp_status read_names(tp_result *result, Failure *failure) {
    const Value *list = value_is(result->json, VALUE_OBJECT) ? result->json->first : NULL;
    if (!value_is(list, VALUE_LIST))
        return failure_set(failure, TP_ERROR_PROTOCOL,
                           "the reply is no list; is this a tensorpost server?");
    const char **names = arena_allocate(&result->arena, value_count(list), sizeof *names);
    if (!names)
        return failure_no_memory(failure);
    size_t i = 0;
    for (const Value *item = value_first(list); item; item = item->next)
        names[i++] =
            value_text(value_member(item, "name"), value_text(value_member(item, "id"), ""));
    result->names = (tp_strings){value_count(list), names};
    return TP_OK;
}

static bool has_tensors(const tp_result *result) {
    if (result->kind == REPLY_JOB)
        return result->reply && result->job.state == TP_JOB_SUCCEEDED;
    return result->kind != REPLY_JSON;
}

/* Every field of an ONNX model is a varint or has a length, which rules out a page and JSON. */
static tp_status check_file(const tp_result *result, Failure *failure) {
    int wire_type = result->text_bytes > 0 ? result->text[0] & 7 : -1;
    if (wire_type == 0 || wire_type == 2)
        return TP_OK;
    return failure_set(failure, TP_ERROR_PROTOCOL,
                       "the reply is no ONNX file; is this a tensorpost server?");
}

static tp_status end_text(tp_result *result, Failure *failure) {
    if (result->json)
        return TP_OK;
    if (result->kind == REPLY_FILE)
        return check_file(result, failure);
    size_t fault;
    result->json = value_parse(tp_result_json(result), result->text_bytes, &result->arena, &fault);
    if (!result->json && fault == SIZE_MAX)
        return failure_no_memory(failure);
    if (!result->json)
        return failure_set(failure, TP_ERROR_PROTOCOL,
                           "the reply is not JSON from its byte %zu; is this a tensorpost server?",
                           fault);
    result->reply = result->json;
    if (result->kind == REPLY_NAMES)
        return read_names(result, failure);
    if (result->kind == REPLY_JOB && read_job(result, failure) != TP_OK)
        return failure->status;
    const Value *report = value_member(result->reply, "report");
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
    return value_text(value_member(result->json, key), "");
}

int64_t result_integer(const tp_result *result, const char *key) {
    return value_integer(value_member(result->json, key), 0);
}

tp_status result_explain_job(const tp_result *result, Failure *failure) {
    failure_from_value(failure, (int)result_integer(result, "status"), result->reply);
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
    return result ? value_text(value_member(result->reply, "id"), NULL) : NULL;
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
    return result ? value_integer(value_member(result->reply, "steps"), 0) : 0;
}

const char *tp_result_json(const tp_result *result) {
    return result && result->text ? result->text : "";
}
