/* LSTM, GRU and RNN: seeded sweeps of each algorithm, precision and device against `standard` in
 * FP64 on the CPU, which tests/cases/recurrent.jsonl holds to PyTorch's answers. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/ops/recurrent/layer.h"
#include "tests/unit/run_graph.h"
#include "tests/unit/test.h"

typedef struct Layer {
    const char *op;
    int64_t steps, batch, features, hidden;
    unsigned optional; /* a bit for each optional input that is given */
    unsigned seeded;   /* a bit for each output that has a seed */
    int direction;
    bool batch_first, pytorch, clipped;
    bool other_form; /* input_forget or linear_before_reset */
    uint64_t seed;
} Layer;

typedef struct Way {
    DType dtype;
    Precision precision;
    const char *algorithm;
    double tolerance; /* relative to an output's largest number */
} Way;

static const char *const DIRECTIONS[] = {"forward", "reverse", "bidirectional"};
static const char *const ALGORITHMS[] = {"persistent", "standard"};
static const Way REFERENCE = {DTYPE_FP64, .algorithm = "standard"};
static const Way WAYS[] = {
    {DTYPE_FP64, .tolerance = 1e-12},      {DTYPE_FP32, .tolerance = 2e-5},
    {DTYPE_FP16, .tolerance = 5e-3},       {DTYPE_BF16, .tolerance = 4e-2},
    {DTYPE_FP32, PRECISION_TF32, 0, 5e-3}, {DTYPE_FP32, PRECISION_FP16, 0, 5e-3},
    {DTYPE_FP32, PRECISION_BF16, 0, 4e-2},
};

static bool is(const Layer *layer, const char *op) {
    return strcmp(layer->op, op) == 0;
}

static Layer draw_layer(uint64_t *seed, int64_t most_hidden) {
    static const char *const OPS[] = {"LSTM", "GRU", "RNN"};
    Layer layer = {.op = OPS[test_random(seed) % 3]};
    layer.steps = test_random_between(seed, 1, 7);
    layer.batch = test_random_between(seed, 1, 5);
    layer.features = test_random_between(seed, 1, 9);
    layer.hidden = test_random_between(seed, 1, most_hidden);
    layer.optional = (unsigned)test_random(seed);
    layer.seeded = (unsigned)test_random_between(seed, 0, is(&layer, "LSTM") ? 7 : 3);
    layer.direction = (int)(test_random(seed) % 3);
    uint64_t bits = test_random(seed);
    layer.batch_first = bits & 1;
    layer.pytorch = bits & 2;
    layer.other_form = bits & 4;
    layer.clipped = bits & 8 && !layer.seeded; /* a rounding at the bound changes a gradient */
    layer.seed = test_random(seed);
    return layer;
}

/* Numbers within `bound` that every floating type holds exactly. */
static const Value *draw_input(TestGraph *test, DType dtype, Shape shape, double bound,
                               uint64_t *seed) {
    const Value *value = test_random_input(test, dtype, shape, &(uint64_t){1});
    void *data = test->inputs[test->builder.graph->input_count - 1].data;
    for (int64_t i = 0; i < shape_count(&shape); i++) {
        double number = dtype == DTYPE_INT32 ? (double)test_random_between(seed, 0, (int64_t)bound)
                                             : test_random_real(seed) * bound;
        dtype_store(dtype, data, i, dtype_round(DTYPE_FP16, dtype_round(DTYPE_BF16, number)));
    }
    return value;
}

static int draw_inputs(TestGraph *test, const Layer *layer, DType dtype, uint64_t *seed,
                       const Value *inputs[LAYER_INPUTS]) {
    int64_t t = layer->steps, b = layer->batch, f = layer->features, h = layer->hidden;
    int64_t d = layer->direction == 2 ? 2 : 1, rows = h;
    if (!is(layer, "RNN"))
        rows *= is(layer, "GRU") ? 3 : 4;
    Shape state = layer->batch_first ? SHAPE(b, d, h) : SHAPE(d, b, h);
    Shape x = layer->batch_first ? SHAPE(b, t, f) : SHAPE(t, b, f);
    const Shape shapes[] = {
        x,     SHAPE(d, rows, f), SHAPE(d, rows, h), SHAPE(d, 2 * rows), SHAPE(b), state,
        state, SHAPE(d, 3 * h)};
    const double bounds[] = {
        1, 1 / sqrt((double)f + 1), 1 / sqrt((double)h + 1), 1, (double)t, 1, 1, 1};
    int count = is(layer, "LSTM") ? LAYER_INPUTS : LAYER_C;
    for (int i = 0; i < count; i++) {
        if (i >= LAYER_B && !(layer->optional >> i & 1))
            continue;
        inputs[i] =
            draw_input(test, i == LAYER_LENGTHS ? DTYPE_INT32 : dtype, shapes[i], bounds[i], seed);
        if (i == LAYER_W || i == LAYER_R || i == LAYER_B || i == LAYER_P)
            test->builder.graph->values[inputs[i]->id]->kind = VALUE_STORED;
    }
    return count;
}

