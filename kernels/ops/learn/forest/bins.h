/* The bins of a histogram, for both back ends. A branch's window spans just the keys that it holds,
 * so any two that differ are parted in time.
 *
 * Bins are even in the middle, and narrow towards either end. Where no feature tells much, the best
 * cut often parts a few rows from the rest; with even bins those are missed, and the tree instead
 * halves its rows on noise, which cost 0.05 of accuracy on a table of 300 classes. */
#pragma once

#include "kernels/ops/learn/forest/rules.h"

enum {
    BINS = 256,         /* the last is for the keys above the window */
    MIDDLE_BIN = 127,   /* up to it, bins are counted from the lower end; from it on, the upper */
    BINS_OF_OCTAVE = 4, /* at the ends, the width doubles after this many */
    MOST_OCTAVES = 10,
};

/* The ranks that a branch holds in one feature. */
typedef struct Extent {
    uint32_t lowest, beyond; /* of those that are not missing */
    uint32_t has_missing;
} Extent;

FOREST_INLINE Extent extent_empty(void) {
    Extent extent = {RANK_MISSING, 0, 0};
    return extent;
}

FOREST_INLINE void extent_add(Extent *extent, uint32_t rank) {
    extent->lowest = rank < extent->lowest ? rank : extent->lowest;
    extent->beyond = rank + 1 > extent->beyond ? rank + 1 : extent->beyond;
    extent->has_missing |= rank == RANK_MISSING;
}

FOREST_INLINE bool extent_varies(Extent extent) {
    return extent.beyond > 0 && (extent.has_missing || extent.lowest + 1 < extent.beyond);
}

typedef struct Window {
    uint32_t lowest, middle, highest;
    int end_shift, shift; /* bins are 2^end_shift wide at the ends, and 2^shift in the middle */
} Window;

FOREST_INLINE int clamp_int(int number, int least, int most) {
    return number < least ? least : (number > most ? most : number);
}

/* These three count distances and bins from the nearer end, as a small float counts from zero. */

FOREST_INLINE int window_shift_at(Window window, uint32_t distance) {
    return clamp_int(bit_length(distance / (2 * BINS_OF_OCTAVE)), window.end_shift, window.shift);
}

FOREST_INLINE uint32_t window_bins_to(Window window, uint32_t distance) {
    int shift = window_shift_at(window, distance);
    return BINS_OF_OCTAVE * (shift - window.end_shift) + (distance >> shift);
}

FOREST_INLINE uint32_t window_distance_to(Window window, uint32_t bins) {
    int octaves = clamp_int((int)bins / BINS_OF_OCTAVE - 1, 0, window.shift - window.end_shift);
    return (bins - BINS_OF_OCTAVE * octaves) << (window.end_shift + octaves);
}

FOREST_INLINE Window window_over(uint32_t lowest, uint32_t highest) {
    Window window = {lowest, lowest + (highest - lowest) / 2, highest, 0, 0};
    uint32_t half = highest - window.middle;
    for (window.shift = bit_length(half / (MIDDLE_BIN + 1));; window.shift++) {
        window.end_shift = clamp_int(window.shift - MOST_OCTAVES, 0, window.shift);
        /* The middle bin takes one key at most, or the two halves would share it. */
        if (window_bins_to(window, half) + (window.shift > 0) <= MIDDLE_BIN)
            return window;
    }
}

FOREST_INLINE Window window_of(Extent extent, Cut trial) {
    return window_over(extent.lowest + trial.missing_left, extent.beyond - 1 + trial.missing_left);
}

/* A closer look at the bins on either side of a cut. */
FOREST_INLINE Window window_around(Cut cut) {
    uint32_t width = 1U << cut.shift;
    return window_over(cut.threshold > width ? cut.threshold - width : 0, cut.threshold + width);
}

FOREST_INLINE uint32_t window_bin(Window window, uint32_t key) {
    uint32_t within = key < window.lowest ? window.lowest : key;
    bool is_low = within <= window.middle;
    uint32_t bins =
        window_bins_to(window, is_low ? within - window.lowest : window.highest - within);
    return key > window.highest ? BINS - 1 : (is_low ? bins : BINS - 2 - bins);
}

/* The cut after a bin. `trial` gives the slot and the side of missing values. */
FOREST_INLINE Cut window_cut(Window window, uint32_t bin, double gain, Cut trial) {
    bool is_low = bin < MIDDLE_BIN;
    uint32_t distance = is_low ? window_distance_to(window, bin + 1) - 1
                               : window_distance_to(window, BINS - 2 - bin);
    uint32_t most = is_low ? window.middle - window.lowest : window.highest - window.middle;
    distance = distance < most ? distance : most;
    trial.gain = gain;
    trial.threshold = is_low ? window.lowest + distance : window.highest - distance;
    trial.shift =
        trial.threshold == window.middle ? window.shift : window_shift_at(window, distance + 1);
    return trial;
}

/* The cut after a closer look, which found `closer`. */
FOREST_INLINE Cut cut_refine(Cut cut, Cut closer) {
    cut.shift = window_around(cut).shift;
    return closer.gain > cut.gain ? closer : cut;
}
