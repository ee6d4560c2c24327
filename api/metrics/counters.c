/* Each thread adds to a shard of its own, and a scrape sums the shards. Threads past the number of
 * shards share them, which costs time but loses no count. */
#include "api/metrics/counters.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "api/metrics/exposition.h"
#include "api/run/request.h"
#include "kernels/core/util.h"

typedef enum Phase {
    PHASE_RECEIVE,
    PHASE_DECODE,
    PHASE_QUEUE,
    PHASE_PREPARE,
    PHASE_UPLOAD,
    PHASE_COMPUTE,
    PHASE_DOWNLOAD,
    PHASE_TOTAL,
    PHASE_COUNT,
} Phase;

static const char *const PHASE_NAMES[] = {"receive", "decode",  "queue",    "prepare",
                                          "upload",  "compute", "download", "total"};
static const char *const PLAN_NAMES[] = {"cached", "built"};
static const char *const REPLAY_NAMES[] = {"none", "captured", "replayed", "updated"};
static const char *const REFUSAL_NAMES[REFUSAL_COUNT] = {
    [REFUSAL_KEY] = "key",
    [REFUSAL_ORIGIN] = "origin",
    [REFUSAL_HOST] = "host",
    [REFUSAL_HEAD_SIZE] = "head_size",
    [REFUSAL_BODY_SIZE] = "body_size",
    [REFUSAL_UPLOAD_MEMORY] = "upload_memory",
    [REFUSAL_CONNECTIONS] = "connections",
    [REFUSAL_QUEUE] = "queue",
    [REFUSAL_KEY_REQUESTS] = "key_requests",
    [REFUSAL_KEY_JOBS] = "key_jobs",
    [REFUSAL_KEY_UPLOADS] = "key_uploads",
    [REFUSAL_SLOW_HEAD] = "slow_head",
    [REFUSAL_SLOW_BODY] = "slow_body",
    [REFUSAL_SLOW_READER] = "slow_reader",
};

/* All that the server sends. Any other would count as the last. */
static const int CODES[] = {200, 202, 204, 304, 400, 401, 403, 404, 405, 408,
                            409, 413, 429, 431, 499, 503, 504, 507, 500};

static const int64_t PHASE_BOUNDS_NS[] = {
    10000,     25000,      50000,      100000,     250000,      500000,      1000000,
    2500000,   5000000,    10000000,   25000000,   50000000,    100000000,   250000000,
    500000000, 1000000000, 2500000000, 5000000000, 10000000000, 30000000000, 60000000000,
};
static const int64_t BATCH_BOUNDS[] = {1, 2, 4, 8, 16, 32, 64};

/* A histogram's upper bounds, and how many of its whole units make one of Prometheus's. */
typedef struct Scale {
    const int64_t *bounds;
    int count;
    double unit;
} Scale;

static const Scale PHASE_SCALE = {PHASE_BOUNDS_NS, COUNT_OF(PHASE_BOUNDS_NS), 1e9};
static const Scale BATCH_SCALE = {BATCH_BOUNDS, COUNT_OF(BATCH_BOUNDS), 1};

enum { SHARDS = 64, MOST_ROUTES = 64, CACHE_LINE_PAIR = 128 };

typedef _Atomic uint64_t Counter;

typedef struct Distribution {
    Counter sum;
    Counter buckets[COUNT_OF(PHASE_BOUNDS_NS) + 1]; /* not cumulative */
} Distribution;

typedef struct Shard {
    _Alignas(CACHE_LINE_PAIR) Counter received_bytes;
    Counter sent_bytes;
    Counter plans[COUNT_OF(PLAN_NAMES)];
    Counter replays[COUNT_OF(REPLAY_NAMES)];
    Counter refusals[REFUSAL_COUNT];
    Distribution batches;
    Distribution phases[PHASE_COUNT];
    Counter requests[MOST_ROUTES][COUNT_OF(CODES)];
} Shard;

static bool is_off;
static Shard shards[SHARDS];
static _Atomic(const char *) routes[MOST_ROUTES]; /* in order of first use */

void counters_switch_off(void) {
    is_off = true;
}

bool counters_are_on(void) {
    return !is_off;
}

static Shard *own_shard(void) {
    static atomic_uint threads;
    static _Thread_local Shard *own;
    if (!own)
        own = &shards[threads++ % SHARDS];
    return own;
}

