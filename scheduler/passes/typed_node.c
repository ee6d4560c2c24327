#include "scheduler/passes/typed_node.h"

#include "kernels/core/typing.h"

static Status align(Tensor *input, Error *error) {
    if (input->dtype == DTYPE_BYTES || (uintptr_t)input->data % dtype_size(input->dtype) == 0)
        return STATUS_OK;
    Tensor copy;
    TRY(tensor_copy(input, &copy, error));
    tensor_release(input);
    *input = copy;
    return STATUS_OK;
}

static Status type_inputs(const Node *node, Tensor *inputs, Value *values, Node *typed,
                          Error *error) {
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i])
            continue;
        Tensor *input = &inputs[i];
        TRY(align(input, error));
        bool known = input->data || shape_count(&input->shape) == 0;
        values[i] = (Value){i,
                            node->inputs[i]->name,
                            known ? VALUE_CONSTANT : VALUE_REQUEST,
                            input->dtype,
                            input->shape,
                            input->data};
        typed->inputs[i] = &values[i];
    }
    return STATUS_OK;
}

Status typed_node_make(const Node *node, Tensor *inputs, Region *region, Node *typed,
                       Error *error) {
    Value *values = REGION_NEW(region, Value, node->input_count + node->output_count);
    ValueType *types = REGION_NEW(region, ValueType, node->output_count);
    *typed = *node;
    typed->inputs = REGION_NEW(region, const Value *, node->input_count);
    typed->outputs = REGION_NEW(region, const Value *, node->output_count);
    if (!values || !types || !typed->inputs || !typed->outputs)
        return FAIL_NO_MEMORY(error);
    TRY(type_inputs(node, inputs, values, typed, error));
    TRY(typing_check_node(typed, types, error));
    if (node->op->infer)
        TRY(node->op->infer(typed, types, error));
    for (int i = 0; i < node->output_count; i++) {
        if (!node->outputs[i])
            continue;
        TRY(shape_check(&types[i].shape, error));
        int id = node->input_count + i;
        values[id] = (Value){id,
                             node->outputs[i]->name,
                             VALUE_COMPUTED,
                             types[i].dtype,
                             types[i].shape,
                             .producer = typed};
        typed->outputs[i] = &values[id];
    }
    return STATUS_OK;
}
