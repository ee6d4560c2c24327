/* The transforms of one line of a tile (tiles.h). On the host they work in FP64. On the device they
 * are templates, and with a constant radix they unroll so that the line stays in registers. */
#pragma once

#include <math.h>

#include "kernels/ops/conv/algorithms/tiles.h"

#ifdef __CUDACC__
#define TRANSFORM template <typename Real> TILE_FUNCTION
#define UNROLLED _Pragma("unroll")

template <typename Real> static __device__ __noinline__ Real cosine_of_turns(Real turns) {
    return cospi(2 * turns);
}
#else
typedef double Real;
#define TRANSFORM TILE_FUNCTION
#define UNROLLED

static inline Real cosine_of_turns(Real turns) {
    return cos(2 * M_PI * turns);
}
#endif

/* F(2, 3), as in Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks". */
TRANSFORM void transform_winograd(TileData data, Real *line) {
    Real a = line[0], b = line[1], c = line[2], d = line[3];
    if (data == TILE_FILTERS) {
        line[1] = (a + c + b) / 2;
        line[2] = (a + c - b) / 2;
        line[3] = c;
    } else if (data == TILE_INPUT) {
        line[0] = a - c;
        line[1] = b + c;
        line[2] = c - b;
        line[3] = b - d;
    } else {
        line[0] = a + b + c;
        line[1] = b - c - d;
    }
}

/* The cosine of k / 32 of a turn, for k from -16 to 16. */
TILE_FUNCTION double cosine_of_32nds(int k) {
    static const double quarter[] = {1,
                                     0.98078528040323044913,
                                     0.92387953251128675613,
                                     0.83146961230254523708,
                                     0.70710678118654752440,
                                     0.55557023301960222474,
                                     0.38268343236508977173,
                                     0.19509032201612826785,
                                     0};
    k = k < 0 ? -k : k;
    return k <= 8 ? quarter[k] : -quarter[16 - k];
}

/* Turns a complex number clockwise. */
TRANSFORM void transform_rotate(Real *re, Real *im, Real cosine, Real sine) {
    Real real = *re * cosine + *im * sine;
    *im = *im * cosine - *re * sine;
    *re = real;
}

TRANSFORM void transform_swap(Real *line, int i, int j) {
    Real kept = line[i];
    line[i] = line[j];
    line[j] = kept;
}

/* The discrete Fourier transform, by radix-2 decimation in frequency. */
TRANSFORM void transform_dft(Real *re, Real *im, int radix) {
    UNROLLED
    for (int level = 4; level >= 0; level--) {
        int half = 1 << level;
        if (half >= radix)
            continue;
        UNROLLED
        for (int pair = 0; pair < radix / 2; pair++) {
            int offset = pair & (half - 1), angle = offset << (4 - level);
            int i = 2 * pair - offset, j = i + half;
            Real real = re[i] - re[j], imaginary = im[i] - im[j];
            re[i] += re[j];
            im[i] += im[j];
            re[j] = real;
            im[j] = imaginary;
            if (angle != 0)
                transform_rotate(&re[j], &im[j], (Real)cosine_of_32nds(angle),
                                 (Real)cosine_of_32nds(angle - 8));
        }
    }
    UNROLLED
    for (int i = 0; i < radix; i++) {
        int reversed = (i & 1) << 4 | (i & 2) << 2 | (i & 4) | (i & 8) >> 2 | (i & 16) >> 4;
        int j = reversed * radix / FOURIER_MAX_RADIX;
        if (i < j) {
            transform_swap(re, i, j);
            transform_swap(im, i, j);
        }
    }
}

/* The factors that join the passes of an axis which is longer than one line. */
TRANSFORM void transform_twiddle(Real *re, Real *im, int radix, int64_t phase, int64_t stride) {
    if (phase == 0)
        return;
    Real unit = (Real)phase / (Real)(stride * radix);
    UNROLLED
    for (int k = 1; k < radix; k++)
        transform_rotate(&re[k], &im[k], cosine_of_turns(unit * (Real)k),
                         cosine_of_turns(unit * (Real)k - (Real)0.25));
}

TRANSFORM void transform_scale(Real *line, int radix, Real factor) {
    UNROLLED
    for (int i = 0; i < radix; i++)
        line[i] *= factor;
}

/* One pass of the FFT, or for the sums its inverse. Several passes leave the frequencies out of
 * order, which a product does not mind. The filters' spectrum is conjugated, because a network's
 * convolution is a correlation. */
TRANSFORM void transform_fourier(const TileStage *stage, int64_t phase, Real *re, Real *im,
                                 int radix) {
    bool inverse = stage->data == TILE_SUMS;
    Real sign = stage->data == TILE_INPUT ? 1 : -1;
    Real scale = inverse ? 1 / (Real)radix : 1;
    transform_scale(im, radix, sign);
    transform_twiddle(re, im, radix, inverse ? phase : 0, stage->pass.stride);
    transform_dft(re, im, radix);
    transform_twiddle(re, im, radix, inverse ? 0 : phase, stage->pass.stride);
    transform_scale(re, radix, scale);
    transform_scale(im, radix, scale * sign);
}
