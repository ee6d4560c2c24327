/* Recurrence on the CPU, in double. `standard` takes all sequences through each step together, with
 * one product; `persistent` takes each through all its steps, so that its state stays in cache. */
#include "kernels/cpu/blas.h"
#include "kernels/ops/precision.h"
#include "kernels/ops/recurrent/cell.h"
#include "kernels/ops/recurrent/recurrence.h"

/* Some sequences of one direction on their way through the steps. The arrays are the workspace. */
typedef struct Group {
    const Recurrence *r;
    RecurrenceData data;
    Precision compute;
    int direction;
    int64_t first, count;
    double *weights[MOST_PHASES];
    double *h, *c;           /* [count, H] */
    double *operands, *sums; /* [count, G H], of which a phase may use less */
} Group;

static double narrow(const Group *group, double value) {
    if (group->compute == PRECISION_TF32)
        return precision_round_tf32((float)value);
    bool kept_wide = group->compute == precision_of(group->r->wide);
    return dtype_round(kept_wide ? group->r->wide : group->r->operand, value);
}

static BlasGemm phase_product(const Recurrence *r, int phase, int64_t rows) {
    return (BlasGemm){
        .dtype = DTYPE_FP64,
        .m = rows,
        .n = recurrence_sum_count(r, phase) * r->hidden,
        .k = recurrence_operand_count(r, phase) * r->hidden,
        .transpose_b = !r->backward,
        .lda = r->gates * r->hidden,
        .ldc = r->gates * r->hidden,
        .alpha = 1,
    };
}

static void load_weights(Group *group) {
    const Recurrence *r = group->r;
    for (int phase = 0; phase < r->phases; phase++) {
        const void *weights = group->data.in[IN_WEIGHTS + phase];
        int64_t count = recurrence_phase_gates(r, phase) * r->hidden * r->hidden;
        for (int64_t i = 0; i < count; i++)
            group->weights[phase][i] =
                narrow(group, dtype_load(r->operand, weights, group->direction * count + i));
    }
}

static void tick_unit(Group *group, int64_t tick, int64_t row, int64_t index) {
    const Recurrence *r = group->r;
    int64_t state = row * r->hidden + index, first = row * r->gates * r->hidden + index;
    Unit unit = {r, &group->data, group->direction, group->first + row, index};
    if (tick > 0) {
        unit.h = group->h[state];
        unit.c = group->c[state];
        for (int i = 0; i < recurrence_sum_count(r, recurrence_phase(r, tick - 1)); i++)
            unit.sums[i] = group->sums[first + i * r->hidden];
    }
    cell_tick(&unit, tick);
    group->h[state] = unit.h;
    group->c[state] = unit.c;
    for (int i = 0; i < recurrence_operand_count(r, recurrence_phase(r, tick)); i++)
        group->operands[first + i * r->hidden] = narrow(group, unit.operands[i]);
}

static void run_group(Group *group) {
    const Recurrence *r = group->r;
    for (int64_t tick = 0;; tick++) {
        for (int64_t row = 0; row < group->count; row++)
            for (int64_t index = 0; index < r->hidden; index++)
                tick_unit(group, tick, row, index);
        if (tick == recurrence_last_tick(r))
            return;
        int phase = recurrence_phase(r, tick);
        BlasGemm product = phase_product(r, phase, group->count);
        blas_gemm(&product, group->operands, group->weights[phase], group->sums);
    }
}

static Status prepare_groups(const Problem *problem, int64_t count, Kernel *kernel, Error *error) {
    const Recurrence *r = recurrence_of(problem->node);
    BlasGemm product = phase_product(r, 0, count);
    TRY(blas_check(&product, error));
    int64_t numbers = r->hidden * (r->gates * r->hidden + count * (2 + 2 * r->gates));
    kernel->workspace_bytes = (size_t)numbers * sizeof(double);
    return STATUS_OK;
}

static void run_groups(const Kernel *kernel, const Launch *launch, int64_t count) {
    const Recurrence *r = recurrence_of(kernel->node);
    Group group = {r, recurrence_data(launch), kernel->compute, .count = count};
    group.weights[0] = launch->workspace;
    group.weights[1] = group.weights[0] + recurrence_phase_gates(r, 0) * r->hidden * r->hidden;
    group.h = group.weights[0] + r->gates * r->hidden * r->hidden;
    group.c = group.h + count * r->hidden;
    group.operands = group.c + count * r->hidden;
    group.sums = group.operands + count * r->gates * r->hidden;
    for (; group.direction < r->directions; group.direction++) {
        load_weights(&group);
        for (group.first = 0; group.first < r->batch; group.first += count)
            run_group(&group);
    }
}

static Status prepare_standard(const Problem *problem, Kernel *kernel, Error *error) {
    recurrence_note_precision(problem, false, kernel);
    return prepare_groups(problem, recurrence_of(problem->node)->batch, kernel, error);
}

static Status launch_standard(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    run_groups(kernel, launch, recurrence_of(kernel->node)->batch);
    return STATUS_OK;
}

static const Candidate standard = {
    .op = &recurrence_op,
    .device = DEVICE_CPU,
    .algorithm = "standard",
    .provider = "openblas",
    .prepare = prepare_standard,
    .launch = launch_standard,
};
CANDIDATE_REGISTER(standard);

static Status prepare_persistent(const Problem *problem, Kernel *kernel, Error *error) {
    if (!problem->node->algorithm)
        TRY(recurrence_check_small(recurrence_of(problem->node), error));
    recurrence_note_precision(problem, true, kernel);
    return prepare_groups(problem, 1, kernel, error);
}

static Status launch_persistent(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    run_groups(kernel, launch, 1);
    return STATUS_OK;
}

static const Candidate persistent = {
    .op = &recurrence_op,
    .device = DEVICE_CPU,
    .algorithm = "persistent",
    .provider = "openblas",
    .preference = 1,
    .prepare = prepare_persistent,
    .launch = launch_persistent,
};
CANDIDATE_REGISTER(persistent);