static void ask_gradients(TestGraph *test, const Layer *layer, const Value *const *inputs,
                          const Value *const *outputs, uint64_t *seed) {
    const Value *seeds[2 * LAYER_OUTPUTS], *asked[LAYER_INPUTS];
    int seed_count = 0, asked_count = 0;
    for (int i = 0; i < LAYER_OUTPUTS; i++) {
        if (!(layer->seeded >> i & 1))
            continue;
        seeds[seed_count++] = outputs[i];
        seeds[seed_count++] = draw_input(test, outputs[i]->dtype, outputs[i]->shape, 1, seed);
    }
    for (int i = 0; i < LAYER_INPUTS; i++)
        if (inputs[i] && i != LAYER_LENGTHS)
            asked[asked_count++] = inputs[i];
    test_gradients(test, (Inputs){seed_count, seeds}, (Inputs){asked_count, asked});
}

/* The graph gives the layer's outputs, and with seeds the gradients of all floating inputs. */
static void build_layer(TestGraph *test, const Layer *layer, const Way *way) {
    Builder *builder = test_graph_begin(test);
    test->options.precision = way->precision;
    uint64_t seed = layer->seed;
    const Value *inputs[LAYER_INPUTS] = {0}, *outputs[LAYER_OUTPUTS] = {0};
    int input_count = draw_inputs(test, layer, way->dtype, &seed, inputs);
    int output_count = is(layer, "LSTM") ? LAYER_OUTPUTS : LAYER_Y_C;
    const Setting *settings = SETTINGS(
        SET_CHOICE("direction", DIRECTIONS[layer->direction]),
        SET_INT("layout", layer->batch_first), SET_REAL("clip", layer->clipped ? 0.5 : INFINITY),
        SET_CHOICE(is(layer, "RNN") ? NULL : "gate_order", layer->pytorch ? "pytorch" : "onnx"),
        SET_INT(is(layer, "GRU") ? "linear_before_reset" : "input_forget", layer->other_form));
    build_many(builder, layer->op, (Inputs){input_count, inputs}, settings, output_count, outputs);
    REQUIRE_OK(builder->status, test->error);
    Node *node = builder->graph->nodes[outputs[0]->producer->id];
    node->algorithm = op_algorithm(node->op, way->algorithm);
    for (int i = 0; i < output_count; i++)
        test_output(test, outputs[i]);
    if (layer->seeded)
        ask_gradients(test, layer, inputs, outputs, &seed);
}

static bool run_layer(const Layer *layer, const Way *way, Device *device, TestRun *run) {
    TestGraph test;
    build_layer(&test, layer, way);
    bool ran = test_graph_run(&test, device, run) == STATUS_OK;
    if (!ran)
        TEST_FAIL("%s did not run on %s: %s", layer->op, device->name, test.error.message);
    test_graph_destroy(&test);
    return ran;
}

static bool output_agrees(const Tensor *got, const Tensor *want, double tolerance) {
    int64_t count = shape_count(&want->shape);
    double largest = 0.1;
    for (int64_t i = 0; i < count; i++)
        largest = fmax(largest, fabs(dtype_load(want->dtype, want->data, i)));
    Tensor wide;
    Error error;
    REQUIRE_OK(tensor_create(DTYPE_FP64, &got->shape, &wide, &error), error);
    dtype_convert(DTYPE_FP64, wide.data, got->dtype, got->data, shape_count(&got->shape));
    bool agrees = test_close(&wide, want, tolerance * largest, 0);
    tensor_release(&wide);
    return agrees;
}

