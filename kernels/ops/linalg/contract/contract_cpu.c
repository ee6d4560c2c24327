/* Contract on the CPU: products by OpenBLAS, and the other strokes as plain loops. */
#include <complex.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/core/watch.h"
#include "kernels/cpu/blas.h"
#include "kernels/ops/linalg/contract/contract.h"

/* Points of a nest of loops are listed this many at a time. */
enum { CHUNK = 256 };

typedef struct Points {
    int count;
    int64_t offsets[CHUNK][ROLE_COUNT];
} Points;

/* Walks the points of a nest of loops. */
typedef struct Odometer {
    const Loop *loops;
    int count;
    int64_t offsets[ROLE_COUNT];
    int64_t turns[STROKE_MAX_LOOPS];
} Odometer;

static void odometer_start(Odometer *odometer, const Loop *loops, int count, int64_t point) {
    odometer->loops = loops;
    odometer->count = count;
    for (int role = 0; role < ROLE_COUNT; role++)
        odometer->offsets[role] = 0;
    for (int i = 0; i < count; point /= loops[i++].size) {
        odometer->turns[i] = point % loops[i].size;
        for (int role = 0; role < ROLE_COUNT; role++)
            odometer->offsets[role] += odometer->turns[i] * loops[i].strides[role];
    }
}

/* After the last point it is back at the first. */
static void odometer_advance(Odometer *odometer) {
    for (int i = 0; i < odometer->count; i++) {
        const Loop *loop = &odometer->loops[i];
        int64_t move = odometer->turns[i] + 1 < loop->size ? 1 : -odometer->turns[i];
        odometer->turns[i] += move;
        for (int role = 0; role < ROLE_COUNT; role++)
            odometer->offsets[role] += move * loop->strides[role];
        if (move == 1)
            return;
    }
}

static void list_points(Odometer *odometer, int64_t left, Points *points) {
    points->count = (int)min_i64(left, CHUNK);
    for (int i = 0; i < points->count; i++) {
        memcpy(points->offsets[i], odometer->offsets, sizeof odometer->offsets);
        odometer_advance(odometer);
    }
}

/* C's own complex product calls a library to sort out infinities. */
#define COMPLEX_TIMES(Make, real, imaginary, x, y)        \
    Make(real(x) * real(y) - imaginary(x) * imaginary(y), \
         real(x) * imaginary(y) + imaginary(x) * real(y))
#define TIMES_COMPLEX64(x, y) COMPLEX_TIMES(__builtin_complex, crealf, cimagf, x, y)
#define TIMES_COMPLEX128(x, y) COMPLEX_TIMES(__builtin_complex, creal, cimag, x, y)
#define TIMES_REAL(x, y) ((x) * (y))

typedef void (*Summer)(char *const data[ROLE_COUNT], const Points *kept, const Points *summed,
                       bool adds);

#define DEFINE_SUMMER(name, Type, TIMES)                                                     \
    static void name(char *const data[ROLE_COUNT], const Points *kept, const Points *summed, \
                     bool adds) {                                                            \
        typedef Type Number;                                                                 \
        const Number *a = (void *)data[ROLE_A], *b = (void *)data[ROLE_B];                   \
        for (int i = 0; i < kept->count; i++) {                                              \
            const int64_t *at = kept->offsets[i];                                            \
            Number sum = 0, *c = (Number *)(void *)data[ROLE_C] + at[ROLE_C];                \
            for (int k = 0; k < summed->count; k++) {                                        \
                Number term = a[at[ROLE_A] + summed->offsets[k][ROLE_A]];                    \
                sum += b ? TIMES(term, b[at[ROLE_B] + summed->offsets[k][ROLE_B]]) : term;   \
            }                                                                                \
            *c = adds ? *c + sum : sum;                                                      \
        }                                                                                    \
    }

DEFINE_SUMMER(sum_fp32, float, TIMES_REAL)
DEFINE_SUMMER(sum_fp64, double, TIMES_REAL)
DEFINE_SUMMER(sum_int64, uint64_t, TIMES_REAL)
DEFINE_SUMMER(sum_complex64, float complex, TIMES_COMPLEX64)
DEFINE_SUMMER(sum_complex128, double complex, TIMES_COMPLEX128)

