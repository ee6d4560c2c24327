#include "api/jobs.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/random.h>

#include "api/metrics/counters.h"
#include "api/moment.h"

enum { MOST_KEPT = 1024 }; /* for each owner, unless it may have more unfinished */

#define QUICK_TEXT_BYTES (64 * KIB)

enum { ID_BYTES = 33, SECOND_NS = 1000000000, STOPPING_NS = 2 * SECOND_NS };

typedef enum State { QUEUED, RUNNING, SUCCEEDED, FAILED, CANCELLED } State;

static const char *const STATE_NAMES[] = {"queued", "running", "succeeded", "failed", "cancelled"};

/* Guarded by the table's lock. A finished one changes no more, `was_read` aside. */
typedef struct Record {
    TAILQ_ENTRY(Record) link;
    Jobs *jobs;
    atomic_int references;
    char id[ID_BYTES];
    Detached run; /* empty once it has finished */
    State state;
    double progress;
    Reply result;
    int64_t finished_at;
    atomic_bool was_read;
    char owner[];
} Record;

TAILQ_HEAD(RecordList, Record);

struct Jobs {
    int64_t ttl_ns;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int writers; /* threads that are writing a long result */
    bool closing;
    struct RecordList list; /* the oldest first */
};

Jobs *jobs_create(int ttl_s) {
    Jobs *jobs = malloc(sizeof *jobs);
    if (!jobs)
        return NULL;
    *jobs = (Jobs){(int64_t)(ttl_s > 0 ? ttl_s : JOBS_TTL_S) * SECOND_NS, PTHREAD_MUTEX_INITIALIZER,
                   PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&jobs->list);
    return jobs;
}

static void release(Record *record) {
    if (--record->references > 0)
        return;
    reply_destroy(&record->result);
    free(record);
}

static void forget(Record *record) {
    TAILQ_REMOVE(&record->jobs->list, record, link);
    release(record);
}

static void forget_finished(Jobs *jobs, int64_t before) {
    pthread_mutex_lock(&jobs->lock);
    for (Record *record = TAILQ_FIRST(&jobs->list), *next; record; record = next) {
        next = TAILQ_NEXT(record, link);
        if (!record->run.request && record->finished_at < before)
            forget(record);
    }
    pthread_mutex_unlock(&jobs->lock);
}

void jobs_expire(Jobs *jobs) {
    forget_finished(jobs, clock_ns() - jobs->ttl_ns);
}

void jobs_destroy(Jobs *jobs) {
    if (jobs)
        forget_finished(jobs, INT64_MAX);
    free(jobs);
}

void jobs_cancel_all(Jobs *jobs) {
    pthread_mutex_lock(&jobs->lock);
    jobs->closing = true;
    for (Record *record = TAILQ_FIRST(&jobs->list); record; record = TAILQ_NEXT(record, link))
        if (record->run.request)
            job_cancel(run_job(record->run.request));
    while (jobs->writers > 0)
        pthread_cond_wait(&jobs->changed, &jobs->lock);
    pthread_mutex_unlock(&jobs->lock);
}

/* Writes all but the result and the closing brace. Under the lock. */
static void write_head(Text *text, Record *record) {
    if (record->run.request) {
        const Job *job = run_job(record->run.request);
        record->state = atomic_load(&job->has_started) ? RUNNING : QUEUED;
        record->progress = atomic_load(&job->progress);
    }
    text_printf(text, "{\"id\":\"%s\",\"state\":\"%s\",\"progress\":%.4g", record->id,
                STATE_NAMES[record->state], record->progress);
    if (!record->run.request)
        text_printf(text, ",\"status\":%d", record->result.http_status);
}

static void set_status(Reply *reply, int http_status) {
    reply->http_status = http_status;
    reply->content_type = "application/json";
}

static void conclude(Record *record) {
    Jobs *jobs = record->jobs;
    Detached run = record->run;
    const Job *job = run_job(run.request);
    Reply result = {0};
    detached_encode(&run, &result);
    bool was_cancelled = job->status != STATUS_OK && atomic_load(&job->cancelled);
    pthread_mutex_lock(&jobs->lock);
    record->state = result.http_status == 200 ? SUCCEEDED : (was_cancelled ? CANCELLED : FAILED);
    record->progress = record->state == SUCCEEDED ? 1 : atomic_load(&job->progress);
    record->result = result;
    record->finished_at = clock_ns();
    record->run = (Detached){0};
    pthread_cond_broadcast(&jobs->changed);
    pthread_mutex_unlock(&jobs->lock);
    detached_destroy(&run);
}

