/* The sizes that window attributes give, and the errors that wrong ones get. */
#include <string.h>

#include "kernels/core/util.h"
#include "tests/unit/run_graph.h"
#include "tests/unit/test.h"

#define LIST(name, ...) SET_INTS(name, SHAPE(__VA_ARGS__).rank, ((int64_t[]){__VA_ARGS__}))

/* A Conv if `w` has a rank, else a MaxPool. */
static Status infer(Shape x, Shape w, const Setting *settings, Shape *y, Error *error) {
    TestGraph test;
    Builder *builder = test_graph_begin(&test);
    uint64_t seed = 1;
    const Value *input = test_random_input(&test, DTYPE_FP32, x, &seed);
    const Value *weights = test_random_input(&test, DTYPE_FP32, w, &seed);
    *y = w.rank > 0 ? build_one(builder, "Conv", INPUTS(input, weights), settings)->shape
                    : build_one(builder, "MaxPool", INPUTS(input), settings)->shape;
    Status status = builder->status;
    *error = test.error;
    test_graph_destroy(&test);
    return status;
}

static const Shape POOL = {0};

static void expect_shape(Shape x, Shape w, const Setting *settings, Shape want) {
    Shape got;
    Error error;
    REQUIRE_OK(infer(x, w, settings, &got, &error), error);
    if (!shape_equal(&got, &want))
        TEST_FAIL("got %s, wanted %s", shape_text(&got).text, shape_text(&want).text);
}

static void expect_error(Shape x, Shape w, const Setting *settings, const char *field,
                         const char *words) {
    Shape got;
    Error error;
    REQUIRE(infer(x, w, settings, &got, &error) != STATUS_OK);
    if (strcmp(error.field, field) != 0 || strstr(error.message, words) == NULL)
        TEST_FAIL("wanted \"%s\" at %s, got \"%s\" at %s", words, field, error.message,
                  error.field);
}

TEST(window, takes_pads_in_three_forms) {
    Shape x = SHAPE(1, 2, 5, 6), w = SHAPE(3, 2, 1, 1);
    expect_shape(x, w, SETTINGS(LIST("pads", 1)), SHAPE(1, 3, 7, 8));
    expect_shape(x, w, SETTINGS(LIST("pads", 1, 2)), SHAPE(1, 3, 7, 10));
    expect_shape(x, w, SETTINGS(LIST("pads", 1, 2, 0, 4)), SHAPE(1, 3, 6, 12));
}

TEST(window, ceil_mode_starts_no_window_in_the_end_padding) {
    Setting ceil = SET_INT("ceil_mode", 1), two = LIST("kernel_shape", 2),
            step = LIST("strides", 2);
    expect_shape(SHAPE(1, 1, 5), POOL, SETTINGS(two, step), SHAPE(1, 1, 2));
    expect_shape(SHAPE(1, 1, 5), POOL, SETTINGS(two, step, ceil), SHAPE(1, 1, 3));
    expect_shape(SHAPE(1, 1, 1), POOL, SETTINGS(two, step, ceil), SHAPE(1, 1, 1));
    expect_shape(SHAPE(1, 1, 5), POOL, SETTINGS(two, step, ceil, LIST("pads", 1)), SHAPE(1, 1, 3));
    expect_shape(SHAPE(1, 1, 5), POOL, SETTINGS(two, step, ceil, SET_CHOICE("auto_pad", "VALID")),
                 SHAPE(1, 1, 2));
}

TEST(window, takes_empty_axes) {
    expect_shape(SHAPE(0, 2, 5), SHAPE(3, 2, 2), NULL, SHAPE(0, 3, 4));
    expect_shape(SHAPE(1, 2, 0), SHAPE(3, 2, 2), NULL, SHAPE(1, 3, 0));
    expect_shape(SHAPE(1, 2, 0), SHAPE(3, 2, 2), SETTINGS(SET_CHOICE("auto_pad", "SAME_LOWER")),
                 SHAPE(1, 3, 0));
}

TEST(window, errors_name_the_field_and_the_value) {
    Shape x = SHAPE(1, 4, 5, 6), w = SHAPE(2, 4, 3, 3);
    expect_error(SHAPE(4, 5), w, NULL, "inputs.X", "[4, 5]");
    expect_error(x, SHAPE(2, 4, 3), NULL, "inputs.W", "rank 4");
    expect_error(x, SHAPE(2, 3, 3, 3), NULL, "inputs.W", "must be 4");
    expect_error(x, SHAPE(2, 4, 0, 3), NULL, "inputs.W", "size 0");
    expect_error(x, w, SETTINGS(SET_INT("group", 0)), "attributes.group", "is 0");
    expect_error(x, w, SETTINGS(SET_INT("group", 4)), "attributes.group", "2 filters");
    expect_error(x, w, SETTINGS(LIST("strides", 1, 0)), "attributes.strides", "holds 0");
    expect_error(x, w, SETTINGS(LIST("strides", 1, 1, 1)), "attributes.strides", "3 numbers");
    expect_error(x, w, SETTINGS(LIST("pads", -1)), "attributes.pads", "holds -1");
    expect_error(x, w, SETTINGS(LIST("pads", 1, 1, 1)), "attributes.pads", "3 numbers");
    expect_error(x, w, SETTINGS(LIST("pads", INT32_MAX)), "attributes.pads", "too large");
    expect_error(x, w, SETTINGS(LIST("pads", 1), SET_CHOICE("auto_pad", "VALID")),
                 "attributes.pads", "VALID");
    expect_error(x, w, SETTINGS(LIST("dilations", INT64_MAX)), "attributes.dilations",
                 "9223372036854775807");
    expect_error(x, w, SETTINGS(LIST("dilations", 3)), "inputs.X", "spans 7");
    expect_error(x, w, SETTINGS(LIST("kernel_shape", 3, 2)), "attributes.kernel_shape", "is 2");
    expect_error(x, POOL, SETTINGS(SET_INTS("kernel_shape", 0, NULL)), "attributes.kernel_shape",
                 "kernel_shape");
}
