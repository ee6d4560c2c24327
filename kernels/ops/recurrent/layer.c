#include "kernels/ops/recurrent/layer.h"

#include <inttypes.h>
#include <math.h>

const char *const layer_function_names[] = {
    "Relu",       "Tanh",        "Sigmoid", "Affine",   "LeakyRelu", "ThresholdedRelu",
    "ScaledTanh", "HardSigmoid", "Elu",     "Softsign", "Softplus",  NULL,
};

/* How many of alpha and beta a function takes, and their defaults. */
static const struct {
    int count;
    double alpha, beta;
} FUNCTION_PARAMETERS[FUNCTION_SOFTPLUS + 1] = {
    [FUNCTION_AFFINE] = {2, 1, 0},           [FUNCTION_LEAKY_RELU] = {1, 0.01},
    [FUNCTION_THRESHOLDED_RELU] = {1, 1},    [FUNCTION_SCALED_TANH] = {2, 1, 1},
    [FUNCTION_HARD_SIGMOID] = {2, 0.2, 0.5}, [FUNCTION_ELU] = {1, 1},
};

typedef struct CellFacts {
    int gates, function_count;
    CellFunctionKind functions[MOST_FUNCTIONS];
    int pytorch_slots[MOST_GATES]; /* its orders are r, z, n and i, f, g, o */
} CellFacts;

static const CellFacts CELLS[] = {
    [CELL_RNN] = {1, 1, {FUNCTION_TANH}},
    [CELL_GRU] = {3, 2, {FUNCTION_SIGMOID, FUNCTION_TANH}, {1, 0, 2}},
    [CELL_LSTM] = {4, 3, {FUNCTION_SIGMOID, FUNCTION_TANH, FUNCTION_TANH}, {0, 3, 1, 2}},
};

/* The next of a list's numbers, or `otherwise` once they have run out. */
static double take(const Attribute *list, int *taken, double otherwise) {
    return *taken < list->count ? list->reals[(*taken)++] : otherwise;
}

static Status check_all_taken(const Node *node, const char *name, int taken, Error *error) {
    int count = node_attribute(node, name)->count;
    if (taken == count)
        return STATUS_OK;
    error_format(error, STATUS_INVALID_ARGUMENT,
                 "%s lists %d numbers, but the activations take %d; list one for each function "
                 "that has this parameter, in their order",
                 name, count, taken);
    error_locate(error, "attributes.%s", name);
    return STATUS_INVALID_ARGUMENT;
}

static Status read_functions(const Node *node, Recurrence *r, Error *error) {
    const CellFacts *cell = &CELLS[r->kind];
    const Attribute *names = node_attribute(node, "activations");
    int count = r->directions * cell->function_count;
    bool as_default = r->kind == CELL_RNN && names->count == 2; /* ONNX's has two, always */
    if (names->count != 0 && names->count != count && !as_default)
        return INVALID(error, "attributes.activations",
                       "activations lists %d functions; it must list %d, which is %d for each "
                       "direction",
                       names->count, count, cell->function_count);
    int alphas = 0, betas = 0;
    for (int i = 0; i < count; i++) {
        int which = i % cell->function_count;
        CellFunction *function = &r->functions[i / cell->function_count][which];
        int64_t kind = names->count ? names->integers[i] : cell->functions[which];
        function->kind = kind;
        if (FUNCTION_PARAMETERS[kind].count > 0)
            function->alpha = take(node_attribute(node, "activation_alpha"), &alphas,
                                   FUNCTION_PARAMETERS[kind].alpha);
        if (FUNCTION_PARAMETERS[kind].count > 1)
            function->beta = take(node_attribute(node, "activation_beta"), &betas,
                                  FUNCTION_PARAMETERS[kind].beta);
    }
    TRY(check_all_taken(node, "activation_alpha", alphas, error));
    return check_all_taken(node, "activation_beta", betas, error);
}

static Status read_cell(const Node *node, Recurrence *r, Error *error) {
    const CellFacts *cell = &CELLS[r->kind];
    bool pytorch = r->kind != CELL_RNN && node_chose(node, "gate_order", "pytorch");
    r->gates = cell->gates;
    for (int gate = 0; gate < r->gates; gate++)
        r->slots[gate] = pytorch ? cell->pytorch_slots[gate] : gate;
    r->phases = r->kind == CELL_GRU && !node_int(node, "linear_before_reset") ? 2 : 1;
    r->input_forget = r->kind == CELL_LSTM && node_int(node, "input_forget");
    r->peepholes = r->kind == CELL_LSTM && node->inputs[LAYER_P];
    r->clip = node_real(node, "clip");
    if (!(r->clip > 0))
        return INVALID(error, "attributes.clip", "clip is %g; it must be above 0, or left out",
                       r->clip);
    return read_functions(node, r, error);
}

