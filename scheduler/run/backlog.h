/* The plan entries that wait for a planner, or for the tuner. The caller does the locking. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <sys/queue.h>

/* An entry's place in one backlog. Start from {0}. */
typedef struct Errand {
    struct PlanEntry *entry; /* a reference, while it waits or is worked on; else NULL */
    bool is_taken;           /* a thread is working on it */
    TAILQ_ENTRY(Errand) link;
} Errand;

typedef struct Backlog {
    TAILQ_HEAD(ErrandList, Errand) errands; /* in order of arrival */
    pthread_cond_t changed;
} Backlog;

void backlog_init(Backlog *backlog);

/* Does nothing if the errand is waiting or being worked on. */
void backlog_add(Backlog *backlog, Errand *errand, struct PlanEntry *entry);

/* Marks and returns the errand with the most urgent job, the oldest among equals. Those that no job
 * waits for, like batched and tuned variants, come last. NULL when all are taken. */
Errand *backlog_take(Backlog *backlog);

/* Whether a job waits for an errand that is not taken. */
bool backlog_is_awaited(const Backlog *backlog);

/* Hands the errand's reference to the caller. */
struct PlanEntry *backlog_remove(Backlog *backlog, Errand *errand);
