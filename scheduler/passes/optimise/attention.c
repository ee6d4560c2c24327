/* Attention from its pieces: a product, any run of scales and masks, a softmax, perhaps a guard
 * against NaN, and a second product. */
#include <math.h>
#include <string.h>

#include "kernels/ops/attention/lift.h"
#include "scheduler/passes/optimise/optimiser.h"

enum { MOST_STAGES = 6, RANK = 4 };

/* Adding this or less to a score leaves nothing of the score, just as replacing it does. */
#define SWAMPING (-1e30)

static const int64_t swap_heads[RANK] = {0, 2, 1, 3};

/* A node between the first product and the softmax, and which of its inputs holds the scores. */
typedef struct Stage {
    const Node *node;
    int input;
    double factor; /* 0 for a mask */
} Stage;

/* [batch, heads, length, size], as `base` with its axes permuted. */
typedef struct Operand {
    const Value *base;
    int64_t permutation[SHAPE_MAX_RANK];
} Operand;

typedef struct Pieces {
    Operand q, k, v;
    Shape scores;
    double scale;
    bool guarded;
    int stage_count;
    Stage stages[MOST_STAGES]; /* from the softmax backwards */
} Pieces;

/* Which input of an Add or a Where is the mask, or its condition. */
static int mask_input(const Stage *stage) {
    return match_op(stage->node, "Add") ? 1 - stage->input : 0;
}

static bool hides(const Node *where, int input) {
    double filling;
    return input > 0 && match_number(where->inputs[3 - input], &filling) && filling <= SWAMPING;
}

/* Follows the scores back to their product, and lists the stages on the way. */
static const Node *find_product(const Optimiser *optimiser, const Value *value, int depth,
                                Pieces *pieces) {
    const Node *node = value->producer;
    if (!node || optimiser->reads[value->id] > 1 || !shape_equal(&value->shape, &pieces->scores))
        return NULL;
    pieces->stage_count = depth;
    if (match_op(node, "MatMul"))
        return node->algorithm ? NULL : node;
    double factor = 0;
    const Value *scaled = match_scaled(value, &factor);
    for (int input = 0; depth < MOST_STAGES && input < node->input_count; input++) {
        bool leads = (scaled && node->inputs[input] == scaled && factor > 0) ||
                     match_op(node, "Add") || (match_op(node, "Where") && hides(node, input));
        pieces->stages[depth] = (Stage){node, input, factor};
        const Node *product =
            leads ? find_product(optimiser, node->inputs[input], depth + 1, pieces) : NULL;
        if (product)
            return product;
    }
    return NULL;
}

/* Sees through Where(IsNaN(weights), 0, weights). */
static const Value *before_guard(const Value *value) {
    const Node *where = match_producer(value, "Where");
    const Node *test = where ? match_producer(where->inputs[0], "IsNaN") : NULL;
    bool guards = test && test->inputs[0] == where->inputs[2] && match_exactly(where->inputs[1], 0);
    return guards ? where->inputs[2] : value;
}

/* A 16-bit model may carry its softmax in FP32, as Attention does anyway. */
static const Value *before_cast(const Optimiser *optimiser, const Value *value) {
    const Node *cast = match_producer(value, "Cast");
    bool passes = cast && optimiser->reads[cast->inputs[0]->id] == 1 &&
                  optimiser->reads[value->id] == 1 &&
                  dtype_widened(cast->inputs[0]->dtype) == dtype_widened(value->dtype);
    return passes ? cast->inputs[0] : value;
}

/* Sees through transposes, and through positive factors if it has a `scale` to put them in. */
static Operand find_operand(const Value *value, bool transposed, double *scale) {
    int rank = value->shape.rank;
    Operand operand = {value, {0, 1, 2, 3}};
    if (transposed) {
        operand.permutation[rank - 2] = rank - 1;
        operand.permutation[rank - 1] = rank - 2;
    }
    for (int depth = 0; depth < MOST_STAGES; depth++) {
        double factor;
        const Value *scaled = scale ? match_scaled(operand.base, &factor) : NULL;
        const Node *transpose = match_producer(operand.base, "Transpose");
        if (scaled && factor > 0) {
            *scale *= factor;
            operand.base = scaled;
        } else if (transpose) {
            int64_t earlier[SHAPE_MAX_RANK];
            match_permutation(transpose, earlier);
            for (int axis = 0; axis < rank; axis++)
                operand.permutation[axis] = earlier[operand.permutation[axis]];
            operand.base = transpose->inputs[0];
        }
    }
    return operand;
}

