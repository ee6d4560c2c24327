/* Pools: the CPU against their definition, and the GPU against the CPU. */
#include <math.h>

#include "kernels/core/util.h"
#include "tests/unit/test.h"
#include "tests/unit/window_cases.h"

typedef enum Flavour { MAX, MAX_INDICES, MAX_COLUMN_INDICES, MEAN, MEAN_PADDED, FLAVOURS } Flavour;

typedef struct PoolCase {
    WindowCase window;
    Flavour flavour;
    bool ceil_mode;
} PoolCase;

static bool has_indices(const PoolCase *c) {
    return c->flavour == MAX_INDICES || c->flavour == MAX_COLUMN_INDICES;
}

/* Random data, with a NaN and both infinities among it where the type has them. */
static void build_pool(const PoolCase *c, TestGraph *test) {
    const WindowCase *window = &c->window;
    Builder *builder = test_graph_begin(test);
    uint64_t seed = window->seed;
    const Value *x = test_random_input(test, window->dtype, window_case_shape(window), &seed);
    const double specials[] = {NAN, INFINITY, -INFINITY};
    int64_t count = shape_count(&x->shape);
    for (int i = 0; i < COUNT_OF(specials) && count > 20; i++)
        dtype_store(x->dtype, test->inputs[0].data, test_random_between(&seed, 0, count - 1),
                    specials[i]);

    bool mean = c->flavour >= MEAN;
    Setting own = mean ? SET_INT("count_include_pad", c->flavour == MEAN_PADDED)
                       : SET_INT("storage_order", c->flavour == MAX_COLUMN_INDICES);
    const Value *results[2];
    build_many(builder, mean ? "AveragePool" : "MaxPool", INPUTS(x),
               SETTINGS(WINDOW_CASE_SETTINGS(window), SET_INT("ceil_mode", c->ceil_mode), own),
               1 + has_indices(c), results);
    for (int i = 0; i <= has_indices(c); i++)
        test_output(test, results[i]);
}

static bool run_pool(const PoolCase *c, Device *device, TestRun *run) {
    TestGraph test;
    build_pool(c, &test);
    return window_case_run(&c->window, &test, device, run);
}

typedef struct Tap {
    bool on_input, on_padded;
    int64_t index, column_index; /* in X */
} Tap;

/* Tap number `number` of the window of element `output` of Y. */
static Tap find_tap(const WindowCase *c, const Shape *y, int64_t output, int64_t number) {
    Shape x = window_case_shape(c);
    int64_t strides[SHAPE_MAX_RANK];
    shape_strides(&x, strides);
    int first = c->channels_last ? 1 : 2;
    Tap tap = {true, true};
    int64_t column = 0;
    for (int axis = x.rank - 1; axis >= 0; axis--) {
        int64_t at = output % y->dims[axis];
        output /= y->dims[axis];
        int i = axis - first;
        if (i >= 0 && i < c->rank) {
            at = at * c->strides[i] - c->pads[i] + number % c->kernel[i] * c->dilations[i];
            number /= c->kernel[i];
            tap.on_input &= at >= 0 && at < c->input[i];
            tap.on_padded &= at < c->input[i] + c->pads[c->rank + i];
            column = column * c->input[i] + at;
        } else {
            tap.column_index += at * strides[axis];
        }
        tap.index += at * strides[axis];
    }
    tap.column_index += column * strides[first + c->rank - 1];
    return tap;
}

/* Overwrites element `output` of each of `want`'s tensors with what the definition gives. */
static void define_output(const PoolCase *c, const Tensor *x, int64_t output, TestRun *want) {
    int64_t taps = 1, index = -1;
    for (int i = 0; i < c->window.rank; i++)
        taps *= c->window.kernel[i];
    double best = -INFINITY, sum = 0, count = 0;
    for (int64_t number = 0; number < taps; number++) {
        Tap tap = find_tap(&c->window, &want->outputs[0].shape, output, number);
        count += c->flavour == MEAN_PADDED ? tap.on_padded : tap.on_input;
        if (!tap.on_input)
            continue;
        double value = dtype_load(x->dtype, x->data, tap.index);
        sum += value;
        if (index < 0 || value > best || (isnan(value) && !isnan(best))) {
            best = value;
            index = c->flavour == MAX_COLUMN_INDICES ? tap.column_index : tap.index;
        }
    }
    double mean = count == 0 ? 0 : sum / count;
    dtype_store(x->dtype, want->outputs[0].data, output, c->flavour >= MEAN ? mean : best);
    if (has_indices(c))
        dtype_store_integer(DTYPE_INT64, want->outputs[1].data, output, index);
}