static void add(Counter *counter, uint64_t amount) {
    atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

/* A negative value was not measured. */
static void observe(Distribution *distribution, const Scale *scale, int64_t value) {
    if (value < 0)
        return;
    int bucket = 0;
    while (bucket < scale->count && value > scale->bounds[bucket])
        bucket++;
    add(&distribution->buckets[bucket], 1);
    add(&distribution->sum, (uint64_t)value);
}

static int route_index(const char *route) {
    for (int i = 0; i < MOST_ROUTES - 1; i++) {
        const char *known = routes[i];
        if (!known && atomic_compare_exchange_strong(&routes[i], &known, route))
            return i;
        if (known == route || strcmp(known, route) == 0)
            return i;
    }
    routes[MOST_ROUTES - 1] = "more";
    return MOST_ROUTES - 1;
}

void count_request(const char *route, int http_status, size_t received_bytes, size_t sent_bytes) {
    if (is_off)
        return;
    int code = 0;
    while (code < COUNT_OF(CODES) - 1 && CODES[code] != http_status)
        code++;
    Shard *shard = own_shard();
    add(&shard->requests[route_index(route)][code], 1);
    add(&shard->received_bytes, received_bytes);
    add(&shard->sent_bytes, sent_bytes);
}

void count_run(const RunRequest *request) {
    const Report *report = &request->job->report;
    if (request->job->status == STATUS_BUSY)
        count_refusal(REFUSAL_QUEUE);
    if (is_off || request->job->status != STATUS_OK)
        return;
    const int64_t times[PHASE_COUNT] = {
        [PHASE_RECEIVE] = max_i64(0, request->received_ns - request->arrived_ns),
        [PHASE_DECODE] = request->decode_ns,
        [PHASE_QUEUE] = report->timing.queue,
        [PHASE_PREPARE] = report->timing.prepare,
        [PHASE_UPLOAD] = report->timing.upload,
        [PHASE_COMPUTE] = report->timing.compute,
        [PHASE_DOWNLOAD] = report->timing.download,
        [PHASE_TOTAL] = clock_ns() - request->arrived_ns,
    };
    Shard *shard = own_shard();
    for (int i = 0; i < PHASE_COUNT; i++)
        observe(&shard->phases[i], &PHASE_SCALE, times[i]);
    observe(&shard->batches, &BATCH_SCALE, report->batch_size);
    add(&shard->plans[report->plan_built], 1);
    add(&shard->replays[report->replay], 1);
}

void count_refusal(Refusal reason) {
    if (!is_off)
        add(&own_shard()->refusals[reason], 1);
}

/* `first` is a counter of the first shard. */
static uint64_t total(const Counter *first) {
    uint64_t sum = 0;
    for (size_t i = 0; i < SHARDS; i++)
        sum += *(const Counter *)((const char *)first + i * sizeof(Shard));
    return sum;
}

static void write_requests(Text *text) {
    exposition_describe(text, "tensorpost_requests_total", "Requests that have ended.");
    for (int route = 0; route < MOST_ROUTES && routes[route]; route++) {
        for (int code = 0; code < COUNT_OF(CODES); code++) {
            uint64_t count = total(&shards->requests[route][code]);
            if (count > 0)
                text_printf(text,
                            "tensorpost_requests_total{route=\"%s\",code=\"%d\"} %" PRIu64 "\n",
                            routes[route], CODES[code], count);
        }
    }
}

/* `label` is like `phase="queue"`, or empty. */
static void write_distribution(Text *text, const char *name, const char *label,
                               const Distribution *first, const Scale *scale) {
    uint64_t count = 0;
    for (int i = 0; i <= scale->count; i++) {
        count += total(&first->buckets[i]);
        char bound[32] = "+Inf";
        if (i < scale->count)
            snprintf(bound, sizeof bound, "%g", (double)scale->bounds[i] / scale->unit);
        text_printf(text, "%s_bucket{%s%sle=\"%s\"} %" PRIu64 "\n", name, label,
                    label[0] ? "," : "", bound, count);
    }
    const char *open = label[0] ? "{" : "";
    const char *close = label[0] ? "}" : "";
    text_printf(text, "%s_sum%s%s%s %.15g\n", name, open, label, close,
                (double)total(&first->sum) / scale->unit);
    text_printf(text, "%s_count%s%s%s %" PRIu64 "\n", name, open, label, close, count);
}

static void write_histograms(Text *text) {
    const char *name = "tensorpost_request_phase_seconds";
    exposition_describe_histogram(text, name, "The phases of runs that succeeded.");
    for (int i = 0; i < PHASE_COUNT; i++) {
        char label[32];
        snprintf(label, sizeof label, "phase=\"%s\"", PHASE_NAMES[i]);
        write_distribution(text, name, label, &shards->phases[i], &PHASE_SCALE);
    }
    name = "tensorpost_batch_size";
    exposition_describe_histogram(text, name, "For each run, the size of the batch it was in.");
    write_distribution(text, name, "", &shards->batches, &BATCH_SCALE);
}

static void write_labelled(Text *text) {
    static const struct {
        const char *name, *help, *label;
        const char *const *values;
        int count;
        const Counter *first;
    } families[] = {
        {"tensorpost_plan_lookups_total", "Runs that found their plan, or had to build it.",
         "result", PLAN_NAMES, COUNT_OF(PLAN_NAMES), shards[0].plans},
        {"tensorpost_cuda_graph_runs_total", "Runs by their use of a CUDA Graph.", "result",
         REPLAY_NAMES, COUNT_OF(REPLAY_NAMES), shards[0].replays},
        {"tensorpost_refusals_total", "Requests and connections that a guard turned away.",
         "reason", REFUSAL_NAMES, REFUSAL_COUNT, shards[0].refusals},
    };
    for (int i = 0; i < COUNT_OF(families); i++) {
        exposition_describe(text, families[i].name, families[i].help);
        for (int j = 0; j < families[i].count; j++)
            text_printf(text, "%s{%s=\"%s\"} %" PRIu64 "\n", families[i].name, families[i].label,
                        families[i].values[j], total(&families[i].first[j]));
    }
}

void counters_write(Text *text) {
    write_requests(text);
    write_histograms(text);
    write_labelled(text);
    exposition_write(text, "tensorpost_received_bytes_total", "The bodies of requests.",
                     (double)total(&shards->received_bytes));
    exposition_write(text, "tensorpost_sent_bytes_total", "The bodies of replies.",
                     (double)total(&shards->sent_bytes));
}
