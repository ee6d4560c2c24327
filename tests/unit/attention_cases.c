#include "tests/unit/attention_cases.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"
#include "tests/unit/test.h"

/* Attention's inputs in order, then the seed. In gradients, that last place holds Y. */
enum { Q, K, V, MASK, PAST_K, PAST_V, COUNTS, DY, TENSORS };

typedef struct Trial {
    const AttentionCase *c;
    TestGraph test;
    const Value *values[TENSORS];
    const Tensor *given[TENSORS];
    Tensor wanted[TENSORS]; /* FP64 */
} Trial;

static bool coin(uint64_t *seed) {
    return test_random_between(seed, 0, 1);
}

AttentionCase attention_case_draw(uint64_t *seed, int64_t longest, int64_t widest) {
    AttentionCase c = {.dtype = DTYPE_FP64};
    c.batch = test_random_between(seed, 1, 2);
    c.key_heads = test_random_between(seed, 1, 2);
    c.heads = c.key_heads * test_random_between(seed, 1, 3);
    c.queries = test_random_between(seed, 1, longest);
    c.keys = test_random_between(seed, 1, longest);
    c.head_size = test_random_between(seed, 1, widest);
    c.value_size = test_random_between(seed, 1, widest);
    c.causal = coin(seed);
    c.packed = coin(seed);
    c.past = coin(seed) ? test_random_between(seed, 0, c.keys - 1) : 0;
    c.counted = c.past == 0 && coin(seed);
    c.softcap = coin(seed) ? 1.5 : 0;
    c.mask = (DType[]){DTYPE_NONE, DTYPE_BOOL, DTYPE_FP32}[test_random_between(seed, 0, 2)];
    c.mask_items = coin(seed) ? c.batch : 1;
    c.mask_heads = coin(seed) ? c.heads : 1;
    c.mask_rows = coin(seed) ? c.queries : 1;
    c.mask_columns = coin(seed) ? c.keys : test_random_between(seed, 1, c.keys);
    return c;
}

static void fail_case(const AttentionCase *c, const char *what) {
    Shape sizes =
        SHAPE(c->batch, c->heads, c->key_heads, c->queries, c->keys, c->head_size, c->value_size);
    Shape mask = SHAPE(c->mask_items, c->mask_heads, c->mask_rows, c->mask_columns);
    TEST_FAIL("%s %s in %s %s, causal %d, packed %d, past %" PRId64
              ", softcap %g, mask %s %s, counted %d: %s",
              c->algorithm ? c->algorithm : "auto", dtype_name(c->dtype),
              precision_name(c->precision), shape_text(&sizes).text, c->causal, c->packed, c->past,
              c->softcap, c->mask ? dtype_name(c->mask) : "none", shape_text(&mask).text,
              c->counted, what);
}

static Tensor *add_input(Trial *trial, int which, DType dtype, Shape shape, uint64_t *seed) {
    Tensor *tensor = &trial->test.inputs[trial->test.builder.graph->input_count];
    trial->values[which] = test_random_input(&trial->test, dtype, shape, seed);
    trial->given[which] = tensor;
    return tensor;
}

static void add_heads(Trial *trial, int which, int64_t heads, int64_t length, int64_t size,
                      uint64_t *seed) {
    const AttentionCase *c = trial->c;
    bool packed = c->packed && which != PAST_K && which != PAST_V;
    add_input(trial, which, c->dtype,
              packed ? SHAPE(c->batch, length, heads * size) : SHAPE(c->batch, heads, length, size),
              seed);
}

/* Of every four rows, one hides all its keys, and one the first two thirds. */
static void add_mask(Trial *trial, uint64_t *seed) {
    const AttentionCase *c = trial->c;
    Shape shape = SHAPE(c->mask_items, c->mask_heads, c->mask_rows, c->mask_columns);
    Tensor *mask = add_input(trial, MASK, c->mask, shape, seed);
    for (int64_t i = 0; i < shape_count(&shape); i++) {
        int64_t kind = i / c->mask_columns % 4, column = i % c->mask_columns;
        if (kind == 1 || (kind == 2 && 3 * column < 2 * c->mask_columns))
            dtype_store(c->mask, mask->data, i, c->mask == DTYPE_BOOL ? 0 : -INFINITY);
    }
}

