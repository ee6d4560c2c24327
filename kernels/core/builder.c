#include "kernels/core/builder.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/core/typing.h"

static const double zero = 0;
static const Value placeholder = {.kind = VALUE_CONSTANT, .dtype = DTYPE_FP32, .constant = &zero};

const Value *builder_fail(Builder *builder, Status status, const char *field, const char *format,
                          ...) {
    if (builder->status != STATUS_OK)
        return &placeholder;
    builder->status = status;
    va_list arguments;
    va_start(arguments, format);
    error_vformat(builder->error, status, format, arguments);
    va_end(arguments);
    error_locate(builder->error, "%s", field ? field : "");
    return &placeholder;
}

bool builder_has(Builder *builder, const void *allocation) {
    if (!allocation && builder->status == STATUS_OK)
        builder->status = FAIL_NO_MEMORY(builder->error);
    return allocation && builder->status == STATUS_OK;
}

static const void *keep(Builder *builder, const void *bytes, size_t length) {
    const void *copy = region_copy(&builder->graph->region, bytes, length);
    builder_has(builder, copy);
    return copy;
}

/* Makes the source a copy, whose origins the caller may change. Returns how many it has. */
static int copy_source(Builder *builder, Origin **origins) {
    const Node *source = builder->source;
    Node *copy = region_copy(&builder->graph->region, source, sizeof *source);
    *origins = REGION_NEW(&builder->graph->region, Origin, source->origin_count);
    if (!builder_has(builder, copy) || !builder_has(builder, *origins))
        return 0;
    for (int i = 0; i < source->origin_count; i++)
        (*origins)[i] = source->origins[i];
    copy->origins = *origins;
    builder->source = copy;
    return source->origin_count;
}

void builder_name_algorithm(Builder *builder, const char *algorithm) {
    Origin *origins;
    for (int i = copy_source(builder, &origins) - 1; i >= 0; i--) {
        origins[i].algorithm = algorithm;
        origins[i].forced = builder->source->algorithm != NULL;
    }
}

void builder_note_cost(Builder *builder, double cost, int slices) {
    Origin *origins;
    for (int i = copy_source(builder, &origins) - 1; i >= 0; i--) {
        origins[i].cost = cost;
        origins[i].slices = slices;
    }
}

/* A node with its inputs, and what it inherits from the source. NULL after an error. */
static Node *start_node(Builder *builder, const Op *op, Inputs inputs, int output_count) {
    if (builder->status != STATUS_OK)
        return NULL;
    Node *node = graph_add_node(builder->graph, op, inputs.count, output_count);
    if (!builder_has(builder, node))
        return NULL;
    for (int i = 0; i < inputs.count; i++)
        node->inputs[i] = inputs.values[i];
    const Node *source = builder->source;
    if (source) {
        node->algorithm = op_algorithm(op, source->algorithm);
        node->origin_count = source->origin_count;
        node->origins = keep(builder, source->origins, source->origin_count * sizeof(Origin));
    }
    return builder->status == STATUS_OK ? node : NULL;
}

static void copy_attribute(Builder *builder, Attribute *target, const Attribute *source) {
    *target = *source;
    if (source->count > 0)
        target->integers = keep(builder, source->integers, source->count * sizeof(int64_t));
}

static const char *declared_choice(const AttributeSpec *spec, const char *choice) {
    for (const char *const *own = spec->choices; choice && *own; own++)
        if (strcmp(*own, choice) == 0)
            return *own;
    return NULL;
}

static void apply_settings(Builder *builder, Node *node, const Setting *settings) {
    for (const Setting *setting = settings; setting && setting->name; setting++) {
        int index = op_attribute_index(node->op, setting->name);
        if (index < 0) {
            builder_fail(builder, STATUS_INTERNAL, NULL, "%s has no attribute %s", node->op->name,
                         setting->name);
            return;
        }
        const AttributeSpec *spec = &node->op->attributes[index];
        Attribute *attribute = &node->attributes[index];
        copy_attribute(builder, attribute, &setting->value);
        attribute->given = true;
        if (spec->kind == ATTRIBUTE_CHOICE)
            attribute->choice = declared_choice(spec, setting->value.choice);
        if (spec->kind == ATTRIBUTE_CHOICE && !attribute->choice)
            builder_fail(builder, STATUS_INTERNAL, NULL, "%s has no such choice", spec->name);
    }
}

static void add_result(Builder *builder, Node *node, int index, const char *name,
                       const ValueType *type) {
    if (builder->status == STATUS_OK)
        builder->status = shape_check(&type->shape, builder->error);
    Value *value = graph_add_result(builder->graph, node, index, name);
    if (!builder_has(builder, value))
        return;
    value->dtype = type->dtype;
    value->shape = type->shape;
}

static Status infer(const Node *node, const Node *model, ValueType *types, Error *error) {
    if (node->op->infer) {
        TRY(typing_check_node(node, types, error));
        return node->op->infer(node, types, error);
    }
    if (!model)
        return FAIL(error, STATUS_INTERNAL, "%s has no shape rule", node->op->name);
    for (int i = 0; i < model->output_count; i++)
        if (model->outputs[i])
            types[i] = (ValueType){model->outputs[i]->dtype, model->outputs[i]->shape};
    return STATUS_OK;
}

/* Checks the node and adds its first `count` outputs: with a model, those that it has. */
static void finish_node(Builder *builder, Node *node, const Node *model, int count) {
    ValueType *types = calloc((size_t)node->output_count + 1, sizeof *types);
    if (builder_has(builder, types))
        builder->status = infer(node, model, types, builder->error);
    for (int i = 0; types && builder->status == STATUS_OK && i < count; i++)
        if (!model || model->outputs[i])
            add_result(builder, node, i, model ? model->outputs[i]->name : NULL, &types[i]);
    free(types);
}

