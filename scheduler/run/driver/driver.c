#include "scheduler/run/driver/driver.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "kernels/core/util.h"
#include "scheduler/run/batcher.h"
#include "scheduler/run/driver/run.h"
#include "scheduler/run/split/split.h"

/* A thread mostly waits for a segment, and only the jobs that have a thread can share a batch. */
enum { MOST_BRIEF_JOBS = 32 };

/* A job that has run this long no longer counts among those, so that it keeps nobody waiting. */
enum { LONG_JOB_NS = 50000000, MOST_LONG_JOBS = 256 };

/* Host ops can fill every core, and the threads that feed the device must not wait behind them. */
enum { NICENESS = 10 };

struct Driver {
    Scheduler *scheduler;
    Store *store;
    int queue_limit;
    atomic_bool interrupted;
    StreamPool streams;
    Recents decodings, partitions;
    Collective *collective;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct JobList queue;
    int queued[DEVICES_MAX]; /* by device */
    int in_flight;
    int long_jobs;
    bool stopping;
    int thread_count;
    pthread_t threads[MOST_BRIEF_JOBS + MOST_LONG_JOBS];
};

static void *serve(void *argument);

static int device_of(const Job *job) {
    return job->placement.devices[0];
}

/* Under the lock. */
static void count_out(Driver *driver, const Job *job) {
    driver->in_flight--;
    scheduler_add_load(driver->scheduler, device_of(job), -1);
}

/* Under the lock. */
static void start_thread_if_needed(Driver *driver) {
    int count = driver->thread_count;
    if (!driver->stopping && driver->in_flight > count &&
        count < MOST_BRIEF_JOBS + driver->long_jobs &&
        pthread_create(&driver->threads[count], NULL, serve, driver) == 0)
        pthread_setname_np(driver->threads[driver->thread_count++], "driver");
}

static Status become_long(Run *run) {
    Driver *driver = run->driver;
    pthread_mutex_lock(&driver->lock);
    run->is_long = driver->long_jobs < MOST_LONG_JOBS;
    driver->long_jobs += run->is_long;
    start_thread_if_needed(driver);
    pthread_mutex_unlock(&driver->lock);
    if (run->is_long)
        return STATUS_OK;
    return FAIL(&run->job->error, STATUS_BUSY,
                "%d long loops and fits are running already; try again when one has ended",
                MOST_LONG_JOBS);
}

Status run_check_wanted(void *context, Error *error) {
    const Run *run = context;
    if (atomic_load(&run->driver->interrupted))
        return FAIL(error, STATUS_UNAVAILABLE, "the server is stopping");
    Status status = job_check_wanted(run->job);
    if (status != STATUS_OK)
        *error = run->job->error;
    return status;
}

Status run_checkpoint(Run *run, double progress) {
    job_note_progress(run->job, run->progress.done + run->progress.share * progress);
    TRY(run_check_wanted(run, &run->job->error));
    return run->is_long || clock_ns() - run->started_at < LONG_JOB_NS ? STATUS_OK
                                                                      : become_long(run);
}

Status run_check_device(const Device *device, Error *error) {
    if (!atomic_load(&device->broken))
        return STATUS_OK;
    return FAIL(error, STATUS_UNAVAILABLE, "%s is lost until the server restarts; then try again",
                device->name);
}

Status run_allocate(Run *run, size_t bytes, Buffer **buffer) {
    return store_allocate(run->store, run_device(run), bytes, buffer, &run->job->error);
}

static Datum datum_of_input(const Job *job, int index) {
    const JobInput *input = &job->inputs[index];
    if (!input->stored)
        return (Datum){input->tensor};
    const StoredInfo *info = stored_info(input->stored);
    return (Datum){{info->dtype, info->shape, .bytes = info->bytes}, input->stored};
}

