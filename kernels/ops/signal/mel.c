/* MelWeightMatrix, a host op: triangular filters whose corners are whole bins of a spectrum. */
#include <math.h>
#include <string.h>

#include "kernels/ops/signal/fourier.h"
#include "kernels/ops/single.h"

enum { FILTERS, LENGTH, RATE, LOWER_EDGE, UPPER_EDGE };

typedef struct Bank {
    int64_t filters, length, rate;
    double low, high; /* in mels */
} Bank;

static Status read_sizes(const Node *node, Bank *bank, Error *error) {
    *bank = (Bank){0};
    TRY(single_read(node, FILTERS, 1, FOURIER_LONGEST, &bank->filters, error));
    TRY(single_read(node, LENGTH, 1, FOURIER_LONGEST, &bank->length, error));
    TRY(single_read(node, RATE, 1, INT64_MAX, &bank->rate, error));
    TRY(single_check(node, LOWER_EDGE, error));
    return single_check(node, UPPER_EDGE, error);
}

static Shape shape_of(const Bank *bank) {
    return SHAPE(bank->length / 2 + 1, bank->filters);
}

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    Bank bank;
    TRY(read_sizes(node, &bank, error));
    outputs[0].shape = shape_of(&bank);
    return STATUS_OK;
}

static double to_mels(double hertz) {
    return 2595 * log10(1 + hertz / 700);
}

/* The bin of a corner. ONNX divides the range into two more steps than there are filters. */
static int64_t corner(const Bank *bank, int64_t index) {
    double mels =
        bank->low + (double)index * (bank->high - bank->low) / (double)(bank->filters + 2);
    double hertz = 700 * (pow(10, mels / 2595) - 1);
    return (int64_t)((double)(bank->length + 1) * hertz / (double)bank->rate);
}

static void draw_triangle(const Bank *bank, int64_t filter, const Tensor *matrix) {
    int64_t left = corner(bank, filter), peak = corner(bank, filter + 1);
    int64_t right = corner(bank, filter + 2);
    for (int64_t bin = left; bin <= right && bin < matrix->shape.dims[0]; bin++) {
        int64_t foot = bin < peak ? left : right;
        double weight = bin == peak ? 1 : fabs((double)(bin - foot) / (double)(peak - foot));
        dtype_store(matrix->dtype, matrix->data, bin * bank->filters + filter, weight);
    }
}

static Status evaluate(const Node *node, const Tensor *inputs, Tensor *outputs, Error *error) {
    Bank bank;
    TRY(read_sizes(node, &bank, error));
    double low = dtype_load(inputs[LOWER_EDGE].dtype, inputs[LOWER_EDGE].data, 0);
    double high = dtype_load(inputs[UPPER_EDGE].dtype, inputs[UPPER_EDGE].data, 0);
    if (!(low >= 0 && low <= high && high <= (double)bank.rate))
        return INVALID(error, low >= 0 ? "inputs.upper_edge_hertz" : "inputs.lower_edge_hertz",
                       "the edges are %g and %g Hz, but must rise from 0 to at most sample_rate",
                       low, high);
    bank.low = to_mels(low);
    bank.high = to_mels(high);
    Shape shape = shape_of(&bank);
    TRY(tensor_create((DType)node_int(node, "output_datatype"), &shape, outputs, error));
    memset(outputs->data, 0, outputs->bytes);
    for (int64_t filter = 0; filter < bank.filters; filter++)
        draw_triangle(&bank, filter, outputs);
    return STATUS_OK;
}

static const Op mel_op = {
    .name = "MelWeightMatrix",
    .summary = "The matrix that takes a one-sided spectrum to bands of the mel scale.",
    .example = "{\"inputs\": {\"num_mel_bins\": 4, \"dft_length\": 16, \"sample_rate\": 8192, "
               "\"lower_edge_hertz\": 0, \"upper_edge_hertz\": 4096}}",
    .inputs = PORTS({"num_mel_bins", .types = TYPES_INDEX, .flags = PORT_HOST},
                    {"dft_length", .types = TYPES_INDEX, .flags = PORT_HOST},
                    {"sample_rate", .types = TYPES_INDEX, .flags = PORT_HOST},
                    {"lower_edge_hertz", .types = TYPES_FLOAT},
                    {"upper_edge_hertz", .types = TYPES_FLOAT}),
    .outputs = PORTS({"output", .types = TYPES_NUMBER, .type_attribute = "output_datatype"}),
    .attributes = ATTRIBUTES({"output_datatype", "dtype", ATTRIBUTE_DTYPE, .integer = DTYPE_FP32}),
    .infer = infer,
    .evaluate = evaluate,
};
OP_REGISTER(mel_op);
