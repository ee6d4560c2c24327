/* The progress line. Its text is all ours, so it needs no escaping. */
#include "client/cli/progress.h"

#include "client/cli/options.h"
#include "client/cli/process.h"
#include "client/cli/terminal.h"
#include "kernels/core/util.h"

enum { DELAY_MS = 300, FRAME_MS = 80, BAR_CELLS = 24, MS = 1000000 };

static int64_t first_ms, drawn_ms;
static bool is_drawn, calls_are_hidden;

bool progress_is_shown(void) {
    return !option_is_set(OPTION_QUIET) && terminal_is_live(stderr);
}

static void add_bar(Text *line, double fraction) {
    int filled = (int)(fraction * BAR_CELLS);
    text_add(line, "[");
    for (int i = 0; i < BAR_CELLS; i++)
        text_add(line, i < filled ? "=" : i == filled ? ">" : " ");
    text_printf(line, "] %3d%%", (int)(fraction * 100));
}

static bool is_due(void) {
    int64_t now = clock_ns() / MS;
    if (first_ms == 0)
        first_ms = now;
    return now - first_ms >= DELAY_MS && now - drawn_ms >= FRAME_MS;
}

void progress_draw(const char *what, double fraction, const char *detail) {
    if (!is_due())
        return;
    drawn_ms = clock_ns() / MS;
    if (!progress_is_shown())
        return;
    Text line = {0};
    text_printf(&line, "%s ", what);
    if (fraction >= 0)
        add_bar(&line, fraction < 1 ? fraction : 1);
    else
        text_printf(&line, "%c", "|/-\\"[drawn_ms / FRAME_MS % 4]);
    text_printf(&line, "  %.1f s  %s", (double)(drawn_ms - first_ms) / 1000, detail);
    /* A line that wrapped could not be drawn over. */
    fprintf(stderr, "\r%.*s\033[K", terminal_width(stderr) - 1, text_string(&line));
    text_destroy(&line);
    is_drawn = true;
}

void progress_clear(void) {
    if (is_drawn)
        fputs("\r\033[K", stderr);
    is_drawn = false;
}

static void draw_transfer(const char *what, uint64_t done, uint64_t total) {
    char detail[2 * sizeof(Phrase) + sizeof " of "];
    snprintf(detail, sizeof detail, "%s%s%s", phrase_of_bytes((double)done).text,
             total ? " of " : "", total ? phrase_of_bytes((double)total).text : "");
    progress_draw(what, total ? (double)done / (double)total : -1, detail);
}

static void draw_call(const tp_progress *progress) {
    if (progress->pause_ms > 0) {
        char detail[48];
        snprintf(detail, sizeof detail, "attempt %d failed", progress->attempt);
        progress_draw("retrying", -1, detail);
    } else if (progress->received > 0) {
        draw_transfer("receiving", progress->received, progress->to_receive);
    } else if (progress->sent > 0 && progress->sent < progress->to_send) {
        draw_transfer("sending", progress->sent, progress->to_send);
    } else {
        progress_draw("waiting", -1, "");
    }
}

bool progress_of_call(void *context, const tp_progress *progress) {
    (void)context;
    if (!calls_are_hidden && is_due())
        draw_call(progress);
    return !process_is_interrupted();
}

void progress_hide_calls(bool hides) {
    calls_are_hidden = hides;
}
