/* The report of a run, as JSON. */
#include "api/json_write.h"
#include "api/run/request.h"
#include "kernels/core/util.h"
#include "scheduler/run/split/rows.h"

static const char *const CHOSEN_BY_NAMES[] = {
    [CHOSEN_BY_HEURISTIC] = "heuristic",
    [CHOSEN_BY_REQUEST] = "request",
    [CHOSEN_BY_AUTOTUNE] = "autotune",
};

static const char *const REPLAY_NAMES[] = {
    [REPLAY_NONE] = "none",
    [REPLAY_CAPTURED] = "captured",
    [REPLAY_REPLAYED] = "replayed",
    [REPLAY_UPDATED] = "updated",
};

/* `lead` is all the JSON before the value, here and below. */
static inline void write_string(Text *text, const char *lead, const char *string) {
    text_add(text, lead);
    json_write_string(text, string);
}

/* For one of our own names, in which nothing needs escaping. */
static inline void write_word(Text *text, const char *lead, const char *word) {
    text_add(text, lead);
    text_add(text, "\"");
    text_add(text, word);
    text_add(text, "\"");
}

static inline void write_integer(Text *text, const char *lead, int64_t number) {
    text_add(text, lead);
    json_write_integer(text, number);
}

/* In microseconds with up to one decimal; nothing for a time that was not measured. */
static void write_time(Text *text, const char *lead, int64_t ns) {
    if (ns < 0)
        return;
    int64_t tenths = (ns + 50) / 100;
    write_integer(text, lead, tenths / 10);
    if (tenths % 10 != 0)
        text_append(text, (const char[]){'.', (char)('0' + tenths % 10)}, 2);
}

static void write_timing(Text *text, const RunRequest *request) {
    const Timing *timing = &request->job->report.timing;
    write_time(text, ",\"timing_us\":{\"receive\":",
               max_i64(0, request->received_ns - request->arrived_ns));
    write_time(text, ",\"decode\":", request->decode_ns);
    write_time(text, ",\"queue\":", timing->queue);
    write_time(text, ",\"prepare\":", timing->prepare);
    write_time(text, ",\"upload\":", timing->upload);
    write_time(text, ",\"compute\":", timing->compute);
    write_time(text, ",\"download\":", timing->download);
    write_time(text, ",\"total\":", clock_ns() - request->arrived_ns);
    text_add(text, "}");
}

/* `set` has a bit for each Precision. */
static void write_precisions(Text *text, const char *lead, unsigned set) {
    text_add(text, lead);
    int written = 0;
    for (Precision each = PRECISION_NATIVE + 1; each < PRECISION_END; each++) {
        if (!(set >> each & 1U))
            continue;
        json_write_separator(text, written++);
        write_word(text, "", precision_name(each));
    }
    text_add(text, "]");
}

static void write_precision(Text *text, const Job *job) {
    unsigned compute = 0;
    unsigned accumulate = 0;
    for (int i = 0; i < job->report.summary_count; i++) {
        compute |= 1U << job->report.summary[i].compute;
        accumulate |= 1U << job->report.summary[i].accumulate;
    }
    write_word(text,
               ",\"precision\":{\"requested\":", precision_name(job->parameters.plan.precision));
    write_precisions(text, ",\"compute\":[", compute);
    write_precisions(text, ",\"accumulate\":[", accumulate);
    text_add(text, "}");
}

/* The cost is the whole node's, of which the step may be a part. */
static void write_contraction(Text *text, const StepReport *step) {
    for (int i = 0; i < step->origin_count; i++) {
        const Origin *origin = &step->origins[i];
        if (origin->slices == 0)
            continue;
        text_printf(text, ",\"contraction\":{\"cost\":%.0f,\"slices\":%d}", origin->cost,
                    origin->slices);
        return;
    }
}

/* What an entry of `algorithms` and one of `steps` share. Leaves the object open. */
static void open_step(Text *text, const StepReport *step) {
    text_add(text, "{\"ops\":[");
    for (int i = 0; i < step->origin_count; i++) {
        json_write_separator(text, i);
        const Origin *origin = &step->origins[i];
        text_add(text, "\"");
        text_add(text, origin->op->name);
        text_add(text, origin->backward ? ".grad\"" : "\"");
    }
    write_word(text, "],\"algorithm\":", step->algorithm);
    write_word(text, ",\"provider\":", step->provider);
    if (step->on_host)
        write_word(text, ",\"device\":", "cpu");
    write_word(text, ",\"precision\":", precision_name(step->compute));
    write_word(text, ",\"chosen_by\":", CHOSEN_BY_NAMES[step->chosen_by]);
    write_contraction(text, step);
}

static void write_algorithms(Text *text, const Report *report) {
    text_add(text, ",\"algorithms\":[");
    for (int i = 0; i < report->summary_count; i++) {
        json_write_separator(text, i);
        open_step(text, &report->summary[i]);
        write_integer(text, ",\"count\":", report->summary[i].count);
        text_add(text, "}");
    }
    text_add(text, "]");
}

static void write_measurements(Text *text, const StepReport *step) {
    text_add(text, ",\"measured\":[");
    for (int i = 0; i < step->measurement_count; i++) {
        const Measurement *measurement = &step->measurements[i];
        json_write_separator(text, i);
        write_string(text, "{\"algorithm\":", measurement->algorithm);
        write_string(text, ",\"provider\":", measurement->provider);
        write_integer(text, ",\"choice\":", measurement->choice);
        write_integer(text, ",\"workspace_bytes\":", measurement->workspace_bytes);
        write_time(text, ",\"time_us\":", measurement->ns);
        text_add(text, "}");
    }
    text_add(text, "]");
}

