/* CudnnLstm and CudnnLstmBackward. cuDNN is asked while the graph is expanded, when a refusal still
 * leaves the way through Recurrence open. Each launch gathers the parameters into cuDNN's weight
 * space anew, since they may have changed. */
#include "kernels/ops/recurrent/cudnn_lstm.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/cuda/cudnn_lstm.h"
#include "kernels/ops/recurrent/launchers.h"
#include "kernels/ops/recurrent/recurrence.h"

/* Both ops take the first six. The backward one gives their gradients, in the same order. */
enum { X, W, R, B, INITIAL_H, INITIAL_C, FORWARD_INPUTS };
enum { GIVEN_Y = FORWARD_INPUTS, GIVEN_RESERVE, Y_GRAD, H_GRAD, C_GRAD, BACKWARD_INPUTS };
enum { Y, FINAL_H, FINAL_C, RESERVE, FORWARD_OUTPUTS };

/* The payload. It is compared as bytes, so it has no padding. */
typedef struct Lstm {
    int steps, batch, features, hidden;
    int slots[MOST_GATES];
    size_t reserve_bytes;
} Lstm;

static const Op forward_op, backward_op;

/* A Kernel's state. The workspace holds cuDNN's own and then the parts at these offsets. */
typedef struct Prepared {
    CudnnLstm cudnn;
    size_t weights, weights_grad, reserve, end;
} Prepared;

static bool is_aligned(const CudnnLstm *cudnn) {
    size_t bits = 0;
    for (int i = 0; i < CUDNN_LSTM_MATRICES; i++)
        bits |= cudnn->matrix_offsets[i] | cudnn->bias_offsets[i];
    return bits % PIECE_ALIGNMENT == 0;
}

static CudnnLstmProblem problem_of(const Lstm *lstm, bool training) {
    return (CudnnLstmProblem){lstm->steps, lstm->batch, lstm->features, lstm->hidden, training};
}

static Status plan(Device *device, const Lstm *lstm, bool training, Prepared *prepared,
                   Error *error) {
    CudnnLstmProblem problem = problem_of(lstm, training);
    CudnnLstm *cudnn = &prepared->cudnn;
    TRY(cudnn_lstm_create(cuda_device(device), &problem, cudnn, error));
    cudnn->reserve_bytes = align_up(cudnn->reserve_bytes, DEVICE_ALIGNMENT);
    if (!is_aligned(cudnn)) {
        cudnn_lstm_destroy(cudnn);
        return FAIL(error, STATUS_UNSUPPORTED, "cuDNN's weight space is not aligned");
    }
    size_t weight_bytes = align_up(cudnn->weight_bytes, DEVICE_ALIGNMENT);
    prepared->weights = align_up(cudnn->workspace_bytes, DEVICE_ALIGNMENT);
    prepared->weights_grad = prepared->weights + weight_bytes;
    prepared->reserve = prepared->weights_grad + weight_bytes;
    prepared->end = prepared->reserve + cudnn->reserve_bytes;
    return STATUS_OK;
}

/* Whether cuDNN takes the layer, both for inference and for training. Sets its reserve_bytes. */
static bool ask_cudnn(const Builder *builder, Lstm *lstm) {
    for (int training = 0; training < 2; training++) {
        Prepared prepared;
        Error ignored;
        if (plan((Device *)builder->device, lstm, training, &prepared, &ignored) != STATUS_OK)
            return false;
        lstm->reserve_bytes = prepared.cudnn.reserve_bytes;
        cudnn_lstm_destroy(&prepared.cudnn);
        if (prepared.end > builder->options->workspace_limit)
            return false;
    }
    return true;
}

static bool is_plain_lstm(const Recurrence *r) {
    const CellFunction *functions = r->functions[0];
    return r->kind == CELL_LSTM && r->operand == DTYPE_FP16 && r->directions == 1 && !r->reverse &&
           !r->peepholes && !r->input_forget && isinf(r->clip) &&
           functions[0].kind == FUNCTION_SIGMOID && functions[1].kind == FUNCTION_TANH &&
           functions[2].kind == FUNCTION_TANH;
}

/* cuDNN does not promise the same bits, and would leave a request for FP8 or INT8 wholly unmet. */
static bool request_allows(const Builder *builder) {
    const PlanOptions *options = builder->options;
    const char *algorithm = builder->source ? builder->source->algorithm : NULL;
    return builder->device && builder->device->kind == DEVICE_CUDA && !options->deterministic &&
           options->precision != PRECISION_FP8 && options->precision != PRECISION_INT8 &&
           (!algorithm || strcmp(algorithm, "persistent") == 0);
}

