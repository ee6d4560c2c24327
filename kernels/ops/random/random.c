/* ONNX's random ops: Noise, and arithmetic that fuses. */
#include <float.h>
#include <inttypes.h>
#include <string.h>

#include "kernels/ops/random/noise.h"
#include "kernels/ops/single.h"

#define SEED \
    { "seed", .kind = ATTRIBUTE_REAL }
#define UNIFORM {"low", .kind = ATTRIBUTE_REAL}, {"high", .kind = ATTRIBUTE_REAL, .real = 1}, SEED
#define NORMAL {"mean", .kind = ATTRIBUTE_REAL}, {"scale", "std", ATTRIBUTE_REAL, .real = 1}, SEED
#define SHAPED                                                  \
    {"shape", .kind = ATTRIBUTE_INTS, .required = true}, {      \
        "dtype", .kind = ATTRIBUTE_DTYPE, .integer = DTYPE_FP32 \
    }
#define LIKE \
    { "dtype", .kind = ATTRIBUTE_DTYPE }

/* The draws are scaled in FP32 or FP64, where the scale has to be a number. */
static Status check_spread(const Node *node, DType dtype, Error *error) {
    double most = dtype == DTYPE_FP64 ? DBL_MAX : FLT_MAX;
    if (op_attribute_index(node->op, "scale") >= 0) {
        double scale = node_real(node, "scale");
        if (!(scale >= 0 && scale <= most))
            return INVALID(error, "attributes.scale", "scale is %g, but must be from 0 to %g",
                           scale, most);
    } else if (op_attribute_index(node->op, "high") >= 0) {
        double low = node_real(node, "low"), high = node_real(node, "high");
        if (!(high >= low && high - low <= most))
            return INVALID(error, "attributes.high",
                           "low is %g and high is %g, but high - low must be from 0 to %g", low,
                           high, most);
    }
    return STATUS_OK;
}

static Status infer_shaped(const Node *node, ValueType *outputs, Error *error) {
    TRY(check_spread(node, (DType)node_int(node, "dtype"), error));
    const Attribute *sizes = node_attribute(node, "shape");
    if (sizes->count > SHAPE_MAX_RANK)
        return INVALID(error, "attributes.shape", "shape has %d axes; the most is %d", sizes->count,
                       SHAPE_MAX_RANK);
    outputs[0].shape = (Shape){sizes->count};
    for (int i = 0; i < sizes->count; i++)
        outputs[0].shape.dims[i] = sizes->integers[i];
    return shape_check(&outputs[0].shape, error);
}

/* The output has the input's type unless `dtype` names another. */
static Status infer_like(const Node *node, ValueType *outputs, Error *error) {
    int64_t code =
        node_attribute(node, "dtype")->given ? node_int(node, "dtype") : node->inputs[0]->dtype;
    DTypeSet allowed = node->op->outputs[0].types;
    if (code <= DTYPE_NONE || code >= DTYPE_END || !dtype_in((DType)code, allowed))
        return INVALID(error, "attributes.dtype",
                       "the result must be %s; give dtype as one of those",
                       dtype_set_text(allowed).text);
    outputs[0] = (ValueType){(DType)code, node->inputs[0]->shape};
    return check_spread(node, outputs[0].dtype, error);
}

static const Value *build_noise(Builder *builder, const Node *node, DType dtype, bool is_normal) {
    ValueType type = {dtype_widened(dtype), node->outputs[0]->shape};
    Node *noise =
        build_typed(builder, &noise_op, (Inputs){0}, 1, &type, &is_normal, sizeof is_normal);
    if (!noise)
        return build_scalar(builder, type.dtype, 0);
    noise->attributes[0] = *node_attribute(node, "seed");
    return noise->outputs[0];
}

static const Value *build_spread(Builder *builder, const Node *node, bool is_normal, double scale,
                                 double offset) {
    const Value *noise = build_noise(builder, node, node->outputs[0]->dtype, is_normal);
    return single_apply(builder, "Add", single_apply(builder, "Mul", noise, scale), offset);
}

/* The type's greatest number that is less than `bound`. Floats are a sign and a magnitude. */
static double last_below(DType dtype, double bound) {
    union {
        double aligned;
        uint64_t bits;
    } number = {0};
    dtype_store(dtype, &number, 0, bound);
    double nearest = dtype_load(dtype, &number, 0);
    if (nearest < bound)
        return nearest;
    uint64_t sign = (uint64_t)1 << (8 * dtype_size(dtype) - 1);
    number.bits = nearest > 0 ? number.bits - 1 : (number.bits | sign) + 1;
    return dtype_load(dtype, &number, 0);
}

/* Rounding alone would make one BF16 draw in 512 equal to `high`. */
static bool expand_uniform(Builder *builder, const Node *node, const Value **results) {
    DType dtype = node->outputs[0]->dtype;
    double low = node_real(node, "low"), high = node_real(node, "high");
    const Value *y = build_spread(builder, node, false, high - low, low);
    y = single_apply(builder, "Min", y, fmax(last_below(dtype, high), low));
    results[0] = build_cast(builder, y, dtype);
    return true;
}

static bool expand_normal(Builder *builder, const Node *node, const Value **results) {
    const Value *y =
        build_spread(builder, node, true, node_real(node, "scale"), node_real(node, "mean"));
    results[0] = build_cast(builder, y, node->outputs[0]->dtype);
    return true;
}

