/* Calls a host op on a copy of its node whose values have the types and data of this call. */
#include "scheduler/passes/evaluate.h"
#include "scheduler/passes/typed_node.h"

static Status make_call(const Node *node, Tensor *inputs, Region *region, Tensor *outputs,
                        Error *error) {
    Node typed;
    TRY(typed_node_make(node, inputs, region, &typed, error));
    TRY(node->op->evaluate(&typed, inputs, outputs, error));
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && outputs[i].dtype == DTYPE_NONE)
            return FAIL(error, STATUS_INTERNAL, "it did not make its output %d", i);
    return STATUS_OK;
}

Status evaluate_host_op(const Node *node, const Tensor *inputs, Tensor *outputs, Error *error) {
    Region region = {0};
    Tensor *aligned = REGION_NEW(&region, Tensor, node->input_count);
    if (!aligned)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            aligned[i] = tensor_retain(&inputs[i]);
    Status status = make_call(node, aligned, &region, outputs, error);
    for (int i = 0; i < node->input_count; i++)
        tensor_release(&aligned[i]);
    region_destroy(&region);
    return status;
}
