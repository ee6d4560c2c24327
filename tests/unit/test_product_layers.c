/* Whole layers, activation(X W + bias + residual), in every precision, against a plain formula that
 * rounds its operands as that precision is documented to. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"
#include "tests/unit/formula.h"
#include "tests/unit/test.h"

typedef struct Layer {
    DType dtype;
    Precision precision;
    int64_t m, n, k;
    const char *activation; /* an op, or NULL */
    bool has_bias, has_residual;
    bool by_columns; /* the weight is [in, out], and the op is MatMul */
    int requests;    /* 0 for one alone */
    int steps;       /* 0 for any number */
} Layer;

enum { X, WEIGHT, BIAS, RESIDUAL, INPUT_COUNT };

static DType result_type(const Layer *layer) {
    if (layer->dtype == DTYPE_INT8)
        return DTYPE_INT32;
    return layer->dtype == DTYPE_FP8E4M3 ? DTYPE_BF16 : layer->dtype;
}

static Precision compute_of(const Layer *layer) {
    return layer->precision == PRECISION_NATIVE ? precision_of(layer->dtype) : layer->precision;
}

static bool is_quantized(const Layer *layer) {
    return layer->precision == PRECISION_FP8 || layer->precision == PRECISION_INT8;
}

/* Each row has a magnitude of its own, so that a scale shared by the wrong numbers shows. Unless
 * they are to be quantised, the numbers have few enough bits for every precision. */
static Tensor draw(const Layer *layer, DType dtype, Shape shape, uint64_t *seed) {
    Tensor tensor;
    Error error;
    REQUIRE_OK(tensor_create(dtype, &shape, &tensor, &error), error);
    for (int64_t i = 0, count = shape_count(&shape); i < count; i++) {
        double number = (double)test_random_between(seed, -127, 127);
        if (!dtype_in(dtype, TYPES_INTEGER)) {
            number = is_quantized(layer) ? test_random_real(seed) : number / 128;
            number = ldexp(number, -(int)(i / shape.dims[shape.rank - 1] % 5));
        }
        dtype_store(dtype, tensor.data, i, number);
    }
    return tensor;
}

static void build_layer(TestGraph *test, const Layer *layer, Tensor *inputs, uint64_t *seed) {
    Builder *builder = test_graph_begin(test);
    test->options.precision = layer->precision;
    test->options.strict = true;
    Shape shapes[] = {SHAPE(layer->m, layer->k),
                      layer->by_columns ? SHAPE(layer->k, layer->n) : SHAPE(layer->n, layer->k),
                      SHAPE(layer->n), SHAPE(layer->m, layer->n)};
    const Value *values[INPUT_COUNT];
    for (int i = 0; i < INPUT_COUNT; i++) {
        DType dtype = i < BIAS ? layer->dtype : result_type(layer);
        bool shared = i == WEIGHT || i == BIAS;
        values[i] = formula_input(test, dtype, shapes[i], shared, seed);
        if (layer->requests && !shared)
            shape_insert(&shapes[i], 0, layer->requests);
        inputs[i] = draw(layer, dtype, shapes[i], seed);
    }
    const Value *bias = layer->has_bias ? values[BIAS] : NULL;
    const Value *y = layer->by_columns ? BUILD(builder, "MatMul", values[X], values[WEIGHT])
                                       : BUILD(builder, "Linear", values[X], values[WEIGHT], bias);
    if (bias && layer->by_columns)
        y = BUILD(builder, "Add", bias, y);
    if (layer->has_residual)
        y = BUILD(builder, "Add", y, values[RESIDUAL]);
    test_output(test, layer->activation ? BUILD(builder, layer->activation, y) : y);
    REQUIRE_OK(builder->status, test->error);
}

/* Rounds numbers that share a scale to what the precision leaves of them. */
static void quantize(const Layer *layer, double *numbers, int64_t count) {
    if (!is_quantized(layer))
        return;
    float top = 0;
    for (int64_t i = 0; i < count; i++)
        top = fmaxf(top, fabsf((float)numbers[i]));
    bool integer = layer->precision == PRECISION_INT8;
    float scale = top / (integer ? 127.0F : 448.0F);
    for (int64_t i = 0; i < count; i++) {
        float quotient = (float)numbers[i] / scale;
        numbers[i] = scale * (integer ? rintf(quotient) : dtype_round(DTYPE_FP8E4M3, quotient));
    }
}