static void add_inputs(Trial *trial) {
    const AttentionCase *c = trial->c;
    uint64_t seed = (uint64_t)(c->queries * 1000 + c->keys);
    add_heads(trial, Q, c->heads, c->queries, c->head_size, &seed);
    add_heads(trial, K, c->key_heads, c->keys - c->past, c->head_size, &seed);
    add_heads(trial, V, c->key_heads, c->keys - c->past, c->value_size, &seed);
    add_heads(trial, DY, c->heads, c->queries, c->value_size, &seed);
    if (c->past > 0) {
        add_heads(trial, PAST_K, c->key_heads, c->past, c->head_size, &seed);
        add_heads(trial, PAST_V, c->key_heads, c->past, c->value_size, &seed);
    }
    if (c->mask)
        add_mask(trial, &seed);
    if (!c->counted)
        return;
    int64_t *counts = add_input(trial, COUNTS, DTYPE_INT64, SHAPE(c->batch), &seed)->data;
    for (int64_t item = 0; item < c->batch; item++)
        counts[item] = test_random_between(&seed, 0, c->keys);
}

static double scale_of(const AttentionCase *c) {
    return c->scale != 0 ? c->scale : 1 / sqrt((double)c->head_size);
}

static bool has_gradient(const Trial *trial, int which) {
    const Value *value = trial->values[which];
    return trial->c->backward && value && dtype_in(value->dtype, TYPES_FLOAT);
}

/* The graph's outputs are Y, then the gradients in the order of the inputs. */
static void run_trial(Trial *trial, Device *device, TestRun *run) {
    const AttentionCase *c = trial->c;
    Builder *builder = test_graph_begin(&trial->test);
    trial->test.options.deterministic = c->deterministic;
    trial->test.options.precision = c->precision;
    add_inputs(trial);
    const Value *y = BUILD_WITH(builder, "Attention", ((Inputs){DY, trial->values}),
                                SET_INT("is_causal", c->causal), SET_REAL("softcap", c->softcap),
                                SET_REAL("scale", scale_of(c)), SET_INT("q_num_heads", c->heads),
                                SET_INT("kv_num_heads", c->key_heads));
    REQUIRE_OK(builder->status, trial->test.error);
    builder->graph->nodes[y->producer->id]->algorithm = op_algorithm(y->producer->op, c->algorithm);
    test_output(&trial->test, y);
    const Value *asked[DY];
    int count = 0;
    for (int which = 0; which < DY; which++)
        if (has_gradient(trial, which))
            asked[count++] = trial->values[which];
    if (c->backward)
        test_gradients(&trial->test, INPUTS(y, trial->values[DY]), (Inputs){count, asked});
    *run = (TestRun){0};
    if (test_graph_run(&trial->test, device, run) != STATUS_OK)
        fail_case(c, trial->test.error.message);
}

void attention_case_run(const AttentionCase *c, Device *device, TestRun *run) {
    Trial trial = {c};
    run_trial(&trial, device, run);
    test_graph_destroy(&trial.test);
}

/* A row of an input, and the same row of what is wanted of it. */
typedef struct Row {
    const Tensor *given;
    int64_t start;
    double *wanted;
} Row;

static double at(Row row, int64_t column) {
    return dtype_load(row.given->dtype, row.given->data, row.start + column);
}

/* `head` is one of the queries'. An axis of size 1 broadcasts. */
static Row row_of(const Trial *trial, int which, int64_t item, int64_t head, int64_t position) {
    const AttentionCase *c = trial->c;
    bool keyed = which == K || which == V;
    if (keyed && position < c->past)
        which += PAST_K - K;
    else if (keyed)
        position -= c->past;
    int64_t heads = keyed ? c->key_heads : c->heads;
    head /= c->heads / heads;
    const Tensor *given = trial->given[which];
    const int64_t *n = given->shape.dims;
    int64_t start = given->shape.rank == 3
                        ? (item * n[1] + position) * n[2] + head * (n[2] / heads)
                        : ((item % n[0] * n[1] + head % n[1]) * n[2] + position % n[2]) * n[3];
    return (Row){given, start, (double *)trial->wanted[which].data + start};
}

static double dot(Row a, Row b, int64_t size) {
    double sum = 0;
    for (int64_t i = 0; i < size; i++)
        sum += at(a, i) * at(b, i);
    return sum;
}

static void add_scaled(Row target, double factor, Row source, int64_t size) {
    for (int64_t i = 0; i < size; i++)
        target.wanted[i] += factor * at(source, i);
}

static double bias_of(const Trial *trial, int64_t item, int64_t head, int64_t query, int64_t key) {
    const AttentionCase *c = trial->c;
    if ((c->causal && key > query + c->past) || (c->mask && key >= c->mask_columns) ||
        (c->counted && key >= ((const int64_t *)trial->given[COUNTS]->data)[item]))
        return -INFINITY;
    double entry = c->mask ? at(row_of(trial, MASK, item, head, query), key) : 0;
    return c->mask == DTYPE_BOOL ? log(entry) : entry;
}

