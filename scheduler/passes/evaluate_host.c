/* Calls a host op on a copy of its node whose values have the types and data of this call. */
#include "kernels/core/typing.h"
#include "scheduler/passes/evaluate.h"

typedef struct HostCall {
    Node node;
    Value *values;    /* the inputs, then the outputs */
    Tensor *aligned;  /* by input */
    ValueType *types; /* by output */
} HostCall;

static Status type_inputs(HostCall *call, const Node *node, const Tensor *inputs, Error *error) {
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i])
            continue;
        const Tensor *input = &inputs[i];
        if ((uintptr_t)input->data % dtype_size(input->dtype) != 0 && input->dtype != DTYPE_BYTES)
            TRY(tensor_copy(input, &call->aligned[i], error));
        else
            call->aligned[i] = tensor_retain(input);
        call->values[i] = (Value){i,
                                  node->inputs[i]->name,
                                  VALUE_CONSTANT,
                                  input->dtype,
                                  input->shape,
                                  call->aligned[i].data};
        call->node.inputs[i] = &call->values[i];
    }
    return STATUS_OK;
}

static Status make_call(HostCall *call, const Node *node, const Tensor *inputs, Tensor *outputs,
                        Error *error) {
    TRY(type_inputs(call, node, inputs, error));
    TRY(typing_check_node(&call->node, call->types, error));
    if (node->op->infer)
        TRY(node->op->infer(&call->node, call->types, error));
    for (int i = 0; i < node->output_count; i++) {
        if (!node->outputs[i])
            continue;
        const ValueType *type = &call->types[i];
        TRY(shape_check(&type->shape, error));
        int id = node->input_count + i;
        call->values[id] = (Value){id,          node->outputs[i]->name, VALUE_COMPUTED, type->dtype,
                                   type->shape, .producer = &call->node};
        call->node.outputs[i] = &call->values[id];
    }
    TRY(node->op->evaluate(&call->node, call->aligned, outputs, error));
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && outputs[i].dtype == DTYPE_NONE)
            return FAIL(error, STATUS_INTERNAL, "it did not make its output %d", i);
    return STATUS_OK;
}

Status evaluate_host_op(const Node *node, const Tensor *inputs, Tensor *outputs, Error *error) {
    Region region = {0};
    HostCall call = {*node, REGION_NEW(&region, Value, node->input_count + node->output_count),
                     REGION_NEW(&region, Tensor, node->input_count),
                     REGION_NEW(&region, ValueType, node->output_count)};
    call.node.inputs = REGION_NEW(&region, const Value *, node->input_count);
    call.node.outputs = REGION_NEW(&region, const Value *, node->output_count);
    bool ready = call.values && call.aligned && call.types && call.node.inputs && call.node.outputs;
    Status status = ready ? make_call(&call, node, inputs, outputs, error) : FAIL_NO_MEMORY(error);
    for (int i = 0; ready && i < node->input_count; i++)
        tensor_release(&call.aligned[i]);
    region_destroy(&region);
    return status;
}
