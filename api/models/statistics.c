/* Totals over a model's runs. */
#include "api/models/statistics.h"

#include <inttypes.h>

#include "kernels/core/util.h"

enum { WHOLE_BATCH = 720720 }; /* most batch sizes divide it */

void statistics_add(Statistics *statistics, const Job *job, int64_t total_ns) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    statistics->last_ms = now.tv_sec * 1000 + now.tv_nsec / 1000000;
    if (job->status != STATUS_OK) {
        statistics->failures++;
        statistics->failure_ns += total_ns;
        return;
    }
    const Timing *timing = &job->report.timing;
    statistics->successes++;
    statistics->batch_shares += WHOLE_BATCH / max_i64(1, job->report.batch_size);
    statistics->success_ns += total_ns;
    statistics->queue_ns += max_i64(0, timing->queue);
    statistics->input_ns += max_i64(0, timing->upload);
    statistics->compute_ns += max_i64(0, timing->compute);
    statistics->output_ns += max_i64(0, timing->download);
}

void statistics_write(Text *text, const Statistics *statistics) {
    int64_t successes = statistics->successes;
    const struct {
        const char *name;
        int64_t count, ns;
    } totals[] = {
        {"success", successes, statistics->success_ns},
        {"fail", statistics->failures, statistics->failure_ns},
        {"queue", successes, statistics->queue_ns},
        {"compute_input", successes, statistics->input_ns},
        {"compute_infer", successes, statistics->compute_ns},
        {"compute_output", successes, statistics->output_ns},
        {"cache_hit"},
        {"cache_miss"},
    };
    text_printf(text,
                "\"last_inference\":%" PRId64 ",\"inference_count\":%" PRId64
                ",\"execution_count\":%" PRId64 ",\"inference_stats\":{",
                (int64_t)statistics->last_ms, successes,
                (statistics->batch_shares + WHOLE_BATCH / 2) / WHOLE_BATCH);
    for (int i = 0; i < COUNT_OF(totals); i++)
        text_printf(text, "%s\"%s\":{\"count\":%" PRId64 ",\"ns\":%" PRId64 "}", i ? "," : "",
                    totals[i].name, totals[i].count, totals[i].ns);
    text_add(text, "},\"batch_stats\":[]");
}
