/* Results that read best as a short list with bars: counts, amplitudes and the largest scores. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/files/element.h"
#include "client/cli/files/read.h"
#include "client/cli/options.h"
#include "client/cli/process.h"
#include "client/cli/run/show.h"
#include "client/cli/terminal.h"
#include "kernels/core/dtype.h"
#include "kernels/core/util.h"

enum { MOST_ROWS = 32, BAR_CELLS = 30, USUAL_TOP = 5 };

static const double NEGLIGIBLE = 1e-12; /* a probability that is rounding error */

typedef struct Ranked {
    size_t index;
    double score;
} Ranked;

/* The highest scores so far, the highest first. */
typedef struct Ranking {
    Ranked *items;
    size_t count, capacity, offered;
    double best;
} Ranking;

static Ranking ranking_create(size_t capacity) {
    return (Ranking){allocate(capacity, sizeof(Ranked)), .capacity = capacity};
}

static int by_score(const void *a, const void *b) {
    const Ranked *first = a, *second = b;
    if (first->score != second->score)
        return first->score < second->score ? 1 : -1;
    return first->index < second->index ? -1 : 1;
}

static int by_index(const void *a, const void *b) {
    return ((const Ranked *)a)->index < ((const Ranked *)b)->index ? -1 : 1;
}

/* It is sorted only once it is full, so one that takes every score stays cheap. */
static void ranking_offer(Ranking *ranking, size_t index, double score) {
    if (isnan(score))
        return;
    ranking->offered++;
    ranking->best = fmax(ranking->best, score);
    if (ranking->count < ranking->capacity) {
        ranking->items[ranking->count++] = (Ranked){index, score};
        if (ranking->count == ranking->capacity)
            qsort(ranking->items, ranking->count, sizeof(Ranked), by_score);
        return;
    }
    size_t at = ranking->count - 1;
    if (score <= ranking->items[at].score)
        return;
    for (; at > 0 && ranking->items[at - 1].score < score; at--)
        ranking->items[at] = ranking->items[at - 1];
    ranking->items[at] = (Ranked){index, score};
}

static Ranking ranking_of_rows(size_t count) {
    return ranking_create(option_is_set(OPTION_ALL) ? count : MOST_ROWS);
}

static void add_share(Grid *grid, double share, const Ranking *ranking, double score) {
    double length = score > 0 ? fmin(score / ranking->best, 1) * BAR_CELLS : 0;
    grid_add(grid, "%.1f%%", 100 * share);
    grid_add(grid, "%.*s", (int)lrint(length), "##############################");
}

static void print_ranked(const Grid *grid, const Ranking *ranking) {
    grid_print(grid);
    if (ranking->offered > ranking->count)
        say_to(stdout, STYLE_FAINT, "and %zu less likely; --all shows them\n",
               ranking->offered - ranking->count);
}

bool show_counts(const tp_tensor *outcomes, const tp_tensor *counts) {
    if (strcmp(outcomes->name, "outcomes") != 0 || strcmp(counts->name, "counts") != 0 ||
        !counts->data || outcomes->rank != 2 || outcomes->datatype != TP_UINT8 ||
        counts->datatype != TP_INT64 || counts->count != (size_t)outcomes->shape[0] ||
        counts->count == 0)
        return false;
    Ranking ranking = ranking_of_rows(counts->count);
    double shots = 0;
    for (size_t i = 0; i < counts->count; i++) {
        ranking_offer(&ranking, i, element_value(counts, i));
        shots += element_value(counts, i);
    }
    qsort(ranking.items, ranking.count, sizeof(Ranked), by_score);
    say_to(stdout, STYLE_STRONG, "counts");
    say_to(stdout, STYLE_FAINT, "  of %.0f shots; bit 0 is on the right\n", shots);
    Grid grid = {.columns = 4, .flush_right = 6};
    size_t width = (size_t)outcomes->shape[1];
    char *bits = allocate(width + 1, 1);
    for (const Ranked *row = ranking.items; row < ranking.items + ranking.count; row++) {
        for (size_t bit = 0; bit < width; bit++)
            bits[width - 1 - bit] =
                element_value(outcomes, row->index * width + bit) != 0 ? '1' : '0';
        grid_add(&grid, "%s", bits);
        grid_add(&grid, "%.0f", row->score);
        add_share(&grid, row->score / shots, &ranking, row->score);
    }
    print_ranked(&grid, &ranking);
    return true;
}

