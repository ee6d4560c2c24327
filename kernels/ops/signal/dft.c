/* DFT and STFT, as host ops. A signal's last axis has size 1 if it is real, and 2 if complex. */
#include <inttypes.h>

#include "kernels/ops/signal/fourier.h"
#include "kernels/ops/single.h"

enum { SIGNAL };
enum { DFT_LENGTH = 1, DFT_AXIS };
enum { STFT_STEP = 1, STFT_WINDOW, STFT_LENGTH };

typedef struct Transform {
    int64_t length;
    int64_t axis; /* of a DFT */
    int64_t step; /* of an STFT */
    Shape output;
} Transform;

static int64_t parts_of(const Shape *signal) {
    return signal->dims[signal->rank - 1];
}

static double complex load_point(const Tensor *signal, int64_t point) {
    int64_t parts = parts_of(&signal->shape);
    double real = dtype_load(signal->dtype, signal->data, point * parts);
    return parts == 1 ? real : real + I * dtype_load(signal->dtype, signal->data, point * 2 + 1);
}

static void store_point(const Tensor *signal, int64_t point, double complex value) {
    int64_t parts = parts_of(&signal->shape);
    dtype_store(signal->dtype, signal->data, point * parts, creal(value));
    if (parts == 2)
        dtype_store(signal->dtype, signal->data, point * 2 + 1, cimag(value));
}

static Status check_signal(const Node *node, const Shape *shape, Error *error) {
    if (shape->rank >= 2 && (parts_of(shape) == 1 || parts_of(shape) == 2))
        return STATUS_OK;
    return INVALID_INPUT(
        error, node, SIGNAL,
        "%s has shape %s, but needs an axis of samples and then a last one of size "
        "1 (real) or 2 (complex)",
        node->op->inputs[SIGNAL].name, shape_text(shape).text);
}

static Status check_length(const Node *node, int64_t length, Error *error) {
    if (length >= 1 && length <= FOURIER_LONGEST)
        return STATUS_OK;
    return INVALID_INPUT(error, node, SIGNAL,
                         "the transform would have %" PRId64 " points, but takes from 1 to %d",
                         length, FOURIER_LONGEST);
}

static bool restores_real(const Node *node) {
    return node_int(node, "inverse") && node_int(node, "onesided");
}

static Status read_dft(const Node *node, Transform *dft, Error *error) {
    TRY(check_signal(node, &node->inputs[SIGNAL]->shape, error));
    const Shape *shape = &node->inputs[SIGNAL]->shape;
    *dft = (Transform){.axis = -2, .output = *shape};
    TRY(single_read(node, DFT_AXIS, -shape->rank, shape->rank - 2, &dft->axis, error));
    if (dft->axis == -1)
        return INVALID(error, "inputs.axis",
                       "axis is -1, which holds the real and imaginary parts; the last axis of "
                       "samples is -2");
    dft->axis += dft->axis < 0 ? shape->rank : 0;
    int64_t given = shape->dims[dft->axis];
    dft->length = restores_real(node) ? 2 * (given - 1) : given;
    TRY(single_read(node, DFT_LENGTH, 1, FOURIER_LONGEST, &dft->length, error));
    bool halves = node_int(node, "onesided") && !restores_real(node);
    dft->output.dims[dft->axis] = halves ? dft->length / 2 + 1 : dft->length;
    dft->output.dims[shape->rank - 1] = restores_real(node) ? 1 : 2;
    return check_length(node, dft->length, error);
}

static Status infer_dft(const Node *node, ValueType *outputs, Error *error) {
    Transform dft;
    TRY(read_dft(node, &dft, error));
    outputs[0].shape = dft.output;
    return STATUS_OK;
}

/* Fills in the half of a real signal's spectrum that the other half implies. */
static void mirror(const Fourier *fourier) {
    for (int64_t i = fourier->length / 2 + 1; i < fourier->length; i++)
        fourier->line[i] = conj(fourier->line[fourier->length - i]);
}

static Status evaluate_dft(const Node *node, const Tensor *inputs, Tensor *outputs, Error *error) {
    const Tensor *signal = &inputs[SIGNAL];
    Transform dft;
    Fourier fourier;
    TRY(read_dft(node, &dft, error));
    TRY(tensor_create(signal->dtype, &dft.output, outputs, error));
    TRY(fourier_create(dft.length, &fourier, error));
    int64_t given = signal->shape.dims[dft.axis], kept = dft.output.dims[dft.axis];
    int64_t gap = shape_span(&signal->shape, (int)dft.axis + 1, signal->shape.rank - 1);
    int64_t lines = shape_span(&signal->shape, 0, (int)dft.axis) * gap;
    void (*transform)(const Fourier *) =
        node_int(node, "inverse") ? fourier_inverse : fourier_forward;
    bool mirrors = restores_real(node);
    for (int64_t line = 0; line < lines; line++) {
        int64_t outer = line / gap, inner = line % gap;
        for (int64_t i = 0; i < dft.length; i++)
            fourier.line[i] = i < given ? load_point(signal, (outer * given + i) * gap + inner) : 0;
        if (mirrors)
            mirror(&fourier);
        transform(&fourier);
        for (int64_t i = 0; i < kept; i++)
            store_point(outputs, (outer * kept + i) * gap + inner, fourier.line[i]);
    }
    fourier_destroy(&fourier);
    return STATUS_OK;
}

