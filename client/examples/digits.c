/* Trains a small convolutional net on the server, in one request, and tests it on held-out digits.
 *
 *     example_digits digits.csv [PRECISION]
 *
 * Each line of the file has 64 pixels from 0 to 16, and then the digit; docs/training.md shows how
 * to write scikit-learn's. Every fifth line is held out. */
#include <stdio.h>
#include <stdlib.h>
#include <tensorpost.h>

enum { SIDE = 8, PIXELS = SIDE * SIDE, MOST_ROWS = 4096, HELD_OUT_EVERY = 5 };
enum { NARROW = 12, WIDE = 32, FEATURES = WIDE * 2 * 2, CLASSES = 10, MOST_NUMBERS = 4096 };
enum { STEPS = 300, BATCH = 48, SHOWN_EVERY = 50, NAME_BYTES = 48 };

#define FIRST_RATE 0.02

typedef struct Digits {
    int64_t count;
    float images[MOST_ROWS][PIXELS];
    int64_t labels[MOST_ROWS];
} Digits;

/* It starts as random numbers within `spread` of `middle`. */
typedef struct Weight {
    const char *name;
    size_t rank;
    int64_t shape[4];
    float middle, spread;
} Weight;

static const Weight WEIGHTS[] = {
    {"conv1", 4, {NARROW, 1, 3, 3}, 0, 0.33F},
    {"gain", 1, {NARROW}, 1, 0},
    {"shift", 1, {NARROW}, 0, 0},
    {"conv2", 4, {WIDE, NARROW, 3, 3}, 0, 0.1F},
    {"bias2", 1, {WIDE}, 0, 0},
    {"head", 2, {CLASSES, FEATURES}, 0, 0.09F},
    {"bias3", 1, {CLASSES}, 0, 0},
    /* The batch norm updates these two itself. */
    {"mean", 1, {NARROW}, 0, 0},
    {"variance", 1, {NARROW}, 1, 0},
};

enum { WEIGHT_COUNT = sizeof WEIGHTS / sizeof WEIGHTS[0], LEARNT = WEIGHT_COUNT - 2 };

/* A weight, or one of the two states that Adam keeps for it. */
enum { VALUE, MEANS, SQUARES, KINDS };

typedef struct Names {
    char now[NAME_BYTES], next[NAME_BYTES], gradient[NAME_BYTES], stored[NAME_BYTES];
} Names;

static Names names_of(int weight, int kind) {
    static const char *const suffixes[KINDS] = {"", ".means", ".squares"};
    const char *name = WEIGHTS[weight].name;
    Names names;
    snprintf(names.now, NAME_BYTES, "%s%s", name, suffixes[kind]);
    snprintf(names.next, NAME_BYTES, "%s%s.next", name, suffixes[kind]);
    snprintf(names.gradient, NAME_BYTES, "%s.grad", name);
    snprintf(names.stored, NAME_BYTES, "digits/%s%s", name, suffixes[kind]);
    return names;
}

static bool read_line(FILE *file, Digits *digits) {
    char line[1024], *at = line;
    if (digits->count == MOST_ROWS || !fgets(line, sizeof line, file))
        return false;
    for (int i = 0; i < PIXELS; i++) {
        digits->images[digits->count][i] = strtof(at, &at) / 16;
        if (*at++ != ',')
            return false;
    }
    digits->labels[digits->count++] = strtol(at, NULL, 10);
    return true;
}

static bool read_digits(const char *path, Digits *training, Digits *held_out) {
    FILE *file = fopen(path, "r");
    if (!file) {
        perror(path);
        return false;
    }
    for (int row = 0; read_line(file, row % HELD_OUT_EVERY == 0 ? held_out : training); row++)
        continue;
    bool fine = feof(file) && training->count >= BATCH;
    fclose(file);
    if (!fine)
        fprintf(stderr, "%s must have 60 to 5,000 lines, each of 64 pixels and a digit\n", path);
    return fine;
}