typedef struct Key {
    double power, slope, dweight;
} Key;

/* The scores here are too small to overflow. */
static void add_query(const Trial *trial, int64_t item, int64_t head, int64_t query, Key *keys) {
    const AttentionCase *c = trial->c;
    Row q = row_of(trial, Q, item, head, query), dy = row_of(trial, DY, item, head, query);
    double scale = scale_of(c), sum = 0, mean = 0;
    for (int64_t j = 0; j < c->keys; j++) {
        double score = scale * dot(q, row_of(trial, K, item, head, j), c->head_size);
        keys[j].slope = c->softcap > 0 ? scale / pow(cosh(score / c->softcap), 2) : scale;
        score = c->softcap > 0 ? c->softcap * tanh(score / c->softcap) : score;
        keys[j].power = exp(score + bias_of(trial, item, head, query, j));
        keys[j].dweight = dot(dy, row_of(trial, V, item, head, j), c->value_size);
        sum += keys[j].power;
        mean += keys[j].power * keys[j].dweight;
    }
    for (int64_t j = 0; j < c->keys; j++) {
        if (keys[j].power == 0)
            continue;
        Row k = row_of(trial, K, item, head, j), v = row_of(trial, V, item, head, j);
        double weight = keys[j].power / sum, dscore = weight * (keys[j].dweight - mean / sum);
        add_scaled(dy, weight, v, c->value_size);
        add_scaled(v, weight, dy, c->value_size);
        add_scaled(q, dscore * keys[j].slope, k, c->head_size);
        add_scaled(k, dscore * keys[j].slope, q, c->head_size);
        if (c->mask)
            row_of(trial, MASK, item, head, query).wanted[j] += dscore;
    }
}

static void apply_formula(Trial *trial) {
    const AttentionCase *c = trial->c;
    Error error;
    for (int which = 0; which < TENSORS; which++) {
        Tensor *wanted = &trial->wanted[which];
        if (!trial->given[which])
            continue;
        REQUIRE_OK(tensor_create(DTYPE_FP64, &trial->given[which]->shape, wanted, &error), error);
        memset(wanted->data, 0, wanted->bytes);
    }
    Key *keys = calloc((size_t)c->keys + 1, sizeof *keys);
    REQUIRE(keys);
    for (int64_t head = 0; head < c->batch * c->heads; head++)
        for (int64_t query = 0; query < c->queries; query++)
            add_query(trial, head / c->heads, head % c->heads, query, keys);
    free(keys);
}

/* The error allowed, as a share of an output's largest number, by the coarsest type at work. */
static double tolerance_of(const AttentionCase *c, DType output) {
    if (c->precision == PRECISION_FP8 || c->precision == PRECISION_INT8)
        return 0.15;
    if (c->dtype == DTYPE_BF16 || c->precision == PRECISION_BF16)
        return 0x1p-5;
    if (c->dtype == DTYPE_FP16 || c->precision != PRECISION_NATIVE)
        return 0x1p-8;
    return c->dtype == DTYPE_FP64 && output == DTYPE_FP64 ? 1e-12 : 2e-5;
}

static void compare(const AttentionCase *c, const Tensor *got, const Tensor *want, int which) {
    static const char *const names[] = {
        "Q.grad",        "K.grad",          "V.grad", "attn_mask.grad",
        "past_key.grad", "past_value.grad", "",       "Y"};
    double largest = 1;
    for (int64_t i = 0; i < shape_count(&want->shape); i++)
        largest = fmax(largest, fabs(dtype_load(DTYPE_FP64, want->data, i)));
    Tensor wide;
    Error error;
    REQUIRE_OK(tensor_create(DTYPE_FP64, &got->shape, &wide, &error), error);
    dtype_convert(DTYPE_FP64, wide.data, got->dtype, got->data, shape_count(&got->shape));
    bool close = test_close(&wide, want, largest * tolerance_of(c, got->dtype), 0);
    CU_ASSERT(close);
    if (!close)
        fail_case(c, names[which]);
    tensor_release(&wide);
}

void attention_case_check(const AttentionCase *c, Device *device, TestRun *run) {
    Trial trial = {c};
    run_trial(&trial, device, run);
    if (run->outputs[0].dtype != DTYPE_NONE) {
        apply_formula(&trial);
        compare(c, &run->outputs[0], &trial.wanted[DY], DY);
        for (int which = 0, output = 1; which < DY; which++)
            if (has_gradient(&trial, which))
                compare(c, &run->outputs[output++], &trial.wanted[which], which);
    }
    for (int which = 0; which < TENSORS; which++)
        tensor_release(&trial.wanted[which]);
    test_graph_destroy(&trial.test);
}
