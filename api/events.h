/* A run that streams: its steps become server-sent events as they end, and wait here for the
 * connection. The loop is held back while too many wait. Thread-safe, with one reader. */
#pragma once

#include "api/detached.h"
#include "scheduler/run/scheduler.h"

/* Takes over the run, unless it fails, and submits its job. */
Status events_start(Scheduler *scheduler, const Detached *run, Events **events, Error *error);

/* Valid until events_abandon. */
Job *events_job(Events *events);

/* Calls `wake` once, on any thread and perhaps at once, when there is something to read. */
void events_notify(Events *events, void (*wake)(void *context), void *context);

/* Whether the run failed before its first event. `reply` then becomes that error. */
bool events_take_failure(Events *events, Reply *reply);

/* Returns how many bytes it gave. When that is 0, `has_ended` says whether more may come. */
size_t events_read(Events *events, char *target, size_t room, bool *has_ended);

/* Adds a comment, so that sending it shows whether the client is still there. */
void events_ping(Events *events);

/* The reader's last call, never while it waits to be woken. Cancels the job. NULL is fine. */
void events_abandon(Events *events);