static void *conclude_apart(void *context) {
    Record *record = context;
    Jobs *jobs = record->jobs;
    conclude(record);
    pthread_mutex_lock(&jobs->lock);
    jobs->writers--;
    pthread_cond_broadcast(&jobs->changed);
    pthread_mutex_unlock(&jobs->lock);
    return NULL;
}

/* The caller is one of the few threads that feed the device, so a long text is left to another. */
static void finish(Job *job) {
    Record *record = job->context;
    Jobs *jobs = record->jobs;
    bool is_long = run_reply_text_bytes(record->run.request) > QUICK_TEXT_BYTES;
    pthread_t writer;
    pthread_mutex_lock(&jobs->lock);
    bool is_apart =
        is_long && !jobs->closing && pthread_create(&writer, NULL, conclude_apart, record) == 0;
    jobs->writers += is_apart;
    pthread_mutex_unlock(&jobs->lock);
    if (is_apart)
        pthread_detach(writer);
    else
        conclude(record);
}

static size_t result_bytes(const Reply *result) {
    size_t bytes = result->text.capacity;
    for (int i = 0; i < result->tensor_count; i++)
        bytes += result->tensors[i].bytes;
    return bytes;
}

/* A NULL owner stands for all. */
static JobHoldings count_holdings(const Jobs *jobs, const char *owner) {
    JobHoldings held = {0};
    for (Record *record = TAILQ_FIRST(&jobs->list); record; record = TAILQ_NEXT(record, link)) {
        if (owner && strcmp(record->owner, owner) != 0)
            continue;
        held.unfinished += record->run.request != NULL;
        held.kept++;
        held.result_bytes += result_bytes(&record->result);
    }
    return held;
}

JobHoldings jobs_holdings(Jobs *jobs) {
    pthread_mutex_lock(&jobs->lock);
    JobHoldings held = count_holdings(jobs, NULL);
    pthread_mutex_unlock(&jobs->lock);
    return held;
}

static bool is_full(const JobHoldings *held, JobQuota quota) {
    return (size_t)held->kept >= max_size(MOST_KEPT, quota.unfinished) ||
           held->result_bytes > quota.result_bytes;
}

/* Under the lock. Only results that have been read make way. */
static Status make_room(Jobs *jobs, const char *owner, JobQuota quota, Error *error) {
    JobHoldings held = count_holdings(jobs, owner);
    if ((size_t)held.unfinished >= quota.unfinished)
        return REFUSE(REFUSAL_KEY_JOBS, error, STATUS_BUSY,
                      "this key has %d unfinished jobs already; wait for one, or DELETE it",
                      held.unfinished);
    for (Record *record = TAILQ_FIRST(&jobs->list), *next; record && is_full(&held, quota);
         record = next) {
        next = TAILQ_NEXT(record, link);
        if (!record->was_read || strcmp(record->owner, owner) != 0)
            continue;
        held.kept--;
        held.result_bytes -= result_bytes(&record->result);
        forget(record);
    }
    if (!is_full(&held, quota))
        return STATUS_OK;
    return REFUSE(
        REFUSAL_KEY_JOBS, error, STATUS_BUSY,
        "this key's %d jobs hold %zu bytes of results that nobody has read; GET or DELETE "
        "some of those at /v1/jobs",
        held.kept, held.result_bytes);
}

Status jobs_make_room(Jobs *jobs, const char *owner, JobQuota quota, Error *error) {
    pthread_mutex_lock(&jobs->lock);
    Status status = make_room(jobs, owner, quota, error);
    pthread_mutex_unlock(&jobs->lock);
    return status;
}

static Status create_record(Jobs *jobs, const char *owner, Record **record, Error *error) {
    uint64_t bits[2];
    if (getrandom(bits, sizeof bits, 0) != sizeof bits)
        return FAIL(error, STATUS_UNAVAILABLE, "the system gives no random bytes for a job's id");
    size_t owner_bytes = strlen(owner) + 1;
    Record *created = *record = calloc(1, sizeof *created + owner_bytes);
    if (!created)
        return FAIL_NO_MEMORY(error);
    created->jobs = jobs;
    created->references = 1;
    snprintf(created->id, sizeof created->id, "%016" PRIx64 "%016" PRIx64, bits[0], bits[1]);
    memcpy(created->owner, owner, owner_bytes);
    return STATUS_OK;
}