#define SHAPED_OP(variable, title, words, parameters, rule)                              \
    static const Op variable = {                                                         \
        .name = (title),                                                                 \
        .summary = "Draws a tensor of the given shape " words,                           \
        .example = "{\"inputs\": {}, \"attributes\": {\"shape\": [2, 3], \"seed\": 1}}", \
        .flags = OP_RANDOM,                                                              \
        .inputs = (const Port[]){{0}},                                                   \
        .outputs = PORTS({"output", .types = TYPES_FLOAT, .type_attribute = "dtype"}),   \
        .attributes = ATTRIBUTES(SHAPED, parameters),                                    \
        .infer = infer_shaped,                                                           \
        .expand = (rule),                                                                \
    };                                                                                   \
    OP_REGISTER(variable)

#define LIKE_OP(variable, title, words, parameters, rule)                                 \
    static const Op variable = {                                                          \
        .name = (title),                                                                  \
        .summary = "Draws a tensor of the input's shape " words,                          \
        .example = "{\"inputs\": {\"input\": [1, 2, 3]}, \"attributes\": {\"seed\": 1}}", \
        .flags = OP_RANDOM,                                                               \
        .inputs = PORTS({"input", .types = TYPES_ALL, .flags = PORT_SHAPE_ONLY}),         \
        .outputs = PORTS({"output", .types = TYPES_FLOAT}),                               \
        .attributes = ATTRIBUTES(LIKE, parameters),                                       \
        .infer = infer_like,                                                              \
        .expand = (rule),                                                                 \
    };                                                                                    \
    OP_REGISTER(variable)

SHAPED_OP(uniform_op, "RandomUniform", "evenly between low and high.", UNIFORM, expand_uniform);
SHAPED_OP(normal_op, "RandomNormal", "from a normal distribution.", NORMAL, expand_normal);
LIKE_OP(uniform_like_op, "RandomUniformLike", "evenly between low and high.", UNIFORM,
        expand_uniform);
LIKE_OP(normal_like_op, "RandomNormalLike", "from a normal distribution.", NORMAL, expand_normal);

static bool expand_bernoulli(Builder *builder, const Node *node, const Value **results) {
    const Value *noise = build_noise(builder, node, node->inputs[0]->dtype, false);
    const Value *hits =
        BUILD(builder, "Less", noise, build_cast(builder, node->inputs[0], noise->dtype));
    results[0] = build_cast(builder, hits, node->outputs[0]->dtype);
    return true;
}

static const Op bernoulli_op = {
    .name = "Bernoulli",
    .summary = "Draws 1 with each element's probability, and else 0.",
    .example = "{\"inputs\": {\"input\": [0.1, 0.5, 0.9]}, \"attributes\": {\"seed\": 1}}",
    .flags = OP_RANDOM,
    .inputs = PORTS({"input", .types = TYPES_FLOAT}),
    .outputs = PORTS({"output", .types = TYPES_FLOAT | TYPES_INTEGER | TYPE(BOOL)}),
    .attributes = ATTRIBUTES(LIKE, SEED),
    .infer = infer_like,
    .expand = expand_bernoulli,
};
OP_REGISTER(bernoulli_op);

static Status infer_multinomial(const Node *node, ValueType *outputs, Error *error) {
    const Shape *shape = &node->inputs[0]->shape;
    int64_t samples = node_int(node, "sample_size");
    if (shape->rank != 2 || shape->dims[1] == 0)
        return INVALID(error, "inputs.input",
                       "input has shape %s, but must be [rows, classes], with at least one class",
                       shape_text(shape).text);
    if (samples < 0)
        return INVALID(error, "attributes.sample_size",
                       "sample_size is %" PRId64 ", but cannot be negative", samples);
    outputs[0].shape = SHAPE(shape->dims[0], samples);
    return STATUS_OK;
}

static bool expand_multinomial(Builder *builder, const Node *node, const Value **results) {
    const Shape *shape = &node->inputs[0]->shape;
    const Value *logits =
        build_reshape(builder, node->inputs[0], SHAPE(shape->dims[0], 1, shape->dims[1]));
    logits = build_broadcast(builder, logits,
                             SHAPE(shape->dims[0], node_int(node, "sample_size"), shape->dims[1]));
    const Attribute *seed = node_attribute(node, "seed");
    int64_t bits;
    memcpy(&bits, &seed->real, sizeof bits);
    const Value *drawn = build_one(builder, "Sample", INPUTS(logits),
                                   seed->given ? SETTINGS(SET_INT("seed", bits)) : NULL);
    results[0] = build_cast(builder, drawn, node->outputs[0]->dtype);
    return true;
}

static const Op multinomial_op = {
    .name = "Multinomial",
    .summary = "Draws classes, with replacement, from each row of unnormalised log-probabilities.",
    .example = "{\"inputs\": {\"input\": [[0, 1, 2]]}, "
               "\"attributes\": {\"sample_size\": 4, \"seed\": 1}}",
    .flags = OP_RANDOM,
    .inputs = PORTS({"input", .types = TYPES_FLOAT}),
    .outputs = PORTS({"output", .types = TYPES_INDEX, .type_attribute = "dtype"}),
    .attributes = ATTRIBUTES({"dtype", .kind = ATTRIBUTE_DTYPE, .integer = DTYPE_INT32},
                             {"sample_size", .kind = ATTRIBUTE_INT, .integer = 1}, SEED),
    .infer = infer_multinomial,
    .expand = expand_multinomial,
};
OP_REGISTER(multinomial_op);