static Status read_sizes(const Node *node, Recurrence *r, Error *error) {
    const Shape *x = &node->inputs[LAYER_X]->shape, *weights = &node->inputs[LAYER_R]->shape;
    int batch_axis = node_int(node, "layout") ? 0 : 1;
    if (x->rank != 3)
        return INVALID(error, "inputs.X", "X is %s; it must be [%s, input size]",
                       shape_text(x).text, batch_axis == 0 ? "batch, steps" : "steps, batch");
    if (weights->rank != 3)
        return INVALID(error, "inputs.R",
                       "R is %s; it must be [directions, gates * hidden size, hidden size]",
                       shape_text(weights).text);
    r->steps = x->dims[1 - batch_axis];
    r->batch = x->dims[batch_axis];
    r->hidden = weights->dims[2];
    const Attribute *hidden = node_attribute(node, "hidden_size");
    if (hidden->given && hidden->integer != r->hidden)
        return INVALID(error, "attributes.hidden_size",
                       "hidden_size is %" PRId64 ", but R %s makes it %" PRId64, hidden->integer,
                       shape_text(weights).text, r->hidden);
    return STATUS_OK;
}

Status layer_read(const Node *node, Recurrence *r, Error *error) {
    *r = (Recurrence){
        .kind = *(const CellKind *)node->op->traits,
        .directions = node_chose(node, "direction", "bidirectional") ? 2 : 1,
        .reverse = node_chose(node, "direction", "reverse"),
    };
    TRY(read_sizes(node, r, error));
    return read_cell(node, r, error);
}

static Status check_shape(const Node *node, int input, Shape wanted, const char *meaning,
                          Error *error) {
    const Value *value = input < node->input_count ? node->inputs[input] : NULL;
    if (!value || shape_equal(&value->shape, &wanted))
        return STATUS_OK;
    const char *name = node->op->inputs[input].name;
    error_format(error, STATUS_INVALID_ARGUMENT,
                 "%s is %s, but with direction %s it must be %s, which is [%s]", name,
                 shape_text(&value->shape).text, node_attribute(node, "direction")->choice,
                 shape_text(&wanted).text, meaning);
    error_locate(error, "inputs.%s", name);
    return STATUS_INVALID_ARGUMENT;
}

Status layer_infer(const Node *node, ValueType *outputs, Error *error) {
    Recurrence r;
    TRY(layer_read(node, &r, error));
    int64_t d = r.directions, h = r.hidden, rows = r.gates * h;
    int64_t features = node->inputs[LAYER_X]->shape.dims[2];
    bool batch_first = node_int(node, "layout");
    Shape state = batch_first ? SHAPE(r.batch, d, h) : SHAPE(d, r.batch, h);
    const char *state_meaning =
        batch_first ? "batch, directions, hidden size" : "directions, batch, hidden size";
    TRY(check_shape(node, LAYER_R, SHAPE(d, rows, h),
                    "directions, gates * hidden size, hidden size", error));
    TRY(check_shape(node, LAYER_W, SHAPE(d, rows, features),
                    "directions, gates * hidden size, input size", error));
    TRY(check_shape(node, LAYER_B, SHAPE(d, 2 * rows), "directions, 2 * gates * hidden size",
                    error));
    TRY(check_shape(node, LAYER_LENGTHS, SHAPE(r.batch), "batch", error));
    TRY(check_shape(node, LAYER_H, state, state_meaning, error));
    TRY(check_shape(node, LAYER_C, state, state_meaning, error));
    TRY(check_shape(node, LAYER_P, SHAPE(d, PEEPHOLES * h), "directions, 3 * hidden size", error));

    outputs[LAYER_Y].shape =
        batch_first ? SHAPE(r.batch, r.steps, d, h) : SHAPE(r.steps, d, r.batch, h);
    for (int i = LAYER_Y_H; i < node->output_count; i++)
        outputs[i].shape = state;
    return STATUS_OK;
}