Status jobs_start(Jobs *jobs, Scheduler *scheduler, const Detached *run, JobQuota quota,
                  Reply *reply, Error *error) {
    Job *job = run_job(run->request);
    Record *record;
    TRY(create_record(jobs, job->owner, &record, error));
    record->run = *run;
    pthread_mutex_lock(&jobs->lock);
    Status status = make_room(jobs, job->owner, quota, error);
    if (status == STATUS_OK) {
        TAILQ_INSERT_TAIL(&jobs->list, record, link);
        write_head(&reply->text, record);
    }
    pthread_mutex_unlock(&jobs->lock);
    if (status != STATUS_OK) {
        release(record);
        return status;
    }
    text_add(&reply->text, "}\n");
    set_status(reply, 202);
    snprintf(reply->location, sizeof reply->location, "/v1/jobs/%s", record->id);
    job->done = finish;
    job->context = record;
    scheduler_submit(scheduler, job);
    return STATUS_OK;
}

/* On success it gives a reference, and leaves the lock held. */
static Status lock_record(Jobs *jobs, const char *owner, const char *id, Record **found,
                          Error *error) {
    jobs_expire(jobs);
    pthread_mutex_lock(&jobs->lock);
    for (Record *record = TAILQ_FIRST(&jobs->list); record; record = TAILQ_NEXT(record, link)) {
        if (strcmp(record->id, id) != 0 || strcmp(record->owner, owner) != 0)
            continue;
        record->references++;
        *found = record;
        return STATUS_OK;
    }
    pthread_mutex_unlock(&jobs->lock);
    return FAIL(error, STATUS_NOT_FOUND,
                "there is no job \"%.80s\"; one is kept for %" PRId64
                " s after it ends, and GET /v1/jobs lists them",
                id, jobs->ttl_ns / SECOND_NS);
}

/* The result's raw tensors follow the job's JSON as they would have followed its own. */
static Status write_result(Reply *reply, const Reply *result, Error *error) {
    const char *text = text_string(&result->text);
    TRY(reply_reserve_text(reply, result->text.length + KIB, error));
    text_add(&reply->text, ",\"result\":");
    text_append(&reply->text, text, strcspn(text, "\n"));
    for (int i = 0; i < result->tensor_count; i++)
        TRY(reply_add_tensor(reply, &result->tensors[i], error));
    reply->names_text_size = result->names_text_size;
    reply->content_type = result->content_type;
    return STATUS_OK;
}

Status jobs_show(Jobs *jobs, const char *owner, const char *id, Reply *reply, Error *error) {
    Record *record;
    TRY(lock_record(jobs, owner, id, &record, error));
    write_head(&reply->text, record);
    bool has_result = !record->run.request;
    pthread_mutex_unlock(&jobs->lock);
    set_status(reply, 200);
    Status status = has_result ? write_result(reply, &record->result, error) : STATUS_OK;
    if (has_result && status == STATUS_OK)
        record->was_read = true;
    release(record);
    text_add(&reply->text, reply->names_text_size ? "}" : "}\n");
    return status;
}

void jobs_list(Jobs *jobs, const char *owner, Reply *reply) {
    jobs_expire(jobs);
    text_add(&reply->text, "{\"jobs\":[");
    const char *separator = "";
    pthread_mutex_lock(&jobs->lock);
    for (Record *record = TAILQ_FIRST(&jobs->list); record; record = TAILQ_NEXT(record, link)) {
        if (strcmp(record->owner, owner) != 0)
            continue;
        text_add(&reply->text, separator);
        write_head(&reply->text, record);
        text_add(&reply->text, "}");
        separator = ",";
    }
    pthread_mutex_unlock(&jobs->lock);
    text_add(&reply->text, "]}\n");
    set_status(reply, 200);
}

static void stop(Jobs *jobs, const Record *record) {
    job_cancel(run_job(record->run.request));
    struct timespec until = moment_after(STOPPING_NS);
    while (record->run.request &&
           pthread_cond_clockwait(&jobs->changed, &jobs->lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
}

Status jobs_delete(Jobs *jobs, const char *owner, const char *id, Reply *reply, Error *error) {
    Record *record;
    TRY(lock_record(jobs, owner, id, &record, error));
    if (record->run.request) {
        stop(jobs, record);
        record->was_read = record->state == CANCELLED;
    } else { /* the list's reference goes, and this call's is left */
        TAILQ_REMOVE(&jobs->list, record, link);
        record->references--;
    }
    write_head(&reply->text, record);
    pthread_mutex_unlock(&jobs->lock);
    release(record);
    text_add(&reply->text, "}\n");
    set_status(reply, 200);
    return STATUS_OK;
}