/* An operand as rows that run along k, of which each `rows_a_scale` share a scale. */
static double *operand_rows(const Layer *layer, const Tensor *tensor, bool by_columns,
                            int64_t rows_a_scale) {
    int64_t count = shape_count(&tensor->shape), k = layer->k;
    double *rows = calloc((size_t)count, sizeof *rows);
    REQUIRE(rows);
    for (int64_t i = 0; i < count; i++)
        rows[i] =
            dtype_load(tensor->dtype, tensor->data, by_columns ? i % k * layer->n + i / k : i);
    for (int64_t first = 0; first < count; first += rows_a_scale * k)
        quantize(layer, rows + first, rows_a_scale * k);
    return rows;
}

static const char *const activations[] = {NULL,   "Relu",    "Gelu", "GeluTanh",
                                          "Silu", "Sigmoid", "Tanh"};

static double activated(const char *name, double x) {
    const double results[] = {
        x,
        fmax(x, 0),
        x / 2 * (1 + erf(x / sqrt(2))),
        x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))),
        x / (1 + exp(-x)),
        1 / (1 + exp(-x)),
        tanh(x),
    };
    for (int i = 1; name && i < COUNT_OF(activations); i++)
        if (strcmp(name, activations[i]) == 0)
            return results[i];
    return x;
}

/* As a share of the sum's size. A GPU's FP8 tensor cores keep only about 14 bits of partial sums,
 * and cuBLASLt's GELU approximates tanh. */
static double tolerance(const Layer *layer, const Device *device) {
    static const double of_result[DTYPE_END] = {
        [DTYPE_FP64] = 1e-13, [DTYPE_FP32] = 2e-6, [DTYPE_FP16] = 0x1p-9, [DTYPE_BF16] = 0x1p-6};
    bool library_gelu = layer->activation && strcmp(layer->activation, "GeluTanh") == 0 &&
                        layer->precision != PRECISION_NATIVE;
    bool coarse =
        device->kind == DEVICE_CUDA && (compute_of(layer) == PRECISION_FP8 || library_gelu);
    return fmax(of_result[result_type(layer)], coarse ? 2e-3 : 0);
}

/* The largest error, as a share of the root of the sum of the terms' squares plus the sum. */
static double worst_error(const Layer *layer, const Tensor *inputs, const Tensor *got) {
    double *x = operand_rows(layer, &inputs[X], false, layer->m);
    double *w = operand_rows(layer, &inputs[WEIGHT], layer->by_columns, 1);
    double worst = 0;
    for (int64_t index = 0; index < shape_count(&inputs[RESIDUAL].shape); index++) {
        int64_t row = index / layer->n, column = index % layer->n;
        double sum = layer->has_bias ? dtype_load(got->dtype, inputs[BIAS].data, column) : 0;
        double extra =
            layer->has_residual ? dtype_load(got->dtype, inputs[RESIDUAL].data, index) : 0;
        double squares = sum * sum + extra * extra + 1e-30;
        for (int64_t i = 0; i < layer->k; i++) {
            double term = x[row * layer->k + i] * w[column * layer->k + i];
            sum += term;
            squares += term * term;
        }
        double want = activated(layer->activation, sum + extra);
        double off = fabs(dtype_load(got->dtype, got->data, index) - want);
        off /= sqrt(squares) + fabs(sum + extra) + fabs(want);
        worst = isnan(off) ? INFINITY : fmax(worst, off);
    }
    free(x);
    free(w);
    return worst;
}

static void check_layer(Device *device, Layer layer, const char *algorithm, uint64_t seed) {
    TestGraph test;
    Tensor inputs[INPUT_COUNT];
    TestRun run = {0};
    build_layer(&test, &layer, inputs, &seed);
    if (strcmp(algorithm, "thin") == 0) /* which otherwise only the tuner chooses */
        test.builder.graph->nodes[0]->algorithm = algorithm;
    char name[200];
    snprintf(name, sizeof name, "%s in %s, %d x [%d, %d] to %d%s%s%s %s", dtype_name(layer.dtype),
             precision_name(layer.precision), layer.requests ? layer.requests : 1, (int)layer.m,
             (int)layer.k, (int)layer.n, layer.by_columns ? " by columns" : "",
             layer.has_bias ? " + bias" : "", layer.has_residual ? " + residual" : "",
             layer.activation ? layer.activation : "");
    if (test_run(test.builder.graph, inputs, layer.requests ? layer.requests : 1, &test.options,
                 device, &run, &test.error) != STATUS_OK) {
        TEST_FAIL("%s: %s", name, test.error.message);
    } else {
        double error = worst_error(&layer, inputs, &run.outputs[0]);
        bool good = run.outputs[0].dtype == result_type(&layer) &&
                    error <= tolerance(&layer, device) && run.compute == compute_of(&layer) &&
                    (!layer.steps || run.step_count == layer.steps) &&
                    strcmp(run.algorithm, algorithm) == 0;
        if (!good || device->kind == DEVICE_CUDA)
            printf("  %s: %s by %s in %s, %d steps, error %.1e\n", name, run.algorithm,
                   run.provider, precision_name(run.compute), run.step_count, error);
        if (!good)
            TEST_FAIL("%s: wanted %s in %s within %.1e", name, algorithm,
                      precision_name(compute_of(&layer)), tolerance(&layer, device));
    }
    for (int i = 0; i < INPUT_COUNT; i++)
        tensor_release(&inputs[i]);
    test_run_destroy(&run);
    test_graph_destroy(&test);
}

