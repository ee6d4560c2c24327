/* Complex arithmetic in FP64, for C and CUDA C++. */
#pragma once

#include "kernels/ops/quantum/circuit.h"

typedef struct Matrix {
    Amplitude at[4]; /* row by row */
} Matrix;

FORMULA_INLINE Amplitude amplitude_of(double real, double imaginary) {
    Amplitude result = {real, imaginary};
    return result;
}

FORMULA_INLINE Amplitude amplitude_conjugate(Amplitude a) {
    return amplitude_of(a.real, -a.imaginary);
}

FORMULA_INLINE Amplitude amplitude_sum(Amplitude a, Amplitude b) {
    return amplitude_of(a.real + b.real, a.imaginary + b.imaginary);
}

FORMULA_INLINE Amplitude amplitude_product(Amplitude a, Amplitude b) {
    return amplitude_of(a.real * b.real - a.imaginary * b.imaginary,
                        a.real * b.imaginary + a.imaginary * b.real);
}

/* a b + c d */
FORMULA_INLINE Amplitude amplitude_dot(Amplitude a, Amplitude b, Amplitude c, Amplitude d) {
    return amplitude_sum(amplitude_product(a, b), amplitude_product(c, d));
}

FORMULA_INLINE double amplitude_weight(Amplitude a) {
    return a.real * a.real + a.imaginary * a.imaginary;
}

/* In these five, `wide` says that the array is of doubles and not floats. */
FORMULA_INLINE int64_t amplitude_bytes(bool wide) {
    return wide ? 16 : 8;
}

FORMULA_INLINE double real_load(bool wide, const void *array, int64_t index) {
    return wide ? ((const double *)array)[index] : ((const float *)array)[index];
}

FORMULA_INLINE void real_store(bool wide, void *array, int64_t index, double value) {
    if (wide)
        ((double *)array)[index] = value;
    else
        ((float *)array)[index] = (float)value;
}

FORMULA_INLINE Amplitude amplitude_load(bool wide, const void *array, int64_t index) {
#ifdef __CUDA_ARCH__ /* in one access */
    if (wide) {
        double2 pair = ((const double2 *)array)[index];
        return amplitude_of(pair.x, pair.y);
    }
    float2 pair = ((const float2 *)array)[index];
    return amplitude_of(pair.x, pair.y);
#else
    return amplitude_of(real_load(wide, array, 2 * index), real_load(wide, array, 2 * index + 1));
#endif
}

FORMULA_INLINE void amplitude_store(bool wide, void *array, int64_t index, Amplitude value) {
    real_store(wide, array, 2 * index, value.real);
    real_store(wide, array, 2 * index + 1, value.imaginary);
}

FORMULA_INLINE Matrix matrix_of(Amplitude a, Amplitude b, Amplitude c, Amplitude d) {
    Matrix result = {{a, b, c, d}};
    return result;
}

FORMULA_INLINE Matrix matrix_diagonal(Amplitude a, Amplitude d) {
    return matrix_of(a, amplitude_of(0, 0), amplitude_of(0, 0), d);
}

FORMULA_INLINE Matrix matrix_crossed(Amplitude b, Amplitude c) {
    return matrix_of(amplitude_of(0, 0), b, c, amplitude_of(0, 0));
}

FORMULA_INLINE Matrix matrix_adjoint(Matrix m) {
    return matrix_of(amplitude_conjugate(m.at[0]), amplitude_conjugate(m.at[2]),
                     amplitude_conjugate(m.at[1]), amplitude_conjugate(m.at[3]));
}

FORMULA_INLINE Matrix matrix_product(Matrix a, Matrix b) {
    return matrix_of(amplitude_dot(a.at[0], b.at[0], a.at[1], b.at[2]),
                     amplitude_dot(a.at[0], b.at[1], a.at[1], b.at[3]),
                     amplitude_dot(a.at[2], b.at[0], a.at[3], b.at[2]),
                     amplitude_dot(a.at[2], b.at[1], a.at[3], b.at[3]));
}
