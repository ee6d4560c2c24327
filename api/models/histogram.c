/* Counting absolute values, and the three ways to choose a range. */
#include "api/models/histogram.h"

#include <math.h>

#include "kernels/core/util.h"

enum { BIN_BITS = 12, LEVELS = 128, ENTROPY_STRIDE = 16 };
_Static_assert(HISTOGRAM_BINS == 1 << BIN_BITS, "a bin's width is a power of two");

static const double PERCENTILE_KEPT = 0.9999;

const char *const RANGE_METHOD_NAMES[] = {"minmax", "percentile", "entropy", NULL};

/* A bin's width is two to this power. */
static int width_exponent(double maximum) {
    int exponent;
    frexp(maximum, &exponent);
    return exponent - BIN_BITS;
}

static int bin_of(double magnitude, int exponent) {
    return (int)ldexp(magnitude, -exponent);
}

/* How many bits an index loses when the maximum grows from `from` to `to`. */
static int index_shift(double from, double to) {
    return from > 0 ? (int)min_i64(width_exponent(to) - width_exponent(from), BIN_BITS) : 0;
}

static void widen(Histogram *histogram, double maximum) {
    if (maximum <= histogram->maximum)
        return;
    int shift = index_shift(histogram->maximum, maximum);
    for (int i = 1; shift > 0 && i < HISTOGRAM_BINS; i++) {
        histogram->bins[i >> shift] += histogram->bins[i];
        histogram->bins[i] = 0;
    }
    histogram->maximum = maximum;
}

bool histogram_add(Histogram *histogram, const Tensor *tensor) {
    int64_t count = shape_count(&tensor->shape);
    double maximum = 0;
    for (int64_t i = 0; i < count; i++) {
        double magnitude = fabs(dtype_load(tensor->dtype, tensor->data, i));
        if (!isfinite(magnitude))
            return false;
        maximum = magnitude > maximum ? magnitude : maximum;
    }
    widen(histogram, maximum);
    int exponent = width_exponent(histogram->maximum);
    for (int64_t i = 0; i < count; i++) {
        double magnitude = fabs(dtype_load(tensor->dtype, tensor->data, i));
        if (magnitude > 0)
            histogram->bins[bin_of(magnitude, exponent)]++;
    }
    return true;
}

void histogram_merge(Histogram *histogram, const Histogram *other) {
    widen(histogram, other->maximum);
    int shift = index_shift(other->maximum, histogram->maximum);
    for (int i = 0; i < HISTOGRAM_BINS; i++)
        histogram->bins[i >> shift] += other->bins[i];
}

static double sum_bins(const uint64_t *bins, int start, int end) {
    uint64_t sum = 0;
    for (int i = start; i < end; i++)
        sum += bins[i];
    return (double)sum;
}

/* Each of these two says how many of the `used` bins to keep. */
static int keep_by_percentile(const uint64_t *bins, int used) {
    double wanted = PERCENTILE_KEPT * sum_bins(bins, 0, used);
    int kept = 0;
    for (double sum = 0; kept < used && sum < wanted;)
        sum += (double)bins[kept++];
    return kept;
}

/* The Kullback-Leibler divergence, times the count, between the first `kept` bins with the rest
 * piled on the last of them, and those bins as LEVELS steps would render them. */
static double divergence(const uint64_t *bins, int kept, int used) {
    double clipped = sum_bins(bins, kept, used);
    double sum = 0;
    for (int level = 0; level < LEVELS; level++) {
        int start = level * kept / LEVELS, end = (level + 1) * kept / LEVELS;
        int occupied = 0;
        for (int i = start; i < end; i++)
            occupied += bins[i] > 0;
        double rendered = occupied ? sum_bins(bins, start, end) / occupied : 0;
        for (int i = start; i < end; i++) {
            double count = (double)bins[i] + (i == kept - 1 ? clipped : 0);
            if (count > 0 && rendered == 0)
                return INFINITY;
            if (count > 0)
                sum += count * log(count / rendered);
        }
    }
    return sum;
}

static int keep_by_entropy(const uint64_t *bins, int used) {
    int best = used;
    double least = INFINITY;
    for (int kept = used; kept >= LEVELS; kept -= ENTROPY_STRIDE) {
        double lost = divergence(bins, kept, used);
        if (lost < least) {
            least = lost;
            best = kept;
        }
    }
    return best;
}

double histogram_range(const Histogram *histogram, RangeMethod method) {
    if (method == RANGE_MINMAX || histogram->maximum == 0)
        return histogram->maximum;
    int exponent = width_exponent(histogram->maximum);
    int used = bin_of(histogram->maximum, exponent) + 1;
    int kept = method == RANGE_PERCENTILE ? keep_by_percentile(histogram->bins, used)
                                          : keep_by_entropy(histogram->bins, used);
    return fmin(ldexp(kept, exponent), histogram->maximum);
}
