/* A call, from its first attempt to its last. Every call, waited for at once or not, goes through
 * one multi handle, which keeps the connections. A call that pauses holds up no other. */
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "client/src/client.h"
#include "client/src/outcome.h"
#include "client/src/result.h"

enum { POLL_MS = 1000, PROGRESS_MS = 100 };

static const int64_t NEVER = INT64_MAX;

/* What is known of one use of a call. */
typedef struct Course {
    void *context;
    int attempts;
    int64_t due_ms;      /* of the next attempt */
    int64_t deadline_ms; /* of the whole call */
    int64_t last_try_ms; /* past this, no attempt starts */
    CURLcode outcome;
    bool may_have_run;
    bool deletes;
    json_t *mentions;
    char *model;       /* to ask about, before the run is repeated */
    tp_call *question; /* the call that asks */
    tp_call *asker;    /* the call that this one asks for */
} Course;

struct tp_call {
    tp_client *client;
    CallList *list; /* the one of the client's lists that it is in */
    TAILQ_ENTRY(tp_call) link;
    Transfer transfer;
    Course course;
};

int64_t client_now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* A limit of 0 is none. */
static int64_t time_after(int64_t now_ms, long limit_ms) {
    return limit_ms > 0 && limit_ms < NEVER - now_ms ? now_ms + limit_ms : NEVER;
}

static void move_call(tp_call *call, CallList *list) {
    tp_client *client = call->client;
    if (call->list == &client->running)
        curl_multi_remove_handle(client->multi, call->transfer.curl);
    if (call->list)
        TAILQ_REMOVE(call->list, call, link);
    TAILQ_INSERT_TAIL(list, call, link);
    call->list = list;
}

static void release_call(tp_call *call) {
    move_call(call, &call->client->spare);
    transfer_clear(&call->transfer);
    json_decref(call->course.mentions);
    free(call->course.model);
    call->course = (Course){0};
}

static void drop_question(tp_call *call) {
    if (call->course.question)
        release_call(call->course.question);
    call->course.question = NULL;
}

void tp_cancel(tp_call *call) {
    if (!call)
        return;
    drop_question(call);
    release_call(call);
}

void calls_destroy(tp_client *client) {
    CallList *lists[] = {&client->paused, &client->running, &client->ended};
    for (size_t i = 0; i < sizeof lists / sizeof lists[0]; i++)
        while (!TAILQ_EMPTY(lists[i]))
            release_call(TAILQ_FIRST(lists[i]));
    for (tp_call *call = TAILQ_FIRST(&client->spare), *next; call; call = next) {
        next = TAILQ_NEXT(call, link);
        transfer_destroy(&call->transfer);
        free(call);
    }
}

static tp_call *spare_call(tp_client *client) {
    if (!TAILQ_EMPTY(&client->spare))
        return TAILQ_LAST(&client->spare, CallList);
    tp_call *call = calloc(1, sizeof *call);
    if (call) {
        call->client = client;
        move_call(call, &client->spare);
    }
    return call;
}

static tp_status check_multi(CURLMcode code, Failure *failure) {
    if (code == CURLM_OK)
        return TP_OK;
    tp_status status = code == CURLM_OUT_OF_MEMORY ? TP_ERROR_MEMORY : TP_ERROR_CONNECTION;
    return failure_set(failure, status, "libcurl failed: %s", curl_multi_strerror(code));
}

static tp_status begin_attempt(tp_call *call, Failure *failure) {
    tp_client *client = call->client;
    tp_status status =
        check_multi(curl_multi_add_handle(client->multi, call->transfer.curl), failure);
    if (status == TP_OK) {
        call->course.attempts++;
        move_call(call, &client->running);
    }
    return status;
}

static Course plan_course(const tp_client *client, const Message *message) {
    int64_t now = client_now_ms(), deadline = time_after(now, client->endpoint.total_ms);
    return (Course){
        .deadline_ms = deadline,
        .last_try_ms = least(deadline, time_after(now, message->patience_ms)),
        .deletes = strcmp(message->method, "DELETE") == 0,
        .mentions = json_incref(message->mentions),
        /* Without memory for it, the run is not repeated. */
        .model = message->repetition == REPEAT_IF_ONNX ? strdup(message->name) : NULL,
    };
}

