/* tensorpost bench: keeps a number of requests in flight, and times each at the client. Nothing is
 * retried, so that overload shows as failures. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "client/cli/command.h"
#include "client/cli/json.h"
#include "client/cli/progress.h"
#include "client/cli/run/target.h"
#include "client/cli/session.h"
#include "client/cli/terminal.h"
#include "kernels/core/util.h"

enum { MOST_IN_FLIGHT = 4096, SPARE_FILES = 64, POLL_MS = 100, SAMPLE_FLOATS = 1024 };

typedef struct Load {
    tp_request *request;
    int concurrency;
    double seconds;   /* no request starts after this; */
    int64_t requests; /* or, if this is not 0, after so many */
    const char *phase;
} Load;

typedef struct Tally {
    Text latencies; /* doubles, in microseconds, of the requests that succeeded */
    int64_t sent, succeeded, failed;
    int64_t reports, batch_sum, batch_most;
    double server_us, compute_us; /* sums over the reports */
    double seconds, client_seconds;
    const char *first_error;
} Tally;

static double processor_seconds(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

static void submit(const Load *load, Tally *tally, int64_t *started_ns) {
    *started_ns = clock_ns();
    session_check(tp_submit(session(), load->request, started_ns, NULL));
    tally->sent++;
}

static void collect(tp_call *call, Tally *tally) {
    const int64_t *started_ns = tp_call_context(call);
    tp_result *result;
    if (tp_wait(call, &result) != TP_OK) {
        if (tally->failed++ == 0)
            tally->first_error = printed("%s", tp_last_error(session())->message);
        return;
    }
    double latency = (double)(clock_ns() - *started_ns) / 1e3;
    text_append(&tally->latencies, &latency, sizeof latency);
    tally->succeeded++;
    const tp_report *report = tp_result_report(result);
    if (report) {
        tally->reports++;
        tally->batch_sum += report->batch_size;
        tally->batch_most = max_i64(tally->batch_most, report->batch_size);
        tally->server_us += report->total_us;
        tally->compute_us += fmax(report->compute_us, 0);
    }
    tp_result_destroy(result);
}

static double share_done(const Load *load, const Tally *tally) {
    if (load->requests > 0)
        return (double)tally->sent / (double)load->requests;
    return load->seconds > 0 ? tally->seconds / load->seconds : 1;
}

static Tally apply(const Load *load) {
    Tally tally = {0};
    int64_t *started_ns = allocate((size_t)load->concurrency, sizeof *started_ns);
    int64_t start = clock_ns();
    double used = processor_seconds();
    for (int i = 0; i < load->concurrency && (load->requests == 0 || i < load->requests); i++)
        submit(load, &tally, &started_ns[i]);
    while (tally.succeeded + tally.failed < tally.sent) {
        tp_call *call;
        tp_status status = tp_wait_any(session(), POLL_MS, &call);
        process_heed_interrupt();
        tally.seconds = (double)(clock_ns() - start) / 1e9;
        progress_draw(load->phase, share_done(load, &tally), "");
        if (status == TP_ERROR_TIMEOUT)
            continue;
        session_check(status);
        int64_t *slot = tp_call_context(call);
        collect(call, &tally);
        if (share_done(load, &tally) < 1)
            submit(load, &tally, slot);
    }
    tally.client_seconds = processor_seconds() - used;
    own_text(&tally.latencies);
    return tally;
}

static int by_size(const void *a, const void *b) {
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

/* Percentiles by nearest rank: the least time that so many of the requests kept within. */
static json_t *latencies_of(const Tally *tally) {
    static const struct {
        const char *name;
        int percent;
    } ranks[] = {{"p50", 50}, {"p90", 90}, {"p99", 99}, {"max", 100}};
    json_t *latencies = json_object();
    double *sorted = (double *)tally->latencies.data;
    if (!sorted)
        return latencies;
    qsort(sorted, (size_t)tally->succeeded, sizeof *sorted, by_size);
    for (int i = 0; i < COUNT_OF(ranks); i++)
        json_object_set_new(
            latencies, ranks[i].name,
            json_real(sorted[divide_up(tally->succeeded * ranks[i].percent, 100) - 1]));
    return latencies;
}

static json_t *figures_of(const Load *load, const Tally *tally) {
    json_t *figures = json_pack(
        "{si sI sI sf sf so sf}", "concurrency", load->concurrency, "succeeded",
        (json_int_t)tally->succeeded, "failed", (json_int_t)tally->failed, "seconds",
        tally->seconds, "per_second", (double)tally->succeeded / tally->seconds, "latency_us",
        latencies_of(tally), "client_busy", tally->client_seconds / tally->seconds);
    double reports = (double)tally->reports;
    if (reports > 0)
        json_object_update(figures, own_json(json_pack("{s{sf sI} sf sf}", "batch_size", "mean",
                                                       (double)tally->batch_sum / reports, "max",
                                                       (json_int_t)tally->batch_most, "server_us",
                                                       tally->server_us / reports, "compute_us",
                                                       tally->compute_us / reports)));
    if (tally->first_error)
        json_object_set_new(figures, "first_error", json_of_text(tally->first_error));
    return figures;
}

static void add_time(Grid *grid, const json_t *figures, const char *key) {
    grid_add(grid, "%s",
             json_object_get(figures, key) ? phrase_of_time(json_number_at(figures, key)).text
                                           : "-");
}

static void print_figures(const json_t *runs) {
    Grid grid = {.columns = 9, .flush_right = ~0U, .has_heading = true};
    GRID_ROW(&grid, "IN FLIGHT", "REQUESTS/S", "P50", "P90", "P99", "MAX", "SERVER", "BATCH",
             "FAILED");
    const json_t *run;
    size_t index;
    json_array_foreach (runs, index, run) {
        double rate = json_number_at(run, "per_second");
        grid_add(&grid, "%.0f", json_number_at(run, "concurrency"));
        grid_add(&grid, "%.*f", rate < 100 ? 1 : 0, rate);
        const char *ranks[] = {"p50", "p90", "p99", "max"};
        for (int i = 0; i < COUNT_OF(ranks); i++)
            add_time(&grid, json_object_get(run, "latency_us"), ranks[i]);
        add_time(&grid, run, "server_us");
        const json_t *batch = json_object_get(run, "batch_size");
        grid_add(&grid, "%s", batch ? printed("%.1f", json_number_at(batch, "mean")) : "-");
        grid_add(&grid, "%.0f", json_number_at(run, "failed"));
    }
    grid_print(&grid);
    json_array_foreach (runs, index, run) {
        double concurrency = json_number_at(run, "concurrency");
        if (json_object_get(run, "first_error"))
            note("At %.0f in flight, the first failure was: %s", concurrency,
                 json_text_at(run, "first_error"));
        if (json_number_at(run, "client_busy") > 0.9)
            note("At %.0f in flight, this command kept its core busy; the server may take more.",
                 concurrency);
    }
}

static json_t *read_concurrencies(void) {
    const char *list = option_text(OPTION_CONCURRENCY, "1,8,64");
    json_t *levels = own_json(json_array());
    for (const char *next = list;; next++) {
        char *end;
        long level = strtol(next, &end, 10);
        if (level < 1 || level > MOST_IN_FLIGHT || (*end && *end != ','))
            quit(EXIT_USAGE,
                 "--concurrency is a list of numbers from 1 to %d, like 1,8,64, not \"%s\"",
                 MOST_IN_FLIGHT, list);
        json_array_append_new(levels, json_integer(level));
        next = end;
        if (!*next)
            return levels;
    }
}

/* Each request in flight has a connection, and the usual limit is 1,024 files. */
static void allow_connections(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= MOST_IN_FLIGHT + SPARE_FILES)
        return;
    limit.rlim_cur = min_size(limit.rlim_max, MOST_IN_FLIGHT + SPARE_FILES);
    setrlimit(RLIMIT_NOFILE, &limit);
}

static Target prepare_target(Words arguments) {
    static const float zeros[SAMPLE_FLOATS];
    Target target = target_find(arguments.count > 0 ? arguments.items[0] : "Relu");
    if (arguments.count > 0) {
        target_bind(&target, (Words){arguments.count - 1, arguments.items + 1});
        return target;
    }
    target.name = "Relu on 4 KiB";
    tp_input(target.request, "x", TP_FP32, TP_SHAPE(1, SAMPLE_FLOATS), zeros, sizeof zeros);
    target_configure(&target);
    return target;
}

ExitCode command_bench(Words arguments) {
    const json_t *levels = read_concurrencies();
    double seconds = option_seconds(OPTION_DURATION, 3),
           warmup = option_seconds(OPTION_WARMUP, 0.5);
    int64_t requests = option_integer(OPTION_REQUESTS, 1, 0);
    Target target = prepare_target(arguments);
    tp_result *first;
    const tp_report *report =
        tp_result_report(session_take(tp_run(session(), target.request, &first), &first));
    allow_connections();
    tp_client_set_retries(session(), 0, 0, 0);
    tp_client_set_progress(session(), NULL, NULL);
    json_t *runs = own_json(json_array());
    bool has_failures = false;
    for (size_t i = 0; i < json_array_size(levels); i++) {
        int level = (int)json_integer_value(json_array_get(levels, i));
        apply(
            &(Load){target.request, level, warmup, 0, printed("%d in flight, warming up", level)});
        Load load = {target.request, level, seconds, requests, printed("%d in flight", level)};
        Tally tally = apply(&load);
        json_array_append_new(runs, figures_of(&load, &tally));
        has_failures |= tally.failed > 0;
    }
    const char *device = report ? report->device : "the server";
    if (!json_answer(own_json(json_pack("{so so sO}", "target", json_of_text(target.name), "device",
                                        json_of_text(device), "runs", runs)))) {
        SAY("%s, on %s\n", target.name, device);
        print_figures(runs);
    }
    return has_failures ? EXIT_REFUSED : EXIT_OK;
}