static const Layer arithmetics[] = {
    {DTYPE_FP32, .steps = 1},
    {DTYPE_FP16, .steps = 1},
    {DTYPE_BF16, .steps = 1},
    {DTYPE_FP64, .steps = 1},
    {DTYPE_FP32, PRECISION_TF32, .steps = 1},
    {DTYPE_FP8E4M3, .steps = 1},
    {DTYPE_FP32, PRECISION_BF16},
    {DTYPE_INT8},
    {DTYPE_FP32, PRECISION_FP8},
    {DTYPE_FP32, PRECISION_INT8},
};
enum { GEMV_ARITHMETICS = 3 };

/* `kind` counts through the epilogues. */
static Layer layer_of(int arithmetic, Shape sizes, int kind) {
    Layer layer = arithmetics[arithmetic];
    layer.m = sizes.dims[0];
    layer.n = sizes.dims[1];
    layer.k = sizes.dims[2];
    layer.has_bias = kind & 1;
    layer.has_residual = kind & 2;
    if (layer.dtype != DTYPE_INT8)
        layer.activation = activations[kind % COUNT_OF(activations)];
    return layer;
}

TEST(layers, agree_with_their_formula_in_every_precision) {
    uint64_t seed = 11;
    for (int trial = 0; trial < 560; trial++) {
        Shape sizes = {.rank = 3};
        for (int axis = 0; axis < sizes.rank; axis++)
            sizes.dims[axis] = test_random_between(&seed, axis == 1 ? 2 : 1, axis == 0 ? 4 : 20);
        int arithmetic = trial % COUNT_OF(arithmetics);
        Layer layer = layer_of(arithmetic, sizes, trial / COUNT_OF(arithmetics));
        layer.by_columns = layer.dtype != DTYPE_INT8 && test_random_between(&seed, 0, 1);
        layer.requests = 3 * (int)test_random_between(&seed, 0, 1);
        check_layer(test_cpu(), layer, "gemm", seed);
    }
}

TEST(layers, on_the_gpu) {
    Device *gpu = test_gpu();
    if (!gpu) {
        test_skip("no GPU");
        return;
    }
    Layer headline = {DTYPE_FP32, .m = 1, 1024, 1024, "Gelu", .has_bias = true, .steps = 1};
    check_layer(gpu, headline, "gemv", 1);
    headline.requests = 64;
    check_layer(gpu, headline, "gemm", 1);
    for (int kind = 0; kind < 2 * COUNT_OF(activations); kind++)
        check_layer(gpu, layer_of(kind % GEMV_ARITHMETICS, SHAPE(1 + kind % 8, 37, 72), kind),
                    "gemv", 2);

    /* Whole tiles, then sizes that need padding: of everything, of k alone, and a single row. */
    const Shape sizes[] = {SHAPE(128, 128, 256), SHAPE(9, 37, 131), SHAPE(16, 16, 40),
                           SHAPE(1, 48, 35)};
    for (int arithmetic = 0; arithmetic < COUNT_OF(arithmetics); arithmetic++) {
        bool compiles = !arithmetics[arithmetic].steps; /* which takes most of the time */
        for (int kind = 0; kind < (compiles ? 4 : 16); kind++) {
            int size = compiles ? kind : kind / 4;
            Layer layer = layer_of(arithmetic, sizes[size], compiles ? 1 : kind);
            layer.by_columns = size == 2 && layer.dtype != DTYPE_INT8;
            layer.requests = size == 1 ? 3 : 0;
            check_layer(gpu, layer, "gemm", 3);
        }
    }
}

TEST(layers, by_the_thin_kernel) {
    Device *gpu = test_gpu();
    if (!gpu) {
        test_skip("no GPU");
        return;
    }
    /* The least; one pass, then several, over the inputs; more groups than blocks. */
    const Shape sizes[] = {SHAPE(1, 1, 8),     SHAPE(16, 768, 3072),  SHAPE(9, 37, 6152),
                           SHAPE(3, 37, 6152), SHAPE(12, 2403, 1544), SHAPE(5, 20011, 776)};
    for (int kind = 0; kind < 2 * COUNT_OF(sizes); kind++)
        check_layer(gpu, layer_of(1 + kind % 2, sizes[kind / 2], kind), "thin", 4);
}