/* NULL after a failure. */
static tp_call *start_call(tp_client *client, const Message *message, Failure *failure) {
    if (client->bad_environment_key) {
        failure_set(failure, TP_ERROR_ARGUMENT,
                    "TENSORPOST_API_KEY must be printable ASCII without spaces");
        return NULL;
    }
    tp_call *call = spare_call(client);
    if (!call) {
        failure_no_memory(failure);
        return NULL;
    }
    call->course = plan_course(client, message);
    const char *replica = replicas_choose(&client->replicas, message);
    if (transfer_prepare(&call->transfer, &client->endpoint, message, replica, failure) == TP_OK) {
        curl_easy_setopt(call->transfer.curl, CURLOPT_PRIVATE, call);
        if (begin_attempt(call, failure) == TP_OK)
            return call;
    }
    release_call(call);
    return NULL;
}

static bool pause_call(tp_call *call) {
    Course *course = &call->course;
    int64_t asked = transfer_retry_after_ms(&call->transfer);
    int64_t pause = backoff_pause_ms(&call->client->backoff, course->attempts, asked);
    course->due_ms = client_now_ms() + pause + 1; /* the clock is rounded down */
    if (pause < 0 || course->due_ms >= course->last_try_ms)
        return false;
    move_call(call, &call->client->paused);
    return true;
}

/* Only the server knows whether a model is an ONNX file, whose runs change nothing. */
static bool ask_about_model(tp_call *call) {
    Course *course = &call->course;
    if (!course->model || !pause_call(call))
        return false;
    Failure ignored;
    course->question =
        start_call(call->client, &(Message){"GET", "/v1/models/", course->model}, &ignored);
    if (!course->question)
        return false;
    Course *asking = &course->question->course;
    asking->asker = call;
    asking->deadline_ms = course->deadline_ms;
    asking->last_try_ms = course->last_try_ms;
    return true;
}

static void take_answer(tp_call *question) {
    tp_call *call = question->course.asker;
    Failure ignored;
    if (outcome_judge(&question->transfer, "", question->course.outcome, &ignored) == TP_OK &&
        strstr(result_string(question->transfer.result, "platform"), "onnx"))
        call->transfer.repetition = REPEAT_SAFELY;
    else
        move_call(call, &call->client->ended);
    drop_question(call);
}

static bool will_try_again(tp_call *call) {
    const Transfer *transfer = &call->transfer;
    Ending ending = outcome_ending(transfer, call->course.outcome);
    call->course.may_have_run |= ending == ENDING_LOST || transfer->sends > 1;
    if (ending == ENDING_FINAL || transfer->has_events)
        return false;
    if (ending == ENDING_NOT_DONE || transfer->repetition == REPEAT_SAFELY)
        return pause_call(call);
    return ask_about_model(call);
}

static void end_call(tp_call *call) {
    if (call->course.asker)
        take_answer(call);
    else
        move_call(call, &call->client->ended);
}

static void resume_call(tp_call *call, int64_t now) {
    int64_t deadline = call->course.deadline_ms;
    /* A caller who was away past the deadline gets the last attempt's error. */
    if (now >= call->course.last_try_ms) {
        end_call(call);
        return;
    }
    transfer_rewind(&call->transfer, deadline == NEVER ? 0 : (long)(deadline - now));
    if (begin_attempt(call, &call->transfer.failure) != TP_OK)
        end_call(call);
}

/* Starts the attempts that are due, and returns how long the next is away, up to `wait_ms`. */
static int64_t resume_calls(tp_client *client, int64_t wait_ms) {
    int64_t now = TAILQ_EMPTY(&client->paused) ? 0 : client_now_ms();
    for (tp_call *call = TAILQ_FIRST(&client->paused); call;) {
        int64_t due = call->course.question ? call->course.deadline_ms : call->course.due_ms;
        if (due > now) {
            wait_ms = least(wait_ms, due - now);
            call = TAILQ_NEXT(call, link);
            continue;
        }
        drop_question(call);
        resume_call(call, now);
        wait_ms = 0;
        call = TAILQ_FIRST(&client->paused); /* more than one may have left the list */
    }
    return wait_ms;
}

/* Whether the caller lets the call go on. */
static bool tell_progress(const tp_call *call) {
    const tp_client *client = call->client;
    tp_progress progress = {.attempt = call->course.attempts, .call_context = call->course.context};
    transfer_measure(&call->transfer, &progress);
    if (call->list == &client->paused) {
        int64_t left = call->course.due_ms - client_now_ms();
        progress.pause_ms = left > 0 ? (long)left : 1;
    }
    return client->on_progress(client->progress_context, &progress);
}

static void tell_all(tp_client *client, CallList *list) {
    for (tp_call *call = TAILQ_FIRST(list); call;) {
        if (call->course.asker || tell_progress(call)) {
            call = TAILQ_NEXT(call, link);
            continue;
        }
        drop_question(call);
        tp_call *next = TAILQ_NEXT(call, link);
        failure_set(&call->transfer.failure, TP_STOPPED, "the caller stopped the call");
        move_call(call, &client->ended);
        call = next;
    }
}