/* Checks the run's recurrent steps against the algorithm asked for. Returns their provider. */
static const char *check_steps(const Layer *layer, const Way *way, const TestRun *run) {
    const char *provider = "nothing";
    int count = 0;
    for (int i = 0; i < min_i64(run->step_count, COUNT_OF(run->steps)); i++) {
        const TestStep *step = &run->steps[i];
        if (!op_algorithm(step->op, "persistent"))
            continue;
        count++;
        provider = step->provider;
        CU_ASSERT(!way->algorithm || strcmp(step->algorithm, way->algorithm) == 0);
    }
    /* The backward pass uses the forward run, and does not repeat it. */
    if (layer->steps * layer->batch * layer->hidden > 0)
        CU_ASSERT_EQUAL(count, layer->seeded ? 2 : 1);
    return provider;
}

/* Returns the provider that ran. */
static const char *check_layer(const Layer *layer, const Way *way, Device *device) {
    TestRun want = {0}, got = {0};
    const char *provider = "nothing";
    if (run_layer(layer, &REFERENCE, test_cpu(), &want) && run_layer(layer, way, device, &got)) {
        provider = check_steps(layer, way, &got);
        for (int i = 0; want.outputs[i].dtype != DTYPE_NONE; i++)
            if (!output_agrees(&got.outputs[i], &want.outputs[i], way->tolerance))
                TEST_FAIL("output %d of a %s %s of hidden size %" PRId64
                          " differs in %s, precision "
                          "%s, %s by %s",
                          i, DIRECTIONS[layer->direction], layer->op, layer->hidden,
                          dtype_name(way->dtype), precision_name(way->precision),
                          way->algorithm ? way->algorithm : "auto", provider);
    }
    test_run_destroy(&want);
    test_run_destroy(&got);
    return provider;
}

static void sweep(Device *device, int rounds) {
    for (int a = 0; a < COUNT_OF(ALGORITHMS); a++) {
        uint64_t seed = 7;
        const char *provider = NULL;
        for (int round = 0; round < rounds; round++) {
            Way way = WAYS[round % COUNT_OF(WAYS)];
            way.algorithm = ALGORITHMS[a];
            Layer layer = draw_layer(&seed, round % 5 == 0 ? 150 : 12);
            provider = check_layer(&layer, &way, device);
        }
        printf("  %s on %s ran by %s\n", ALGORITHMS[a], device->name, provider);
    }
}

static void check_empty_axes(Device *device) {
    uint64_t seed = 3;
    for (int round = 0; round < 16; round++) {
        Layer layer = draw_layer(&seed, 4);
        int64_t *sizes[] = {&layer.steps, &layer.batch, &layer.features, &layer.hidden};
        *sizes[round % 4] = 0;
        check_layer(&layer, &(Way){DTYPE_FP32, 0, ALGORITHMS[round / 8], 2e-5}, device);
    }
}

/* Each request of a batch gets other numbers, and must get what it would alone. */
static void check_batch(const Layer *layer, const Way *way, Device *device) {
    enum { REQUESTS = 2 };
    TestGraph tests[REQUESTS];
    TestRun alone[REQUESTS], together;
    Tensor stacked[COUNT_OF(tests[0].inputs)] = {0};
    Error error;
    for (int r = 0; r < REQUESTS; r++) {
        Layer own = *layer;
        own.seed += (uint64_t)r;
        build_layer(&tests[r], &own, way);
    }
    const Graph *graph = tests[0].builder.graph;
    for (int i = 0; i < graph->input_count; i++) {
        const Tensor *first = &tests[0].inputs[i];
        if (graph->inputs[i]->kind == VALUE_STORED) {
            memcpy(tests[1].inputs[i].data, first->data, first->bytes);
            stacked[i] = tensor_retain(first);
            continue;
        }
        Shape shape = first->shape;
        shape_insert(&shape, 0, REQUESTS);
        REQUIRE_OK(tensor_create(first->dtype, &shape, &stacked[i], &error), error);
        for (int r = 0; r < REQUESTS; r++)
            memcpy((char *)stacked[i].data + r * first->bytes, tests[r].inputs[i].data,
                   first->bytes);
    }
    REQUIRE_OK(test_run(graph, stacked, REQUESTS, &tests[0].options, device, &together, &error),
               error);
    for (int r = 0; r < REQUESTS; r++) {
        REQUIRE_OK(test_graph_run(&tests[r], device, &alone[r]), tests[r].error);
        for (int i = 0; i < graph->output_count; i++) {
            Tensor part = alone[r].outputs[i];
            part.data = (char *)together.outputs[i].data + r * part.bytes;
            CU_ASSERT(test_close(&part, &alone[r].outputs[i], way->tolerance, way->tolerance));
        }
        test_run_destroy(&alone[r]);
    }
    test_run_destroy(&together);
    for (int i = 0; i < graph->input_count; i++)
        tensor_release(&stacked[i]);
    for (int r = 0; r < REQUESTS; r++)
        test_graph_destroy(&tests[r]);
}

