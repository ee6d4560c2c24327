/* The pools backward, and the adaptive ones, on seeded geometries. */
#include <math.h>
#include <string.h>

#include "kernels/core/util.h"
#include "tests/unit/test.h"
#include "tests/unit/window_cases.h"

enum { MAX, MEAN, PADDED_MEAN, ADAPTIVE_MAX, ADAPTIVE_MEAN, FLAVOURS };
enum { OUTPUT_Y, OUTPUT_DX, INPUT_X = 0, INPUT_DY };

static const Value *build_pool(Builder *builder, const WindowCase *c, int flavour, const Value *x) {
    Setting ceil_mode = SET_INT("ceil_mode", c->seed % 2);
    if (flavour == MAX)
        return BUILD_WITH(builder, "MaxPool", INPUTS(x), WINDOW_CASE_SETTINGS(c), ceil_mode,
                          SET_INT("storage_order", c->seed / 2 % 2));
    if (flavour < ADAPTIVE_MAX)
        return BUILD_WITH(builder, "AveragePool", INPUTS(x), WINDOW_CASE_SETTINGS(c), ceil_mode,
                          SET_INT("count_include_pad", flavour == PADDED_MEAN));
    return BUILD_WITH(builder, flavour == ADAPTIVE_MAX ? "AdaptiveMaxPool" : "AdaptiveAveragePool",
                      INPUTS(x), SET_INTS("output_shape", c->rank, c->kernel),
                      SET_INT("channels_last", c->channels_last));
}

static void begin(TestGraph *test, const WindowCase *c, int flavour) {
    uint64_t seed = c->seed;
    Builder *builder = test_graph_begin(test);
    const Value *x = test_random_input(test, c->dtype, window_case_shape(c), &seed);
    const Value *y = build_pool(builder, c, flavour, x);
    test_output(test, y);
    test_gradients(test, INPUTS(y, test_random_input(test, c->dtype, y->shape, &seed)), INPUTS(x));
}

/* Leaves out the maxima of windows that hold only padding. */
static double dot(const Tensor *a, const Tensor *b) {
    double sum = 0;
    for (int64_t i = 0; i < shape_count(&a->shape); i++) {
        double product = dtype_load(a->dtype, a->data, i) * dtype_load(b->dtype, b->data, i);
        sum += isinf(product) ? 0 : product;
    }
    return sum;
}

/* Near any X a pool is linear, so its gradient is its transpose. */
TEST(pool, gradient_is_the_adjoint) {
    uint64_t seed = 5;
    for (int number = 0; number < 300; number++) {
        WindowCase c = window_case_random(&seed, DTYPE_FP64, number % 2);
        TestGraph test;
        TestRun run;
        begin(&test, &c, number % FLAVOURS);
        REQUIRE_OK(test_graph_run(&test, test_cpu(), &run), test.error);
        double forward = dot(&run.outputs[OUTPUT_Y], &test.inputs[INPUT_DY]);
        double backward = dot(&run.outputs[OUTPUT_DX], &test.inputs[INPUT_X]);
        if (!(fabs(forward - backward) < 1e-9))
            window_case_fail(&c, "flavour %d: %g, and back %g", number % FLAVOURS, forward,
                             backward);
        test_run_destroy(&run);
        test_graph_destroy(&test);
    }
}

TEST(pool, batched_indices_count_from_each_request) {
    static const double numbers[] = {1, 9, 3, 2, 8, 4, 5, 7};
    static const int64_t wanted[] = {-1, 1, 2, -1, 0, 3};
    TestGraph test;
    Builder *builder = test_graph_begin(&test);
    const Value *results[2];
    build_many(builder, "MaxPool", INPUTS(test_input(&test, DTYPE_FP64, SHAPE(1, 1, 4), numbers)),
               SETTINGS(SET_INTS("kernel_shape", 1, (int64_t[]){2}),
                        SET_INTS("strides", 1, (int64_t[]){2}),
                        SET_INTS("pads", 2, ((int64_t[]){2, 0}))),
               2, results);
    test_output(&test, results[1]);
    Tensor both = {DTYPE_FP64, SHAPE(2, 1, 1, 4), (void *)numbers, sizeof numbers};
    TestRun run;
    REQUIRE_OK(test_run(builder->graph, &both, 2, &test.options, test_cpu(), &run, &test.error),
               test.error);
    REQUIRE(shape_count(&run.outputs[0].shape) == COUNT_OF(wanted));
    CU_ASSERT(memcmp(run.outputs[0].data, wanted, sizeof wanted) == 0);
    test_run_destroy(&run);
    test_graph_destroy(&test);
}

static void compare_devices(const WindowCase *c, int flavour) {
    Device *devices[] = {test_gpu(), test_cpu()};
    TestRun runs[2] = {0};
    bool ran = true;
    for (int i = 0; i < 2; i++) {
        TestGraph test;
        begin(&test, c, flavour);
        ran &= window_case_run(c, &test, devices[i], &runs[i]);
    }
    double tolerance = window_tolerance(c->dtype);
    for (int i = OUTPUT_Y; ran && i <= OUTPUT_DX; i++)
        if (!test_close(&runs[0].outputs[i], &runs[1].outputs[i], tolerance, tolerance))
            window_case_fail(c, "output %d of flavour %d differs", i, flavour);
    test_run_destroy(&runs[0]);
    test_run_destroy(&runs[1]);
}

TEST(pool, gradient_on_the_gpu_matches_the_cpu) {
    if (test_gpu() == NULL) {
        test_skip("no GPU");
        return;
    }
    uint64_t seed = 6;
    for (int number = 0; number < 320; number++) {
        WindowCase c = window_case_random(&seed, window_float_types[number / 2 % 4], number % 2);
        if (number >= 160) /* whole vectors of every type */
            c.channels = 8 * (1 + c.channels % 3);
        c.kernel[0] += number % FLAVOURS >= ADAPTIVE_MAX; /* not global, which is generated */
        compare_devices(&c, number % FLAVOURS);
    }
    WindowCase vast = window_case_square(1, 3, INT32_MAX, 1 << 30, INT32_MAX);
    for (int flavour = MAX; flavour < ADAPTIVE_MAX; flavour++)
        compare_devices(&vast, flavour);
}
