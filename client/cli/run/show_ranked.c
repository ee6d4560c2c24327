/* Results that read best as a short list with bars: counts, amplitudes and the largest scores. */
#include <math.h>
#include <string.h>

#include "client/cli/files/element.h"
#include "client/cli/options.h"
#include "client/cli/process.h"
#include "client/cli/run/ranking.h"
#include "client/cli/run/show.h"
#include "client/cli/terminal.h"
#include "kernels/core/dtype.h"
#include "kernels/core/util.h"

enum { MOST_ROWS = 32, BAR_CELLS = 30 };

static const double NEGLIGIBLE = 1e-12; /* a probability that is rounding error */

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
    ranking_sort_by_score(&ranking);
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
    (ranking.offered > ranking.count ? ranking_sort_by_score : ranking_sort_by_index)(&ranking);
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

bool show_top(const tp_tensor *tensor) {
    if (!top_applies(tensor))
        return false;
    Top top = top_create(tensor);
    size_t rows = top.rows, shown = option_is_set(OPTION_ALL) ? rows : min_size(rows, MOST_ROWS);
    Grid grid = {.columns = rows > 1 ? 4 : 3, .flush_right = rows > 1 ? 6 : 3};
    for (size_t row = 0; row < shown; row++) {
        const Ranking *ranking = top_of_row(&top, row);
        for (size_t i = 0; i < ranking->count; i++) {
            if (rows > 1)
                grid_add(&grid, "%s", i == 0 ? printed("row %zu", row) : "");
            grid_add(&grid, "%zu", ranking->items[i].index);
            grid_add(&grid, "%.6g", ranking->items[i].score);
            grid_add(&grid, "%s", top.names ? top.names[ranking->items[i].index] : "");
        }
    }
    grid_print(&grid);
    if (shown < rows)
        say_to(stdout, STYLE_FAINT, "and %zu more rows; --all shows them\n", rows - shown);
    return true;
}
