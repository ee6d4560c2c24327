#include "scheduler/run/split/rules.h"

#include <string.h>

#include "kernels/core/util.h"
#include "kernels/ops/attention/flash.h"
#include "kernels/ops/attention/rotary.h"
#include "kernels/ops/elementwise/elementwise.h"
#include "kernels/ops/shape/axes.h"

/* A rule's question, and the map in which it answers. Ports start as ROWS_NONE. */
typedef struct Question {
    const Node *node;
    int input, axis, rank;
    RowMap *map;
} Question;

static int rank_of(const Question *q, int input) {
    return q->node->inputs[input]->shape.rank;
}

static int output_rank(const Question *q) {
    int output = 0;
    while (!q->node->outputs[output])
        output++;
    return q->node->outputs[output]->shape.rank;
}

static int attribute_axis(const Question *q) {
    return axis_from_front(node_int(q->node, "axis"), rank_of(q, 0));
}

static bool set_outputs(const Question *q, int axis) {
    for (int i = 0; i < q->node->output_count; i++)
        q->map->outputs[i] = axis;
    return true;
}

static bool set_all(const Question *q, int axis) {
    for (int i = 0; i < q->node->input_count; i++)
        q->map->inputs[i] = axis;
    return set_outputs(q, axis);
}

/* The first input and the outputs have the rows on the same axis. */
static bool set_first(const Question *q) {
    q->map->inputs[0] = q->axis;
    return set_outputs(q, q->axis);
}

/* An input that broadcasts, where the rows are `from_end` axes from the end, 1 being the last. */
static void set_broadcast(const Question *q, int input, int from_end) {
    const Value *value = input < q->node->input_count ? q->node->inputs[input] : NULL;
    int axis = value ? value->shape.rank - from_end : -1;
    if (value)
        q->map->inputs[input] = axis >= 0 && value->shape.dims[axis] != 1 ? axis : ROWS_NONE;
}

/* Each character is a port's axis, or `-` for a whole input, or `+` for a sum. */
static void read_pattern(const char *pattern, int *axes, int count) {
    for (int i = 0; pattern && i < count && pattern[i]; i++)
        axes[i] = pattern[i] == '-'   ? ROWS_NONE
                  : pattern[i] == '+' ? ROWS_SUMMED
                                      : pattern[i] - '0';
}

static bool set_pattern(const Question *q, const char *inputs, const char *outputs) {
    read_pattern(inputs, q->map->inputs, q->node->input_count);
    read_pattern(outputs, q->map->outputs, q->node->output_count);
    return true;
}

static bool elementwise(const Question *q) {
    for (int i = 0; i < q->node->input_count; i++)
        set_broadcast(q, i, q->rank - q->axis);
    return set_outputs(q, output_rank(q) - q->rank + q->axis);
}

static bool expand(const Question *q) {
    q->map->inputs[0] = q->axis;
    return set_outputs(q, output_rank(q) - q->rank + q->axis);
}

static bool transpose(const Question *q) {
    const Attribute *perm = node_attribute(q->node, "perm");
    int moved = q->rank - 1 - q->axis;
    for (int i = 0; i < perm->count; i++)
        if (axis_from_front(perm->integers[i], q->rank) == q->axis)
            moved = i;
    q->map->inputs[0] = q->axis;
    return set_outputs(q, moved);
}

static bool first_off_axis(const Question *q) {
    return q->axis != attribute_axis(q) && set_first(q);
}

static bool all_off_axis(const Question *q) {
    return q->axis != attribute_axis(q) && set_all(q, q->axis);
}

static bool off_last_axis(const Question *q) {
    return q->axis != q->rank - 1 && set_first(q);
}

static bool off_last_but_one(const Question *q) {
    return q->axis != q->rank - 2 && set_first(q);
}

static bool layer_norm(const Question *q) {
    return rank_of(q, 0) - q->rank + q->axis < attribute_axis(q) && elementwise(q);
}