static void build_forward(Builder *builder, const Lstm *lstm, const Value *const *inputs,
                          const Value *outputs[FORWARD_OUTPUTS]) {
    const ValueType types[FORWARD_OUTPUTS] = {
        [Y] = {DTYPE_FP16, SHAPE(lstm->steps, lstm->batch, 1, lstm->hidden)},
        [FINAL_H] = {DTYPE_FP16, SHAPE(1, lstm->batch, lstm->hidden)},
        [FINAL_C] = {DTYPE_FP16, SHAPE(1, lstm->batch, lstm->hidden)},
        [RESERVE] = {DTYPE_UINT8, SHAPE((int64_t)lstm->reserve_bytes)},
    };
    const Node *node = build_typed(builder, &forward_op, (Inputs){FORWARD_INPUTS, inputs},
                                   FORWARD_OUTPUTS, types, lstm, sizeof *lstm);
    for (int i = 0; i < FORWARD_OUTPUTS; i++)
        outputs[i] = node ? node->outputs[i] : inputs[X];
}

/* For each of our inputs, the layer's. */
static const int LAYER_PORTS[FORWARD_INPUTS] = {LAYER_X, LAYER_W, LAYER_R,
                                                LAYER_B, LAYER_H, LAYER_C};

bool cudnn_lstm_build(Builder *builder, const Recurrence *r, const Value *const *layer,
                      const Value **results) {
    if (builder->status != STATUS_OK || !request_allows(builder) || !is_plain_lstm(r) ||
        layer[LAYER_LENGTHS])
        return false;
    int64_t features = layer[LAYER_X]->shape.dims[2];
    double widest = (double)max_i64(features, r->gates * r->hidden);
    if (widest * (double)(r->steps * r->batch + r->gates * r->hidden) > INT_MAX || r->steps == 0 ||
        r->batch == 0 || r->hidden == 0)
        return false;
    Lstm lstm = {(int)r->steps, (int)r->batch, (int)features, (int)r->hidden};
    memcpy(lstm.slots, r->slots, sizeof lstm.slots);
    if (!ask_cudnn(builder, &lstm))
        return false;

    const Value *inputs[FORWARD_INPUTS] = {0}, *outputs[FORWARD_OUTPUTS];
    for (int i = 0; i < FORWARD_INPUTS; i++)
        if (layer[LAYER_PORTS[i]])
            inputs[i] = build_cast(builder, layer[LAYER_PORTS[i]], DTYPE_FP16);
    build_forward(builder, &lstm, inputs, outputs);
    memcpy(results, outputs, LAYER_OUTPUTS * sizeof *results);
    return true;
}

/* The requests become more sequences of a new LSTM node, whose expansion asks cuDNN again. */
static bool batch_forward(Builder *builder, const Node *node, const Batching *batching,
                          const Value **results) {
    if (node->outputs[RESERVE] || batching->has_axis[W] || batching->has_axis[R] ||
        batching->has_axis[B])
        return false;
    const Value *layer[LAYER_INPUTS] = {0}, *outputs[LAYER_OUTPUTS];
    for (int i = 0; i < FORWARD_INPUTS; i++) {
        bool has_sequences = node->inputs[i] && (i == X || i >= INITIAL_H);
        layer[LAYER_PORTS[i]] = has_sequences
                                    ? recurrence_merge_requests(builder, node, batching, i, 1)
                                    : node->inputs[i];
    }
    const Lstm *lstm = node->payload;
    const char *order = lstm->slots[LSTM_OUTPUT] == LSTM_OUTPUT ? "onnx" : "pytorch";
    build_many(builder, "LSTM", (Inputs){LAYER_INPUTS, layer},
               SETTINGS(SET_CHOICE("gate_order", order)), LAYER_OUTPUTS, outputs);
    for (int i = 0; i < LAYER_OUTPUTS; i++)
        if (node->outputs[i])
            results[i] = recurrence_split_requests(builder, batching, outputs[i],
                                                   node->outputs[i]->shape, 1);
    return true;
}

