/* QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear: arithmetic that fuses. */
#include "kernels/ops/quantize/quantize.h"

#include <inttypes.h>

#include "kernels/core/util.h"
#include "kernels/ops/reduce/axes.h"

enum { X, SCALE, ZERO_POINT };

static bool is_per_tensor(const Node *node) {
    const Shape *scale = &node->inputs[SCALE]->shape;
    return scale->rank <= 1 && shape_count(scale) == 1 && node_int(node, "block_size") == 0;
}

static Status check_scale(const Node *node, Error *error) {
    const Shape *x = &node->inputs[X]->shape, *scale = &node->inputs[SCALE]->shape;
    int64_t block = node_int(node, "block_size");
    if (block < 0)
        return INVALID(error, "attributes.block_size",
                       "block_size is %" PRId64 "; it must be positive, or 0 for no blocks", block);
    if (scale->rank == 0 || is_per_tensor(node))
        return STATUS_OK;
    int axis = 0;
    TRY(shape_axis(node_int(node, "axis"), x->rank, "attributes.axis", &axis, error));
    Shape wanted = SHAPE(x->dims[axis]);
    if (block > 0) {
        wanted = *x;
        wanted.dims[axis] = divide_up(x->dims[axis], block);
    }
    if (shape_equal(scale, &wanted))
        return STATUS_OK;
    return INVALID_INPUT(error, node, SCALE,
                         "%s is %s, but for x %s, axis %d and block_size %" PRId64
                         " it must be one number, or %s",
                         node->op->inputs[SCALE].name, shape_text(scale).text, shape_text(x).text,
                         axis, block, shape_text(&wanted).text);
}

static Status check_shapes(const Node *node, ValueType *outputs, Error *error) {
    TRY(check_scale(node, error));
    const Shape *scale = &node->inputs[SCALE]->shape;
    const Value *zero = node->inputs[ZERO_POINT];
    if (shape_count(scale) == 1)
        TRY(single_check(node, ZERO_POINT, error));
    else if (zero && !shape_equal(&zero->shape, scale))
        return INVALID_INPUT(error, node, ZERO_POINT,
                             "%s is %s, but must have its scale's shape, %s",
                             node->op->inputs[ZERO_POINT].name, shape_text(&zero->shape).text,
                             shape_text(scale).text);
    return op_infer_same(node, outputs, error);
}

/* Reads an attribute that names a type, where 0 leaves *dtype as it is. */
static Status read_type(const Node *node, const char *name, DTypeSet allowed, DType *dtype,
                        Error *error) {
    int64_t code = node_int(node, name);
    if (code == 0)
        return STATUS_OK;
    if (code > 0 && code < DTYPE_END && dtype_in((DType)code, allowed)) {
        *dtype = (DType)code;
        return STATUS_OK;
    }
    error_format(error, STATUS_INVALID_ARGUMENT, "%s has the code %" PRId64 ", but must be %s",
                 name, code, dtype_set_text(allowed).text);
    error_locate(error, "attributes.%s", name);
    return STATUS_INVALID_ARGUMENT;
}

/* Repeats each entry along `axis` for a block of x. The last block may be short. */
static const Value *repeat_blocks(Builder *builder, const Value *value, const Shape *x, int axis,
                                  int64_t block) {
    int64_t size = x->dims[axis], blocks = divide_up(size, block);
    int64_t outer = shape_span(x, 0, axis), inner = shape_span(x, axis + 1, x->rank);
    block = min_i64(block, size);
    value = build_reshape(builder, value, SHAPE(outer, blocks, 1, inner));
    value = build_broadcast(builder, value, SHAPE(outer, blocks, block, inner));
    value = build_reshape(builder, value, SHAPE(outer, blocks * block, inner));
    return build_reshape(builder, build_slice(builder, value, 1, 0, size, 1), *x);
}

