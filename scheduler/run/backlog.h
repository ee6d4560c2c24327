/* The plan entries that wait for a planner, or for the tuner. The caller does the locking. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <sys/queue.h>

/* An entry's place in one backlog. Start from {0}. */
typedef struct Errand {
    struct PlanEntry *entry; /* a reference, while it waits or is worked on; else NULL */
    TAILQ_ENTRY(Errand) link;
} Errand;

typedef struct Backlog {
    TAILQ_HEAD(ErrandList, Errand) errands;
    pthread_cond_t changed;
} Backlog;

void backlog_init(Backlog *backlog);

/* Does nothing if the errand is waiting or being worked on. */
void backlog_add(Backlog *backlog, Errand *errand, struct PlanEntry *entry);
