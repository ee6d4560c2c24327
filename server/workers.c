/* Threads that take tasks from one queue, in order. */
#include "server/workers.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

struct Workers {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    STAILQ_HEAD(, Task) tasks;
    atomic_int backlog;
    bool stopping;
    int count;
    pthread_t threads[];
};

/* NULL when it is time to stop. */
static Task *next_task(Workers *workers) {
    pthread_mutex_lock(&workers->lock);
    while (STAILQ_EMPTY(&workers->tasks) && !workers->stopping)
        pthread_cond_wait(&workers->changed, &workers->lock);
    Task *task = STAILQ_FIRST(&workers->tasks);
    if (task) {
        STAILQ_REMOVE_HEAD(&workers->tasks, link);
        workers->backlog--;
    }
    pthread_mutex_unlock(&workers->lock);
    return task;
}

static void *work(void *workers) {
    for (Task *task; (task = next_task(workers));)
        task->run(task->context);
    return NULL;
}

Status workers_create(int count, Workers **created, Error *error) {
    Workers *workers = calloc(1, sizeof *workers + (size_t)count * sizeof(pthread_t));
    if (!workers)
        return FAIL_NO_MEMORY(error);
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->changed, NULL);
    STAILQ_INIT(&workers->tasks);
    for (; workers->count < count; workers->count++) {
        int code = pthread_create(&workers->threads[workers->count], NULL, work, workers);
        if (code != 0) {
            workers_destroy(workers);
            return FAIL(error, STATUS_UNAVAILABLE, "cannot start a thread: %s", strerror(code));
        }
    }
    *created = workers;
    return STATUS_OK;
}

void workers_destroy(Workers *workers) {
    if (!workers)
        return;
    pthread_mutex_lock(&workers->lock);
    workers->stopping = true;
    pthread_cond_broadcast(&workers->changed);
    pthread_mutex_unlock(&workers->lock);
    for (int i = 0; i < workers->count; i++)
        pthread_join(workers->threads[i], NULL);
    pthread_cond_destroy(&workers->changed);
    pthread_mutex_destroy(&workers->lock);
    free(workers);
}

void workers_submit(Workers *workers, Task *task) {
    pthread_mutex_lock(&workers->lock);
    STAILQ_INSERT_TAIL(&workers->tasks, task, link);
    workers->backlog++;
    pthread_mutex_unlock(&workers->lock);
    pthread_cond_signal(&workers->changed);
}

int workers_backlog(const Workers *workers) {
    return workers->backlog;
}
