/* Each algorithm that a request can force launches kernels of its own. */
#include <stdio.h>
#include <string.h>

#include "kernels/core/util.h"
#include "tests/unit/launched_cuda.h"
#include "tests/unit/test.h"

/* An algorithm, and parts of names of which one is among its kernels and none among its rivals'. */
typedef struct Signature {
    const char *algorithm;
    const char *const *marks;
} Signature;

typedef struct Layer {
    const char *op;
    DType dtype;
    Shape inputs[3]; /* those of rank 0 are left out */
    Setting settings[2];
} Layer;

static bool record(const Layer *layer, const char *algorithm, Launched *launched) {
    TestGraph test;
    Builder *builder = test_graph_begin(&test);
    const Value *inputs[COUNT_OF(layer->inputs)];
    int count = 0;
    for (uint64_t seed = 1; count < COUNT_OF(inputs) && layer->inputs[count].rank > 0; count++)
        inputs[count] = test_random_input(&test, layer->dtype, layer->inputs[count], &seed);
    test_output(&test, build_one(builder, layer->op, (Inputs){count, inputs}, layer->settings));
    REQUIRE_OK(builder->status, test.error);
    Node *node = builder->graph->nodes[0];
    node->algorithm = op_algorithm(node->op, algorithm);
    REQUIRE(node->algorithm);
    Status status = launched_record(&test, launched);
    if (status != STATUS_OK)
        TEST_FAIL("%s by %s: %s", layer->op, algorithm, test.error.message);
    test_graph_destroy(&test);
    return status == STATUS_OK;
}

static void print_kernels(const Layer *layer, const char *algorithm, const Launched *launched) {
    enum { SHOWN = 100 };
    printf("  %s %s by %s: %d launches\n", layer->op, dtype_name(layer->dtype), algorithm,
           launched->count);
    for (const char *name = text_string(&launched->names); *name; name = strchr(name, '\n') + 1)
        printf("    %.*s\n", (int)min_i64(SHOWN, strchr(name, '\n') - name), name);
}

static bool bears(const Launched *launched, const Signature *signature) {
    for (const char *const *mark = signature->marks; *mark; mark++)
        if (strcasestr(text_string(&launched->names), *mark))
            return true;
    return false;
}

/* `signatures` ends with an entry that has no algorithm. */
static void check_signatures(const Layer *layer, const Signature *signatures) {
    for (const Signature *own = signatures; own->algorithm; own++) {
        Launched launched = {0};
        bool ran = record(layer, own->algorithm, &launched);
        print_kernels(layer, own->algorithm, &launched);
        for (const Signature *other = signatures; ran && other->algorithm; other++)
            if (bears(&launched, other) != (other == own))
                TEST_FAIL("%s by %s launched %s kernel of %s", layer->op, own->algorithm,
                          other == own ? "no" : "a", other->algorithm);
        text_destroy(&launched.names);
    }
}

static bool lacks_gpu(void) {
    if (!test_gpu())
        test_skip("there is no GPU");
    return !test_gpu();
}

TEST(kernel_names, convolution) {
    if (lacks_gpu())
        return;
    /* In the mangled names of transform_lines, 1 stands for real tiles and 2 for complex ones. */
    const Signature signatures[] = {
        {"implicit_gemm", CHOICES("implicit", "fprop", "precomputed_convolve", "scudnn_128")},
        {"gemm", CHOICES("gather_windows")},
        {"winograd", CHOICES("winograd", "transform_linesIfLi1E")},
        {"fft", CHOICES("fft", "transform_linesIfLi2E")},
        {"direct", CHOICES("8convolveI")},
        {0},
    };
    Layer layer = {"Conv", DTYPE_FP32, {SHAPE(8, 64, 28, 28), SHAPE(64, 64, 3, 3)}};
    check_signatures(&layer, signatures);
}

TEST(kernel_names, attention) {
    if (lacks_gpu())
        return;
    const Signature signatures[] = {
        {"flash", CHOICES("flash", "sdpa", "fmha")},
        {"unfused", CHOICES("gemm", "nvjet")},
        {0},
    };
    Shape heads = SHAPE(2, 4, 256, 64);
    Layer layer = {"Attention", DTYPE_BF16, {heads, heads, heads}, {SET_INT("is_causal", 1)}};
    check_signatures(&layer, signatures);
    layer.dtype = DTYPE_FP32;
    check_signatures(&layer, signatures);
}

typedef struct Recurrent {
    const char *op;
    DType dtype;
    int64_t gates, hidden;
} Recurrent;

static const Recurrent RECURRENTS[] = {
    {"LSTM", DTYPE_FP16, 4, 512},
    {"LSTM", DTYPE_FP32, 4, 64},
    {"GRU", DTYPE_FP32, 3, 64},
    {"RNN", DTYPE_FP32, 1, 64},
};

static Layer recurrent_layer(const Recurrent *r, int64_t steps) {
    Shape weights = SHAPE(1, r->gates * r->hidden, r->hidden);
    return (Layer){r->op,
                   r->dtype,
                   {SHAPE(steps, 8, r->hidden), weights, weights},
                   {SET_INT("hidden_size", r->hidden)}};
}

TEST(kernel_names, recurrent) {
    if (lacks_gpu())
        return;
    const Signature signatures[] = {
        {"persistent", CHOICES("persist")},
        {"standard", CHOICES("recurrence_tick")},
        {0},
    };
    for (int i = 0; i < COUNT_OF(RECURRENTS); i++) {
        Layer layer = recurrent_layer(&RECURRENTS[i], 8);
        check_signatures(&layer, signatures);
    }
}

static int count_launches(const Recurrent *recurrent, const char *algorithm, int64_t steps) {
    Layer layer = recurrent_layer(recurrent, steps);
    Launched launched = {0};
    record(&layer, algorithm, &launched);
    text_destroy(&launched.names);
    return launched.count;
}

TEST(kernel_names, only_standard_launches_more_for_more_steps) {
    if (lacks_gpu())
        return;
    /* The product with the inputs may be split at one size, which takes a second kernel. */
    enum { FEW = 8, MANY = 128, SPLIT = 1 };
    for (const Recurrent *r = RECURRENTS; r < RECURRENTS + COUNT_OF(RECURRENTS); r++) {
        int few = count_launches(r, "persistent", FEW);
        int many = count_launches(r, "persistent", MANY);
        int standard = count_launches(r, "standard", MANY);
        printf("  %s %s: persistent %d launches for %d steps and %d for %d; standard %d\n", r->op,
               dtype_name(r->dtype), few, FEW, many, MANY, standard);
        CU_ASSERT(many > 0 && many <= few + SPLIT);
        CU_ASSERT(standard > MANY);
    }
}