/* Destroys both runs. */
static void compare(const PoolCase *c, bool ran, TestRun *got, TestRun *want) {
    double tolerance = c->flavour >= MEAN ? window_tolerance(c->window.dtype) : 0;
    for (int i = 0; ran && i <= has_indices(c); i++) {
        if (!test_close(&got->outputs[i], &want->outputs[i], tolerance / 10, tolerance))
            window_case_fail(&c->window, "output %d of flavour %d differs", i, c->flavour);
    }
    test_run_destroy(got);
    test_run_destroy(want);
}

static PoolCase random_pool(uint64_t *seed, int number) {
    static const DType types[] = {DTYPE_FP32, DTYPE_FP16, DTYPE_BF16,
                                  DTYPE_FP64, DTYPE_INT8, DTYPE_UINT8};
    PoolCase c = {.flavour = number % FLAVOURS, .ceil_mode = test_random(seed) % 2};
    number /= FLAVOURS;
    c.window =
        window_case_random(seed, types[number / 2 % (c.flavour >= MEAN ? 4 : 6)], number % 2);
    return c;
}

TEST(pool, matches_its_definition) {
    uint64_t seed = 1;
    for (int number = 0; number < 300; number++) {
        PoolCase c = random_pool(&seed, number);
        TestRun got = {0}, want = {0};
        bool ran = run_pool(&c, test_cpu(), &got) && run_pool(&c, test_cpu(), &want);
        TestGraph test;
        build_pool(&c, &test);
        for (int64_t i = 0; ran && i < shape_count(&want.outputs[0].shape); i++)
            define_output(&c, &test.inputs[0], i, &want);
        test_graph_destroy(&test);
        compare(&c, ran, &got, &want);
    }
}

/* 3 x 3 windows of over 2^61 taps, of which the middle one covers all of X. */
static PoolCase vast_pool(Flavour flavour) {
    PoolCase c = {window_case_square(1, 3, INT32_MAX, 1 << 30, INT32_MAX), flavour};
    c.window.batch = 1;
    return c;
}

TEST(pool, visits_only_the_input_of_a_vast_window) {
    PoolCase c = vast_pool(MAX);
    TestGraph test;
    build_pool(&c, &test);
    double best = -INFINITY;
    for (int i = 0; i < 9; i++)
        best = fmax(best, dtype_load(DTYPE_FP32, test.inputs[0].data, i));
    TestRun run;
    REQUIRE(window_case_run(&c.window, &test, test_cpu(), &run));
    REQUIRE(shape_equal(&run.outputs[0].shape, &SHAPE(1, 1, 3, 3)));
    CU_ASSERT(dtype_load(DTYPE_FP32, run.outputs[0].data, 0) == -INFINITY);
    CU_ASSERT(dtype_load(DTYPE_FP32, run.outputs[0].data, 4) == best);
    test_run_destroy(&run);
}

static void compare_devices(const PoolCase *c) {
    TestRun got = {0}, want = {0};
    compare(c, run_pool(c, test_gpu(), &got) && run_pool(c, test_cpu(), &want), &got, &want);
}

TEST(pool, gpu_matches_cpu) {
    if (test_gpu() == NULL) {
        test_skip("no GPU");
        return;
    }
    uint64_t seed = 2;
    for (int number = 0; number < 480; number++) {
        PoolCase c = random_pool(&seed, number);
        if (number >= 240) /* whole vectors of every type */
            c.window.channels = 16 * (1 + c.window.channels % 3);
        compare_devices(&c);
    }
    for (Flavour flavour = MAX; flavour < FLAVOURS; flavour++) {
        PoolCase vast = vast_pool(flavour);
        compare_devices(&vast);
        PoolCase stem = {window_case_square(64, 56, 3, 2, 1), flavour};
        stem.window.dtype = DTYPE_FP16;
        stem.window.channels_last = true;
        compare_devices(&stem);
    }
}