/* Into memory that the result owns, on the host unless it is to be stored from the device. */
static Status take_result(const Datum *datum, JobOutput *output, Error *error) {
    if (output->store && datum->on_device) {
        output->tensor = tensor_retain(&datum->tensor);
        return STATUS_OK;
    }
    if (datum->tensor.dtype == DTYPE_NONE) /* a loop did not retain it */
        return STATUS_OK;
    if (!datum->stored && !datum->spread && !datum->tensor.buffer)
        return tensor_copy(&datum->tensor, &output->tensor, error);
    return datum_read(datum, &output->tensor, error);
}

static Status hand_over(Run *run, Datum *results, StoreItem *items) {
    Job *job = run->job;
    int count = 0;
    for (int i = 0; i < job->graph->output_count; i++) {
        JobOutput *output = &job->outputs[i];
        datum_take_first_replica(&results[i]);
        TRY(take_result(&results[i], output, &job->error));
        Device *device = results[i].on_device ? run_device(run) : NULL;
        if (output->store)
            items[count++] =
                (StoreItem){output->store, output->tensor, device, output->persist, output->ttl_s};
    }
    TRY(job_check_wanted(job));
    return count > 0 ? store_commit(run->store, job->owner, items, count, &job->error) : STATUS_OK;
}

static Status run_graph(Run *run, Region *region) {
    Job *job = run->job;
    const Graph *graph = job->graph;
    Datum *inputs = REGION_NEW(region, Datum, graph->input_count);
    Datum *results = REGION_NEW(region, Datum, graph->output_count);
    bool *keep = REGION_NEW(region, bool, graph->output_count);
    StoreItem *items = REGION_NEW(region, StoreItem, graph->output_count);
    if (!inputs || !results || !keep || !items)
        return FAIL_NO_MEMORY(&job->error);
    TRY(job_check_wanted(job));
    for (int i = 0; i < graph->input_count; i++) {
        inputs[i] = datum_of_input(job, i);
        if (!job->repeat)
            split_mark_input(run, i, &inputs[i]);
    }
    for (int i = 0; i < graph->output_count; i++)
        keep[i] = job->outputs[i].store != NULL;
    Status status = job->repeat ? repeat_run(run, inputs, results, region)
                                : frame_run(run, graph, inputs, keep, results);
    if (status == STATUS_OK)
        status = hand_over(run, results, items);
    datum_release_all(results, graph->output_count);
    return status;
}

static Status run_placed(Run *run) {
    Split split = {0};
    Region region = {0};
    Status status = run->job->parameters.device_count > 1 ? split_begin(run, &split) : STATUS_OK;
    if (status == STATUS_OK)
        status = run_graph(run, &region);
    split_end(run);
    region_destroy(&region);
    return status;
}

/* Returns whether the job was long. */
static bool drive(Driver *driver, Job *job) {
    Run run = {job, driver->scheduler, driver->store, driver};
    run.device = device_of(job);
    atomic_store(&job->has_started, true);
    run.progress.share = 1;
    run.started_at = clock_ns();
    run.streams = &driver->streams;
    run.decodings = &driver->decodings;
    run.partitions = &driver->partitions;
    run.collective = driver->collective;
    run.account = (Account){&job->state->account, job->parameters.report};
    run.account.report = (Report){.device = "cpu", .batch_size = 1};
    run.account.report.timing.queue = clock_ns() - job->state->waiting_since;
    Status status = run_placed(&run);
    for (int i = 0; i < job->graph->output_count; i++) {
        Tensor *tensor = &job->outputs[i].tensor;
        Tensor type = {tensor->dtype, tensor->shape};
        if (status != STATUS_OK || job->outputs[i].store)
            tensor_release(tensor);
        if (status == STATUS_OK && job->outputs[i].store)
            *tensor = type;
    }
    job->report = run.account.report;
    job_settle(job, status);
    return run.is_long;
}

