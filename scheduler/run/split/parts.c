/* One device's part of a node. Most ops simply take smaller inputs. Those here also hold a size or
 * a position in an attribute, a payload or a constant. */
#include "kernels/ops/decode/decode.h"
#include "kernels/ops/pool/pool.h"
#include "kernels/ops/recurrent/recurrence.h"
#include "kernels/ops/shape/moves.h"
#include "scheduler/run/split/rules.h"

static void build_same(Builder *builder, const Node *part, const Value **results) {
    build_like(builder, part, (Inputs){part->input_count, part->inputs}, NULL, results);
}

static void build_with_payload(Builder *builder, const Node *part, const void *payload,
                               size_t bytes, const Value **results) {
    Node changed = *part;
    changed.payload = payload;
    changed.payload_bytes = bytes;
    build_same(builder, &changed, results);
}

/* The elements that the devices before this one have of a tensor, given this one's part. */
static int64_t elements_before(const Value *part, Share share) {
    return shape_count(&part->shape) / share.count * share.first;
}

/* A window that holds only padding has the index -1, on any device. */
static const Value *shift_indices(Builder *builder, const Value *indices, int64_t by) {
    if (by == 0)
        return indices;
    const Value *shift = build_constant(builder, DTYPE_INT64, &(Shape){0}, &by);
    const Value *shifted = BUILD(builder, "Add", indices, shift);
    const Value *is_none = BUILD(builder, "Less", indices, build_scalar(builder, DTYPE_INT64, 0));
    return BUILD(builder, "Where", is_none, indices, shifted);
}

static void build_max_pool(Builder *builder, const Node *part, Share share, const Value **results) {
    build_same(builder, part, results);
    if (part->outputs[1])
        results[1] = shift_indices(builder, results[1], elements_before(part->inputs[0], share));
}

static void build_pool_backward(Builder *builder, const Node *part, Share share,
                                const Value **results) {
    Pooling pooling = *(const Pooling *)part->payload;
    pooling.window.batch = share_scaled(share, pooling.window.batch).count;
    pooling.request_inputs = pooling_inputs(&pooling);
    if (part->inputs[1])
        part->inputs[1] =
            shift_indices(builder, part->inputs[1], -elements_before(part->outputs[0], share));
    build_with_payload(builder, part, &pooling, sizeof pooling, results);
}

static void build_recurrence(Builder *builder, const Node *part, Share share,
                             const Value **results) {
    Recurrence recurrence = *recurrence_of(part);
    recurrence.batch = share_scaled(share, recurrence.batch).count;
    build_with_payload(builder, part, &recurrence, sizeof recurrence, results);
}

void rules_build_part(Builder *builder, const Node *part, Share share, const Value **results) {
    const Op *op = part->op;
    const Value *first = part->outputs[0];
    bool is_marker = op->flags & OP_VIEW && op->flags & OP_INTERNAL; /* which must stay */
    if (op->flags & OP_VIEW && !is_marker) {
        results[0] = build_reshape(builder, part->inputs[0], first->shape);
    } else if (op == &expand_op) {
        results[0] = build_broadcast(builder, part->inputs[0], first->shape);
    } else if (op == &unslice_op) {
        build_like(builder, part, (Inputs){part->input_count, part->inputs},
                   SETTINGS(SET_INTS("shape", first->shape.rank, first->shape.dims)), results);
    } else if (op == &sample_op) {
        int64_t first_row = elements_before(first, share);
        build_with_payload(builder, part, &first_row, sizeof first_row, results);
    } else if (op == &max_pool_op || op == &adaptive_max_pool_op) {
        build_max_pool(builder, part, share, results);
    } else if (op == &pool_backward_op) {
        build_pool_backward(builder, part, share, results);
    } else if (op == &recurrence_op) {
        build_recurrence(builder, part, share, results);
    } else {
        build_same(builder, part, results);
    }
}