static void differentiate(Builder *builder, const Node *node, const Backward *backward) {
    const Value *forward[FORWARD_OUTPUTS], *inputs[BACKWARD_INPUTS];
    build_forward(builder, node->payload, node->inputs, forward);
    ValueType types[FORWARD_INPUTS];
    for (int i = 0; i < FORWARD_INPUTS; i++) {
        inputs[i] = node->inputs[i];
        types[i] = (ValueType){DTYPE_FP16, inputs[i] ? inputs[i]->shape : SHAPE(0)};
    }
    inputs[GIVEN_Y] = forward[Y];
    inputs[GIVEN_RESERVE] = forward[RESERVE];
    inputs[Y_GRAD] = backward->output_grads[Y];
    if (!inputs[Y_GRAD])
        inputs[Y_GRAD] = build_zeros_like(builder, forward[Y]);
    inputs[H_GRAD] = backward->output_grads[FINAL_H];
    inputs[C_GRAD] = backward->output_grads[FINAL_C];
    const Node *built = build_typed(builder, &backward_op, (Inputs){BACKWARD_INPUTS, inputs},
                                    FORWARD_INPUTS, types, node->payload, node->payload_bytes);
    for (int i = 0; built && i < FORWARD_INPUTS; i++)
        if (backward->wanted[i])
            backward->input_grads[i] = built->outputs[i];
}

#define REQUIRED(name) \
    { name, .types = TYPE(FP16) }
#define OPTIONAL(name) \
    { name, .types = TYPE(FP16), .flags = PORT_OPTIONAL }
#define LAYER_INPUT_PORTS                                                              \
    REQUIRED("X"), REQUIRED("W"), REQUIRED("R"), OPTIONAL("B"), OPTIONAL("initial_h"), \
        OPTIONAL("initial_c")

static const Op forward_op = {
    .name = "CudnnLstm",
    .summary = "A forward layer of LSTM, in one call of cuDNN.",
    .flags = OP_INTERNAL | OP_PRODUCT,
    .inputs = PORTS(LAYER_INPUT_PORTS),
    .outputs = PORTS(REQUIRED("Y"), OPTIONAL("Y_h"), OPTIONAL("Y_c"),
                     {"reserve", .types = TYPE(UINT8), .flags = PORT_OPTIONAL}),
    .algorithms = CHOICES("persistent"),
    .batch = batch_forward,
    .gradient = differentiate,
};
OP_REGISTER(forward_op);

static const Op backward_op = {
    .name = "CudnnLstmBackward",
    .summary = "The gradients of a CudnnLstm's inputs.",
    .flags = OP_INTERNAL | OP_PRODUCT,
    .inputs = PORTS(LAYER_INPUT_PORTS, REQUIRED("Y"), {"reserve", .types = TYPE(UINT8)},
                    REQUIRED("Y_grad"), OPTIONAL("Y_h_grad"), OPTIONAL("Y_c_grad")),
    .outputs = PORTS(REQUIRED("X_grad"), OPTIONAL("W_grad"), OPTIONAL("R_grad"), OPTIONAL("B_grad"),
                     OPTIONAL("initial_h_grad"), OPTIONAL("initial_c_grad")),
    .algorithms = CHOICES("persistent"),
};
OP_REGISTER(backward_op);

static Status prepare(const Problem *problem, Kernel *kernel, Error *error) {
    const Node *node = problem->node;
    bool backward = node->op == &backward_op;
    Prepared *prepared = malloc(sizeof *prepared);
    if (!prepared)
        return FAIL_NO_MEMORY(error);
    Status status =
        plan(problem->device, node->payload, backward || node->outputs[RESERVE], prepared, error);
    if (status != STATUS_OK) {
        free(prepared);
        return status;
    }
    kernel->state = prepared;
    kernel->workspace_bytes = backward ? prepared->end : prepared->weights_grad;
    kernel->compute = PRECISION_FP16;
    kernel->accumulate = PRECISION_FP32;
    return STATUS_OK;
}

static void destroy(void *state) {
    Prepared *prepared = state;
    cudnn_lstm_destroy(&prepared->cudnn);
    free(prepared);
}

static void add_piece(Pieces *pieces, bool packs, char *packed, char *own, size_t index,
                      size_t bytes) {
    char *part = own ? own + index * bytes : NULL;
    if (packs || part)
        pieces->list[pieces->count++] =
            packs ? (Piece){packed, part, bytes} : (Piece){part, packed, bytes};
}

