/* Carries a Call between the event loop, the workers and the scheduler.
 *
 * libmicrohttpd calls the handler once for the head, once for each piece of the body, and then
 * until there is a response. A call that needs a worker or a job suspends its connection, and
 * belongs to that other thread until the connection is resumed.
 *
 * Suspending and resuming cost four system calls and a wake-up, so a brief job is polled instead:
 * while a handler gives no response, libmicrohttpd calls it at each turn of its loop. */
#include "server/exchange.h"

#include <stdlib.h>

#include "api/metrics/counters.h"
#include "server/eager.h"
#include "server/response.h"

enum { CLIENT_HAS_GONE = 499 }; /* never sent; nginx's number */

#define BRIEF_REPLY_BYTES (64 * KIB)

/* Who carries on once a job is done. Its thread and the loop's settle that by an exchange. */
typedef enum Wait { WAIT_SUSPENDED, WAIT_POLLED, WAIT_ABANDONED, WAIT_OVER } Wait;

typedef struct Exchange {
    EventLoop *loop;
    Connection *connection;
    Request request;
    Task task;
    Outcome outcome;
    _Atomic Wait wait;
    int64_t submitted_ns;
    int64_t job_ns; /* what its job took; 0 before that */
    bool is_polled; /* for the loop alone */
    bool is_counted;
    bool refused; /* the reply is ready, and the body is not wanted */
    bool eager;   /* it came straight after the last reply */
    bool cut_off; /* the reply went before the body came */
} Exchange;

/* The exchange may be gone as soon as its connection is resumed. */
static void resume(Exchange *exchange) {
    EventLoop *loop = exchange->loop;
    MHD_resume_connection(connection_handle(exchange->connection));
    if (loop->pump)
        pump_wake(loop->pump);
    loop->shared->suspended--;
}

/* With HTTP/1.0, a client that has gone cannot be told from one that waits. */
static void begin_wait(Exchange *exchange, Job *job) {
    if (exchange->request.head.is_http_1_1)
        connection_await(exchange->connection, job);
}

static void end_wait(void *context) {
    Exchange *exchange = context;
    connection_await(exchange->connection, NULL);
    resume(exchange);
}

static void destroy(Exchange *exchange) {
    request_dismiss(&exchange->request);
    call_destroy(&exchange->request.call);
    free(exchange);
}

static void destroy_abandoned(Exchange *exchange) {
    Exchanges *shared = exchange->loop->shared;
    destroy(exchange);
    shared->suspended--;
}

static void after_job(Job *job) {
    Exchange *exchange = job->context;
    exchange->job_ns = clock_ns() - exchange->submitted_ns;
    Wait wait = atomic_exchange(&exchange->wait, WAIT_OVER);
    if (wait == WAIT_SUSPENDED)
        end_wait(exchange);
    else if (wait == WAIT_ABANDONED)
        destroy_abandoned(exchange);
}

static void submit_job(Exchange *exchange, Wait wait) {
    Call *call = &exchange->request.call;
    Job *job = call_job(call);
    job->done = after_job;
    job->context = exchange;
    exchange->wait = wait;
    exchange->submitted_ns = clock_ns();
    if (wait == WAIT_SUSPENDED)
        begin_wait(exchange, job);
    scheduler_submit(call->api->scheduler, job);
}

static void resume_after_event(void *exchange) {
    resume(exchange);
}

static void await_first_event(Exchange *exchange) {
    Events *events = exchange->request.call.events;
    begin_wait(exchange, events_job(events));
    events_notify(events, end_wait, exchange);
}

/* For a connection that is suspended. */
static void provide(Exchange *exchange, CallNeed need) {
    if (need == CALL_NEEDS_JOB)
        submit_job(exchange, WAIT_SUSPENDED);
    else if (need == CALL_NEEDS_EVENT)
        await_first_event(exchange);
    else if (need == CALL_NEEDS_WORKER)
        workers_submit(exchange->loop->shared->workers, &exchange->task);
    else
        resume(exchange);
}

static void advance_on_worker(void *context) {
    Exchange *exchange = context;
    provide(exchange, call_advance(&exchange->request.call, true));
}

static bool count_as_suspended(Exchanges *shared) {
    shared->suspended++;
    if (!shared->closing)
        return true;
    shared->suspended--;
    return false;
}

static bool suspend(Exchange *exchange) {
    if (!count_as_suspended(exchange->loop->shared))
        return false;
    MHD_suspend_connection(connection_handle(exchange->connection));
    return true;
}

static bool begin_polling(Exchange *exchange) {
    Exchanges *shared = exchange->loop->shared;
    exchange->is_polled = shared->polls && eager_expects_brief_job() && count_as_suspended(shared);
    if (exchange->is_polled)
        submit_job(exchange, WAIT_POLLED);
    return exchange->is_polled;
}