TEST(recurrent, algorithms_and_precisions_agree) {
    sweep(test_cpu(), 70);
}

TEST(recurrent, takes_empty_axes) {
    check_empty_axes(test_cpu());
}

TEST(recurrent, batches_forward_and_backward) {
    uint64_t seed = 11;
    for (int round = 0; round < 30; round++) {
        Layer layer = draw_layer(&seed, 6);
        check_batch(&layer, &WAYS[0], test_cpu());
    }
}

TEST(recurrent, a_requested_precision_rounds_the_state) {
    Layer layer = {"RNN", 5, 2, 4, 16, .seed = 1};
    for (int a = 0; a < COUNT_OF(ALGORITHMS); a++) {
        TestRun run;
        REQUIRE(
            run_layer(&layer, &(Way){DTYPE_FP32, PRECISION_BF16, ALGORITHMS[a]}, test_cpu(), &run));
        for (int i = 0; i < run.step_count; i++)
            if (run.steps[i].op->flags & OP_PRODUCT)
                CU_ASSERT_EQUAL(run.steps[i].compute, PRECISION_BF16);
        test_run_destroy(&run);
    }
}

TEST(recurrent, quantizes_only_the_input_product) {
    Layer layer = {"LSTM", 3, 2, 32, 8, .optional = 1U << LAYER_B, .seeded = 1, .seed = 1};
    const Precision precisions[] = {PRECISION_FP8, PRECISION_INT8};
    for (int i = 0; i < COUNT_OF(precisions); i++) {
        Way way = {DTYPE_FP32, precisions[i], .tolerance = 0.1};
        check_layer(&layer, &way, test_cpu());
        TestGraph test;
        TestRun run;
        build_layer(&test, &layer, &way);
        REQUIRE_OK(test_graph_run(&test, test_cpu(), &run), test.error);
        CU_ASSERT_EQUAL(run.compute, precisions[i]);
        test_run_destroy(&run);
        test.options.strict = true;
        CU_ASSERT_EQUAL(test_graph_run(&test, test_cpu(), &run), STATUS_UNSUPPORTED);
        test_graph_destroy(&test);
    }
}

static bool has_gpu(void) {
    if (!test_gpu())
        test_skip("no GPU");
    return test_gpu() != NULL;
}

TEST(recurrent, gpu_algorithms_agree_with_the_cpu) {
    if (!has_gpu())
        return;
    sweep(test_gpu(), 14);
    check_empty_axes(test_gpu());
}

TEST(recurrent, gpu_runs_wide_layers) {
    if (!has_gpu())
        return;
    const Layer layers[] = {
        {"LSTM", 12, 8, 512, 512, .optional = 1U << LAYER_B, .seed = 1},
        {"LSTM", 12, 8, 512, 512, .optional = 1U << LAYER_B, .seeded = 1, .seed = 2},
        {"LSTM", 5, 16, 128, 256, .optional = 1U << LAYER_H | 1U << LAYER_C, .seeded = 6,
         .batch_first = true, .pytorch = true, .seed = 3},
        {"GRU", 3, 2, 8, 600, .optional = ~0U, .seeded = 3, .direction = 2, .seed = 4},
    };
    for (int i = 0; i < COUNT_OF(layers); i++) {
        for (int a = 0; a < COUNT_OF(ALGORITHMS); a++) {
            Way way = {DTYPE_FP16, .algorithm = ALGORITHMS[a], .tolerance = 1e-2};
            const char *provider = check_layer(&layers[i], &way, test_gpu());
            printf("  %s of hidden size %" PRId64 "%s: %s by %s\n", layers[i].op, layers[i].hidden,
                   layers[i].seeded ? ", with gradients" : "", way.algorithm, provider);
        }
    }
    check_batch(&layers[0], &(Way){DTYPE_FP16, .tolerance = 5e-3}, test_gpu());
}
