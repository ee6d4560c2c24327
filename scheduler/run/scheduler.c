/* The scheduler hands each job to a device's Worker, and tidies up once a second. */
#include "scheduler/run/scheduler.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>

#include "scheduler/run/devices.h"
#include "scheduler/run/worker.h"

/* Pooled device memory that goes unused this long is freed. */
#define IDLE_MEMORY_NS 30000000000LL

struct Scheduler {
    Store *store;
    int count;
    Worker *workers[DEVICES_MAX];
    bool has_keeper;
    pthread_t keeper;
    sem_t stop;
};

static bool told_to_stop(Scheduler *scheduler) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec++;
    return sem_timedwait(&scheduler->stop, &until) == 0;
}

static void *keep_house(void *argument) {
    Scheduler *scheduler = argument;
    while (!told_to_stop(scheduler)) {
        store_expire(scheduler->store);
        for (int i = 0; i < scheduler->count; i++) {
            worker_drop_unwanted(scheduler->workers[i]);
            worker_evict_plans(scheduler->workers[i]);
            buffer_pool_trim(scheduler->workers[i]->device->pool, IDLE_MEMORY_NS);
        }
    }
    return NULL;
}

static Status start(Scheduler *scheduler, const SchedulerSettings *settings, Error *error) {
    if (settings->device_count < 1 || settings->device_count > DEVICES_MAX)
        return FAIL(error, STATUS_INVALID_ARGUMENT, "a server needs 1 to %d devices", DEVICES_MAX);
    for (int i = 0; i < settings->device_count; i++) {
        TRY(worker_create(settings->devices[i], settings, &scheduler->workers[i], error));
        scheduler->count++;
    }
    if (pthread_create(&scheduler->keeper, NULL, keep_house, scheduler) != 0)
        return FAIL(error, STATUS_UNAVAILABLE, "cannot start a thread; raise the process limit");
    scheduler->has_keeper = true;
    return STATUS_OK;
}

Status scheduler_create(const SchedulerSettings *settings, Scheduler **scheduler, Error *error) {
    Scheduler *created = calloc(1, sizeof *created);
    if (!created)
        return FAIL_NO_MEMORY(error);
    created->store = settings->store;
    sem_init(&created->stop, 0, 0);
    Status status = start(created, settings, error);
    if (status == STATUS_OK)
        *scheduler = created;
    else
        scheduler_destroy(created);
    return status;
}

void scheduler_destroy(Scheduler *scheduler) {
    if (!scheduler)
        return;
    sem_post(&scheduler->stop);
    if (scheduler->has_keeper)
        pthread_join(scheduler->keeper, NULL);
    for (int i = 0; i < scheduler->count; i++)
        worker_destroy(scheduler->workers[i]);
    sem_destroy(&scheduler->stop);
    free(scheduler);
}

static Worker *least_loaded(const Scheduler *scheduler) {
    Worker *best = scheduler->workers[0];
    for (int i = 1; i < scheduler->count; i++)
        if (atomic_load(&scheduler->workers[i]->in_flight) < atomic_load(&best->in_flight))
            best = scheduler->workers[i];
    return best;
}

/* Prepares the job and picks its device. NULL means that the job has failed. */
static Worker *route(const Scheduler *scheduler, Job *job) {
    int device = job->parameters.device;
    Status status = job_prepare(job);
    if (status == STATUS_OK && (device < DEVICE_ANY || device >= scheduler->count))
        status = INVALID(&job->error, "parameters.devices", "there is no device %d; the last is %d",
                         device, scheduler->count - 1);
    job_settle(job, status);
    if (status != STATUS_OK)
        return NULL;
    return device == DEVICE_ANY ? least_loaded(scheduler) : scheduler->workers[device];
}

bool scheduler_run_now(Scheduler *scheduler, Job *job) {
    Worker *worker = route(scheduler, job);
    return !worker || worker_run_now(worker, job);
}

void scheduler_submit(Scheduler *scheduler, Job *job) {
    Worker *worker = route(scheduler, job);
    if (worker)
        worker_submit(worker, job);
    else
        job->done(job);
}

static void wake_caller(Job *job) {
    sem_post(job->context);
}

Status scheduler_run(Scheduler *scheduler, Job *job) {
    sem_t done;
    sem_init(&done, 0, 0);
    job->done = wake_caller;
    job->context = &done;
    scheduler_submit(scheduler, job);
    while (sem_wait(&done) != 0 && errno == EINTR)
        continue;
    job->context = NULL;
    sem_destroy(&done);
    return job->status;
}

bool scheduler_ready(const Scheduler *scheduler) {
    for (int i = 0; i < scheduler->count; i++)
        if (atomic_load(&scheduler->workers[i]->device->broken))
            return false;
    return true;
}

int scheduler_device_count(const Scheduler *scheduler) {
    return scheduler->count;
}

Device *scheduler_device(const Scheduler *scheduler, int index) {
    return scheduler->workers[index]->device;
}

DeviceStatistics scheduler_statistics(Scheduler *scheduler, int index) {
    Worker *worker = scheduler->workers[index];
    pthread_mutex_lock(&worker->lock);
    DeviceStatistics statistics = {atomic_load(&worker->in_flight), worker->cache.count,
                                   worker->cache.bytes};
    pthread_mutex_unlock(&worker->lock);
    return statistics;
}