static const Summer summers[DTYPE_END] = {
    [DTYPE_FP32] = sum_fp32,
    [DTYPE_FP64] = sum_fp64,
    [DTYPE_INT64] = sum_int64,
    [DTYPE_COMPLEX64] = sum_complex64,
    [DTYPE_COMPLEX128] = sum_complex128,
};

static Status run_loops(const Contraction *contraction, const Stroke *stroke,
                        char *const data[ROLE_COUNT], Stream *stream, Error *error) {
    const Loop *loops = contraction->loops + stroke->first_loop;
    Odometer outputs, terms;
    odometer_start(&outputs, loops, stroke->kept_loops, 0);
    odometer_start(&terms, loops + stroke->kept_loops, stroke->summed_loops, 0);
    Points kept, summed;
    for (int64_t output = 0; output < stroke->outputs; output += CHUNK) {
        list_points(&outputs, stroke->outputs - output, &kept);
        for (int64_t term = 0; term == 0 || term < stroke->terms; term += CHUNK) {
            if (output == 0 || stroke->terms > CHUNK)
                list_points(&terms, stroke->terms - term, &summed);
            summers[contraction->dtype](data, &kept, &summed, stroke->adds || term > 0);
            TRY(watch_pass(stream, error));
        }
    }
    return STATUS_OK;
}

static Status run_product(DType dtype, const Matrices *matrices, char *const data[ROLE_COUNT],
                          Stream *stream, Error *error) {
    int64_t m = matrices->m, n = matrices->n, k = matrices->k, size = (int64_t)dtype_size(dtype);
    BlasGemm gemm = {dtype, m, n, k, matrices->transpose_a, matrices->transpose_b, .alpha = 1};
    for (int64_t i = 0; i < matrices->batches; i++) {
        blas_gemm(&gemm, data[ROLE_A] + i * m * k * size, data[ROLE_B] + i * k * n * size,
                  data[ROLE_C] + i * m * n * size);
        TRY(watch_pass(stream, error));
    }
    return STATUS_OK;
}

static Status run_wave(const Kernel *kernel, const Launch *launch, const Wave *wave,
                       void *const *buffers, int64_t slice, Error *error) {
    const Contraction *contraction = kernel->state;
    for (int i = 0; i < wave->stroke_count; i++) {
        const Stroke *stroke = &contraction->strokes[wave->first_stroke + i];
        int first_cut = stroke->first_loop + stroke->kept_loops + stroke->summed_loops;
        Odometer cuts;
        odometer_start(&cuts, contraction->loops + first_cut, stroke->slice_loops, slice);
        char *data[ROLE_COUNT] = {NULL};
        for (int role = 0; role < ROLE_COUNT; role++)
            if (stroke->buffers[role] != NO_BUFFER)
                data[role] = (char *)buffers[stroke->buffers[role]] +
                             (size_t)(stroke->offsets[role] + cuts.offsets[role]) *
                                 dtype_size(contraction->dtype);
        if (wave->matrices.m > 0)
            TRY(run_product(contraction->dtype, &wave->matrices, data, launch->stream, error));
        else
            TRY(run_loops(contraction, stroke, data, launch->stream, error));
    }
    return STATUS_OK;
}

static void destroy(void *state) {
    contraction_destroy(state);
    free(state);
}

static Status prepare(const Problem *problem, Kernel *kernel, Error *error) {
    Contraction *contraction = calloc(1, sizeof *contraction);
    if (!contraction)
        return FAIL_NO_MEMORY(error);
    Status status = contract_prepare(problem, kernel, contraction, error);
    if (status != STATUS_OK) {
        free(contraction);
        return status;
    }
    for (int i = 0; i < contraction->wave_count; i++)
        if (contraction->waves[i].matrices.m > 0)
            kernel->provider = "openblas";
    kernel->state = contraction;
    return STATUS_OK;
}

static Status launch(const Kernel *kernel, const Launch *launch, Error *error) {
    return contraction_run(kernel->state, run_wave, kernel, launch, error);
}

static const Candidate contract_cpu = {
    .op = &op_contract,
    .device = DEVICE_CPU,
    .algorithm = "contraction",
    .provider = "tensorpost",
    .is_watched = true,
    .prepare = prepare,
    .launch = launch,
    .destroy = destroy,
};
CANDIDATE_REGISTER(contract_cpu);
