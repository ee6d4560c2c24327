/* MatMul, Gemm and Linear against plain loops. The data makes every sum exact in FP32, so any
 * order of summing must give the same answer, and a narrower accumulator would not. */
#include <string.h>

#include "kernels/core/util.h"
#include "tests/unit/formula.h"
#include "tests/unit/test.h"

/* alpha A B + beta C, as one of the ops. */
typedef struct Product {
    const char *op;
    DType dtype;
    Shape a, b, c;
    bool has_c, transpose_a, transpose_b;
    double alpha, beta;
    unsigned shared; /* a bit for each input that the requests share */
    int requests;
    Precision precision;
    const char *forced;   /* an algorithm, for the op "Product" */
    const char *expected; /* the algorithm that must run, if any must */
} Product;

/* The term of an operand for the result at `position`, whose coordinate `axis` is summed over. */
static int64_t term_index(const Shape *shape, Shape position, int axis, int64_t term,
                          bool transposed) {
    if (shape->rank == 1)
        return term;
    int64_t *matrix = &position.dims[position.rank - 2];
    matrix[axis] = term;
    if (transposed) {
        int64_t row = matrix[0];
        matrix[0] = matrix[1];
        matrix[1] = row;
    }
    return formula_index(shape, &position);
}

static void multiplied(const void *context, const Tensor *inputs, int output, Tensor *want,
                       int64_t index) {
    (void)output;
    const Product *p = context;
    Shape position = formula_position(&want->shape, index);
    int64_t in_c = p->has_c ? formula_index(&p->c, &position) : 0;
    if (p->b.rank == 1)
        shape_insert(&position, position.rank, 0);
    if (p->a.rank == 1)
        shape_insert(&position, position.rank - 1, 0);
    int64_t a = term_index(&p->a, position, 1, 0, p->transpose_a);
    int64_t b = term_index(&p->b, position, 0, 0, p->transpose_b);
    int64_t a_step = term_index(&p->a, position, 1, 1, p->transpose_a) - a;
    int64_t b_step = term_index(&p->b, position, 0, 1, p->transpose_b) - b;
    int64_t terms = p->a.dims[p->a.rank - (p->transpose_a ? 2 : 1)];

    DType type = p->dtype;
    if (dtype_in(type, TYPES_FLOAT)) {
        double sum = 0, c = p->has_c ? dtype_load(type, inputs[2].data, in_c) : 0;
        for (int64_t i = 0; i < terms; i++)
            sum += dtype_load(type, inputs[0].data, a + i * a_step) *
                   dtype_load(type, inputs[1].data, b + i * b_step);
        dtype_store(type, want->data, index, p->alpha * sum + p->beta * c);
        return;
    }
    uint64_t sum = p->has_c ? (uint64_t)dtype_load_integer(type, inputs[2].data, in_c) : 0;
    for (int64_t i = 0; i < terms; i++)
        sum += (uint64_t)dtype_load_integer(type, inputs[0].data, a + i * a_step) *
               (uint64_t)dtype_load_integer(type, inputs[1].data, b + i * b_step);
    dtype_store_integer(type, want->data, index, (int64_t)sum);
}

static void build_product(TestGraph *test, const Product *p, uint64_t *seed) {
    Builder *builder = test_graph_begin(test);
    test->options.precision = p->precision;
    const Shape *shapes[] = {&p->a, &p->b, &p->c};
    const Value *values[3];
    Inputs inputs = {p->has_c ? 3 : 2, values};
    for (int i = 0; i < inputs.count; i++)
        values[i] = formula_input(test, p->dtype, *shapes[i], p->shared >> i & 1, seed);

    Setting settings[5] = {0};
    if (strcmp(p->op, "Gemm") == 0 || p->forced) {
        settings[0] = SET_INT("transA", p->transpose_a);
        settings[1] = SET_INT("transB", p->transpose_b);
        settings[2] = SET_REAL("alpha", p->alpha);
        settings[3] = p->forced ? SET_INT("to", p->dtype) : SET_REAL("beta", p->beta);
    }
    const Value *y = build_one(builder, p->op, inputs, settings);
    REQUIRE_OK(builder->status, test->error);
    builder->graph->nodes[y->producer->id]->algorithm = op_algorithm(y->producer->op, p->forced);
    test_output(test, y);
}