/* The scale or the zero point in `dtype`, such that it broadcasts to x; NULL if it is left out. */
static const Value *spread(Builder *builder, const Node *node, int input, DType dtype) {
    if (!node->inputs[input])
        return NULL;
    if (shape_count(&node->inputs[input]->shape) == 1)
        return single_build(builder, node, input, dtype);
    const Value *value = build_cast(builder, node->inputs[input], dtype);
    const Shape *x = &node->inputs[X]->shape;
    int axis = (int)axes_of_attribute(node).list[0];
    if (node_int(node, "block_size") > 0)
        return repeat_blocks(builder, value, x, axis, node_int(node, "block_size"));
    Shape shape = SHAPE(x->dims[axis]);
    while (shape.rank < x->rank - axis)
        shape.dims[shape.rank++] = 1;
    return build_reshape(builder, value, shape);
}

const Value *quantize_round(Builder *builder, const Value *steps, const Value *zero_point,
                            DType dtype) {
    const Value *y = BUILD(builder, "Round", steps);
    if (zero_point)
        y = BUILD(builder, "Add", y, build_cast(builder, zero_point, y->dtype));
    return build_cast(builder, y, dtype);
}

#define TYPES_CODE (TYPES_QUANTIZED_BYTE | TYPE(INT16) | TYPE(UINT16) | TYPES_FP8)

static Status read_precision(const Node *node, DType *dtype, Error *error) {
    DType scale = node->inputs[SCALE]->dtype;
    *dtype = scale == DTYPE_INT32 ? DTYPE_FP64 : scale;
    return read_type(node, "precision", TYPES_FLOAT, dtype, error);
}

static Status infer_quantize(const Node *node, ValueType *outputs, Error *error) {
    DType precision;
    TRY(read_precision(node, &precision, error));
    TRY(read_type(node, "output_dtype", TYPES_CODE, &outputs[0].dtype, error));
    const Value *zero = node->inputs[ZERO_POINT];
    if (zero && zero->dtype != outputs[0].dtype)
        return INVALID(error, "attributes.output_dtype",
                       "output_dtype is %s and y_zero_point is %s, but they must agree",
                       dtype_name(outputs[0].dtype), dtype_name(zero->dtype));
    return check_shapes(node, outputs, error);
}

static bool expand_quantize(Builder *builder, const Node *node, const Value **results) {
    DType precision, dtype = node->outputs[0]->dtype;
    Error unused;
    read_precision(node, &precision, &unused);
    const Value *x = build_cast(builder, node->inputs[X], precision);
    const Value *steps = BUILD(builder, "Div", x, spread(builder, node, SCALE, precision));
    steps = build_cast(builder, steps, dtype_widened(precision));
    const Value *zero = spread(builder, node, ZERO_POINT, steps->dtype);
    if (dtype_in(dtype, TYPES_INTEGER)) {
        results[0] = quantize_round(builder, steps, zero, dtype);
        return true;
    }
    steps = zero ? BUILD(builder, "Add", steps, zero) : steps;
    results[0] = BUILD_WITH(builder, "Cast", INPUTS(steps), SET_INT("to", dtype),
                            SET_INT("saturate", node_int(node, "saturate")));
    return true;
}

// clang-format off
#define GRANULARITY                                  \
    {"axis", .kind = ATTRIBUTE_INT, .integer = 1},   \
    {"block_size", .kind = ATTRIBUTE_INT},           \
    {"output_dtype", .kind = ATTRIBUTE_DTYPE}
// clang-format on

static const Op quantize_op = {
    .name = "QuantizeLinear",
    .summary = "Rounds x / y_scale, adds the zero point and saturates, by tensor, axis or block.",
    .example =
        "{\"inputs\": {\"x\": [0, 2, 3, 1000, -254], \"y_scale\": 2, \"y_zero_point\": 128}}",
    .inputs = PORTS({"x", .types = TYPES_SCALE | TYPE(INT32)},
                    {"y_scale", "scale", TYPES_SCALE | TYPE(INT32), .flags = PORT_LIKE_FIRST},
                    {"y_zero_point", "zero_point", TYPES_CODE, .group = 1, .flags = PORT_OPTIONAL}),
    .outputs = PORTS({"y", .types = TYPES_CODE, .group = 1}),
    .attributes = ATTRIBUTES(GRANULARITY, {"saturate", .kind = ATTRIBUTE_FLAG, .integer = 1},
                             {"precision", .kind = ATTRIBUTE_DTYPE}),
    .infer = infer_quantize,
    .expand = expand_quantize,
};
OP_REGISTER(quantize_op);

