/* Ops that only a file can name, which the reader spells out in others. */
#include <string.h>

#include "api/formats/onnx/reader.h"
#include "kernels/core/util.h"

/* Optional values are refused wherever they could arise, so the input is a tensor or is left out.
 */
static void has_element(Draft *draft) {
    uint8_t present = draft->inputs[0] != NULL;
    draft->results[0] = scope_constant(draft->scope, NULL, DTYPE_BOOL, &(Shape){0}, &present);
}

static void get_element(Draft *draft) {
    draft->results[0] = draft->inputs[0];
}

static const Value *sizes_of(Draft *draft, const Value *value, int start, int end) {
    return HELPER_WITH(draft, "Shape", INPUTS(value), SET_INT("start", start), SET_INT("end", end));
}

/* Reshapes a value of rank 4, given the first three sizes. */
static const Value *regroup(Draft *draft, const Value *value, const Value *first) {
    const Value *sizes = HELPER_WITH(draft, "Concat", INPUTS(first, sizes_of(draft, value, 3, 4)),
                                     SET_INT("axis", 0));
    return HELPER_WITH(draft, "Reshape", INPUTS(value, sizes), SET_INT("allowzero", 1));
}

/* The query heads that share a head of `shared` are stacked as rows, so that needs no copies. */
static const Value *multiply_by_group(Draft *draft, const Value *rows, const Value *shared) {
    const Value *heads = sizes_of(draft, shared, 1, 2);
    const Value *group = HELPER(draft, "Div", sizes_of(draft, rows, 1, 2), heads);
    const Value *height = HELPER(draft, "Mul", group, sizes_of(draft, rows, 2, 3));
    const Value *stacked = HELPER_WITH(
        draft, "Concat", INPUTS(sizes_of(draft, rows, 0, 1), heads, height), SET_INT("axis", 0));
    const Value *product = HELPER(draft, "MatMul", regroup(draft, rows, stacked), shared);
    return regroup(draft, product, sizes_of(draft, rows, 0, 3));
}

static const Value *cast(Draft *draft, const Value *value, DType dtype) {
    return HELPER_WITH(draft, "Cast", INPUTS(value), SET_INT("to", dtype));
}

static const Value *scaled_scores(Draft *draft, DType dtype) {
    static const int64_t last_two_swapped[] = {0, 1, 3, 2};
    const Value *keys =
        HELPER_WITH(draft, "Transpose", INPUTS(cast(draft, draft->inputs[1], dtype)),
                    SET_INTS("perm", 4, last_two_swapped));
    const Value *scores = multiply_by_group(draft, cast(draft, draft->inputs[0], dtype), keys);
    Argument scale = nodes_take(draft, "scale", GIVES_FLOAT);
    if (scale.name) {
        const Value *factor =
            scope_constant(draft->scope, NULL, DTYPE_FP64, &(Shape){0}, &scale.real);
        return HELPER(draft, "Mul", scores, cast(draft, factor, dtype));
    }
    const Value *depth = cast(draft, sizes_of(draft, draft->inputs[0], 3, 4), dtype);
    return HELPER(draft, "Div", scores, HELPER(draft, "Sqrt", depth));
}

/* The code of the type that a subgraph declares for its input. */
static int64_t input_type(const Argument *subgraph) {
    Span input = proto_bytes(proto_bytes(subgraph->proto, ARGUMENT_GRAPH), GRAPH_INPUT);
    Span tensor = proto_bytes(proto_bytes(input, INFO_TYPE), TYPE_TENSOR);
    return proto_integer(tensor, TENSOR_TYPE_ELEMENT, 0);
}

static void flex_attention(Draft *draft) {
    Argument score_mod = nodes_take(draft, "score_mod", GIVES_GRAPH);
    Argument prob_mod = nodes_take(draft, "prob_mod", GIVES_GRAPH);
    Argument precision = nodes_take(draft, "softmax_precision", GIVES_INT);
    if (!score_mod.name && !prob_mod.name) { /* its softmax is never narrower than FP32 */
        Argument scale = nodes_take(draft, "scale", GIVES_FLOAT);
        const Setting *settings = SETTINGS(SET_REAL("scale", scale.real));
        draft->results[0] = emit_helper(draft->scope, "Attention", (Inputs){3, draft->inputs},
                                        scale.name ? settings : NULL);
        return;
    }
    int64_t code =
        precision.name ? precision.integer : input_type(score_mod.name ? &score_mod : &prob_mod);
    DType dtype = tensors_dtype(draft->scope->reader, code);
    const Value *scores = scaled_scores(draft, dtype);
    if (score_mod.name)
        scores = graphs_inline(draft->scope, &score_mod, scores);
    const Value *shares = HELPER(draft, "Softmax", scores);
    if (prob_mod.name)
        shares = graphs_inline(draft->scope, &prob_mod, shares);
    const Value *y = multiply_by_group(draft, shares, cast(draft, draft->inputs[2], dtype));
    draft->results[0] = HELPER(draft, "CastLike", y, draft->inputs[0]);
}

/* Each has one output, and takes from the draft the attributes that it knows. */
typedef struct SpelledOut {
    const char *domain;
    const char *op;
    int least_inputs, most_inputs;
    void (*emit)(Draft *draft);
} SpelledOut;

static const SpelledOut ops[] = {
    {"", "OptionalGetElement", 1, 1, get_element},
    {"", "OptionalHasElement", 0, 1, has_element},
    {"ai.onnx.preview", "FlexAttention", 3, 3, flex_attention},
};

static void emit(Draft *draft, const SpelledOut *op) {
    Reader *reader = draft->scope->reader;
    bool fits = draft->input_count <= op->most_inputs && draft->output_count == 1;
    for (int i = 0; i < op->least_inputs; i++)
        fits = fits && draft->inputs[i];
    if (!fits) {
        READER_INVALID(reader, "it must have %d inputs and one output", op->most_inputs);
        return;
    }
    op->emit(draft);
    for (int i = 0; i < draft->argument_count; i++)
        reader_lacks(reader, "%s with the attribute \"%.40s\"", op->op, draft->arguments[i].name);
}

bool spelled_out_emit(Draft *draft, const char *domain) {
    for (int i = 0; i < COUNT_OF(ops); i++) {
        if (strcmp(ops[i].op, draft->op) == 0 && strcmp(ops[i].domain, domain) == 0) {
            emit(draft, &ops[i]);
            return true;
        }
    }
    return false;
}
