/* MatMulInteger. Tensor cores multiply signed bytes and know no zero points, so those are taken out
 * of the sum over k:
 *
 *     sum (a - za)(b - zb)  =  sum a b  -  zb sum a  -  za sum (b - zb) */
#include "kernels/ops/matmul/matmul.h"

#define TYPES_BYTE (TYPE(INT8) | TYPE(UINT8))

/* The operand's shape as matrices, with 1 for the axis that is summed over. */
static Shape lines_of(const Node *node, int operand) {
    Shape shape = matmul_as_matrix(node->inputs[operand]->shape, operand);
    shape.dims[shape.rank - 1 - operand] = 1;
    return shape;
}

/* A vector of A's zero points lies along its rows. */
static Shape zero_point_shape(const Node *node, int operand) {
    Shape shape = node->inputs[2 + operand]->shape;
    return operand == 0 ? matmul_as_matrix(shape, 1) : shape;
}

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    TRY(matmul_infer(node, outputs, error));
    for (int operand = 0; operand < 2; operand++) {
        const Value *zero = node->inputs[2 + operand];
        if (!zero)
            continue;
        Shape given = zero_point_shape(node, operand), lines = lines_of(node, operand);
        if (!shape_broadcasts_to(&given, &lines))
            return INVALID(error, operand == 0 ? "inputs.a_zero_point" : "inputs.b_zero_point",
                           "%s is %s, but it must be one number, or one for each %s: %s",
                           node->op->inputs[2 + operand].name, shape_text(&zero->shape).text,
                           operand == 0 ? "row of A" : "column of B", shape_text(&lines).text);
    }
    return STATUS_OK;
}

/* Moves *bytes into the range of INT8. Gives the zero point that then goes with them, in INT32;
 * NULL for 0. */
static const Value *make_signed(Builder *builder, const Node *node, int operand,
                                const Value **bytes) {
    const Value *zero = node->inputs[2 + operand];
    if (zero) {
        zero = build_reshape(builder, zero, zero_point_shape(node, operand));
        zero = build_cast(builder, zero, DTYPE_INT32);
    }
    if ((*bytes)->dtype != DTYPE_UINT8)
        return zero;
    const Value *shift = build_scalar(builder, DTYPE_INT32, INT8_MIN);
    const Value *moved = BUILD(builder, "Add", build_cast(builder, *bytes, DTYPE_INT32), shift);
    *bytes = build_cast(builder, moved, DTYPE_INT8);
    return zero ? BUILD(builder, "Add", zero, shift) : shift;
}

static bool expand(Builder *builder, const Node *node, const Value **results) {
    ProductSpec spec = matmul_spec(builder, node);
    const Value *a_zero = make_signed(builder, node, 0, &spec.a);
    const Value *b_zero = make_signed(builder, node, 1, &spec.b);
    const Value *y = product_multiply(builder, spec);
    if (b_zero) {
        const Value *a = build_cast(builder, spec.a, DTYPE_INT32);
        const Value *rows = build_sum_to(builder, a, lines_of(node, 0));
        y = BUILD(builder, "Sub", y, BUILD(builder, "Mul", b_zero, rows));
    }
    if (a_zero) {
        const Value *b = build_cast(builder, spec.b, DTYPE_INT32);
        b = b_zero ? BUILD(builder, "Sub", b, b_zero) : b;
        const Value *columns = build_sum_to(builder, b, lines_of(node, 1));
        y = BUILD(builder, "Sub", y, BUILD(builder, "Mul", a_zero, columns));
    }
    results[0] = build_reshape(builder, y, node->outputs[0]->shape);
    return true;
}

static const Op matmul_integer_op = {
    .name = "MatMulInteger",
    .summary = "Multiplies matrices of bytes, less their zero points, and sums in INT32.",
    .example = "{\"inputs\": {\"A\": [[11, 7], [10, 200]], \"B\": [[1, 4], [2, 5]], "
               "\"a_zero_point\": 12, \"b_zero_point\": 1}}",
    .flags = OP_PRODUCT,
    .inputs = PORTS({"A", .types = TYPES_BYTE, .group = 1}, {"B", .types = TYPES_BYTE, .group = 2},
                    {"a_zero_point", .types = TYPES_BYTE, .group = 1, .flags = PORT_OPTIONAL},
                    {"b_zero_point", .types = TYPES_BYTE, .group = 2, .flags = PORT_OPTIONAL}),
    .outputs = PORTS({"Y", .types = TYPE(INT32)}),
    .infer = infer,
    .expand = expand,
};
OP_REGISTER(matmul_integer_op);
