#include "kernels/ops/learn/forest/cpu/search.h"

#include <string.h>

#include "kernels/ops/learn/forest/bins.h"
#include "kernels/ops/learn/forest/cpu/sort.h"

void search_gather(const Search *search, uint32_t feature) {
    const uint32_t *ranks = ranks_of(search->training, feature);
    for (uint32_t i = 0; i < search->count; i++)
        search->keys[i] = ranks[search->samples[i].row];
}

static uint32_t bin_of(const Search *search, Window window, Cut trial, uint32_t sample) {
    return window_bin(window, search->keys[sample] + trial.missing_left);
}

/* These two add to the sides of the cut after each bin, but leave their rows by bin. */

static void bin_classes(const Search *search, Window window, Cut trial, Sides sides[BINS]) {
    for (uint32_t i = 0; i < search->count;) {
        uint32_t weights[BINS] = {0}, class_weight = 0;
        uint32_t end = find_label(search->samples, i, search->count, search->samples[i].label + 1);
        for (; i < end; i++) {
            uint32_t bin = bin_of(search, window, trial, i);
            sides[bin].left_rows++;
            weights[bin] += search->samples[i].weight;
            class_weight += search->samples[i].weight;
        }
        for (uint32_t bin = 0, left_weight = 0; bin < BINS; bin++) {
            left_weight += weights[bin];
            sides_add_class(&sides[bin], left_weight, class_weight);
        }
    }
}

static void bin_targets(const Search *search, Window window, Cut trial, Sides sides[BINS]) {
    for (uint32_t i = 0; i < search->count; i++) {
        Sample sample = search->samples[i];
        Sides *bin = &sides[bin_of(search, window, trial, i)];
        bin->left_rows++;
        bin->left_weight += sample.weight;
        bin->left += (uint64_t)sample.weight * sample.label;
    }
    for (uint32_t bin = 1; bin < BINS; bin++) {
        sides[bin].left_weight += sides[bin - 1].left_weight;
        sides[bin].left += sides[bin - 1].left;
    }
    for (uint32_t bin = 0; bin < BINS; bin++)
        sides[bin].right = sides[BINS - 1].left - sides[bin].left;
}

static Cut search_window(const Search *search, Window window, Cut trial) {
    Sides sides[BINS] = {0};
    if (search->training->classes)
        bin_classes(search, window, trial, sides);
    else
        bin_targets(search, window, trial, sides);
    Sides whole = sides[BINS - 1];
    whole.left_rows = search->count;
    Cut best = cut_none();
    for (uint32_t bin = 0, left_rows = 0; bin < BINS - 1; bin++) {
        if (sides[bin].left_rows == 0)
            continue;
        sides[bin].left_rows = left_rows += sides[bin].left_rows;
        double gain = sides_gain(search->training, sides[bin], whole);
        if (gain > best.gain)
            best = window_cut(window, bin, gain, trial);
    }
    return best;
}

/* A small branch, whose samples cross the cut one by one. */
typedef struct Sweep {
    Sides sides;
    uint8_t runs[EXACT_ROWS];                     /* by sample: which run of one class it is in */
    uint32_t left[EXACT_ROWS], right[EXACT_ROWS]; /* weights, by run */
} Sweep;

/* Puts all on the right, and describes the branch. */
static Sides sweep_start(Sweep *sweep, const Search *search) {
    Sides whole = {search->count};
    memset(sweep->left, 0, search->count * sizeof *sweep->left);
    memset(sweep->right, 0, search->count * sizeof *sweep->right);
    for (uint32_t i = 0, run = 0; i < search->count; i++) {
        Sample sample = search->samples[i];
        uint64_t weight = sample.weight;
        run += i > 0 && sample.label != search->samples[i - 1].label;
        sweep->runs[i] = (uint8_t)run;
        whole.left +=
            weight * (search->training->classes ? 2 * sweep->right[run] + weight : sample.label);
        whole.left_weight += weight;
        sweep->right[run] += weight;
    }
    sweep->sides = (Sides){.right = whole.left};
    return whole;
}

static void sweep_move(Sweep *sweep, const Search *search, uint32_t index) {
    Sample sample = search->samples[index];
    uint64_t weight = sample.weight;
    sweep->sides.left_rows++;
    sweep->sides.left_weight += weight;
    if (search->training->classes == 0) {
        sweep->sides.left += weight * sample.label;
        sweep->sides.right -= weight * sample.label;
        return;
    }
    uint32_t run = sweep->runs[index];
    sweep->right[run] -= weight;
    sweep->sides.left += weight * (2 * sweep->left[run] + weight);
    sweep->sides.right -= weight * (2 * sweep->right[run] + weight);
    sweep->left[run] += weight;
}

static Cut search_exactly(const Search *search, Cut trial) {
    Keyed items[EXACT_ROWS], spare[EXACT_ROWS];
    for (uint32_t i = 0; i < search->count; i++)
        items[i] = (Keyed){search->keys[i] + trial.missing_left, i};
    const Keyed *sorted = keyed_sort(items, spare, search->count);
    Sweep sweep;
    Sides whole = sweep_start(&sweep, search);
    for (uint32_t i = 0; i + 1 < search->count; i++) {
        sweep_move(&sweep, search, sorted[i].index);
        if (sorted[i].key == sorted[i + 1].key)
            continue;
        double gain = sides_gain(search->training, sweep.sides, whole);
        if (gain > trial.gain) {
            trial.gain = gain;
            trial.threshold = (uint32_t)sorted[i].key;
        }
    }
    return trial;
}

bool search_feature(const Search *search, uint32_t slot, Cut *cut) {
    Extent extent = extent_empty();
    for (uint32_t i = 0; i < search->count; i++)
        extent_add(&extent, search->keys[i]);
    if (!extent_varies(extent))
        return false;
    *cut = cut_none();
    for (uint32_t missing_left = 0; missing_left <= extent.has_missing; missing_left++) {
        Cut trial = {-INFINITY, .slot = slot, .missing_left = missing_left};
        if (search->count <= EXACT_ROWS)
            trial = search_exactly(search, trial);
        else
            trial = search_window(search, window_of(extent, trial), trial);
        *cut = cut_better(*cut, trial);
    }
    return true;
}

Cut search_refine(const Search *search, Cut cut) {
    while (cut.shift > 0)
        cut = cut_refine(cut, search_window(search, window_around(cut), cut));
    return cut;
}
