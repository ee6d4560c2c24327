/* The report of a run: where and how long, and then what computed it. */
#include <string.h>

#include "client/cli/process.h"
#include "client/cli/run/show.h"
#include "client/cli/terminal.h"
#include "kernels/core/util.h"

enum { MOST_ALGORITHMS = 8 };

static const char *joined(tp_strings strings, const char *separator) {
    Text text = {0};
    for (size_t i = 0; i < strings.count; i++)
        text_printf(&text, "%s%s", i ? separator : "", strings.items[i]);
    return own_text(&text);
}

/* In brief, the phases that explain the total: computing, and any that took a tenth of it. */
static const char *phases_of(const tp_report *report) {
    const char *names[] = {"receive", "decode",  "queue",   "prepare",
                           "upload",  "compute", "download"};
    double times[] = {report->receive_us, report->decode_us, report->queue_us,
                      report->prepare_us, report->upload_us, report->compute_us,
                      report->download_us};
    Text text = {0};
    for (int i = 0; i < COUNT_OF(names); i++) {
        bool matters =
            report->steps || strcmp(names[i], "compute") == 0 || times[i] >= report->total_us / 10;
        if (times[i] >= 0 && matters)
            text_printf(&text, "%s%s %s", text.length ? ", " : "", names[i],
                        phrase_of_time(times[i]).text);
    }
    return own_text(&text);
}

static void show_headline(const tp_report *report, int64_t steps) {
    Text line = {0};
    if (steps > 0)
        text_printf(&line, "%lld step%s in ", (long long)steps, steps == 1 ? "" : "s");
    text_printf(&line, "%s on %s (%s), plan %s", phrase_of_time(report->total_us).text,
                report->device, phases_of(report), report->plan);
    if (*report->cuda_graph && strcmp(report->cuda_graph, "none") != 0)
        text_printf(&line, ", CUDA Graph %s", report->cuda_graph);
    if (report->batch_size > 1)
        text_printf(&line, ", in a batch of %d", report->batch_size);
    say_to(stdout, STYLE_FAINT, "%s\n", own_text(&line));
}

static void show_steps(const tp_report *report) {
    Grid grid = {.columns = 6, .flush_right = 1 << 5, .has_heading = true, .indent = "  "};
    bool is_timed = report->step_count > 0 && report->steps[0]->time_us >= 0;
    GRID_ROW(&grid, "OPS", "ALGORITHM", "PROVIDER", "PRECISION", "CHOSEN BY",
             is_timed ? "TIME" : "");
    for (size_t i = 0; i < report->step_count; i++) {
        const tp_step *step = report->steps[i];
        GRID_ROW(&grid, joined(step->ops, " + "), step->algorithm, step->provider, step->precision,
                 step->chosen_by, step->time_us >= 0 ? phrase_of_time(step->time_us).text : "");
    }
    grid_print(&grid);
}

static void show_algorithms(const tp_report *report) {
    for (size_t i = 0; i < min_size(report->algorithm_count, MOST_ALGORITHMS); i++) {
        const tp_step *step = report->algorithms[i];
        say_to(stdout, STYLE_FAINT, "  %s%s: %s, %s, %s\n",
               step->count > 1 ? printed("%d x ", step->count) : "", joined(step->ops, " + "),
               step->algorithm, step->provider, step->precision);
    }
    if (report->algorithm_count > MOST_ALGORITHMS)
        say_to(stdout, STYLE_FAINT, "  and %zu more kinds of step; --report steps lists all\n",
               report->algorithm_count - MOST_ALGORITHMS);
}

void show_report(const tp_result *result, bool after_gap) {
    const tp_report *report = tp_result_report(result);
    if (!report)
        return;
    if (after_gap)
        SAY("\n");
    show_headline(report, tp_result_steps(result));
    (report->steps ? show_steps : show_algorithms)(report);
}

void show_warnings(const tp_result *result) {
    const tp_report *report = tp_result_report(result);
    for (size_t i = 0; report && i < report->warnings.count; i++)
        say_to(stderr, STYLE_WARN, "warning: %s\n", report->warnings.items[i]);
}