static double probability_of(const tp_tensor *state, size_t index) {
    DType part = state->datatype == TP_COMPLEX128 ? DTYPE_FP64 : DTYPE_FP32;
    double size = hypot(dtype_load(part, state->data, 2 * (int64_t)index),
                        dtype_load(part, state->data, 2 * (int64_t)index + 1));
    return size * size;
}

bool show_state(const tp_tensor *state) {
    if (state->rank != 1 || state->count < 2 || !dtype_in((DType)state->datatype, TYPES_COMPLEX))
        return false;
    Ranking ranking = ranking_of_rows(state->count);
    for (size_t i = 0; i < state->count; i++)
        if (probability_of(state, i) > NEGLIGIBLE)
            ranking_offer(&ranking, i, probability_of(state, i));
    qsort(ranking.items, ranking.count, sizeof(Ranked),
          ranking.offered > ranking.count ? by_score : by_index);
    int width = 64 - __builtin_clzll(state->count - 1);
    Grid grid = {.columns = 4, .flush_right = 6};
    for (const Ranked *row = ranking.items; row < ranking.items + ranking.count; row++) {
        char bits[65] = "";
        for (int bit = 0; bit < width; bit++)
            bits[width - 1 - bit] = row->index >> bit & 1 ? '1' : '0';
        Text amplitude = {0};
        element_write(&amplitude, &(Elements){state}, row->index, NOTATION_BRIEF);
        grid_add(&grid, "|%s>", bits);
        grid_add(&grid, "%s", own_text(&amplitude));
        add_share(&grid, row->score, &ranking, row->score);
    }
    print_ranked(&grid, &ranking);
    return true;
}

static const char *class_name(const char *lines, size_t index) {
    for (; index > 0 && *lines; index--) {
        lines += strcspn(lines, "\n");
        lines += *lines == '\n';
    }
    return printed("%.*s", (int)strcspn(lines, "\r\n"), lines);
}

/* A list that starts with a heading or "background" would put every name on the wrong class. */
static void check_names(const char *lines, size_t classes) {
    size_t count = 0;
    for (; lines[strspn(lines, "\r\n")]; count++) {
        lines += strcspn(lines, "\n");
        lines += *lines == '\n';
    }
    if (count != classes)
        note("--classes has %zu names for %zu classes, so they may be the wrong ones.", count,
             classes);
}

bool show_top(const tp_tensor *tensor) {
    bool has_names = option_is_set(OPTION_CLASSES);
    if (!(has_names || option_is_set(OPTION_TOP)) || tensor->rank == 0 || tensor->count == 0 ||
        !elements_are_real(tensor))
        return false;
    const char *names = has_names ? file_text(file_read(option_text(OPTION_CLASSES, ""))) : "";
    size_t length = (size_t)tensor->shape[tensor->rank - 1], rows = tensor->count / length;
    if (has_names)
        check_names(names, length);
    size_t shown = option_is_set(OPTION_ALL) ? rows : min_size(rows, MOST_ROWS);
    Grid grid = {.columns = rows > 1 ? 4 : 3, .flush_right = rows > 1 ? 6 : 3};
    for (size_t row = 0; row < shown; row++) {
        Ranking ranking =
            ranking_create(min_size(length, (size_t)option_integer(OPTION_TOP, 1, USUAL_TOP)));
        for (size_t i = 0; i < length; i++)
            ranking_offer(&ranking, i, element_value(tensor, row * length + i));
        qsort(ranking.items, ranking.count, sizeof(Ranked), by_score);
        for (size_t i = 0; i < ranking.count; i++) {
            if (rows > 1)
                grid_add(&grid, "%s", i == 0 ? printed("row %zu", row) : "");
            grid_add(&grid, "%zu", ranking.items[i].index);
            grid_add(&grid, "%.6g", ranking.items[i].score);
            grid_add(&grid, "%s", class_name(names, ranking.items[i].index));
        }
    }
    grid_print(&grid);
    if (shown < rows)
        say_to(stdout, STYLE_FAINT, "and %zu more rows; --all shows them\n", rows - shown);
    return true;
}
