/* Carries a Call between the event loop, the workers and the scheduler.
 *
 * libmicrohttpd calls the handler once for the head, once for each piece of the body, and then
 * until there is a response. A call that needs a worker or a job suspends its connection, and
 * belongs to that other thread until the connection is resumed. */
#include "server/exchange.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"
#include "server/connections.h"
#include "server/eager.h"
#include "server/linger.h"
#include "server/request.h"
#include "server/response.h"

typedef struct Exchange {
    Exchanges *shared;
    struct MHD_Connection *connection;
    Connection *watched; /* NULL for HTTP/1.0, where a client that has gone cannot be told */
    Call call;
    Upload upload;
    Task task;
    bool refused; /* the reply is ready, and the body is not wanted */
    bool eager;   /* it came straight after the last reply */
    bool cut_off; /* the reply went before the body came */
} Exchange;

/* The exchange may be gone as soon as its connection is resumed. */
static void resume(Exchange *exchange) {
    Exchanges *shared = exchange->shared;
    MHD_resume_connection(exchange->connection);
    shared->suspended--;
}

static void end_wait(void *context) {
    Exchange *exchange = context;
    connection_await(exchange->watched, NULL);
    resume(exchange);
}

static void resume_after_job(Job *job) {
    end_wait(job->context);
}

static void submit_job(Exchange *exchange) {
    Job *job = call_job(&exchange->call);
    job->done = resume_after_job;
    job->context = exchange;
    connection_await(exchange->watched, job);
    scheduler_submit(exchange->shared->api->scheduler, job);
}

static void resume_after_event(void *exchange) {
    resume(exchange);
}

static void await_first_event(Exchange *exchange) {
    connection_await(exchange->watched, events_job(exchange->call.events));
    events_notify(exchange->call.events, end_wait, exchange);
}

/* For a connection that is suspended. */
static void provide(Exchange *exchange, CallNeed need) {
    if (need == CALL_NEEDS_JOB)
        submit_job(exchange);
    else if (need == CALL_NEEDS_EVENT)
        await_first_event(exchange);
    else if (need == CALL_NEEDS_WORKER)
        workers_submit(exchange->shared->workers, &exchange->task);
    else
        resume(exchange);
}

static void advance_on_worker(void *context) {
    Exchange *exchange = context;
    provide(exchange, call_advance(&exchange->call, true));
}

static Status suspend(Exchange *exchange, Error *error) {
    Exchanges *shared = exchange->shared;
    shared->suspended++;
    if (shared->closing) {
        shared->suspended--;
        return FAIL(error, STATUS_UNAVAILABLE, "the server is stopping");
    }
    MHD_suspend_connection(exchange->connection);
    return STATUS_OK;
}

static ssize_t read_events(void *context, uint64_t position, char *target, size_t room) {
    (void)position;
    Exchange *exchange = context;
    bool has_ended;
    size_t bytes = events_read(exchange->call.events, target, room, &has_ended);
    if (bytes > 0)
        return (ssize_t)bytes;
    if (has_ended)
        return MHD_CONTENT_READER_END_OF_STREAM;
    Error ignored;
    if (suspend(exchange, &ignored) != STATUS_OK)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    events_notify(exchange->call.events, resume_after_event, exchange);
    return 0;
}

static enum MHD_Result send_reply(Exchange *exchange) {
    Call *call = &exchange->call;
    if (!call->events)
        return response_send(exchange->connection, call);
    connection_follow(exchange->watched, call->events);
    return response_stream(exchange->connection, call, read_events, exchange);
}

static enum MHD_Result advance(Exchange *exchange) {
    Call *call = &exchange->call;
    if (call->received_ns == 0)
        call->received_ns = clock_ns();
    CallNeed need = call_advance(call, false);
    if (need == CALL_NEEDS_NOTHING)
        return send_reply(exchange);
    Error error;
    if (suspend(exchange, &error) != STATUS_OK) {
        call_fail(call, &error);
        return response_send(exchange->connection, call);
    }
    provide(exchange, need);
    return MHD_YES;
}

static void refuse(Exchange *exchange, const Error *error) {
    call_fail(&exchange->call, error);
    exchange->refused = true;
}

static enum MHD_Result begin(Exchanges *shared, struct MHD_Connection *connection,
                             const char *method, const char *path, const char *version,
                             void **state) {
    Exchange *exchange = *state = malloc(sizeof *exchange);
    if (!exchange)
        return MHD_NO;
    shared->open++;
    Connection *entry = connection_find(connection);
    *exchange = (Exchange){
        .shared = shared,
        .connection = connection,
        .watched = strcmp(version, MHD_HTTP_VERSION_1_1) == 0 ? entry : NULL,
        .call = {.api = shared->api, .client = connection_number(entry), .arrived_ns = clock_ns()},
        .upload = {.limit = shared->max_body},
        .task = {advance_on_worker, exchange},
    };
    exchange->eager = shared->spins && eager_follows_closely(exchange->call.arrived_ns);
    Error error;
    if (request_read_head(connection, method, path, shared->keys, &exchange->upload,
                          &exchange->call, &error) == STATUS_OK)
        return MHD_YES;
    refuse(exchange, &error);
    /* Replying now spares reading a body, but closes the connection; with no body, it can wait. */
    exchange->cut_off = exchange->upload.announced;
    return exchange->cut_off ? response_send(connection, &exchange->call) : MHD_YES;
}

enum MHD_Result exchange_handle(void *context, struct MHD_Connection *connection, const char *path,
                                const char *method, const char *version, const char *data,
                                size_t *data_bytes, void **state) {
    Exchange *exchange = *state;
    if (!exchange)
        return begin(context, connection, method, path, version, state);
    if (*data_bytes == 0)
        return advance(exchange);
    /* No reply can be sent in mid-upload, so after a failure the rest is read and dropped. */
    Error error;
    if (!exchange->refused && request_add_body(&exchange->upload, &exchange->call, data,
                                               *data_bytes, &error) != STATUS_OK)
        refuse(exchange, &error);
    *data_bytes = 0;
    return MHD_YES;
}

void exchange_end(void *context, struct MHD_Connection *connection, void **state,
                  enum MHD_RequestTerminationCode reason) {
    Exchanges *shared = context;
    Exchange *exchange = *state;
    if (!exchange)
        return;
    if (exchange->cut_off && reason == MHD_REQUEST_TERMINATED_COMPLETED_OK)
        linger_start(connection_socket(connection));
    bool eager = exchange->eager && !exchange->cut_off;
    if (exchange->call.events)
        connection_follow(exchange->watched, NULL);
    call_destroy(&exchange->call);
    free(exchange);
    *state = NULL;
    bool alone = --shared->open == 0; /* else this loop may have other connections to serve */
    if (reason == MHD_REQUEST_TERMINATED_COMPLETED_OK)
        eager_after_reply(connection_socket(connection), eager && alone);
}