static bool batch_norm(const Question *q) {
    return !node_int(q->node, "training_mode") && set_pattern(q, "0", "0");
}

static bool statistics(const Question *q) {
    return q->axis % 2 == 0 && set_first(q);
}

/* Only a scale for the whole tensor, or for each entry of another axis. */
static bool quantize(const Question *q) {
    bool is_single = shape_count(&q->node->inputs[1]->shape) == 1;
    return node_int(q->node, "block_size") == 0 && (is_single || q->axis != attribute_axis(q)) &&
           set_first(q);
}

/* A range that keeps the size of the rows' axis is all of it, unless it runs backward. */
static bool slice(const Question *q) {
    enum { AXES = 3, STEPS };
    int64_t axes[SHAPE_MAX_RANK], steps[SHAPE_MAX_RANK];
    int axis_count = 0, step_count = 0;
    Error unused; /* `infer` has accepted the node */
    node_host_integers(q->node, AXES, axes, &axis_count, &unused);
    node_host_integers(q->node, STEPS, steps, &step_count, &unused);
    for (int i = 0; i < step_count; i++)
        if (steps[i] != 1 && (axis_count ? axis_from_front(axes[i], q->rank) : i) == q->axis)
            return false;
    return set_first(q);
}

static bool gather(const Question *q) {
    int axis = attribute_axis(q);
    q->map->inputs[q->input] = q->axis;
    if (q->input == 1)
        return set_outputs(q, axis + q->axis);
    return q->axis != axis && set_outputs(q, q->axis + (q->axis > axis ? rank_of(q, 1) - 1 : 0));
}

static bool gather_tuples(const Question *q) {
    return q->axis < node_int(q->node, "batch_dims") && set_all(q, q->axis);
}

static bool scatter_add(const Question *q) {
    return q->input == 1 || q->axis == 2 ? set_pattern(q, "21", "+") : q->axis > 0 && set_first(q);
}

static bool reverse_sequence(const Question *q) {
    return node_int(q->node, "batch_axis") ? set_pattern(q, "10", "1") : set_pattern(q, "00", "0");
}

static bool reduce(const Question *q) {
    const Attribute *axes = node_attribute(q->node, "axes");
    set_first(q);
    for (int i = 0; i < axes->count; i++)
        if (axes->integers[i] == q->axis)
            return node_chose(q->node, "kind", "sum") && set_outputs(q, ROWS_SUMMED);
    return true;
}

/* ReduceMean and its kin stay as they are where they can, for the optimiser's patterns. */
static bool named_reduction(const Question *q) {
    int64_t axes[SHAPE_MAX_RANK];
    int count = 0, before = 0;
    Error unused;
    node_host_integers(q->node, 1, axes, &count, &unused);
    for (int i = 0; i < count; i++) {
        int axis = axis_from_front(axes[i], q->rank);
        if (axis == q->axis)
            return false;
        before += axis < q->axis;
    }
    q->map->inputs[0] = q->axis;
    return count > 0 && set_outputs(q, q->axis - (node_int(q->node, "keepdims") ? 0 : before));
}

/* Axes count from the end, as they broadcast: the result's columns are 1, and its rows 2. */
static bool multiply(const Question *q, bool transpose_a, bool transpose_b) {
    int a_inner = transpose_a ? 2 : 1, b_inner = transpose_b ? 1 : 2;
    int from_end = q->rank - q->axis;
    if (rank_of(q, 0) < 2 || rank_of(q, 1) < 2)
        return false;
    if (q->input < 2 && from_end == (q->input == 0 ? a_inner : b_inner)) {
        for (int i = 2; i < q->node->input_count; i++)
            if (q->node->inputs[i]) /* every device would add it */
                return false;
        q->map->inputs[0] = rank_of(q, 0) - a_inner;
        q->map->inputs[1] = rank_of(q, 1) - b_inner;
        return set_outputs(q, ROWS_SUMMED);
    }
    if (q->input < 2 && from_end <= 2)
        from_end = 2 - q->input;
    if (from_end != 1)
        set_broadcast(q, 0, from_end == 2 ? 3 - a_inner : from_end);
    if (from_end != 2)
        set_broadcast(q, 1, from_end == 1 ? 3 - b_inner : from_end);
    for (int i = 2; i < q->node->input_count; i++)
        set_broadcast(q, i, from_end);
    return set_outputs(q, output_rank(q) - from_end);
}

