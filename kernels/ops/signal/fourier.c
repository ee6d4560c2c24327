/* Radix 2, and for other lengths Bluestein's algorithm, which makes the transform a convolution
 * with a chirp. */
#include "kernels/ops/signal/fourier.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

static void reverse_bits(double complex *points, int64_t count) {
    for (int64_t i = 1, reversed = 0; i < count; i++) {
        int64_t bit = count / 2;
        for (; reversed & bit; bit /= 2)
            reversed ^= bit;
        reversed |= bit;
        if (i < reversed) {
            double complex held = points[i];
            points[i] = points[reversed];
            points[reversed] = held;
        }
    }
}

static void transform_padded(const Fourier *fourier, double complex *points) {
    int64_t count = fourier->padded;
    reverse_bits(points, count);
    for (int64_t half = 1; half < count; half *= 2) {
        int64_t stride = count / half / 2;
        for (int64_t first = 0; first < count; first += 2 * half) {
            for (int64_t i = 0; i < half; i++) {
                double complex turned = points[first + half + i] * fourier->roots[i * stride];
                points[first + half + i] = points[first + i] - turned;
                points[first + i] += turned;
            }
        }
    }
}

/* Clockwise, by a fraction of a half turn. */
static double complex turn(int64_t numerator, int64_t denominator) {
    return cexp(-I * M_PI * (double)numerator / (double)denominator);
}

static void prepare_chirp(const Fourier *fourier) {
    int64_t length = fourier->length, padded = fourier->padded;
    for (int64_t i = 0; i < length; i++) {
        fourier->chirp[i] = turn(i * i % (2 * length), length);
        fourier->filter[i] = conj(fourier->chirp[i]) / (double)padded;
        fourier->filter[i == 0 ? 0 : padded - i] = fourier->filter[i];
    }
    transform_padded(fourier, fourier->filter);
}

Status fourier_create(int64_t length, Fourier *fourier, Error *error) {
    bool direct = (length & (length - 1)) == 0;
    int64_t padded = 1;
    while (padded < (direct ? length : 2 * length - 1))
        padded *= 2;
    int64_t points = padded + padded / 2 + (direct ? 0 : length + padded);
    double complex *memory = calloc((size_t)points, sizeof *memory);
    if (!memory)
        return FAIL_NO_MEMORY(error);
    *fourier = (Fourier){memory, length, padded, .roots = memory + padded};
    for (int64_t i = 0; i < padded / 2; i++)
        fourier->roots[i] = turn(2 * i, padded);
    if (!direct) {
        fourier->chirp = fourier->roots + padded / 2;
        fourier->filter = fourier->chirp + length;
        prepare_chirp(fourier);
    }
    return STATUS_OK;
}

void fourier_destroy(Fourier *fourier) {
    free(fourier->line);
}

/* A forward transform between two conjugations is the inverse one. */
static void convolve_with_chirp(const Fourier *fourier) {
    double complex *line = fourier->line;
    for (int64_t i = 0; i < fourier->padded; i++)
        line[i] = i < fourier->length ? line[i] * fourier->chirp[i] : 0;
    transform_padded(fourier, line);
    for (int64_t i = 0; i < fourier->padded; i++)
        line[i] = conj(line[i] * fourier->filter[i]);
    transform_padded(fourier, line);
    for (int64_t i = 0; i < fourier->length; i++)
        line[i] = conj(line[i]) * fourier->chirp[i];
}

void fourier_forward(const Fourier *fourier) {
    if (fourier->chirp)
        convolve_with_chirp(fourier);
    else
        transform_padded(fourier, fourier->line);
}

void fourier_inverse(const Fourier *fourier) {
    for (int64_t i = 0; i < fourier->length; i++)
        fourier->line[i] = conj(fourier->line[i]);
    fourier_forward(fourier);
    for (int64_t i = 0; i < fourier->length; i++)
        fourier->line[i] = conj(fourier->line[i]) / (double)fourier->length;
}
