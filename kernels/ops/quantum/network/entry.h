/* The numbers in the tensors of gates that depend on the inputs, as both back ends compute them. */
#pragma once

#include "kernels/ops/quantum/circuit.h"

/* real + cosine * cos(x) + (sine_real + i sine_imaginary) * sin(x), where x is the angle, or half.
 */
typedef struct Entry {
    Formula angle;
    int32_t line;
    int8_t real, cosine, sine_real, sine_imaginary;
    int32_t is_halved;
} Entry;

typedef struct EntryTables {
    int64_t sets, input_count, entry_count;
    const double *angles; /* [sets, input_count] */
    const Entry *entries;
    const Token *tokens;
    const int32_t *use_starts, *uses; /* by input: the entries that depend on it */
} EntryTables;

FORMULA_INLINE Dual entry_argument(const EntryTables *tables, Entry entry, int64_t set, int by) {
    const double *angles = tables->angles + set * tables->input_count;
    Dual x = formula_evaluate(tables->tokens, entry.angle, angles, 0, by);
    double scale = entry.is_halved ? 0.5 : 1;
    Dual scaled = {scale * x.value, scale * x.slope};
    return scaled;
}

/* The real part is NaN where the angle is not finite. */
FORMULA_INLINE Amplitude entry_value(const EntryTables *tables, int64_t number, int64_t set) {
    Entry entry = tables->entries[number];
    double x = entry_argument(tables, entry, set, -1).value, sine = sin(x);
    Amplitude value = {entry.real + entry.cosine * cos(x) + entry.sine_real * sine,
                       entry.sine_imaginary * sine};
    return value;
}

/* What an entry adds to the gradient of an input, given the gradients of its two parts. */
FORMULA_INLINE double entry_share(const EntryTables *tables, int64_t number, int64_t set, int input,
                                  Amplitude gradient) {
    Entry entry = tables->entries[number];
    Dual x = entry_argument(tables, entry, set, input);
    double along_sine = entry.sine_real * gradient.real + entry.sine_imaginary * gradient.imaginary;
    return x.slope * (along_sine * cos(x.value) - entry.cosine * gradient.real * sin(x.value));
}
