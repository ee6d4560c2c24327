/* The bins of a tree's histograms, at spans far beyond any table that a test could send. */
#include "kernels/ops/learn/forest/bins.h"
#include "tests/unit/test.h"

/* A key goes left of a bin's cut exactly if it lies in that bin or an earlier one. */
static void check_window(uint32_t lowest, uint32_t highest) {
    Window window = window_over(lowest, highest);
    Cut cut = cut_none();
    for (uint32_t bin = 0; bin < BINS - 1; bin++) {
        uint32_t first = bin == 0 ? lowest : cut.threshold + 1;
        cut = window_cut(window, bin, 0, cut_none());
        bool parts =
            window_bin(window, cut.threshold) <= bin && window_bin(window, cut.threshold + 1) > bin;
        bool closer_look_covers = cut.threshold + 1 - first <= 1U << cut.shift;
        bool closer_look_ends = cut.shift == 0 || window_around(cut).shift < cut.shift;
        if (!parts || !closer_look_covers || !closer_look_ends)
            TEST_FAIL("bin %u of the keys %u to %u ends at %u", bin, lowest, highest,
                      cut.threshold);
    }
    CU_ASSERT(cut.threshold == highest);
    CU_ASSERT(window_bin(window, 0) == 0 && window_bin(window, RANK_MISSING) == BINS - 1);
    CU_ASSERT(lowest == highest || window_bin(window, lowest) < window_bin(window, highest));
    CU_ASSERT((window.shift == 0) == (highest - lowest < BINS - 1));
}

TEST(forest_bins, cuts_agree_with_bins) {
    for (uint32_t span = 0; span <= FOREST_MOST_ROWS; span += 1 + span / 97) {
        check_window(0, span);
        check_window(FOREST_MOST_ROWS - span, FOREST_MOST_ROWS);
    }
}
