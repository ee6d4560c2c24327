/* Properties of Softmax and the norms that hold on each device, on rows too long for a case file.
 */
#include <math.h>

#include "kernels/core/util.h"
#include "tests/unit/run_graph.h"
#include "tests/unit/test.h"

enum { LONGEST = 10007 };

static const int64_t lengths[] = {2, 77, 1000, LONGEST};
static double row[LONGEST];
static double wanted[LONGEST];

/* Runs an op with its defaults on `row`, and compares the result with `wanted`. */
static void check_row(Device *device, const char *op, DType dtype, int64_t length, double absolute,
                      double relative) {
    TestGraph test;
    Builder *builder = test_graph_begin(&test);
    const Value *y = BUILD(builder, op, test_input(&test, dtype, SHAPE(length), row));
    test_output(&test, build_cast(builder, y, DTYPE_FP64));
    TestRun run = {0};
    Tensor want = {DTYPE_FP64, SHAPE(length), wanted, (size_t)length * sizeof *wanted};
    if (test_graph_run(&test, device, &run) != STATUS_OK)
        TEST_FAIL("%s: %s", op, test.error.message);
    else if (!test_close(&run.outputs[0], &want, absolute, relative))
        TEST_FAIL("%s of %d %s numbers near %g", op, (int)length, dtype_name(dtype), row[0]);
    test_run_destroy(&run);
    test_graph_destroy(&test);
}

/* Fills `row` with `centre` plus up to `spread` steps, and `wanted` with its layer norm. That
 * comes from the steps alone, which are small, so no rounding reaches it. */
static void draw_offset_row(int64_t length, double centre, double step, int spread,
                            uint64_t *seed) {
    double sum = 0;
    double squares = 0;
    for (int64_t i = 0; i < length; i++) {
        wanted[i] = step * (double)test_random_between(seed, 0, spread);
        row[i] = centre + wanted[i];
        sum += wanted[i];
        squares += wanted[i] * wanted[i];
    }
    double mean = sum / (double)length;
    double deviation = sqrt(squares / (double)length - mean * mean + 1e-5);
    for (int64_t i = 0; i < length; i++)
        wanted[i] = (wanted[i] - mean) / deviation;
}

static void check_layer_norm_ignores_an_offset(Device *device) {
    uint64_t seed = 1;
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        for (int spread = 0; spread <= 3; spread += 3) {
            /* Each step is one unit in the last place of its centre. */
            draw_offset_row(lengths[i], 12345678, 1, spread, &seed);
            check_row(device, "LayerNormalization", DTYPE_FP32, lengths[i], 1e-4, 1e-4);
            draw_offset_row(lengths[i], 40032, 32, spread, &seed);
            check_row(device, "LayerNormalization", DTYPE_FP16, lengths[i], 1e-3, 1e-3);
            draw_offset_row(lengths[i], 201, 1, spread, &seed);
            check_row(device, "LayerNormalization", DTYPE_BF16, lengths[i], 1e-3, 8e-3);
        }
    }
}

static void check_softmax_ignores_an_offset(Device *device) {
    uint64_t seed = 2;
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        int64_t length = lengths[i];
        double offset = i % 2 ? 1e5 : -1e5;
        double sum = 0;
        for (int64_t k = 0; k < length; k++) {
            row[k] = offset + (double)test_random_between(&seed, -80, 80) / 8;
            sum += exp(row[k] - offset);
        }
        for (int64_t k = 0; k < length; k++)
            wanted[k] = exp(row[k] - offset) / sum;
        check_row(device, "Softmax", DTYPE_FP32, length, 0, 1e-5);
        for (int64_t k = 0; k < length; k++)
            wanted[k] = log(wanted[k]);
        check_row(device, "LogSoftmax", DTYPE_FP32, length, 1e-6, 1e-5);
    }
}

TEST(norm, layer_norm_ignores_an_offset) {
    check_layer_norm_ignores_an_offset(test_cpu());
}

TEST(norm, softmax_ignores_an_offset) {
    check_softmax_ignores_an_offset(test_cpu());
}

TEST(norm, offsets_are_ignored_on_the_gpu) {
    if (!test_gpu()) {
        test_skip("no GPU");
        return;
    }
    check_layer_norm_ignores_an_offset(test_gpu());
    check_softmax_ignores_an_offset(test_gpu());
}
