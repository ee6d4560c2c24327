/* `V.grad` in a request, for both routes: seeds and gradients become Seed and Grad nodes. */
#include <string.h>

#include "api/run/decoder.h"
#include "kernels/core/builder.h"
#include "kernels/ops/gradient/markers.h"

static const char SUFFIX[] = ".grad";

bool gradients_is_name(const char *name) {
    const char *suffix = name ? strrchr(name, '.') : NULL;
    return suffix && suffix != name && strcmp(suffix, SUFFIX) == 0;
}

Status gradients_stem(Decoder *decoder, const char *name, char **stem) {
    *stem = region_string(&decoder->scratch, name);
    if (!*stem)
        return FAIL_NO_MEMORY(decoder->error);
    (*stem)[strlen(name) - strlen(SUFFIX)] = '\0';
    return STATUS_OK;
}

/* Adds a Seed or a Grad, which is no node of the request and so has no origin. */
static Status add_marker(Decoder *decoder, const Op *op, Inputs inputs, const char *name,
                         const Value **result) {
    Node *node = graph_add_node(decoder->graph, op, 0, 0);
    if (!node)
        return FAIL_NO_MEMORY(decoder->error);
    node->origin_count = 0;
    for (int i = 0; i < inputs.count; i++)
        node->inputs[i] = inputs.values[i];
    *result = graph_add_result(decoder->graph, node, 0, name);
    return *result ? STATUS_OK : FAIL_NO_MEMORY(decoder->error);
}

Status gradients_seed(Decoder *decoder, const Value *value, PendingInput *seed) {
    seed->is_seed = true;
    return add_marker(decoder, &op_seed, INPUTS(value, seed->value, decoder->seeds), NULL,
                      &decoder->seeds);
}

Status gradients_ask(Decoder *decoder, const Value *value, const char *name,
                     const Value **gradient) {
    if (!decoder->seeds)
        return FAIL(decoder->error, STATUS_INVALID_ARGUMENT,
                    "\"%.80s\" is a gradient, which needs a seed: an input named after the value "
                    "to differentiate, like \"loss.grad\": 1",
                    name);
    return add_marker(decoder, &op_grad, INPUTS(value, decoder->seeds), name, gradient);
}

static Status add_default(Decoder *decoder, const Value *input) {
    Text name = {0};
    text_printf(&name, "%s%s", input->name, SUFFIX);
    const Value *gradient = NULL;
    Status status = name.failed ? FAIL_NO_MEMORY(decoder->error)
                                : gradients_ask(decoder, input, text_string(&name), &gradient);
    text_destroy(&name);
    if (status == STATUS_OK)
        outputs_add_default(decoder, gradient);
    return status;
}

Status gradients_choose_outputs(Decoder *decoder) {
    TRY(outputs_reserve(decoder, (size_t)decoder->graph->input_count));
    for (const PendingInput *input = decoder->first_input; input; input = input->next)
        if (!input->is_seed && !input->is_default && !input->ready.data &&
            dtype_in(input->value->dtype, TYPES_FLOAT))
            TRY(add_default(decoder, input->value));
    if (decoder->output_count == 0)
        return INVALID(decoder->error, "outputs",
                       "no input is floating, so there is no gradient to return; list `outputs`");
    return STATUS_OK;
}
