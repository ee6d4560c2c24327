#include "api/events.h"

#include <stdlib.h>
#include <string.h>

#include "api/moment.h"

#define MOST_WAITING_BYTES MIB

enum { LOOK_NS = 20000000 };

typedef struct Waker {
    void (*wake)(void *context);
    void *context;
} Waker;

struct Events {
    atomic_int references; /* the reader's and the job's */
    Detached run;

    /* The reader's own: it takes all that waits at once. */
    Text reading;
    size_t read;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t taken;
    Text waiting;
    Waker waker;
    bool has_begun;
    bool has_ended;
    Reply failure; /* of a run that had no event */
};

static void release(Events *events) {
    if (--events->references > 0)
        return;
    detached_destroy(&events->run);
    text_destroy(&events->reading);
    text_destroy(&events->waiting);
    reply_destroy(&events->failure);
    free(events);
}

static void unlock_and_wake(Events *events) {
    Waker waker = events->waker;
    events->waker = (Waker){0};
    pthread_mutex_unlock(&events->lock);
    if (waker.wake)
        waker.wake(waker.context);
}

/* Under the lock. `data` is one line, with its end. The event is added whole, or not at all. */
static bool add_event(Events *events, const char *name, const Text *data) {
    enum { FRAME_BYTES = 32 };
    if (data->failed || !text_reserve(&events->waiting, data->length + FRAME_BYTES))
        return false;
    text_printf(&events->waiting, "event: %s\ndata: ", name);
    text_append(&events->waiting, data->data, data->length);
    text_add(&events->waiting, "\n");
    events->has_begun = true;
    return true;
}

static Status emit(Job *job, int64_t step, const Tensor *outputs) {
    Events *events = job->context;
    Reply reply = {0};
    Status status = run_encode_step(events->run.request, step, outputs, &reply, &job->error);
    pthread_mutex_lock(&events->lock);
    if (status == STATUS_OK && !add_event(events, "step", &reply.text))
        status = FAIL_NO_MEMORY(&job->error);
    unlock_and_wake(events);
    reply_destroy(&reply);
    return status;
}

static bool await_room(Job *job) {
    Events *events = job->context;
    pthread_mutex_lock(&events->lock);
    if (events->waiting.length > MOST_WAITING_BYTES) {
        struct timespec until = moment_after(LOOK_NS);
        pthread_cond_clockwait(&events->taken, &events->lock, CLOCK_MONOTONIC, &until);
    }
    bool has_room = events->waiting.length <= MOST_WAITING_BYTES;
    pthread_mutex_unlock(&events->lock);
    return has_room;
}

static void end(Job *job) {
    Events *events = job->context;
    Reply reply = {0};
    detached_encode(&events->run, &reply);
    bool succeeded = reply.http_status == 200;
    pthread_mutex_lock(&events->lock);
    if (succeeded || events->has_begun) {
        add_event(events, succeeded ? "done" : "error", &reply.text);
    } else {
        events->failure = reply;
        reply = (Reply){0};
    }
    events->has_ended = true;
    unlock_and_wake(events);
    reply_destroy(&reply);
    release(events);
}

Status events_start(Scheduler *scheduler, const Detached *run, Events **events, Error *error) {
    Events *created = malloc(sizeof *created);
    if (!created)
        return FAIL_NO_MEMORY(error);
    *created =
        (Events){2, *run, .lock = PTHREAD_MUTEX_INITIALIZER, .taken = PTHREAD_COND_INITIALIZER};
    Job *job = run_job(run->request);
    job->repeat->emit = emit;
    job->repeat->await_room = await_room;
    job->done = end;
    job->context = *events = created;
    scheduler_submit(scheduler, job);
    return STATUS_OK;
}

Job *events_job(Events *events) {
    return run_job(events->run.request);
}

void events_notify(Events *events, void (*wake)(void *context), void *context) {
    pthread_mutex_lock(&events->lock);
    events->waker = (Waker){wake, context};
    if (events->waiting.length > 0 || events->has_ended)
        unlock_and_wake(events);
    else
        pthread_mutex_unlock(&events->lock);
}

bool events_take_failure(Events *events, Reply *reply) {
    pthread_mutex_lock(&events->lock);
    bool failed = events->failure.http_status != 0;
    if (failed) {
        *reply = events->failure;
        events->failure = (Reply){0};
    }
    pthread_mutex_unlock(&events->lock);
    return failed;
}

size_t events_read(Events *events, char *target, size_t room, bool *has_ended) {
    *has_ended = false;
    if (events->read == events->reading.length) {
        Text spent = events->reading;
        spent.length = events->read = 0;
        pthread_mutex_lock(&events->lock);
        events->reading = events->waiting;
        events->waiting = spent;
        *has_ended = events->has_ended;
        pthread_cond_signal(&events->taken);
        pthread_mutex_unlock(&events->lock);
    }
    size_t bytes = min_size(room, events->reading.length - events->read);
    memcpy(target, text_string(&events->reading) + events->read, bytes);
    events->read += bytes;
    return bytes;
}

void events_ping(Events *events) {
    pthread_mutex_lock(&events->lock);
    if (events->waiting.length == 0 && !events->has_ended)
        text_add(&events->waiting, ":\n\n");
    unlock_and_wake(events);
}

void events_abandon(Events *events) {
    if (!events)
        return;
    job_cancel(events_job(events));
    release(events);
}
