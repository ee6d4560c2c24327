/* Flash attention on the CPU: one query at a time, against one head of keys widened to FP64. */
#include <math.h>
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/ops/attention/flash.h"
#include "kernels/ops/precision.h"

typedef struct Work {
    Flash flash;
    FlashTensors tensors;
    bool tf32;
    int64_t item, key_head;
    double *k, *v, *dk, *dv; /* a head of each */
    double *q, *y, *dq, *dy; /* a row of each */
    double *dbias;           /* all of it */
} Work;

/* Where a query is in each tensor. */
typedef struct Row {
    int64_t q, y, bias, lse;
    int64_t key_count; /* how many it sees */
} Row;

static int64_t bias_gradient_count(const Node *node) {
    bool wanted = node->op == &flash_backward_op && node->outputs[FLASH_BIAS];
    return wanted ? shape_count(&node->outputs[FLASH_BIAS]->shape) : 0;
}

size_t flash_cpu_workspace(int64_t keys, int64_t head_size, int64_t value_size) {
    return (size_t)(2 * (keys + 1) * (head_size + value_size)) * sizeof(double);
}

static Status prepare(const Problem *problem, Kernel *kernel, Error *error) {
    Flash flash = flash_layout(problem->node);
    kernel->workspace_bytes = flash_cpu_workspace(flash.keys, flash.head_size, flash.value_size) +
                              (size_t)bias_gradient_count(problem->node) * sizeof(double);
    Precision compute = precision_compute(problem->options, flash.dtype);
    return flash_note_precision(problem, compute, kernel, error);
}

static Work start_work(const Kernel *kernel, const Launch *launch) {
    Work work = {flash_layout(kernel->node), flash_tensors(kernel->node, launch),
                 kernel->compute == PRECISION_TF32};
    if (work.tensors.factor)
        work.flash.scale *= *work.tensors.factor;
    const Flash *flash = &work.flash;
    work.k = launch->workspace;
    work.v = work.k + flash->keys * flash->head_size;
    work.dk = work.v + flash->keys * flash->value_size;
    work.dv = work.dk + flash->keys * flash->head_size;
    work.q = work.dv + flash->keys * flash->value_size;
    work.y = work.q + flash->head_size;
    work.dq = work.y + flash->value_size;
    work.dy = work.dq + flash->head_size;
    work.dbias = work.dy + flash->value_size;
    return work;
}

static int64_t offset(HeadStrides strides, int64_t item, int64_t head, int64_t row) {
    return item * strides.item + head * strides.head + row * strides.row;
}

static void load(const Work *work, double *target, const void *tensor, int64_t at, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        double value = dtype_load(work->flash.dtype, tensor, at + i);
        target[i] = work->tf32 ? precision_round_tf32((float)value) : value;
    }
}

/* Does nothing for a tensor that is not wanted. */
static void store(DType dtype, void *tensor, int64_t at, const double *source, int64_t count) {
    for (int64_t i = 0; tensor && i < count; i++)
        dtype_store(dtype, tensor, at + i, source[i]);
}

static void clear(double *target, int64_t count) {
    memset(target, 0, (size_t)count * sizeof *target);
}

