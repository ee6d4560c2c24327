/* The discrete Fourier transform of any length on the host, in FP64 and n log n time. */
#pragma once

#include <complex.h>
#include <stdint.h>

#include "kernels/core/error.h"

/* A transform takes up to 200 bytes a point. */
enum { FOURIER_LONGEST = 1 << 22 };

typedef struct Fourier {
    double complex *line; /* `length` points, which the caller fills and reads */
    int64_t length;
    int64_t padded; /* a power of two */
    double complex *roots;
    double complex *chirp, *filter; /* NULL when the length is a power of two */
} Fourier;

/* For a length from 1 to FOURIER_LONGEST. After a failure there is nothing to destroy. */
Status fourier_create(int64_t length, Fourier *fourier, Error *error);
void fourier_destroy(Fourier *fourier);

/* Each transforms the line in place. The inverse divides by the length. */
void fourier_forward(const Fourier *fourier);
void fourier_inverse(const Fourier *fourier);