static bool matmul(const Question *q) {
    return multiply(q, false, false);
}

static bool linear(const Question *q) {
    return multiply(q, false, true);
}

static bool product(const Question *q) {
    return multiply(q, node_int(q->node, "transA"), node_int(q->node, "transB"));
}

/* Its indices count through the whole tensor, and a device can shift only one run of them. */
static bool pool(const Question *q) {
    return q->map->groups == 1 && set_pattern(q, "00", "00");
}

/* Likewise for the positions of its draws. */
static bool sample(const Question *q) {
    Rows rows = {q->axis, q->map->groups};
    return rows_are_outermost(&q->node->inputs[0]->shape, rows) && off_last_axis(q);
}

static bool attention(const Question *q) {
    enum { MASK = 3 };
    set_all(q, 0);
    set_broadcast(q, MASK, 4);
    return true;
}

static bool flash(const Question *q) {
    bool is_forward = q->node->op == &flash_op;
    set_pattern(q, is_forward ? "000" : "000-000", "0000");
    set_broadcast(q, FLASH_BIAS, 4);
    if (!is_forward && q->map->inputs[FLASH_BIAS] == ROWS_NONE)
        q->map->outputs[FLASH_BIAS] = ROWS_SUMMED;
    return true;
}

static bool rotary(const Question *q) {
    set_pattern(q, "0", "0");
    if (q->node->inputs[ROTARY_POSITIONS]) {
        set_broadcast(q, ROTARY_POSITIONS, 2);
    } else {
        set_broadcast(q, ROTARY_COS, 3);
        set_broadcast(q, ROTARY_SIN, 3);
    }
    return true;
}

static bool recurrent(const Question *q) {
    return node_int(q->node, "layout") ? set_pattern(q, "0---000", "000")
                                       : set_pattern(q, "1---011", "211");
}

static bool state_vector(const Question *q) {
    for (int i = 0; i < q->node->input_count; i++)
        set_broadcast(q, i, 2);
    return set_outputs(q, 0);
}

typedef struct Rule {
    const char *ops; /* their names, each between spaces */
    bool (*answer)(const Question *q);
    const char *inputs, *outputs; /* patterns, in place of `answer` */
} Rule;

static const Rule ELEMENTWISE_RULE = {.answer = elementwise};

static const Rule RULES[] = {
    {" Mod BitCast CheckIndex ", elementwise},
    {" Expand ", expand},
    {" Transpose ", transpose},
    {" Softmax LogSoftmax Split TopK ", first_off_axis},
    {" Concat GatherElements ScatterElements ", all_off_axis},
    {" Order LastWriter ", off_last_axis},
    {" Blend Cumulate ", off_last_but_one},
    {" LayerNormalization RMSNormalization ", layer_norm},
    {" BatchNormalization ", batch_norm},
    {" Statistics ", statistics},
    {" QuantizeLinear DequantizeLinear ", quantize},
    {" Slice Unslice ", slice},
    {" Gather GatherLabels ", gather},
    {" GatherND ", gather_tuples},
    {" ScatterAdd ", scatter_add},
    {" ReverseSequence ", reverse_sequence},
    {" Reduce ", reduce},
    {" ReduceSum ReduceMean ReduceMax ReduceMin ReduceL2 ", named_reduction},
    {" MatMul ", matmul},
    {" Linear ", linear},
    {" Gemm Product ", product},
    {" MaxPool AdaptiveMaxPool PoolBackward ", pool},
    {" Sample ", sample},
    {" Attention ", attention},
    {" FlashAttention FlashAttentionBackward ", flash},
    {" RotaryEmbedding RotaryEmbeddingInverse ", rotary},
    {" LSTM GRU RNN ", recurrent},
    {" StateVector ", state_vector},
    {" Conv ConvTranspose ConvolveBackwardData AveragePool AdaptiveAveragePool GlobalAveragePool "
     "GlobalMaxPool GroupNormalization InstanceNormalization KMeansPredict UnfoldRows ",
     NULL, "0", "0"},
    {" Convolve ConvolveBytes ", NULL, "0--0", "0"},
    {" ConvolveBackwardFilter ", NULL, "00", "+"},
    {" TensorScatter ", NULL, "000", "0"},
    {" Recurrence ", NULL, "1--0--111", "111122"},
};

