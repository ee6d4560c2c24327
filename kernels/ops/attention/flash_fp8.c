/* Flash attention in FP8. Q, K and V each get one scale. Those of Q and K multiply the scores, and
 * Y, being a mean of V's rows, comes out as FP8 on V's scale. */
#include "kernels/ops/attention/attention.h"
#include "kernels/ops/attention/flash.h"
#include "kernels/ops/precision.h"

/* Weights are at most 1, and FP8 reaches 448. */
enum { WEIGHT_GAIN = 256 };

/* Anything more is beyond cuDNN's FP8 engine, and quicker in a wider type than without tensor
 * cores. */
bool attention_flash_in_fp8(const Builder *builder, const Attention *attention) {
    return precision_quantized_type(builder, attention->operand) == DTYPE_FP8E4M3 &&
           !attention->bias && attention->softcap == 0 &&
           (attention->diagonal == 0 || !attention_is_causal(attention));
}

bool flash_expand_fp8(Builder *builder, const Node *node, const Value **results) {
    static const float constants[FLASH_CONSTANT_COUNT] = {
        [FLASH_ONE] = 1, [FLASH_GAIN] = WEIGHT_GAIN, [FLASH_INVERSE_GAIN] = 1.0F / WEIGHT_GAIN};
    if (!node_int(node, "in_fp8"))
        return false;
    Quantized q = precision_quantize(builder, node->inputs[FLASH_Q], DTYPE_FP8E4M3, NULL);
    Quantized k = precision_quantize(builder, node->inputs[FLASH_K], DTYPE_FP8E4M3, NULL);
    Quantized v = precision_quantize(builder, node->inputs[FLASH_V], DTYPE_FP8E4M3, NULL);
    const Value *factor = build_cast(builder, BUILD(builder, "Mul", q.scale, k.scale), DTYPE_FP32);
    const Value *table =
        build_constant(builder, DTYPE_FP32, &SHAPE(FLASH_CONSTANT_COUNT), constants);
    build_like(builder, node, INPUTS(q.value, k.value, v.value, NULL, factor, table),
               SETTINGS(SET_INT("in_fp8", false)), results);
    results[0] = BUILD(builder, "Mul", build_cast(builder, results[0], v.scale->dtype), v.scale);
    for (int i = 0; i < node->output_count; i++)
        results[i] = build_cast(builder, results[i], node->outputs[i]->dtype);
    return true;
}