static void check_product(Device *device, const Product *p, uint64_t *seed) {
    TestGraph test;
    TestRun run;
    build_product(&test, p, seed);
    bool holds = formula_holds(&test, device, p->requests, multiplied, p, &run);
    const char *algorithm = run.algorithm ? run.algorithm : "nothing";
    if (!holds || (p->expected && strcmp(algorithm, p->expected) != 0))
        TEST_FAIL("%s of %s %s and %s, transposes %d %d, %s C, %d requests, precision %s: %s by %s",
                  p->op, dtype_name(p->dtype), shape_text(&p->a).text, shape_text(&p->b).text,
                  p->transpose_a, p->transpose_b, p->has_c ? "with" : "no", p->requests,
                  precision_name(p->precision), holds ? "right, but" : "wrong", algorithm);
    test_run_destroy(&run);
    test_graph_destroy(&test);
}

static bool toss(uint64_t *seed) {
    return test_random_between(seed, 0, 1) == 1;
}

static int64_t draw_size(uint64_t *seed) {
    static const int64_t sizes[] = {1, 1, 2, 3, 7, 8, 16, 33};
    if (test_random_between(seed, 0, 30) == 0)
        return 0;
    return sizes[test_random_between(seed, 0, COUNT_OF(sizes) - 1)];
}

/* Puts some of `leading`'s last axes in front, and makes some of those 1. */
static void add_leading_axes(Shape *shape, const Shape *leading, uint64_t *seed) {
    for (int64_t i = 1, count = test_random_between(seed, 0, leading->rank); i <= count; i++)
        shape_insert(shape, 0, toss(seed) ? leading->dims[leading->rank - i] : 1);
}

static void draw_matmul(Product *p, int64_t m, int64_t n, int64_t k, uint64_t *seed) {
    Shape leading = SHAPE(2, 3, 2);
    p->op = "MatMul";
    p->a = test_random_between(seed, 0, 5) ? SHAPE(m, k) : SHAPE(k);
    p->b = test_random_between(seed, 0, 5) ? SHAPE(k, n) : SHAPE(k);
    if (p->a.rank == 2)
        add_leading_axes(&p->a, &leading, seed);
    if (p->b.rank == 2)
        add_leading_axes(&p->b, &leading, seed);
}

static void draw_linear(Product *p, int64_t m, int64_t n, int64_t k, uint64_t *seed) {
    p->op = "Linear";
    p->a = SHAPE(k);
    add_leading_axes(&p->a, &SHAPE(2, m), seed);
    p->b = SHAPE(n, k);
    p->c = SHAPE(n);
    p->transpose_b = true;
    p->has_c = toss(seed);
}

static void draw_transposes(Product *p, int64_t m, int64_t n, int64_t k, uint64_t *seed) {
    p->transpose_a = toss(seed);
    p->transpose_b = toss(seed);
    p->a = p->transpose_a ? SHAPE(k, m) : SHAPE(m, k);
    p->b = p->transpose_b ? SHAPE(n, k) : SHAPE(k, n);
    p->has_c = toss(seed);
    p->alpha = dtype_in(p->dtype, TYPES_FLOAT) && toss(seed) ? -0.5 : 1;
}

static void draw_gemm(Product *p, int64_t m, int64_t n, int64_t k, uint64_t *seed) {
    p->op = "Gemm";
    draw_transposes(p, m, n, k, seed);
    add_leading_axes(&p->c, &SHAPE(m, n), seed);
    p->beta = dtype_in(p->dtype, TYPES_FLOAT) ? (double)test_random_between(seed, 0, 2) : 1;
}

/* The fallback kernel, which floats otherwise reach only when the library refuses. */
static void draw_plain(Product *p, int64_t m, int64_t n, int64_t k, uint64_t *seed) {
    p->op = "Product";
    p->forced = "plain";
    p->expected = m * n > 0 ? "plain" : NULL;
    draw_transposes(p, m, n, k, seed);
    p->c = SHAPE(n);
    if (toss(seed))
        shape_insert(&p->a, 0, 2);
    if (toss(seed))
        shape_insert(&p->b, 0, 2);
}