/* Copies W, R and B, among `ports`, into a weight space, or out of one. */
static Status move_parameters(const Kernel *kernel, Stream *stream, bool packs, void *const *ports,
                              char *space, Error *error) {
    static const int GATES[] = {LSTM_INPUT, LSTM_FORGET, LSTM_CANDIDATE, LSTM_OUTPUT};
    const Lstm *lstm = kernel->node->payload;
    const CudnnLstm *cudnn = &((const Prepared *)kernel->state)->cudnn;
    size_t vector_bytes = (size_t)lstm->hidden * dtype_size(DTYPE_FP16);
    Pieces pieces = {0};
    for (int i = 0; i < CUDNN_LSTM_MATRICES; i++) {
        bool recurrent = i >= MOST_GATES;
        size_t slot = (size_t)lstm->slots[GATES[i % MOST_GATES]];
        add_piece(&pieces, packs, space + cudnn->matrix_offsets[i], ports[recurrent ? R : W], slot,
                  vector_bytes * (size_t)(recurrent ? lstm->hidden : lstm->features));
        add_piece(&pieces, packs, space + cudnn->bias_offsets[i], ports[B],
                  recurrent ? MOST_GATES + slot : slot, vector_bytes);
    }
    return cuda_check(stream->device, pieces_copy_launch(&pieces, cuda_stream(stream)->handle),
                      "copying an LSTM's parameters", error);
}

/* Fills in what both ops read. cuDNN writes to none of it. */
static Status gather_values(const Kernel *kernel, const Launch *launch, CudnnLstmTensors *values,
                            Error *error) {
    void *const *inputs = (void *const *)launch->inputs;
    const Prepared *prepared = kernel->state;
    values->x = inputs[X];
    values->initial_h = inputs[INITIAL_H];
    values->initial_c = inputs[INITIAL_C];
    values->weights = (char *)launch->workspace + prepared->weights;
    return move_parameters(kernel, launch->stream, true, inputs, values->weights, error);
}

static Status launch_forward(const Kernel *kernel, const Launch *launch, Error *error) {
    const Prepared *prepared = kernel->state;
    void *const *outputs = launch->outputs;
    CudnnLstmTensors values = {
        .y = outputs[Y], .final_h = outputs[FINAL_H], .final_c = outputs[FINAL_C]};
    TRY(gather_values(kernel, launch, &values, error));
    return cudnn_lstm_forward(&prepared->cudnn, launch->stream, &values, launch->workspace,
                              outputs[RESERVE], error);
}

static Status launch_backward(const Kernel *kernel, const Launch *launch, Error *error) {
    const Prepared *prepared = kernel->state;
    void *const *inputs = (void *const *)launch->inputs, *const *outputs = launch->outputs;
    char *workspace = launch->workspace;
    CudnnLstmTensors values = {.y = inputs[GIVEN_Y]};
    CudnnLstmTensors gradients = {
        .x = outputs[X],
        .y = inputs[Y_GRAD],
        .initial_h = outputs[INITIAL_H],
        .initial_c = outputs[INITIAL_C],
        .final_h = inputs[H_GRAD],
        .final_c = inputs[C_GRAD],
        .weights =
            outputs[W] || outputs[R] || outputs[B] ? workspace + prepared->weights_grad : NULL,
    };
    TRY(gather_values(kernel, launch, &values, error));
    /* cuDNN writes to the reserve, and a step may not change its inputs. */
    void *reserve = workspace + prepared->reserve;
    TRY(launch->stream->device->backend->copy(launch->stream, reserve, inputs[GIVEN_RESERVE],
                                              prepared->cudnn.reserve_bytes, error));
    TRY(cudnn_lstm_backward(&prepared->cudnn, launch->stream, &values, &gradients, workspace,
                            reserve, error));
    if (!gradients.weights)
        return STATUS_OK;
    return move_parameters(kernel, launch->stream, false, outputs, gradients.weights, error);
}

#define CUDNN_CANDIDATE(pass)                   \
    static const Candidate pass##_candidate = { \
        .op = &pass##_op,                       \
        .device = DEVICE_CUDA,                  \
        .algorithm = "persistent",              \
        .provider = "cudnn",                    \
        .prepare = prepare,                     \
        .launch = launch_##pass,                \
        .destroy = destroy,                     \
    };                                          \
    CANDIDATE_REGISTER(pass##_candidate)

CUDNN_CANDIDATE(forward);
CUDNN_CANDIDATE(backward);