static bool lists(const char *names, const char *name) {
    size_t length = strlen(name);
    for (const char *at = names; (at = strstr(at, name)); at++)
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

static const Rule *rule_of(const Op *op) {
    if (op->infer == elementwise_infer)
        return &ELEMENTWISE_RULE;
    for (int i = 0; i < COUNT_OF(RULES); i++)
        if (lists(RULES[i].ops, op->name))
            return &RULES[i];
    return NULL;
}

bool rules_know(const Op *op) {
    return op->flags & OP_VIEW || rule_of(op);
}

bool row_map_allocate(RowMap *map, const Node *node, Region *region) {
    map->inputs = REGION_NEW(region, int, node->input_count);
    map->outputs = REGION_NEW(region, int, node->output_count);
    return map->inputs && map->outputs;
}

Rows row_map_input(const RowMap *map, int input) {
    return map->inputs[input] < 0 ? ROWS_WHOLE : (Rows){map->inputs[input], map->groups};
}

Rows row_map_output(const RowMap *map, int output) {
    return map->outputs[output] < 0 ? ROWS_WHOLE : (Rows){map->outputs[output], map->output_groups};
}

static bool all_have_size(const Value *const *values, const int *axes, int count, int64_t size) {
    for (int i = 0; i < count; i++)
        if (values[i] && axes[i] >= 0 &&
            (axes[i] >= values[i]->shape.rank || values[i]->shape.dims[axes[i]] != size))
            return false;
    return true;
}

static bool apply_view(const Node *node, Rows rows, int64_t total, RowMap *map) {
    Rows result;
    if (!rows_reshape(&node->inputs[0]->shape, rows, total, &node->outputs[0]->shape, &result))
        return false;
    map->inputs[0] = rows.axis;
    map->outputs[0] = result.axis;
    map->output_groups = result.groups;
    return true;
}

bool rules_apply(const Node *node, int input, Rows rows, int64_t total, RowMap *map) {
    const Shape *shape = &node->inputs[input]->shape;
    Question question = {node, input, rows.axis, shape->rank, map};
    map->groups = map->output_groups = rows.groups;
    set_all(&question, ROWS_NONE);
    if (node->op->flags & OP_VIEW)
        return input == 0 && apply_view(node, rows, total, map);
    const Rule *rule = rule_of(node->op);
    if (!rule || !(rule->answer ? rule->answer(&question)
                                : set_pattern(&question, rule->inputs, rule->outputs)))
        return false;
    int64_t size = shape->dims[rows.axis];
    return map->inputs[input] == rows.axis &&
           all_have_size(node->inputs, map->inputs, node->input_count, size) &&
           all_have_size(node->outputs, map->outputs, node->output_count, size);
}

bool rules_may_quantize(const Node *node, const PlanOptions *options) {
    bool in_bytes = options->precision == PRECISION_FP8 || options->precision == PRECISION_INT8;
    return in_bytes && node->op->flags & OP_PRODUCT && node->op->expand && node_range(node) == 0;
}