/* Moves every call on, after waiting up to `wait_ms` for one to be ready. */
static tp_status advance(tp_client *client, int64_t wait_ms) {
    wait_ms = resume_calls(client, least(wait_ms, client->on_progress ? PROGRESS_MS : POLL_MS));
    CURLMcode code = CURLM_OK;
    int count;
    if (wait_ms > 0 && TAILQ_EMPTY(&client->running))
        poll(NULL, 0, (int)wait_ms);
    else if (wait_ms > 0)
        code = curl_multi_wait(client->multi, NULL, 0, (int)wait_ms, NULL);
    if (code == CURLM_OK)
        code = curl_multi_perform(client->multi, &count);
    for (CURLMsg *news; (news = curl_multi_info_read(client->multi, &count));) {
        char *owner;
        curl_easy_getinfo(news->easy_handle, CURLINFO_PRIVATE, &owner);
        tp_call *call = (tp_call *)owner;
        call->course.outcome = news->data.result;
        if (client->on_progress && !call->course.asker)
            tell_progress(call); /* the last bytes; it is too late to stop */
        if (!will_try_again(call))
            end_call(call);
    }
    if (client->on_progress) {
        tell_all(client, &client->running);
        tell_all(client, &client->paused);
    }
    return check_multi(code, &client->failure);
}

static tp_status collect(tp_call *call, tp_result **result) {
    tp_client *client = call->client;
    Transfer *transfer = &call->transfer;
    const Course *course = &call->course;
    client->last_origin = transfer->origin;
    /* What is gone on a later attempt, an earlier one has deleted. */
    if (course->deletes && course->may_have_run && transfer_http_status(transfer) == HTTP_NOT_FOUND)
        return TP_OK;
    Failure *failure = &client->failure;
    if (outcome_judge(transfer, client->endpoint.url, course->outcome, failure) != TP_OK) {
        failure->origin = transfer->origin;
        failure->attempts = course->attempts;
        failure->may_have_run = course->may_have_run || outcome_is_unknown(transfer);
        return failure->status;
    }
    replicas_learn(&client->replicas, course->mentions, transfer->result);
    if (result) {
        *result = transfer->result;
        transfer->result = NULL;
    }
    return TP_OK;
}

tp_status tp_wait(tp_call *call, tp_result **result) {
    if (result)
        *result = NULL;
    if (!call)
        return TP_ERROR_ARGUMENT;
    tp_status status = TP_OK;
    while (status == TP_OK && call->list != &call->client->ended)
        status = advance(call->client, POLL_MS);
    if (status == TP_OK)
        status = collect(call, result);
    tp_cancel(call);
    return status;
}

tp_status tp_wait_any(tp_client *client, long timeout_ms, tp_call **call) {
    *call = NULL;
    if (!client)
        return TP_ERROR_MEMORY;
    if (TAILQ_EMPTY(&client->running) && TAILQ_EMPTY(&client->paused) &&
        TAILQ_EMPTY(&client->ended))
        return failure_set(&client->failure, TP_ERROR_ARGUMENT, "there is no call to wait for");
    int64_t started = client_now_ms();
    while (TAILQ_EMPTY(&client->ended)) {
        int64_t left = timeout_ms < 0 ? POLL_MS : timeout_ms - (client_now_ms() - started);
        tp_status status = advance(client, left);
        if (status != TP_OK)
            return status;
        if (left <= 0 && TAILQ_EMPTY(&client->ended))
            return failure_set(&client->failure, TP_ERROR_TIMEOUT, "no call ended within %ld ms",
                               timeout_ms);
    }
    *call = TAILQ_FIRST(&client->ended);
    return TP_OK;
}

void *tp_call_context(const tp_call *call) {
    return call ? call->course.context : NULL;
}

tp_status client_submit(tp_client *client, const Message *message, void *context, tp_call **call) {
    tp_call *started = start_call(client, message, &client->failure);
    if (!started)
        return client->failure.status;
    started->course.context = context;
    /* Send now, so that the server works while the caller does. */
    tp_status status = advance(client, 0);
    if (status != TP_OK)
        tp_cancel(started);
    else if (call)
        *call = started;
    return status;
}

tp_status client_exchange(tp_client *client, const Message *message, tp_result **result) {
    tp_call *call = NULL;
    tp_status status = client_submit(client, message, NULL, &call);
    return status == TP_OK ? tp_wait(call, result) : status;
}
