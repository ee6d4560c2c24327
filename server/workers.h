/* A pool of threads for work that would hold up an event loop. */
#pragma once

#include <sys/queue.h>

#include "kernels/core/error.h"

typedef struct Workers Workers;

/* Its owner keeps it until `run` is called. */
typedef struct Task {
    void (*run)(void *context);
    void *context;
    STAILQ_ENTRY(Task) link;
} Task;

Status workers_create(int count, Workers **created, Error *error);

/* Runs the tasks that are waiting first. NULL is fine. */
void workers_destroy(Workers *workers);

void workers_submit(Workers *workers, Task *task);

/* How many tasks wait for a thread. */
int workers_backlog(const Workers *workers);
