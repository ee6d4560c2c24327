/* Afresh: a view that changes nothing, and that its attribute tells apart from others. */
#include "kernels/ops/fused/afresh.h"

#include "kernels/core/batching.h"

static const Op op_afresh = {
    .name = "Afresh",
    .summary = "Its input, for work that is to be repeated rather than shared.",
    .flags = OP_INTERNAL | OP_VIEW,
    .inputs = PORTS({"X", .types = TYPES_FLOAT, .group = 1}),
    .outputs = PORTS({"Y", .types = TYPES_FLOAT, .group = 1}),
    .attributes = ATTRIBUTES({"use", .kind = ATTRIBUTE_INT}),
    .infer = op_infer_same,
    .batch = batch_view,
};
OP_REGISTER(op_afresh);

const Value *build_afresh(Builder *builder, const Value *value, int use) {
    return BUILD_WITH(builder, op_afresh.name, INPUTS(value), SET_INT("use", use));
}
