/* Blend: its declaration, gradient and CPU kernel. It works along the last axis but one. */
#include "kernels/ops/resample/blend.h"

#include "kernels/core/batching.h"
#include "kernels/ops/index/candidates.h"

enum { X, SOURCES, WEIGHTS };

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    TRY(op_infer_same(node, outputs, error));
    outputs[0].shape.dims[outputs[0].shape.rank - 2] = node->inputs[SOURCES]->shape.dims[0];
    return STATUS_OK;
}

BlendLayout blend_layout(const Node *node) {
    const Shape *shape = &node->inputs[X]->shape, *table = &node->inputs[SOURCES]->shape;
    return (BlendLayout){
        .outer = shape_span(shape, 0, shape->rank - 2),
        .size = shape->dims[shape->rank - 2],
        .inner = shape->dims[shape->rank - 1],
        .results = table->dims[0],
        .taps = table->dims[1],
        .from = node->inputs[X]->dtype,
        .to = (DType)node_int(node, "to"),
    };
}

static void gradient(Builder *builder, const Node *node, const Backward *backward) {
    BlendLayout layout = blend_layout(node);
    int64_t entries = layout.results * layout.taps;
    const Value *weights =
        build_reshape(builder, node->inputs[WEIGHTS], SHAPE(layout.results, layout.taps, 1));
    const Value *dy = build_reshape(builder, backward->output_grads[0],
                                    SHAPE(layout.outer, layout.results, 1, layout.inner));
    const Value *shares = BUILD(builder, "Mul", build_cast(builder, dy, weights->dtype), weights);
    shares = build_reshape(builder, shares, SHAPE(1, layout.outer, entries, layout.inner));
    const Value *sources = build_reshape(builder, node->inputs[SOURCES], SHAPE(1, entries));
    const Value *dx =
        BUILD_WITH(builder, "ScatterAdd", INPUTS(shares, sources), SET_INT("size", layout.size));
    backward->input_grads[X] =
        build_reshape(builder, build_cast(builder, dx, layout.from), node->inputs[X]->shape);
}

const Op blend_op = {
    .name = "Blend",
    .summary = "Resamples one axis by weighted sums.",
    .flags = OP_INTERNAL,
    .inputs = PORTS({"X", NULL, TYPES_FLOAT}, {"sources", NULL, TYPE(INT64)},
                    {"weights", NULL, TYPE(FP32) | TYPE(FP64)}),
    .outputs = PORTS({"Y", NULL, TYPES_FLOAT, .type_attribute = "to"}),
    .attributes = ATTRIBUTES({"to", NULL, ATTRIBUTE_DTYPE, .required = true}),
    .infer = infer,
    .batch = batch_elementwise,
    .gradient = gradient,
};
OP_REGISTER(blend_op);

Status blend_prepare(const Problem *problem, Kernel *kernel, Error *error) {
    (void)error;
    bool wide = problem->node->inputs[X]->dtype == DTYPE_FP64;
    kernel->compute = kernel->accumulate = wide ? PRECISION_FP64 : PRECISION_FP32;
    return STATUS_OK;
}

static Status launch_blend(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    BlendLayout layout = blend_layout(kernel->node);
    const int64_t *sources = launch->inputs[SOURCES];
    DType wide = dtype_widened(layout.from);
    for (int64_t element = 0; element < layout.outer * layout.results * layout.inner; element++) {
        int64_t row = element / layout.inner;
        BlendPlace at = blend_place(&layout, element, row, row / layout.results);
        double sum = 0;
        for (int64_t tap = at.taps; tap < at.taps + layout.taps; tap++) {
            double x =
                dtype_load(layout.from, launch->inputs[X], at.line + sources[tap] * layout.inner);
            sum = dtype_round(wide, sum + x * dtype_load(wide, launch->inputs[WEIGHTS], tap));
        }
        dtype_store(layout.to, launch->outputs[0], element, sum);
    }
    return STATUS_OK;
}

OWN_CANDIDATE(blend_op, DEVICE_CPU, "separable", blend_prepare, launch_blend);