/* True once the job is done. One that proves long has its connection suspended after all. */
static bool poll_job(Exchange *exchange) {
    if (exchange->wait == WAIT_OVER) {
        exchange->is_polled = false;
        exchange->loop->shared->suspended--;
        return true;
    }
    if (eager_keeps_polling(exchange->submitted_ns))
        return false;
    exchange->is_polled = false;
    MHD_suspend_connection(connection_handle(exchange->connection));
    begin_wait(exchange, call_job(&exchange->request.call));
    if (atomic_exchange(&exchange->wait, WAIT_SUSPENDED) == WAIT_OVER)
        end_wait(exchange);
    return false;
}

/* A polled connection can break while its job runs, whose thread then frees the exchange. */
static void abandon(Exchange *exchange) {
    job_cancel(call_job(&exchange->request.call));
    if (atomic_exchange(&exchange->wait, WAIT_ABANDONED) == WAIT_OVER)
        destroy_abandoned(exchange);
}

static ssize_t read_events(void *context, uint64_t position, char *target, size_t room) {
    (void)position;
    Exchange *exchange = context;
    Events *events = exchange->request.call.events;
    bool has_ended;
    size_t bytes = events_read(events, target, room, &has_ended);
    exchange->outcome.sent_bytes += bytes;
    if (bytes > 0)
        return (ssize_t)bytes;
    if (has_ended) {
        request_dismiss(&exchange->request);
        return MHD_CONTENT_READER_END_OF_STREAM;
    }
    if (!suspend(exchange))
        return MHD_CONTENT_READER_END_WITH_ERROR;
    events_notify(events, resume_after_event, exchange);
    return 0;
}

static void count(Exchange *exchange) {
    const Outcome *outcome = &exchange->outcome;
    if (!exchange->is_counted)
        count_request(request_route(&exchange->request), outcome->http_status,
                      outcome->received_bytes, outcome->sent_bytes);
    exchange->is_counted = true;
}

/* Before the reply leaves, so that the client's next request finds this one accounted for. A long
 * reply stays in its key's quota while it holds memory. */
static void settle(Exchange *exchange) {
    const Reply *reply = &exchange->request.call.reply;
    bool was_left = connection_was_left(exchange->connection);
    exchange->outcome.http_status = was_left ? CLIENT_HAS_GONE : reply->http_status;
    exchange->outcome.sent_bytes = reply_bytes(reply);
    count(exchange);
    if (exchange->outcome.sent_bytes <= BRIEF_REPLY_BYTES)
        request_dismiss(&exchange->request);
}

static enum MHD_Result send_reply(Exchange *exchange) {
    Request *request = &exchange->request;
    if (!request->call.events) {
        settle(exchange);
        pace_enter(connection_pace(exchange->connection), STAGE_READER);
        return response_send(exchange->connection, request);
    }
    exchange->outcome.http_status = request->call.reply.http_status;
    if (request->head.is_http_1_1)
        connection_follow(exchange->connection, request->call.events);
    return response_stream(exchange->connection, request, read_events, exchange);
}

/* A 503 says that nothing was done, so a run that is over has its reply written here. */
static void end_while_closing(Call *call, CallNeed need) {
    if (need == CALL_NEEDS_WORKER && call->run && call_advance(call, true) == CALL_NEEDS_NOTHING)
        return;
    Error error;
    error_format(&error, STATUS_UNAVAILABLE, "the server is stopping");
    call_fail(call, &error);
}

static enum MHD_Result advance(Exchange *exchange) {
    Call *call = &exchange->request.call;
    if (call->received_ns == 0) {
        call->received_ns = clock_ns();
        pace_enter(connection_pace(exchange->connection), STAGE_SERVER);
    }
    if (exchange->is_polled && !poll_job(exchange))
        return MHD_YES;
    if (exchange->job_ns > 0)
        eager_note_job(exchange->job_ns);
    CallNeed need = call_advance(call, false);
    if (need == CALL_NEEDS_JOB && begin_polling(exchange))
        return MHD_YES;
    if (need != CALL_NEEDS_NOTHING && suspend(exchange)) {
        provide(exchange, need);
        return MHD_YES;
    }
    if (need != CALL_NEEDS_NOTHING)
        end_while_closing(call, need);
    return send_reply(exchange);
}

