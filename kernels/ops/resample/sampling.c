/* Stencils: points of an image as weighted sums of its pixels. */
#include "kernels/ops/resample/sampling.h"

#include <math.h>

static const double MOST_SAMPLES = 0x1p32;

void stencil_begin(Stencil *stencil) {
    stencil->count = 1;
    stencil->offsets[0] = 0;
    stencil->weights[0] = 1;
}

void stencil_extend(Stencil *stencil, int64_t size, int count, const double *pixels,
                    const double *weights) {
    int before = stencil->count, inside[4], kept = 0;
    for (int i = 0; i < count; i++)
        if (pixels[i] >= 0 && pixels[i] < (double)size)
            inside[kept++] = i;
    stencil->count = before * kept;
    /* From the end, so that no entry is replaced before it has been read. */
    for (int at = stencil->count - 1; at >= 0; at--) {
        int own = inside[at / before];
        stencil->offsets[at] = stencil->offsets[at % before] * size + (int64_t)pixels[own];
        stencil->weights[at] = stencil->weights[at % before] * weights[own];
    }
}

void stencil_extend_linear(Stencil *stencil, int64_t size, double position) {
    double low = floor(position);
    stencil_extend(stencil, size, 2, (const double[]){low, low + 1},
                   (const double[]){low + 1 - position, position - low});
}

double stencil_term(const Stencil *stencil, int tap, const Tensor *image, int64_t first) {
    return stencil->weights[tap] *
           dtype_load(image->dtype, image->data, first + stencil->offsets[tap]);
}

double stencil_apply(const Stencil *stencil, const Tensor *image, int64_t first) {
    double sum = 0;
    for (int tap = 0; tap < stencil->count; tap++)
        sum += stencil_term(stencil, tap, image, first);
    return sum;
}

Status sampling_check_work(double samples, const char *field, Error *error) {
    if (samples <= MOST_SAMPLES)
        return STATUS_OK;
    return FAIL_AT(error, STATUS_UNSUPPORTED, field,
                   "it would take %g samples on the host, and can take at most %g", samples,
                   MOST_SAMPLES);
}