static double dot(const double *a, const double *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static void add_scaled(double *target, double factor, const double *source, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        target[i] += factor * source[i];
}

static void multiply(double *target, double factor, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        target[i] *= factor;
}

/* The loaded query's score for a key, and in `slope` its derivative by their dot product. */
static double score_of(const Work *work, const Row *row, int64_t key, double *slope) {
    const Flash *flash = &work->flash;
    double score = flash->scale * dot(work->q, work->k + key * flash->head_size, flash->head_size);
    *slope = flash->scale;
    if (flash->softcap != 0) {
        double squashed = tanh(score / flash->softcap);
        score = flash->softcap * squashed;
        *slope *= 1 - squashed * squashed;
    }
    if (work->tensors.bias)
        score += dtype_load(flash->bias_dtype, work->tensors.bias, row->bias + key);
    return score;
}

/* A row's largest score, and the sum of its weights relative to that: 0 if it sees no key. */
typedef struct Totals {
    double top, sum;
} Totals;

/* Fills work->y by the online softmax: the sums are rescaled whenever a larger score comes. */
static Totals attend(const Work *work, const Row *row) {
    int64_t size = work->flash.value_size;
    double top = -INFINITY, sum = 0, slope;
    clear(work->y, size);
    for (int64_t key = 0; key < row->key_count; key++) {
        double score = score_of(work, row, key, &slope);
        if (score == -INFINITY)
            continue;
        if (score > top) {
            double shrink = exp(top - score);
            multiply(work->y, shrink, size);
            sum *= shrink;
            top = score;
        }
        double weight = exp(score - top);
        sum += weight;
        add_scaled(work->y, weight, work->v + key * size, size);
    }
    multiply(work->y, sum == 0 ? 0 : 1 / sum, size);
    return (Totals){top, sum};
}

static void forward_row(const Work *work, const Row *row) {
    Totals totals = attend(work, row);
    store(work->flash.dtype, work->tensors.y, row->y, work->y, work->flash.value_size);
    dtype_store(dtype_widened(work->flash.dtype), work->tensors.lse, row->lse,
                totals.sum == 0 ? INFINITY : totals.top + log(totals.sum));
}

/* It attends again, because the stored log-sum-exp is coarser than these scores. */
static void backward_row(const Work *work, const Row *row) {
    const FlashTensors *tensors = &work->tensors;
    int64_t head_size = work->flash.head_size, value_size = work->flash.value_size;
    Totals totals = attend(work, row);
    load(work, work->dy, tensors->dy, row->y, value_size);
    double mean = dot(work->y, work->dy, value_size); /* of the weights' gradients */
    double slope;
    clear(work->dq, head_size);
    for (int64_t key = 0; totals.sum != 0 && key < row->key_count; key++) {
        double weight = exp(score_of(work, row, key, &slope) - totals.top) / totals.sum;
        double dscore = weight * (dot(work->dy, work->v + key * value_size, value_size) - mean);
        add_scaled(work->dv + key * value_size, weight, work->dy, value_size);
        add_scaled(work->dk + key * head_size, dscore * slope, work->q, head_size);
        add_scaled(work->dq, dscore * slope, work->k + key * head_size, head_size);
        if (tensors->dbias)
            work->dbias[row->bias + key] += dscore;
    }
    store(work->flash.dtype, tensors->dq, row->q, work->dq, head_size);
}

/* Loads head `index` of all the batch's keys and values, and visits each query that reads it. */
static void visit_group(Work *work, int64_t index, void (*visit)(const Work *, const Row *)) {
    const Flash *flash = &work->flash;
    int64_t item = work->item = index / flash->key_heads;
    int64_t key_head = work->key_head = index % flash->key_heads;
    for (int64_t key = 0; key < flash->keys; key++) {
        load(work, work->k + key * flash->head_size, work->tensors.k,
             offset(flash->k, item, key_head, key), flash->head_size);
        load(work, work->v + key * flash->value_size, work->tensors.v,
             offset(flash->v, item, key_head, key), flash->value_size);
    }
    int64_t group = flash->heads / flash->key_heads;
    for (int64_t head = key_head * group; head < (key_head + 1) * group; head++) {
        for (int64_t query = 0; query < flash->queries; query++) {
            Row row = {
                .q = offset(flash->q, item, head, query),
                .y = offset(flash->y, item, head, query),
                .bias = offset(flash->bias, item, head, query),
                .lse = (item * flash->heads + head) * flash->queries + query,
                .key_count = min_i64(flash->keys, query + flash->diagonal + 1),
            };
            load(work, work->q, work->tensors.q, row.q, flash->head_size);
            visit(work, &row);
        }
    }
}

static Status launch_forward(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    Work work = start_work(kernel, launch);
    for (int64_t index = 0; index < work.flash.batch * work.flash.key_heads; index++)
        visit_group(&work, index, forward_row);
    return STATUS_OK;
}

static void store_key_gradients(const Work *work) {
    const Flash *flash = &work->flash;
    for (int64_t key = 0; key < flash->keys; key++) {
        store(flash->dtype, work->tensors.dk, offset(flash->k, work->item, work->key_head, key),
              work->dk + key * flash->head_size, flash->head_size);
        store(flash->dtype, work->tensors.dv, offset(flash->v, work->item, work->key_head, key),
              work->dv + key * flash->value_size, flash->value_size);
    }
}

static Status launch_backward(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    Work work = start_work(kernel, launch);
    const Flash *flash = &work.flash;
    int64_t bias_count = bias_gradient_count(kernel->node);
    clear(work.dbias, bias_count);
    for (int64_t index = 0; index < flash->batch * flash->key_heads; index++) {
        clear(work.dk, flash->keys * flash->head_size);
        clear(work.dv, flash->keys * flash->value_size);
        visit_group(&work, index, backward_row);
        store_key_gradients(&work);
    }
    store(flash->bias_dtype, work.tensors.dbias, 0, work.dbias, bias_count);
    return STATUS_OK;
}

FLASH_CANDIDATE(forward_cpu, .op = &flash_op, .device = DEVICE_CPU, .provider = "tensorpost",
                .prepare = prepare, .launch = launch_forward);
FLASH_CANDIDATE(backward_cpu, .op = &flash_backward_op, .device = DEVICE_CPU,
                .provider = "tensorpost", .prepare = prepare, .launch = launch_backward);
