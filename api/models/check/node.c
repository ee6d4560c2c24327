/* A node goes as far as what is known allows: its types, then its shapes, then its data. The ops'
 * own rules decide, so the words are those that a run would give. */
#include "api/models/check/checker.h"
#include "api/models/output_type.h"
#include "kernels/core/typing.h"
#include "kernels/core/util.h"
#include "scheduler/passes/evaluate.h"

/* Lists of sizes are far smaller. */
enum { MOST_RESULT_BYTES = 1024 };
#define MOST_COMPUTED_BYTES MIB

static bool has_flag(const Node *node, int input, unsigned flag) {
    return op_port_at(node->op->inputs, input)->flags & flag;
}

static bool knows_types(const Visit *visit) {
    for (int i = 0; i < visit->node->input_count; i++)
        if (visit->node->inputs[i] && visit->inputs[i].value.dtype == DTYPE_NONE)
            return false;
    return true;
}

/* The shape rules of host ops and procedures may read any input's data. */
static bool can_infer(const Visit *visit) {
    const Node *node = visit->node;
    if (!node->op->infer || node->op->evaluate || node->op->flags & OP_PROCEDURE)
        return false;
    for (int i = 0; i < node->input_count; i++) {
        const Known *input = &visit->inputs[i];
        bool lacks_data = input->value.kind != VALUE_CONSTANT;
        if (node->inputs[i] && (!input->has_shape || (lacks_data && has_flag(node, i, PORT_HOST))))
            return false;
    }
    return true;
}

static bool is_small(const Value *value) {
    return value->dtype != DTYPE_BYTES && value_bytes(value) <= MOST_RESULT_BYTES;
}

/* Whether a typed node gives the same results in every run, and costs next to nothing. */
static bool can_compute(const Checker *checker, const Node *node) {
    if (node->op->flags & (OP_RANDOM | OP_PRODUCT | OP_INTERNAL) || effort_of_node(node) > 0)
        return false;
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node->inputs[i];
        if (input && (input->dtype == DTYPE_BYTES ||
                      (input->kind != VALUE_CONSTANT && !has_flag(node, i, PORT_SHAPE_ONLY))))
            return false;
    }
    size_t bytes = checker->computed_bytes;
    for (int i = 0; i < node->output_count; i++) {
        if (node->outputs[i] && !is_small(node->outputs[i]))
            return false;
        bytes += node->outputs[i] ? value_bytes(node->outputs[i]) : 0;
    }
    return bytes <= MOST_COMPUTED_BYTES;
}

static Status keep_data(Checker *checker, const void *data, Value *value) {
    value->constant = region_copy(&checker->region, data, value_bytes(value));
    if (!value->constant)
        return FAIL_NO_MEMORY(checker->error);
    value->kind = VALUE_CONSTANT;
    checker->computed_bytes += value_bytes(value);
    return STATUS_OK;
}

static Status compute(Checker *checker, const Node *typed, Known *outputs, Region *scratch) {
    if (typed->op->flags & OP_VIEW)
        return keep_data(checker, typed->inputs[0]->constant, &outputs[0].value);
    Tensor *results = REGION_NEW(scratch, Tensor, (size_t)typed->output_count);
    if (!results)
        return FAIL_NO_MEMORY(checker->error);
    Status status = evaluate_node(typed, results, checker->error);
    for (int i = 0; i < typed->output_count; i++) {
        if (status == STATUS_OK && typed->outputs[i])
            status = keep_data(checker, results[i].data, &outputs[i].value);
        tensor_release(&results[i]);
    }
    return status;
}

/* Gives `typed` its outputs. */
static Status infer_shapes(const Visit *visit, Node *typed, ValueType *types, Error *error) {
    TRY(typed->op->infer(typed, types, error));
    for (int i = 0; i < typed->output_count; i++) {
        if (!visit->node->outputs[i])
            continue;
        TRY(shape_check(&types[i].shape, error));
        visit->outputs[i] = (Known){{.dtype = types[i].dtype, .shape = types[i].shape}, true};
        typed->outputs[i] = &visit->outputs[i].value;
    }
    return STATUS_OK;
}

Status check_node(Checker *checker, const Visit *visit, Region *scratch) {
    if (!knows_types(visit))
        return STATUS_OK;
    Node typed = *visit->node;
    typed.inputs = REGION_NEW(scratch, const Value *, (size_t)typed.input_count);
    typed.outputs = REGION_NEW(scratch, const Value *, (size_t)typed.output_count);
    ValueType *types = REGION_NEW(scratch, ValueType, (size_t)typed.output_count);
    if (!typed.inputs || !typed.outputs || !types)
        return FAIL_NO_MEMORY(checker->error);
    for (int i = 0; i < typed.input_count; i++)
        typed.inputs[i] = visit->node->inputs[i] ? &visit->inputs[i].value : NULL;
    TRY(typing_check_node(&typed, types, checker->error));
    if (!can_infer(visit)) {
        for (int i = 0; i < typed.output_count; i++)
            visit->outputs[i].value.dtype = output_type_without_shapes(&typed, i, types[i].dtype);
        return STATUS_OK;
    }
    TRY(infer_shapes(visit, &typed, types, checker->error));
    return visit->wants_data && can_compute(checker, &typed)
               ? compute(checker, &typed, visit->outputs, scratch)
               : STATUS_OK;
}