typedef struct Arithmetic {
    DType dtype;
    Precision precision;
} Arithmetic;

static const Arithmetic arithmetics[] = {
    {DTYPE_FP32},
    {DTYPE_FP16},
    {DTYPE_BF16},
    {DTYPE_FP32, PRECISION_BF16},
    {DTYPE_FP32, PRECISION_FP16},
    {DTYPE_FP32, PRECISION_TF32},
    {DTYPE_FP64},
    {DTYPE_FP16, PRECISION_BF16},
    {DTYPE_FP64, PRECISION_FP16},
    {DTYPE_INT32},
    {DTYPE_UINT64},
};
enum { GEMV_ARITHMETICS = 5, FLOAT_ARITHMETICS = 9 };

static Product product_in(int arithmetic) {
    return (Product){.dtype = arithmetics[arithmetic].dtype,
                     .precision = arithmetics[arithmetic].precision,
                     .alpha = 1,
                     .beta = 1,
                     .requests = 1};
}

/* On a GPU each new Cast or Add costs a compilation, which bounds the number of trials there. */
static void sweep(Device *device, int trials) {
    void (*const draws[])(Product *, int64_t, int64_t, int64_t,
                          uint64_t *) = {draw_matmul, draw_linear, draw_gemm, draw_plain};
    uint64_t seed = 7;
    for (int trial = 0; trial < trials; trial++) {
        Product p = product_in(trial % COUNT_OF(arithmetics));
        int64_t m = draw_size(&seed);
        int64_t n = draw_size(&seed);
        draws[trial % COUNT_OF(draws)](&p, m, n, draw_size(&seed), &seed);
        if (toss(&seed)) {
            p.requests = 3;
            p.shared = (unsigned)test_random_between(&seed, 0, p.has_c ? 6 : 2);
        }
        check_product(device, &p, &seed);
    }
}

/* Requests of one row each through a stored layer. */
static void check_layer(Device *device, int arithmetic, int rows, int64_t in, int64_t out,
                        const char *expected) {
    Product p = product_in(arithmetic);
    uint64_t seed = (uint64_t)rows;
    p.op = "Linear";
    p.a = SHAPE(1, in);
    p.b = SHAPE(out, in);
    p.c = SHAPE(out);
    p.transpose_b = true;
    p.has_c = rows != 2;
    p.shared = 6;
    p.requests = rows;
    p.expected = expected;
    check_product(device, &p, &seed);
}

/* Multiplies rows of a number with bits that each precision drops by ones, and adds a bias that
 * only an FP32 result can hold. */
static Status run_telltale(Device *device, PlanOptions options, TestRun *run, Error *error) {
    enum { SIDE = 128 };
    const double numbers[] = {1 + 0x1p-9 + 0x1p-12, 1, 0x1p-10};
    TestGraph test;
    Builder *builder = test_graph_begin(&test);
    test.options = options;
    const Value *values[3];
    uint64_t seed = 0;
    for (int input = 0; input < 3; input++) {
        Shape shape = input < 2 ? SHAPE(SIDE, SIDE) : SHAPE(SIDE);
        values[input] = formula_input(&test, DTYPE_FP32, shape, false, &seed);
        for (int64_t i = 0; i < shape_count(&shape); i++)
            dtype_store(DTYPE_FP32, test.inputs[input].data, i, numbers[input]);
    }
    test_output(&test, build_one(builder, "Linear", (Inputs){3, values}, NULL));
    *run = (TestRun){0};
    Status status = test_graph_run(&test, device, run);
    *error = test.error;
    test_graph_destroy(&test);
    return status;
}

static void check_precisions(Device *device) {
    static const struct {
        Precision asked, used;
        double result;
    } rows[] = {
        {PRECISION_NATIVE, PRECISION_FP32, 128 + 0x1p-2 + 0x1p-5 + 0x1p-10},
        {PRECISION_TF32, PRECISION_TF32, 128 + 0x1p-2 + 0x1p-10},
        {PRECISION_FP16, PRECISION_FP16, 128 + 0x1p-2 + 0x1p-10},
        {PRECISION_BF16, PRECISION_BF16, 128 + 0x1p-10},
    };
    for (int i = 0; i < COUNT_OF(rows); i++) {
        PlanOptions options = plan_options_default();
        options.precision = rows[i].asked;
        TestRun run;
        Error error;
        if (run_telltale(device, options, &run, &error) != STATUS_OK) {
            TEST_FAIL("precision %s: %s", precision_name(rows[i].asked), error.message);
            continue;
        }
        double result = dtype_load(DTYPE_FP32, run.outputs[0].data, 0);
        if (result != rows[i].result || run.compute != rows[i].used)
            TEST_FAIL("precision %s gave %.10g in %s by %s, not %.10g in %s",
                      precision_name(rows[i].asked), result, precision_name(run.compute),
                      run.provider, rows[i].result, precision_name(rows[i].used));
        test_run_destroy(&run);
    }
}