/* Whether it has a matrix of floats, not empty, for each matrix of scores. */
static bool is_stack_like(const Value *value, const Shape *scores) {
    return dtype_in(value->dtype, TYPES_FLOAT) && value->shape.rank == scores->rank &&
           shape_count(&value->shape) > 0 &&
           memcmp(value->shape.dims, scores->dims, (size_t)(scores->rank - 2) * sizeof(int64_t)) ==
               0;
}

static bool match_pieces(const Optimiser *optimiser, const Node *mixing, Pieces *pieces) {
    const Value *weights = before_guard(mixing->inputs[0]);
    const Value *wide = before_cast(optimiser, before_cast(optimiser, weights));
    const Node *softmax = match_producer(wide, "Softmax");
    int rank = weights->shape.rank;
    *pieces = (Pieces){.scores = weights->shape, 1, weights != mixing->inputs[0]};
    if (!softmax || rank < 2 || rank > RANK ||
        (node_int(softmax, "axis") + rank) % rank != rank - 1 ||
        optimiser->reads[mixing->inputs[0]->id] > 1 ||
        optimiser->reads[weights->id] > 1 + pieces->guarded ||
        !shape_equal(&weights->shape, &mixing->inputs[0]->shape))
        return false;
    const Node *scoring =
        find_product(optimiser, before_cast(optimiser, softmax->inputs[0]), 0, pieces);
    if (!scoring || scoring->outputs[0]->dtype != weights->dtype ||
        !is_stack_like(scoring->inputs[0], &pieces->scores) ||
        !is_stack_like(scoring->inputs[1], &pieces->scores) ||
        !is_stack_like(mixing->inputs[1], &pieces->scores))
        return false;
    for (int i = 0; i < pieces->stage_count; i++)
        if (pieces->stages[i].factor > 0)
            pieces->scale *= pieces->stages[i].factor;
    pieces->q = find_operand(scoring->inputs[0], false, &pieces->scale);
    pieces->k = find_operand(scoring->inputs[1], true, &pieces->scale);
    pieces->v = find_operand(mixing->inputs[1], false, NULL);
    return isnormal((float)pieces->scale);
}

/* Does to `bias`, a new value or NULL for zero, what the stage does to the scores. */
static const Value *apply_stage(Optimiser *optimiser, const Stage *stage, const Value *bias) {
    Builder *builder = optimiser->builder;
    const Node *node = stage->node;
    DType dtype = node->outputs[0]->dtype;
    if (stage->factor > 0)
        return bias ? BUILD(builder, "Mul", bias, build_scalar(builder, dtype, stage->factor))
                    : NULL;
    const Value *mask = optimiser_value(optimiser, node->inputs[mask_input(stage)]);
    if (match_op(node, "Add")) {
        if (match_exactly(mask, 0))
            return bias;
        return bias ? BUILD(builder, "Add", bias, mask) : mask;
    }
    const Value *inputs[3] = {mask};
    inputs[stage->input] = bias ? bias : build_scalar(builder, dtype, 0);
    inputs[3 - stage->input] = optimiser_value(optimiser, node->inputs[3 - stage->input]);
    return build_one(builder, "Where", (Inputs){3, inputs}, NULL);
}

/* Softmax gives NaN for a row that is all minus infinity, and Attention gives zeros. So without a
 * guard such a row of the bias is made NaN, by adding its maximum less itself. */
static const Value *spoil_hidden_rows(Builder *builder, const Value *bias) {
    const Value *top =
        BUILD(builder, "ReduceMax", bias, build_integers(builder, 1, &(int64_t){-1}));
    return BUILD(builder, "Add", bias, BUILD(builder, "Sub", top, top));
}