static void write_steps(Text *text, const Report *report, const ModelCall *calls) {
    text_add(text, ",\"steps\":[");
    for (int i = 0; i < report->step_count; i++) {
        const StepReport *step = &report->steps[i];
        json_write_separator(text, i);
        open_step(text, step);
        text_add(text, ",\"nodes\":[");
        for (int j = 0; j < step->origin_count; j++) {
            json_write_separator(text, j);
            json_write_integer(text, model_calling_node(calls, step->origins[j].index));
        }
        write_integer(text, "],\"workspace_bytes\":", (int64_t)step->workspace_bytes);
        if (report->step_ns)
            write_time(text, ",\"time_us\":", report->step_ns[i]);
        if (report->step_ns && step->measurement_count > 0)
            write_measurements(text, step);
        text_add(text, "}");
    }
    text_add(text, "]");
}

static void write_warnings(Text *text, const RunRequest *request) {
    const char *of_loop = request->job->repeat ? request->job->repeat->warning : NULL;
    if (request->warning_count == 0 && !of_loop)
        return;
    text_add(text, ",\"warnings\":[");
    for (int i = 0; i < request->warning_count; i++) {
        const Warning *warning = &request->warnings[i];
        Text line = {0};
        text_printf(&line, "%s: %s", warning->op->name, warning->attribute->warning);
        json_write_separator(text, i);
        json_write_string(text, text_string(&line));
        text->failed |= line.failed;
        text_destroy(&line);
    }
    if (of_loop) {
        json_write_separator(text, request->warning_count);
        json_write_string(text, of_loop);
    }
    text_add(text, "]");
}

static void write_totals(Text *text, const Report *report) {
    write_integer(text, ",\"step_count\":", report->step_count + report->unlisted_steps);
    write_integer(text, ",\"batch_size\":", report->batch_size);
    write_word(text, ",\"plan\":", report->plan_built ? "built" : "cached");
    write_word(text, ",\"cuda_graph\":", REPLAY_NAMES[report->replay]);
    write_integer(text, ",\"memory_bytes\":", (int64_t)report->memory_bytes);
}

static void write_shares(Text *text, const Placement *placement) {
    write_string(text, ",\"input\":", placement->input ? placement->input : "");
    text_add(text, ",\"rows\":[");
    for (int i = 0; i < placement->count; i++) {
        json_write_separator(text, i);
        json_write_integer(text, share_of(placement->rows, placement->count, i).count);
    }
    text_add(text, "]");
}

static void write_split(Text *text, const Placement *placement) {
    write_word(text, ",\"split\":{\"by\":", placement->rows > 0 ? "rows" : "trees");
    if (placement->rows > 0)
        write_shares(text, placement);
    write_integer(text, ",\"sums\":", placement->sums);
    write_time(text, ",\"sum_us\":", placement->sum_ns);
    write_word(text, ",\"summed_by\":", placement->summed_by ? placement->summed_by : "none");
    text_add(text, "}");
}

static void write_indices(Text *text, const char *lead, const Placement *placement,
                          const char *end) {
    if (placement->count == 0)
        return;
    text_add(text, lead);
    for (int i = 0; i < placement->count; i++) {
        json_write_separator(text, i);
        json_write_integer(text, placement->devices[i]);
    }
    text_add(text, end);
}

void report_write(Text *text, const RunRequest *request) {
    const Job *job = request->job;
    const Report *report = &job->report;
    write_word(text, "{\"device\":", report->device);
    write_indices(text, ",\"devices\":[", &job->placement, "]");
    if (job->placement.count > 1)
        write_split(text, &job->placement);
    write_timing(text, request);
    write_precision(text, job);
    write_algorithms(text, report);
    write_totals(text, report);
    if (report->step_ns && report->live_bytes > 0)
        write_integer(text, ",\"live_bytes\":", (int64_t)report->live_bytes);
    if (job->parameters.report != REPORT_SUMMARY)
        write_steps(text, report, request_calls(request));
    write_warnings(text, request);
    text_add(text, "}");
}

/* Whole microseconds, since some clients take no other numbers here. */
static void write_whole_time(Text *text, const char *lead, int64_t ns) {
    if (ns >= 0)
        write_integer(text, lead, (ns + 500) / 1000);
}

static void write_compute_precisions(Text *text, const Report *report) {
    text_add(text, ",\"precision\":\"");
    unsigned written = 1U << PRECISION_NATIVE;
    for (int i = 0, count = 0; i < report->summary_count; i++) {
        Precision each = report->summary[i].compute;
        if (written >> each & 1U)
            continue;
        json_write_separator(text, count++);
        text_add(text, precision_name(each));
        written |= 1U << each;
    }
    text_add(text, "\"");
}

void report_write_scalars(Text *text, const RunRequest *request) {
    const Report *report = &request->job->report;
    write_word(text, "{\"device\":", report->device);
    const Placement *placement = &request->job->placement;
    write_indices(text, ",\"devices\":\"", placement, "\"");
    if (placement->summed_by)
        write_word(text, ",\"summed_by\":", placement->summed_by);
    write_whole_time(text, ",\"queue_us\":", report->timing.queue);
    write_whole_time(text, ",\"prepare_us\":", report->timing.prepare);
    write_whole_time(text, ",\"compute_us\":", report->timing.compute);
    write_whole_time(text, ",\"total_us\":", clock_ns() - request->arrived_ns);
    write_compute_precisions(text, report);
    write_totals(text, report);
    Text warnings = {0};
    for (int i = 0; i < request->warning_count; i++)
        text_printf(&warnings, "%s%s", i ? "; " : "", request->warnings[i].attribute->warning);
    if (warnings.length > 0)
        write_string(text, ",\"warnings\":", text_string(&warnings));
    text->failed |= warnings.failed;
    text_destroy(&warnings);
    text_add(text, "}");
}