/* From -1 to 1, and the same on every run. */
static float draw(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (float)(state >> 40) / (1 << 23) - 1;
}

static tp_status put_weight(tp_client *client, int index, int kind) {
    const Weight *weight = &WEIGHTS[index];
    static float numbers[MOST_NUMBERS];
    size_t count = 1;
    for (size_t axis = 0; axis < weight->rank; axis++)
        count *= (size_t)weight->shape[axis];
    for (size_t i = 0; i < count; i++)
        numbers[i] = kind == VALUE ? weight->middle + weight->spread * draw() : 0;
    return tp_put_tensor(client, names_of(index, kind).stored, TP_FP32, weight->rank, weight->shape,
                         numbers, count * sizeof(float));
}

static tp_status put_all(tp_client *client, const Digits *digits) {
    size_t rows = (size_t)digits->count;
    tp_status status =
        tp_put_tensor(client, "digits/images", TP_FP32, TP_SHAPE(digits->count, 1, SIDE, SIDE),
                      digits->images, rows * sizeof digits->images[0]);
    if (status == TP_OK)
        status = tp_put_tensor(client, "digits/labels", TP_INT64, TP_SHAPE(digits->count),
                               digits->labels, rows * sizeof digits->labels[0]);
    for (int i = 0; i < WEIGHT_COUNT; i++)
        for (int kind = 0; status == TP_OK && kind < (i < LEARNT ? KINDS : 1); kind++)
            status = put_weight(client, i, kind);
    return status;
}

/* From "images" to "scores". */
static void add_net(tp_request *request, bool training) {
    tp_node(request, "Conv", TP_NAMES("images", "conv1"), TP_NAMES("a"));
    tp_node(request, "BatchNormalization", TP_NAMES("a", "gain", "shift", "mean", "variance"),
            training ? TP_NAMES("b", "mean.next", "variance.next") : TP_NAMES("b"));
    tp_attribute_int(request, "training_mode", training);
    tp_node(request, "Relu", TP_NAMES("b"), TP_NAMES("c"));
    tp_node(request, "Conv", TP_NAMES("c", "conv2", "bias2"), TP_NAMES("d"));
    tp_node(request, "Relu", TP_NAMES("d"), TP_NAMES("e"));
    tp_node(request, "MaxPool", TP_NAMES("e"), TP_NAMES("f"));
    tp_attribute_int(request, "kernel_shape", 2);
    tp_attribute_int(request, "strides", 2);
    tp_node(request, "Flatten", TP_NAMES("f"), TP_NAMES("g"));
    tp_input_number(request, "ratio", 0.2);
    tp_input_number(request, "training", training);
    tp_node(request, "Dropout", TP_NAMES("g", "ratio", "training"), TP_NAMES("h"));
    tp_attribute_int(request, "seed", 1);
    tp_node(request, "Linear", TP_NAMES("h", "head", "bias3"), TP_NAMES("scores"));
}

/* Adam counts its steps from 1. The rate falls evenly to 0. */
static void add_schedule(tp_request *request) {
    tp_input_number(request, "one", 1);
    tp_node(request, "Add", TP_NAMES("repeat.index", "one"), TP_NAMES("step"));
    tp_input_number(request, "rate", FIRST_RATE);
    tp_input_number(request, "fall", FIRST_RATE / STEPS);
    tp_node(request, "Sub", TP_NAMES("rate", "fall"), TP_NAMES("rate.next"));
    tp_repeat_feed(request, "rate", "rate.next");
}