static enum MHD_Result refuse(Exchange *exchange, const Error *error) {
    Request *request = &exchange->request;
    const Head *head = &request->head;
    call_fail(&request->call, error);
    if (error->status == STATUS_TOO_LARGE && head_is_too_large(head))
        request->call.reply.http_status = MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE;
    exchange->refused = true;
    /* Replying now spares reading a body, but closes the connection. A client that is only told to
     * wait keeps its connection, if its body is small. */
    bool is_small = head->body_bytes <= UPLOAD_COUNTED_BYTES && !head->transfer_encoding;
    bool keeps = error->status == STATUS_BUSY && is_small && !request->is_last;
    exchange->cut_off = head->announces_body && !keeps;
    return exchange->cut_off ? send_reply(exchange) : MHD_YES;
}

static enum MHD_Result begin(EventLoop *loop, Connection *connection, const Head *head,
                             void **state) {
    Exchange *exchange = *state = connection ? malloc(sizeof *exchange) : NULL;
    if (!exchange)
        return MHD_NO;
    Exchanges *shared = loop->shared;
    shared->open++;
    *exchange = (Exchange){
        .loop = loop,
        .connection = connection,
        .request = {*head, {.api = shared->api, .client = connection_number(connection)}},
        .task = {advance_on_worker, exchange},
        .outcome = {CLIENT_HAS_GONE},
    };
    Call *call = &exchange->request.call;
    call->templates = loop->templates;
    call->arrived_ns = clock_ns();
    exchange->eager = shared->spins && eager_follows_closely(call->arrived_ns);
    pace_enter(connection_pace(connection), STAGE_BODY);
    Error error;
    if (request_admit(&exchange->request, &loop->gate, connection, &error) != STATUS_OK)
        return refuse(exchange, &error);
    return MHD_YES;
}

/* For a call that has failed while its body arrives. */
static void interject(Exchange *exchange) {
    exchange->request.is_last = exchange->cut_off = true;
    settle(exchange);
    response_interject(exchange->connection, &exchange->request);
}

static enum MHD_Result receive(Exchange *exchange, const char *data, size_t bytes) {
    Request *request = &exchange->request;
    exchange->outcome.received_bytes += bytes;
    pace_note_body(connection_pace(exchange->connection), bytes);
    eager_note_body(bytes);
    if (connection_lag(exchange->connection) != LAG_NONE)
        return MHD_NO;
    Error error;
    if (exchange->refused ||
        request_add_body(request, exchange->loop->gate.rules, data, bytes, &error) == STATUS_OK)
        return MHD_YES;
    call_fail(&request->call, &error);
    interject(exchange);
    return MHD_NO;
}

enum MHD_Result exchange_handle(void *context, struct MHD_Connection *handle, const char *path,
                                const char *method, const char *version, const char *data,
                                size_t *data_bytes, void **state) {
    Exchange *exchange = *state;
    if (!exchange) {
        Head head = head_read(handle, method, path, version);
        return begin(context, connection_find(handle), &head, state);
    }
    size_t bytes = *data_bytes;
    *data_bytes = 0;
    return bytes > 0 ? receive(exchange, data, bytes) : advance(exchange);
}

static void tell_of_slowness(Exchange *exchange) {
    Error error;
    error_format(&error, STATUS_DEADLINE_EXCEEDED,
                 "the body stalled, or came too slowly, after %zu bytes; see the server's "
                 "--client-timeout and --min-rate",
                 exchange->outcome.received_bytes);
    call_fail(&exchange->request.call, &error);
    exchange->request.call.reply.http_status = MHD_HTTP_REQUEST_TIMEOUT;
    interject(exchange);
}

void exchange_end(void *context, struct MHD_Connection *handle, void **state,
                  enum MHD_RequestTerminationCode reason) {
    (void)handle;
    EventLoop *loop = context;
    Exchange *exchange = *state;
    if (!exchange)
        return;
    Connection *connection = exchange->connection;
    Request *request = &exchange->request;
    if (exchange->cut_off)
        linger_add(loop->shared->linger, connection_socket(connection));
    else if (connection_lag(connection) == LAG_BODY && request->call.received_ns == 0)
        tell_of_slowness(exchange);
    count(exchange);
    access_log_write(&loop->log, request, &exchange->outcome, connection, &loop->gate.keys);
    pace_enter(connection_pace(connection), STAGE_NEXT_HEAD);
    bool eager = exchange->eager && !exchange->cut_off;
    if (request->call.events)
        connection_follow(connection, NULL);
    if (exchange->is_polled)
        abandon(exchange);
    else
        destroy(exchange);
    *state = NULL;
    bool alone = --loop->shared->open == 0; /* else this loop may have other connections to serve */
    if (reason != MHD_REQUEST_TERMINATED_COMPLETED_OK)
        return;
    eager_note_reply(eager && alone);
    if (!loop->pump)
        eager_await_request(connection_socket(connection));
}
