/* The routes that run ops, graphs and models, and describe ops. Small requests never leave the
 * thread that read them, except to wait for their job, or for a model to be built. */
#include <stdlib.h>
#include <string.h>

#include "api/metrics/counters.h"
#include "api/ops_listing.h"
#include "api/routes.h"
#include "api/v2/compression.h"
#include "kernels/core/util.h"

/* Up to these sizes, the work is brief enough for other connections to wait for it. */
#define QUICK_JSON_BYTES (64 * KIB)
#define QUICK_BINARY_BYTES MIB

static Status encode(Call *call, Error *error) {
    run_encode(call->run, &call->reply);
    count_run(call->run);
    /* Triton's clients inflate nothing but a successful inference. */
    if (call->accepted && call->reply.http_status == 200)
        return compression_deflate(&call->reply, call->accepted, error);
    return STATUS_OK;
}

static Status finish(Call *call, Error *error) {
    if (call->accepted || run_reply_text_bytes(call->run) > QUICK_JSON_BYTES)
        return call_continue(call, CALL_NEEDS_WORKER, encode);
    return encode(call, error);
}

RunSource route_run_source(const Call *call, Model *model) {
    const Api *api = call->api;
    return (RunSource){
        .op = model ? NULL : call->name,
        .model = model,
        .cannot_wait = !call->may_block,
        .body = call_body(call),
        .body_bytes = call->body_bytes,
        .header_length = call->header_length,
        .store = api->store,
        .registry = api->registry,
        .templates = call->may_block ? NULL : call->templates,
        .owner = call->owner,
        .device_count = scheduler_device_count(api->scheduler),
        .arrived_ns = call->arrived_ns,
        .received_ns = call->received_ns,
    };
}

/* Until the first event, a failure can still be an ordinary reply. */
static Status begin_events(Call *call, Error *error) {
    if (!events_take_failure(call->events, &call->reply))
        return call_reply(call, "text/event-stream", error);
    call_drop_events(call);
    return STATUS_OK;
}

/* Hands the run to something that may outlive the call. */
static Status detach(Call *call, Error *error) {
    const Api *api = call->api;
    bool streams = run_streams(call->run);
    if (streams && call->prefers_job)
        return INVALID(error, "repeat.stream",
                       "a job has no connection to stream to; set `stream` to false, or leave out "
                       "Prefer: respond-async");
    Detached run = {call->run, call->body, call->share};
    memcpy(run.request_id, call->request_id, sizeof run.request_id);
    TRY(streams
            ? events_start(api->scheduler, &run, &call->events, error)
            : jobs_start(api->jobs, api->scheduler, &run, call->job_quota, &call->reply, error));
    call->share.bytes = 0;
    call->run = NULL;
    call->body = NULL;
    return streams ? call_continue(call, CALL_NEEDS_EVENT, begin_events) : STATUS_OK;
}

/* Drops the reference to `model`. */
static Status decode(Call *call, Model *model, bool is_v2, Error *error) {
    RunSource source = route_run_source(call, model);
    source.is_v2 = is_v2;
    RunRequest *request;
    Status status = run_decode(&source, &request, error);
    model_release(model);
    TRY(status);
    call->run = request;
    if (!is_v2)
        call->accepted = COMPRESSION_NONE;
    if (call->prefers_job || run_streams(request))
        return detach(call, error);
    Job *job = run_job(request);
    job->client = call->client;
    job->body = call->body;
    if (scheduler_run_now(call->api->scheduler, job))
        return finish(call, error);
    return call_continue(call, CALL_NEEDS_JOB, finish);
}

static Status decode_run(Call *call, Error *error) {
    return decode(call, NULL, false, error);
}

static Status decode_model_run(Call *call, Error *error) {
    Model *model;
    TRY(call_acquire_model(call, &model, error));
    return decode(call, model, false, error);
}

static Status decode_infer(Call *call, Error *error) {
    Model *model;
    const Op *op;
    TRY(route_v2_find(call, &model, &op, error));
    return decode(call, model, true, error);
}

static Status start(Call *call, CallStep step, Error *error) {
    size_t json_bytes =
        call->header_length ? strtoull(call->header_length, NULL, 10) : call->body_bytes;
    if (json_bytes > QUICK_JSON_BYTES || call->body_bytes > QUICK_BINARY_BYTES)
        return call_continue(call, CALL_NEEDS_WORKER, step);
    return step(call, error);
}

Status route_run(Call *call, Error *error) {
    return start(call, decode_run, error);
}

Status route_model_run(Call *call, Error *error) {
    return start(call, decode_model_run, error);
}

Status route_infer(Call *call, Error *error) {
    return start(call, decode_infer, error);
}

bool call_is_run(const Call *call) {
    return call->step == route_run || call->step == route_model_run || call->step == route_infer;
}

Status route_ops(Call *call, Error *error) {
    const Op *only = NULL;
    int spatial_rank;
    if (call->name)
        TRY(op_find(call->name, &only, &spatial_rank, error));
    ops_listing_write(&call->reply.text, only);
    return call_reply(call, CONTENT_JSON, error);
}
