/* Runs a call's steps, each where it may run. */
#include "api/call.h"

#include <stdlib.h>

#include "api/metrics/counters.h"
#include "api/v2/compression.h"

static void release_request(Call *call) {
    if (call->run)
        run_destroy(call->run);
    buffer_release(call->body);
    uploads_give_back(&call->share);
    call->run = NULL;
    call->body = NULL;
}

static InflateLimit tightest_limit(const Call *call) {
    size_t budget = uploads_most(&call->share);
    if (call->inflated_limit <= budget)
        return (InflateLimit){call->inflated_limit, "--max-body"};
    bool is_keys = call->share.key_limit < call->api->uploads.limit;
    return (InflateLimit){budget, is_keys ? "--key-uploads" : "--upload-memory"};
}

static Status inflate_body(Call *call, Error *error) {
    Status status = STATUS_OK;
    if (call->body_bytes > 0)
        status = compression_inflate(&call->body, &call->body_bytes, tightest_limit(call), error);
    if (status == STATUS_TOO_LARGE)
        count_refusal(REFUSAL_BODY_SIZE);
    TRY(status);
    TRY(uploads_take(&call->share, call->body_bytes, error));
    return call_continue(call, CALL_NEEDS_NOTHING, call->after_inflating);
}

void call_inflate_first(Call *call, size_t limit) {
    call->after_inflating = call->step;
    call->inflated_limit = limit;
    call_continue(call, CALL_NEEDS_WORKER, inflate_body);
}

CallNeed call_advance(Call *call, bool may_block) {
    call->may_block = may_block;
    while (call->step) {
        CallNeed need = call->step_need;
        if (need == CALL_NEEDS_JOB || need == CALL_NEEDS_EVENT) {
            call->step_need = CALL_NEEDS_NOTHING;
            return need;
        }
        if (need == CALL_NEEDS_WORKER && !may_block)
            return CALL_NEEDS_WORKER;
        CallStep step = call->step;
        call->step = NULL;
        Error error;
        Status status = step(call, &error);
        if (status == STATUS_CONFLICT && !may_block)
            call_continue(call, CALL_NEEDS_WORKER, step);
        else if (status != STATUS_OK)
            call_fail(call, &error);
    }
    release_request(call);
    return CALL_NEEDS_NOTHING;
}

Job *call_job(Call *call) {
    return run_job(call->run);
}

void call_drop_events(Call *call) {
    events_abandon(call->events);
    call->events = NULL;
}

void call_fail(Call *call, const Error *error) {
    call_drop_events(call);
    call->step = NULL;
    release_request(call);
    Error told = *error;
    if (error->status == STATUS_NOT_FOUND && call->other_replica)
        error_prefix(&told, "this was meant for the replica \"%.100s\", but \"%s\" answered: ",
                     call->other_replica, call->api->replica);
    reply_error(&call->reply, &told);
}

void call_destroy(Call *call) {
    call_drop_events(call);
    release_request(call);
    reply_destroy(&call->reply);
    free(call->name);
    region_destroy(&call->query_text);
}

Status call_continue(Call *call, CallNeed need, CallStep step) {
    call->step = step;
    call->step_need = need;
    return STATUS_OK;
}

const char *call_body(const Call *call) {
    return call->body ? buffer_data(call->body) : "";
}

Status call_acquire_model(const Call *call, Model **model, Error *error) {
    Registry *registry = call->api->registry;
    if (call->may_block)
        return registry_acquire(registry, call->owner, call->name, NULL, model, error);
    return registry_acquire_built(registry, call->owner, call->name, model, error);
}

Status call_reply(Call *call, const char *content_type, Error *error) {
    if (call->reply.text.failed)
        return FAIL_NO_MEMORY(error);
    call->reply.http_status = 200;
    call->reply.content_type = content_type;
    return STATUS_OK;
}
