#include "kernels/ops/attention/lift.h"

#include <math.h>
#include <string.h>

#include "kernels/ops/attention/attention.h"
#include "kernels/ops/gradient/rules.h"
#include "kernels/ops/single.h"

const Value *attention_lift_rows(Builder *builder, const Value **bias) {
    DType dtype = (*bias)->dtype;
    const Value *top =
        BUILD(builder, "ReduceMax", *bias, build_integers(builder, 1, &(int64_t){-1}));
    top = BUILD(builder, "Detach", top);
    const Value *finite = single_apply(builder, "Greater", top, -INFINITY);
    *bias = BUILD(builder, "Sub", *bias, gradient_mask(builder, finite, top));

    const Value *heard = single_apply(builder, "Greater", top, dtype == DTYPE_FP64 ? -1e17 : -1e8);
    Shape rows = heard->shape;
    while (rows.rank < 4)
        shape_insert(&rows, 0, 1);
    return build_reshape(builder, heard, rows);
}

const Value *attention_mute_rows(Builder *builder, const Value *q, bool packed,
                                 const Value *heard) {
    if (builder->status != STATUS_OK)
        return q;
    Shape given = q->shape, heads = given;
    int64_t count = heard->shape.dims[1];
    if (packed)
        heads =
            SHAPE(given.dims[0], given.dims[1], count, shape_span(&given, 2, given.rank) / count);
    heard = heads_arranged(builder, (Heads){heard}, packed);
    const Value *kept = gradient_mask(builder, heard, build_reshape(builder, q, heads));
    return build_reshape(builder, kept, given);
}

static const Value *operand_of(const Value *value, const char *op, int input) {
    const Node *node = value ? value->producer : NULL;
    return node && strcmp(node->op->name, op) == 0 ? node->inputs[input] : NULL;
}

bool attention_is_lifted(const Value *bias) {
    return operand_of(operand_of(operand_of(bias, "Sub", 1), "Where", 1), "Detach", 0) != NULL;
}
