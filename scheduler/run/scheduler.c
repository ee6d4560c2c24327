/* The scheduler hands each job to a device's Worker or to the Driver, and tidies up once a second.
 */
#include "scheduler/run/scheduler.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>

#include "kernels/core/device_health.h"
#include "kernels/core/util.h"
#include "scheduler/run/devices.h"
#include "scheduler/run/driver/driver.h"
#include "scheduler/run/placement.h"

/* Pooled device memory that goes unused this long is freed. */
#define IDLE_MEMORY_NS 30000000000LL

struct Scheduler {
    Store *store;
    int count;
    Worker *workers[DEVICES_MAX];
    atomic_int driven[DEVICES_MAX]; /* by device: the driver's jobs there */
    Driver *driver;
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

static int load_of(const Scheduler *scheduler, int index) {
    return atomic_load(&scheduler->workers[index]->requests) +
           atomic_load(&scheduler->driven[index]);
}

static void tend_device(Scheduler *scheduler, int index) {
    Worker *worker = scheduler->workers[index];
    worker_drop_unwanted(worker);
    worker_evict_plans(worker);
    buffer_pool_trim(worker->device->pool, IDLE_MEMORY_NS);
    buffer_pool_trim(worker->device->direct_pool, IDLE_MEMORY_NS);
    buffer_pool_stock(worker->device->direct_pool);
    /* A busy device's jobs meet its faults, and a check could have to wait behind them. */
    if (load_of(scheduler, index) == 0)
        device_check_health(worker->device);
}

static void *keep_house(void *argument) {
    Scheduler *scheduler = argument;
    while (!told_to_stop(scheduler)) {
        store_expire(scheduler->store);
        driver_drop_unwanted(scheduler->driver);
        for (int i = 0; i < scheduler->count; i++)
            tend_device(scheduler, i);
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
    scheduler->driver = driver_create(scheduler, settings);
    if (!scheduler->driver)
        return FAIL_NO_MEMORY(error);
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

void scheduler_interrupt(Scheduler *scheduler) {
    driver_interrupt(scheduler->driver);
    for (int i = 0; i < scheduler->count; i++)
        atomic_store(&scheduler->workers[i]->interrupted, true);
}

void scheduler_destroy(Scheduler *scheduler) {
    if (!scheduler)
        return;
    sem_post(&scheduler->stop);
    if (scheduler->has_keeper)
        pthread_join(scheduler->keeper, NULL);
    driver_destroy(scheduler->driver);
    for (int i = 0; i < scheduler->count; i++)
        worker_destroy(scheduler->workers[i]);
    sem_destroy(&scheduler->stop);
    free(scheduler);
}

/* The index of the job's device: the one that it names, else see placement.h. Notes it in
 * job->placement. */
static int place(const Scheduler *scheduler, Job *job) {
    if (scheduler->count == 1)
        return 0;
    int index = job->parameters.device;
    if (index == DEVICE_ANY) {
        int loads[DEVICES_MAX];
        for (int i = 0; i < scheduler->count; i++)
            loads[i] = load_of(scheduler, i);
        index = placement_choose(scheduler->workers, loads, scheduler->count, job);
    }
    job->placement = (Placement){1, {(uint8_t)index}};
    return index;
}

void scheduler_add_load(Scheduler *scheduler, int index, int jobs) {
    atomic_fetch_add(&scheduler->driven[index], jobs);
}

static Status check_device(const Scheduler *scheduler, Job *job, int device) {
    if (device >= DEVICE_ANY && device < scheduler->count)
        return STATUS_OK;
    return INVALID(&job->error, "parameters.devices", "there is no device %d; the last is %d",
                   device, scheduler->count - 1);
}

static Status check(const Scheduler *scheduler, Job *job) {
    TRY(job_prepare(job));
    for (int i = 0; i < job->parameters.device_count; i++)
        TRY(check_device(scheduler, job, job->parameters.devices[i]));
    return check_device(scheduler, job, job->parameters.device);
}

/* False means that the job has failed. */
static bool prepare(const Scheduler *scheduler, Job *job) {
    job_settle(job, check(scheduler, job));
    return job->status == STATUS_OK;
}

static Worker *worker_for(const Scheduler *scheduler, Job *job) {
    return scheduler->workers[place(scheduler, job)];
}

bool scheduler_run_now(Scheduler *scheduler, Job *job) {
    if (!prepare(scheduler, job))
        return true;
    return !job->state->segmented && worker_run_now(worker_for(scheduler, job), job);
}

void scheduler_submit(Scheduler *scheduler, Job *job) {
    if (!prepare(scheduler, job)) {
        job->done(job);
        return;
    }
    int index = place(scheduler, job);
    if (job->state->segmented)
        driver_submit(scheduler->driver, job);
    else
        worker_submit(scheduler->workers[index], job);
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

/* With several devices, a request's is not known until its body has been read. */
Buffer *scheduler_take_pinned(const Scheduler *scheduler, size_t bytes) {
    if (scheduler->count > 1 || bytes <= STAGING_HALF)
        return NULL;
    return buffer_pool_take_idle(scheduler->workers[0]->device->direct_pool, bytes);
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
    int queued = driver_count_queued(scheduler->driver, index);
    pthread_mutex_lock(&worker->lock);
    queued += atomic_load(&worker->in_flight) - worker->running;
    int in_flight = load_of(scheduler, index);
    /* A job may have moved on between the two locks. */
    DeviceStatistics statistics = {in_flight, (int)min_i64(queued, in_flight), worker->cache.count,
                                   worker->cache.bytes};
    pthread_mutex_unlock(&worker->lock);
    return statistics;
}