TEST(products, agree_with_plain_loops) {
    sweep(test_cpu(), 880);
}

TEST(products, compute_in_the_precision_that_they_report) {
    check_precisions(test_cpu());
}

TEST(products, a_device_without_fp8_falls_back_unless_strict) {
    PlanOptions options = plan_options_default();
    options.precision = PRECISION_FP8;
    TestRun run, refused;
    Error error;
    test_cpu()->lacks_fp8 = true;
    Status lenient = run_telltale(test_cpu(), options, &run, &error);
    options.strict = true;
    Status strict = run_telltale(test_cpu(), options, &refused, &error);
    test_cpu()->lacks_fp8 = false;

    REQUIRE(lenient == STATUS_OK && strict == STATUS_UNSUPPORTED);
    CU_ASSERT(run.compute == PRECISION_FP32);
    CU_ASSERT(dtype_load(DTYPE_FP32, run.outputs[0].data, 0) == 128 + 0x1p-2 + 0x1p-5 + 0x1p-10);
    CU_ASSERT(strstr(error.message, "fp8") && strstr(error.message, "strict"));
    test_run_destroy(&run);
    test_run_destroy(&refused);
}

TEST(products, fall_back_within_a_workspace_limit) {
    PlanOptions options = plan_options_default();
    options.workspace_limit = 0;
    options.precision = PRECISION_BF16;
    TestRun run;
    Error error;
    REQUIRE_OK(run_telltale(test_cpu(), options, &run, &error), error);
    CU_ASSERT_STRING_EQUAL(run.algorithm, "plain");
    CU_ASSERT(dtype_load(DTYPE_FP32, run.outputs[0].data, 0) == 128 + 0x1p-10);
    test_run_destroy(&run);
}

TEST(products, a_batch_through_a_stored_layer_is_one_step) {
    Product p = {"Linear",      DTYPE_FP32,          SHAPE(2, 3, 8), SHAPE(5, 8), SHAPE(5),
                 .has_c = true, .transpose_b = true, .alpha = 1,     .beta = 1,   .shared = 6};
    uint64_t seed = 3;
    TestGraph test;
    TestRun run;
    build_product(&test, &p, &seed);
    CU_ASSERT(formula_holds(&test, test_cpu(), 4, multiplied, &p, &run));
    CU_ASSERT_EQUAL(run.step_count, 1);
    test_run_destroy(&run);
    test_graph_destroy(&test);
    for (int arithmetic = 0; arithmetic < FLOAT_ARITHMETICS; arithmetic++)
        check_layer(test_cpu(), arithmetic, 9, 72, 37, "gemm");
}

TEST(products, on_the_gpu) {
    Device *gpu = test_gpu();
    if (!gpu) {
        test_skip("no GPU");
        return;
    }
    check_precisions(gpu);
    check_layer(gpu, 0, 1, 1024, 1024, "gemv");
    check_layer(gpu, 0, 64, 1024, 1024, "gemm");
    for (int arithmetic = 0; arithmetic < GEMV_ARITHMETICS; arithmetic++) {
        for (int rows = 1; rows <= 8; rows++)
            check_layer(gpu, arithmetic, rows, rows % 2 ? 2056 : 8, 37, "gemv");
    }
    for (int arithmetic = 0; arithmetic < FLOAT_ARITHMETICS; arithmetic++) {
        check_layer(gpu, arithmetic, 16, 8192, 16, "gemm"); /* invites splitting k */
        check_layer(gpu, arithmetic, 9, 131, 37, "gemm");
    }
    sweep(gpu, 132);
}