static void collect_results(const Builder *builder, const Node *node, int count,
                            const Value **results) {
    for (int i = 0; i < count; i++)
        results[i] = node && builder->status == STATUS_OK ? node->outputs[i] : &placeholder;
}

void build_many(Builder *builder, const char *op, Inputs inputs, const Setting *settings, int count,
                const Value **results) {
    const Op *declared = op_named(op);
    if (!declared)
        builder_fail(builder, STATUS_INTERNAL, NULL, "this build has no op %s", op);
    Node *node = declared ? start_node(builder, declared, inputs, count) : NULL;
    if (node) {
        apply_settings(builder, node, settings);
        finish_node(builder, node, NULL, count);
    }
    collect_results(builder, node, count, results);
}

const Value *build_one(Builder *builder, const char *op, Inputs inputs, const Setting *settings) {
    const Value *result;
    build_many(builder, op, inputs, settings, 1, &result);
    return result;
}

void build_like(Builder *builder, const Node *model, Inputs inputs, const Setting *settings,
                const Value **results) {
    Node *node = start_node(builder, model->op, inputs, model->output_count);
    if (node) {
        for (int i = 0; i < op_attribute_count(model->op); i++)
            copy_attribute(builder, &node->attributes[i], &model->attributes[i]);
        node->algorithm = model->algorithm;
        node->spatial_rank = model->spatial_rank;
        node->payload_bytes = model->payload_bytes;
        node->payload = model->payload ? keep(builder, model->payload, model->payload_bytes) : NULL;
        apply_settings(builder, node, settings);
        finish_node(builder, node, model, model->output_count);
    }
    collect_results(builder, node, model->output_count, results);
}

Node *build_typed(Builder *builder, const Op *op, Inputs inputs, int count, const ValueType *types,
                  const void *payload, size_t payload_bytes) {
    Node *node = start_node(builder, op, inputs, count);
    if (!node)
        return NULL;
    node->payload = keep(builder, payload, payload_bytes);
    node->payload_bytes = payload_bytes;
    for (int i = 0; i < count; i++)
        add_result(builder, node, i, NULL, &types[i]);
    return builder->status == STATUS_OK ? node : NULL;
}

const Value *build_constant(Builder *builder, DType dtype, const Shape *shape, const void *data) {
    if (builder->status != STATUS_OK)
        return &placeholder;
    Value *value = graph_add_value(builder->graph, NULL, VALUE_CONSTANT);
    if (!builder_has(builder, value))
        return &placeholder;
    value->dtype = dtype;
    value->shape = *shape;
    value->constant = keep(builder, data, value_bytes(value));
    return value->constant ? value : &placeholder;
}

const Value *build_scalar(Builder *builder, DType dtype, double number) {
    double element[2] = {0};
    if (dtype_in(dtype, TYPES_COMPLEX))
        dtype_store(dtype == DTYPE_COMPLEX64 ? DTYPE_FP32 : DTYPE_FP64, element, 0, number);
    else
        dtype_store(dtype, element, 0, number);
    return build_constant(builder, dtype, &(Shape){0}, element);
}

const Value *build_integers(Builder *builder, int count, const int64_t *integers) {
    return build_constant(builder, DTYPE_INT64, &SHAPE(count), integers);
}

const Value *build_reshape(Builder *builder, const Value *value, Shape shape) {
    if (shape_equal(&value->shape, &shape))
        return value;
    const Value *sizes = build_integers(builder, shape.rank, shape.dims);
    return BUILD_WITH(builder, "Reshape", INPUTS(value, sizes), SET_INT("allowzero", 1));
}

const Value *build_cast(Builder *builder, const Value *value, DType dtype) {
    if (value->dtype == dtype)
        return value;
    return BUILD_WITH(builder, "Cast", INPUTS(value), SET_INT("to", dtype));
}

const Value *build_broadcast(Builder *builder, const Value *value, Shape shape) {
    if (shape_equal(&value->shape, &shape))
        return value;
    return BUILD(builder, "Expand", value, build_integers(builder, shape.rank, shape.dims));
}

const Value *build_transpose(Builder *builder, const Value *value, const int64_t *permutation) {
    int rank = value->shape.rank;
    for (int axis = 0; axis < rank; axis++)
        if (permutation[axis] != axis)
            return BUILD_WITH(builder, "Transpose", INPUTS(value),
                              SET_INTS("perm", rank, permutation));
    return value;
}

const Value *build_slice(Builder *builder, const Value *value, int64_t axis, int64_t start,
                         int64_t end, int64_t step) {
    if (start == 0 && end == value->shape.dims[axis] && step == 1)
        return value;
    const Value *starts = build_integers(builder, 1, &start);
    const Value *ends = build_integers(builder, 1, &end);
    const Value *axes = build_integers(builder, 1, &axis);
    return BUILD(builder, "Slice", value, starts, ends, axes, build_integers(builder, 1, &step));
}

const Value *build_zeros_like(Builder *builder, const Value *value) {
    return build_broadcast(builder, build_scalar(builder, value->dtype, 0), value->shape);
}

const Value *build_sum_to(Builder *builder, const Value *value, Shape shape) {
    int64_t axes[SHAPE_MAX_RANK];
    int count = 0;
    int added = value->shape.rank - shape.rank;
    for (int axis = 0; axis < value->shape.rank; axis++)
        if (value->shape.dims[axis] != (axis < added ? 1 : shape.dims[axis - added]))
            axes[count++] = axis;
    if (count > 0)
        value = BUILD_WITH(builder, "Reduce", INPUTS(value), SET_CHOICE("kind", "sum"),
                           SET_INTS("axes", count, axes));
    return build_reshape(builder, value, shape);
}