static const Value *build_bias(Optimiser *optimiser, const Pieces *pieces) {
    Builder *builder = optimiser->builder;
    const Value *bias = NULL;
    for (int i = pieces->stage_count - 1; i >= 0; i--) {
        builder->source = pieces->stages[i].node;
        bias = apply_stage(optimiser, &pieces->stages[i], bias);
    }
    if (!bias)
        return NULL;
    /* Attention would pad a short last axis, not repeat it. */
    Shape shape = bias->shape.rank > 0 ? bias->shape : SHAPE(1);
    shape.dims[shape.rank - 1] = pieces->scores.dims[pieces->scores.rank - 1];
    bias = build_broadcast(builder, bias, shape);
    return pieces->guarded ? bias : spoil_hidden_rows(builder, bias);
}

static bool is_packed(const Operand *operand) {
    return operand->base->shape.rank == RANK &&
           memcmp(operand->permutation, swap_heads, sizeof swap_heads) == 0;
}

static const Value *build_operand(Optimiser *optimiser, const Operand *operand, bool packed) {
    Builder *builder = optimiser->builder;
    const Value *value = optimiser_value(optimiser, operand->base);
    const int64_t *sizes = operand->base->shape.dims;
    if (packed)
        return build_reshape(builder, value, SHAPE(sizes[0], sizes[1], sizes[2] * sizes[3]));
    value = build_transpose(builder, value, operand->permutation);
    Shape shape = value->shape;
    while (shape.rank < RANK)
        shape_insert(&shape, 0, 1);
    return build_reshape(builder, value, shape);
}

static void claim(Optimiser *optimiser, const Node *mixing, const Pieces *pieces) {
    const Value *leaves[3 + MOST_STAGES] = {pieces->q.base, pieces->k.base, pieces->v.base};
    for (int i = 0; i < pieces->stage_count; i++) {
        const Stage *stage = &pieces->stages[i];
        leaves[3 + i] = stage->factor > 0 ? NULL : stage->node->inputs[mask_input(stage)];
    }
    optimiser_claim(optimiser, mixing, (Inputs){3 + pieces->stage_count, leaves});
    /* Its two products could not tell their calibrated ranges apart. */
    Builder *builder = optimiser->builder;
    if (builder->status == STATUS_OK && !node_set_range(builder->graph, &optimiser->claimed, 0))
        builder_has(builder, NULL);
}

bool rule_attention(Optimiser *optimiser, const Node *node) {
    Pieces pieces;
    if (!match_op(node, "MatMul") || !match_pieces(optimiser, node, &pieces))
        return false;
    Builder *builder = optimiser->builder;
    const Value *bias = build_bias(optimiser, &pieces);
    claim(optimiser, node, &pieces);
    bool packed = is_packed(&pieces.q) && is_packed(&pieces.k) && is_packed(&pieces.v);
    const Value *q = build_operand(optimiser, &pieces.q, packed);
    const Value *k = build_operand(optimiser, &pieces.k, packed);
    const Value *v = build_operand(optimiser, &pieces.v, packed);
    if (bias && optimiser->last_seed >= 0 && builder->status == STATUS_OK)
        q = attention_mute_rows(builder, q, packed, attention_lift_rows(builder, &bias));
    Shape shape = node->outputs[0]->shape;
    int64_t heads = packed ? shape.dims[1] : 0;
    const Value *y =
        BUILD_WITH(builder, "Attention", INPUTS(q, k, v, bias), SET_REAL("scale", pieces.scale),
                   SET_INT("q_num_heads", heads), SET_INT("kv_num_heads", heads));
    if (!packed)
        return optimiser_replace(optimiser, node, build_reshape(builder, y, shape));
    /* The transpose that usually follows cancels this one. */
    y = build_reshape(builder, y, SHAPE(shape.dims[0], shape.dims[2], heads, shape.dims[3]));
    return optimiser_replace(optimiser, node, build_transpose(builder, y, swap_heads));
}
