#include "kernels/core/parallel.h"

#include <pthread.h>
#include <stdatomic.h>

#include "kernels/core/util.h"

enum { MOST_WORKERS = 256 };

/* glibc keeps 40 MiB of ended threads' stacks. Of the usual 8 MiB that is four, and each further
 * thread would map, fault in and unmap a stack on every call. */
#define STACK_BYTES (2 * MIB)

typedef struct Crew {
    ParallelWork *work;
    void *context;
    int64_t count;
    _Atomic int64_t next_item;
    atomic_int next_worker;
    _Atomic Status status;
} Crew;

static void *run_worker(void *argument) {
    Crew *crew = argument;
    int worker = atomic_fetch_add(&crew->next_worker, 1);
    while (atomic_load(&crew->status) == STATUS_OK) {
        int64_t item = atomic_fetch_add(&crew->next_item, 1);
        if (item >= crew->count)
            break;
        Status so_far = STATUS_OK;
        Status status = crew->work(crew->context, worker, item);
        atomic_compare_exchange_strong(&crew->status, &so_far, status);
    }
    return NULL;
}

/* Returns how many it started. */
static int start_threads(Crew *crew, pthread_t *threads, int64_t wanted) {
    pthread_attr_t attributes;
    if (wanted <= 0 || pthread_attr_init(&attributes) != 0)
        return 0;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int started = 0;
    while (started < wanted &&
           pthread_create(&threads[started], &attributes, run_worker, crew) == 0)
        started++;
    pthread_attr_destroy(&attributes);
    return started;
}

Status parallel_for(int workers, int64_t count, ParallelWork *work, void *context) {
    Crew crew = {work, context, count};
    pthread_t threads[MOST_WORKERS];
    int64_t others = min_i64(min_i64(workers, MOST_WORKERS), count) - 1;
    /* The share of a thread that cannot be had falls to the rest. */
    int started = start_threads(&crew, threads, others);
    run_worker(&crew);
    while (started > 0)
        pthread_join(threads[--started], NULL);
    return atomic_load(&crew.status);
}