static void *serve(void *argument) {
    Driver *driver = argument;
    /* Linux applies this to the one thread. The base is the main thread, because this one may
     * have been started by another driver thread. Failing leaves it as it was, which works. */
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, (id_t)getpid()) + NICENESS);
    pthread_mutex_lock(&driver->lock);
    while (!driver->stopping || !TAILQ_EMPTY(&driver->queue)) {
        JobState *state = TAILQ_FIRST(&driver->queue);
        if (!state) {
            pthread_cond_wait(&driver->changed, &driver->lock);
            continue;
        }
        TAILQ_REMOVE(&driver->queue, state, link);
        Job *job = state->job;
        driver->queued[device_of(job)]--;
        pthread_mutex_unlock(&driver->lock);
        bool was_long = drive(driver, job);

        pthread_mutex_lock(&driver->lock);
        count_out(driver, job);
        driver->long_jobs -= was_long;
        pthread_mutex_unlock(&driver->lock);
        job->done(job);
        pthread_mutex_lock(&driver->lock);
    }
    pthread_mutex_unlock(&driver->lock);
    return NULL;
}

Driver *driver_create(Scheduler *scheduler, const SchedulerSettings *settings) {
    Driver *driver = calloc(1, sizeof *driver);
    Collective *collective = driver ? collective_create() : NULL;
    if (!collective) {
        free(driver);
        return NULL;
    }
    driver->collective = collective;
    driver->scheduler = scheduler;
    driver->store = settings->store;
    driver->queue_limit = settings->queue_limit > 0 ? settings->queue_limit : SCHEDULER_QUEUE_LIMIT;
    pthread_mutex_init(&driver->lock, NULL);
    pthread_cond_init(&driver->changed, NULL);
    TAILQ_INIT(&driver->queue);
    stream_pool_init(&driver->streams);
    recents_init(&driver->decodings);
    recents_init(&driver->partitions);
    return driver;
}

void driver_destroy(Driver *driver) {
    if (!driver)
        return;
    driver_interrupt(driver);
    pthread_mutex_lock(&driver->lock);
    driver->stopping = true;
    pthread_cond_broadcast(&driver->changed);
    pthread_mutex_unlock(&driver->lock);
    for (int i = 0; i < driver->thread_count; i++)
        pthread_join(driver->threads[i], NULL);
    stream_pool_destroy(&driver->streams);
    recents_destroy(&driver->decodings);
    recents_destroy(&driver->partitions);
    collective_destroy(driver->collective);
    free(driver);
}

static Status admit(Driver *driver, Job *job) {
    if (driver->in_flight >= driver->queue_limit)
        return FAIL(&job->error, STATUS_BUSY,
                    "%d requests with loops, fits, host ops or control flow are in flight; try "
                    "again shortly",
                    driver->queue_limit);
    driver->in_flight++;
    start_thread_if_needed(driver);
    if (driver->thread_count == 0) {
        driver->in_flight--;
        return FAIL(&job->error, STATUS_UNAVAILABLE,
                    "cannot start a thread; raise the process limit");
    }
    scheduler_add_load(driver->scheduler, device_of(job), 1);
    driver->queued[device_of(job)]++;
    batcher_enqueue(&driver->queue, job->state);
    pthread_cond_signal(&driver->changed);
    return STATUS_OK;
}

void driver_submit(Driver *driver, Job *job) {
    pthread_mutex_lock(&driver->lock);
    Status status = admit(driver, job);
    pthread_mutex_unlock(&driver->lock);
    if (status == STATUS_OK)
        return;
    job_settle(job, status);
    job->done(job);
}

int driver_count_queued(Driver *driver, int device) {
    pthread_mutex_lock(&driver->lock);
    int queued = driver->queued[device];
    pthread_mutex_unlock(&driver->lock);
    return queued;
}

void driver_drop_unwanted(Driver *driver) {
    struct JobList dropped = TAILQ_HEAD_INITIALIZER(dropped);
    pthread_mutex_lock(&driver->lock);
    batcher_take_unwanted(&driver->queue, NULL, &dropped);
    for (JobState *state = TAILQ_FIRST(&dropped); state; state = TAILQ_NEXT(state, link)) {
        driver->queued[device_of(state->job)]--;
        count_out(driver, state->job);
    }
    pthread_mutex_unlock(&driver->lock);
    batcher_finish(&dropped);
}

void driver_interrupt(Driver *driver) {
    atomic_store(&driver->interrupted, true);
}