/* One node takes all the weights, then their gradients, and then each kind of state. */
static void add_adam(tp_request *request) {
    Names names[KINDS][LEARNT];
    const char *inputs[2 + (KINDS + 1) * LEARNT + 1] = {"rate", "step"};
    const char *outputs[KINDS * LEARNT + 1] = {0};
    const char **input = inputs + 2, **output = outputs;
    for (int kind = 0; kind < KINDS; kind++) {
        for (int i = 0; i < LEARNT; i++) {
            Names *own = &names[kind][i];
            *own = names_of(i, kind);
            tp_input_update(request, own->now, own->stored, own->next);
            *input++ = own->now;
            *output++ = own->next;
        }
        for (int i = 0; kind == VALUE && i < LEARNT; i++)
            *input++ = names[VALUE][i].gradient;
    }
    tp_node(request, "Adam", inputs, outputs);
}

static tp_request *build_training(const char *precision) {
    tp_request *request = tp_request_graph();
    tp_input_batch(request, "images", "digits/images", BATCH);
    tp_input_batch(request, "labels", "digits/labels", BATCH);
    for (int i = LEARNT; i < WEIGHT_COUNT; i++) {
        Names names = names_of(i, VALUE);
        tp_input_update(request, names.now, names.stored, names.next);
    }
    add_net(request, true);
    tp_node(request, "SoftmaxCrossEntropyLoss", TP_NAMES("scores", "labels"), TP_NAMES("loss"));
    tp_input_number(request, "loss.grad", 1);
    add_schedule(request);
    add_adam(request);
    tp_repeat(request, STEPS);
    tp_output(request, "loss");
    tp_parameter_string(request, "precision", precision);
    return request;
}

static tp_status train(tp_client *client, const char *precision) {
    tp_request *request = build_training(precision);
    tp_result *result;
    tp_status status = tp_run(client, request, &result);
    tp_request_destroy(request);
    if (status != TP_OK)
        return status;
    const float *losses = tp_result_tensor(result, 0)->data;
    for (int step = 0; step < STEPS; step += SHOWN_EVERY)
        printf("step %3d: loss %.4f\n", step, losses[step]);
    const tp_report *report = tp_result_report(result);
    printf("%d steps on %s, in %.1f ms of compute\n", STEPS, report->device,
           report->compute_us / 1000);
    tp_result_destroy(result);
    return TP_OK;
}

static tp_status test(tp_client *client, const Digits *digits) {
    tp_request *request = tp_request_graph();
    tp_input(request, "images", TP_FP32, TP_SHAPE(digits->count, 1, SIDE, SIDE), digits->images,
             (size_t)digits->count * sizeof digits->images[0]);
    for (int i = 0; i < WEIGHT_COUNT; i++)
        tp_input_stored(request, WEIGHTS[i].name, names_of(i, VALUE).stored);
    add_net(request, false);
    tp_node(request, "ArgMax", TP_NAMES("scores"), TP_NAMES("guesses"));
    tp_attribute_int(request, "axis", 1);
    tp_result *result;
    tp_status status = tp_run(client, request, &result);
    tp_request_destroy(request);
    if (status != TP_OK)
        return status;
    const int64_t *guesses = tp_result_tensor(result, 0)->data;
    int right = 0;
    for (int64_t i = 0; i < digits->count; i++)
        right += guesses[i] == digits->labels[i];
    printf("%d of %d held-out digits are right\n", right, (int)digits->count);
    tp_result_destroy(result);
    return TP_OK;
}

int main(int argc, char **argv) {
    static Digits training, held_out;
    if (argc < 2 || argc > 3) {
        fprintf(stderr, "usage: %s DIGITS.csv [native|bf16]\n", argv[0]);
        return 2;
    }
    if (!read_digits(argv[1], &training, &held_out))
        return 1;
    tp_client *client = tp_client_create(NULL);
    tp_status status = put_all(client, &training);
    if (status == TP_OK)
        status = train(client, argc > 2 ? argv[2] : "native");
    if (status == TP_OK)
        status = test(client, &held_out);
    if (status != TP_OK)
        fprintf(stderr, "%s\n", tp_last_error(client)->message);
    tp_client_destroy(client);
    return status != TP_OK;
}