static Status infer_dequantize(const Node *node, ValueType *outputs, Error *error) {
    outputs[0].dtype = node->inputs[SCALE]->dtype;
    TRY(read_type(node, "output_dtype", TYPES_SCALE, &outputs[0].dtype, error));
    return check_shapes(node, outputs, error);
}

static bool expand_dequantize(Builder *builder, const Node *node, const Value **results) {
    const Value *x = build_cast(builder, node->inputs[X], DTYPE_FP32);
    if (node->inputs[ZERO_POINT])
        x = BUILD(builder, "Sub", x, spread(builder, node, ZERO_POINT, DTYPE_FP32));
    const Value *y = BUILD(builder, "Mul", x, spread(builder, node, SCALE, DTYPE_FP32));
    results[0] = build_cast(builder, y, node->outputs[0]->dtype);
    return true;
}

static const Op dequantize_op = {
    .name = "DequantizeLinear",
    .summary = "Subtracts the zero point and multiplies by x_scale, by tensor, axis or block.",
    .example = "{\"inputs\": {\"x\": [0, 3, 128, 255], \"x_scale\": 2, \"x_zero_point\": 128}}",
    .inputs = PORTS({"x", .types = TYPES_CODE | TYPE(INT32), .group = 1},
                    {"x_scale", "scale", TYPES_SCALE},
                    {"x_zero_point", "zero_point", TYPES_CODE | TYPE(INT32), .group = 1,
                     .flags = PORT_OPTIONAL}),
    .outputs = PORTS({"y", .types = TYPES_SCALE}),
    .attributes = ATTRIBUTES(GRANULARITY),
    .infer = infer_dequantize,
    .expand = expand_dequantize,
};
OP_REGISTER(dequantize_op);

static Status infer_dynamic(const Node *node, ValueType *outputs, Error *error) {
    (void)error;
    outputs[0].shape = node->inputs[X]->shape;
    outputs[1].shape = outputs[2].shape = (Shape){0};
    return STATUS_OK;
}

/* The extreme of that kind among all elements, with rank 0. */
static const Value *extreme(Builder *builder, const Value *x, const char *kind) {
    Axes all = axes_range(0, x->shape.rank);
    return build_reshape(builder, axes_reduce(builder, x, kind, &all), (Shape){0});
}

static bool expand_dynamic(Builder *builder, const Node *node, const Value **results) {
    const Value *x = node->inputs[X];
    const Value *low = single_apply(builder, "Min", extreme(builder, x, "min"), 0);
    const Value *high = single_apply(builder, "Max", extreme(builder, x, "max"), 0);
    const Value *range = BUILD(builder, "Sub", high, low);
    const Value *all_zero = single_apply(builder, "Equal", range, 0);
    range = BUILD(builder, "Where", all_zero, build_scalar(builder, x->dtype, 1), range);
    const Value *scale = single_apply(builder, "Div", range, UINT8_MAX);
    const Value *below = BUILD(builder, "Div", BUILD(builder, "Neg", low), scale);
    const Value *zero = quantize_round(builder, below, NULL, DTYPE_UINT8);
    results[0] = quantize_round(builder, BUILD(builder, "Div", x, scale), zero, DTYPE_UINT8);
    results[1] = scale;
    results[2] = zero;
    return true;
}

static const Op dynamic_quantize_op = {
    .name = "DynamicQuantizeLinear",
    .summary = "Quantises to UINT8 with the scale and zero point that span x and 0.",
    .example = "{\"inputs\": {\"x\": [0, 2, -3, -2.5, 1.34]}}",
    .inputs = PORTS({"x", .types = TYPE(FP32)}),
    .outputs = PORTS({"y", .types = TYPE(UINT8)}, {"y_scale", .types = TYPE(FP32)},
                     {"y_zero_point", .types = TYPE(UINT8)}),
    .infer = infer_dynamic,
    .expand = expand_dynamic,
};
OP_REGISTER(dynamic_quantize_op);