static const Op dft_op = {
    .name = "DFT",
    .summary = "The discrete Fourier transform along an axis, or its inverse.",
    .example = "{\"inputs\": {\"input\": [[[1], [2], [0], [-1]]]}}",
    .inputs = PORTS({"input", .types = TYPES_FLOAT, .group = 1},
                    {"dft_length", "n", TYPES_INDEX, .flags = PORT_OPTIONAL | PORT_HOST},
                    {"axis", .types = TYPE(INT64), .flags = PORT_OPTIONAL | PORT_HOST}),
    .outputs = PORTS({"output", .types = TYPES_FLOAT, .group = 1}),
    .attributes =
        ATTRIBUTES({"inverse", .kind = ATTRIBUTE_FLAG}, {"onesided", .kind = ATTRIBUTE_FLAG}),
    .infer = infer_dft,
    .evaluate = evaluate_dft,
};
OP_REGISTER(dft_op);

/* Exporters also write a real signal as [batch, samples], which ONNX Runtime takes. */
static Shape with_parts(Shape signal) {
    if (signal.rank == 2)
        shape_insert(&signal, 2, 1);
    return signal;
}

static Status read_stft(const Node *node, Transform *stft, Error *error) {
    Shape parted = with_parts(node->inputs[SIGNAL]->shape), *shape = &parted;
    TRY(check_signal(node, shape, error));
    const Value *window = node->inputs[STFT_WINDOW];
    int64_t samples = shape->dims[shape->rank - 2];
    *stft =
        (Transform){window ? shape_count(&window->shape) : samples, .step = 1, .output = *shape};
    TRY(single_read(node, STFT_STEP, 1, INT64_MAX, &stft->step, error));
    TRY(single_read(node, STFT_LENGTH, 1, FOURIER_LONGEST, &stft->length, error));
    if (window && !shape_equal(&window->shape, &SHAPE(stft->length)))
        return INVALID(error, "inputs.window",
                       "window has shape %s, but must be [%" PRId64 "]: as long as a frame",
                       shape_text(&window->shape).text, stft->length);
    if (shape->rank != 3 || samples < stft->length)
        return INVALID(error, "inputs.signal",
                       "signal has shape %s, but must be [batch, samples, 1 or 2], with at least "
                       "the %" PRId64 " samples of a frame",
                       shape_text(shape).text, stft->length);
    int64_t bins = node_int(node, "onesided") ? stft->length / 2 + 1 : stft->length;
    stft->output = SHAPE(shape->dims[0], (samples - stft->length) / stft->step + 1, bins, 2);
    return check_length(node, stft->length, error);
}

static Status infer_stft(const Node *node, ValueType *outputs, Error *error) {
    Transform stft;
    TRY(read_stft(node, &stft, error));
    outputs[0].shape = stft.output;
    return STATUS_OK;
}

static Status evaluate_stft(const Node *node, const Tensor *inputs, Tensor *outputs, Error *error) {
    Tensor parted = inputs[SIGNAL];
    parted.shape = with_parts(parted.shape);
    const Tensor *signal = &parted, *window = &inputs[STFT_WINDOW];
    Transform stft;
    Fourier fourier;
    TRY(read_stft(node, &stft, error));
    TRY(tensor_create(signal->dtype, &stft.output, outputs, error));
    TRY(fourier_create(stft.length, &fourier, error));
    int64_t frames = stft.output.dims[1], bins = stft.output.dims[2];
    for (int64_t frame = 0; frame < stft.output.dims[0] * frames; frame++) {
        int64_t first = frame / frames * signal->shape.dims[1] + frame % frames * stft.step;
        for (int64_t i = 0; i < stft.length; i++) {
            double weight =
                window->dtype == DTYPE_NONE ? 1 : dtype_load(window->dtype, window->data, i);
            fourier.line[i] = weight * load_point(signal, first + i);
        }
        fourier_forward(&fourier);
        for (int64_t i = 0; i < bins; i++)
            store_point(outputs, frame * bins + i, fourier.line[i]);
    }
    fourier_destroy(&fourier);
    return STATUS_OK;
}

static const Op stft_op = {
    .name = "STFT",
    .summary = "The Fourier transform of each windowed frame of a signal.",
    .example = "{\"inputs\": {\"signal\": [[[1], [2], [0], [-1], [3], [1]]], \"frame_step\": 2, "
               "\"frame_length\": 4}}",
    .inputs = PORTS({"signal", .types = TYPES_FLOAT, .group = 1},
                    {"frame_step", "hop_length", TYPES_INDEX, .flags = PORT_HOST},
                    {"window", .types = TYPES_FLOAT, .group = 1, .flags = PORT_OPTIONAL},
                    {"frame_length", "n_fft", TYPES_INDEX, .flags = PORT_OPTIONAL | PORT_HOST}),
    .outputs = PORTS({"output", .types = TYPES_FLOAT, .group = 1}),
    .attributes = ATTRIBUTES({"onesided", .kind = ATTRIBUTE_FLAG, .integer = 1}),
    .infer = infer_stft,
    .evaluate = evaluate_stft,
};
OP_REGISTER(stft_op);
