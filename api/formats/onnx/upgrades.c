/* What the ops of older opsets mean in terms of the newest. */
#include <string.h>

#include "api/formats/onnx/reader.h"
#include "kernels/core/util.h"

enum { EVERY_OPSET = ONNX_NEWEST_OPSET + 1 };

static void set_default(Draft *draft, Argument argument) {
    if (!nodes_argument(draft, argument.name))
        draft->arguments[draft->argument_count++] = argument;
}

static Argument string_argument(const char *name, const char *text) {
    return (Argument){name, GIVES_STRING, .string = {text, strlen(text)}};
}

static bool says(const Draft *draft, const char *name, const char *text) {
    const Argument *given = nodes_argument(draft, name);
    return given && given->string.length == strlen(text) &&
           memcmp(given->string.at, text, strlen(text)) == 0;
}

static void rename_mode(Draft *draft, const char *old, const char *new) {
    if (says(draft, "mode", old))
        *nodes_argument(draft, "mode") = string_argument("mode", new);
}

static void set_input(Draft *draft, int index, const Value *value) {
    draft->inputs[index] = value;
    draft->input_count = (int)max_i64(draft->input_count, index + 1);
}

/* Attributes that became inputs. */
typedef struct Move {
    const char *op;
    int before; /* the opset that changed it */
    const char *attribute;
    ArgumentType type;
    int input;
} Move;

static const Move moves[] = {
    {"Clip", 11, "min", GIVES_FLOAT, 1},         {"Clip", 11, "max", GIVES_FLOAT, 2},
    {"DFT", 20, "axis", GIVES_INT, 2},           {"Pad", 2, "paddings", GIVES_INTS, 1},
    {"Pad", 11, "pads", GIVES_INTS, 1},          {"Pad", 11, "value", GIVES_FLOAT, 2},
    {"ReduceL1", 18, "axes", GIVES_INTS, 1},     {"ReduceL2", 18, "axes", GIVES_INTS, 1},
    {"ReduceLogSum", 18, "axes", GIVES_INTS, 1}, {"ReduceLogSumExp", 18, "axes", GIVES_INTS, 1},
    {"ReduceMax", 18, "axes", GIVES_INTS, 1},    {"ReduceMean", 18, "axes", GIVES_INTS, 1},
    {"ReduceMin", 18, "axes", GIVES_INTS, 1},    {"ReduceProd", 18, "axes", GIVES_INTS, 1},
    {"ReduceSum", 13, "axes", GIVES_INTS, 1},    {"ReduceSumSquare", 18, "axes", GIVES_INTS, 1},
    {"Reshape", 5, "shape", GIVES_INTS, 1},      {"Slice", 10, "starts", GIVES_INTS, 1},
    {"Slice", 10, "ends", GIVES_INTS, 2},        {"Slice", 10, "axes", GIVES_INTS, 3},
    {"Split", 13, "split", GIVES_INTS, 1},       {"Squeeze", 13, "axes", GIVES_INTS, 1},
    {"Unsqueeze", 13, "axes", GIVES_INTS, 1},    {"Upsample", 9, "scales", GIVES_FLOATS, 1},
};

static void move_attribute(Draft *draft, const Move *move) {
    Argument argument = nodes_take(draft, move->attribute, move->type);
    Tensor numbers;
    if (!argument.name || !tensors_from_argument(draft->scope->reader, &argument, &numbers))
        return;
    if (draft->inputs[move->input])
        READER_INVALID(draft->scope->reader, "%s is both an attribute and an input", argument.name);
    const Value *value =
        scope_constant(draft->scope, NULL, numbers.dtype, &numbers.shape, numbers.data);
    if (move->type == GIVES_FLOAT)
        value = HELPER(draft, "CastLike", value, draft->inputs[0]);
    set_input(draft, move->input, value);
}

/* Attributes that went without changing a result. A NULL op stands for all. */
static const struct {
    const char *op;
    int before;
    const char *attribute;
    ArgumentType type;
} dropped[] = {
    {NULL, 6, "consumed_inputs", GIVES_INTS},
    {NULL, 7, "is_test", GIVES_INT},
    {NULL, 7, "output_sequence", GIVES_INT},
    {"Gemm", 7, "broadcast", GIVES_INT},
    {"Dropout", 12, "ratio", GIVES_FLOAT},             /* those have no training mode */
    {"Cast", EVERY_OPSET, "round_mode", GIVES_STRING}, /* it applies only to FLOAT8E8M0 */
    {"CastLike", EVERY_OPSET, "round_mode", GIVES_STRING},
};

static const Value *rank_of(Draft *draft, const Value *value) {
    return HELPER(draft, "Shape", HELPER(draft, "Shape", value));
}

/* Gives the second input the trailing axes that line its first up with `axis` of the other. */
static void align_at(Draft *draft, int64_t axis) {
    const Value *second = draft->inputs[1];
    if (!second)
        return;
    int64_t ones[SHAPE_MAX_RANK];
    for (int i = 0; i < SHAPE_MAX_RANK; i++)
        ones[i] = 1;
    const Value *all =
        scope_constant(draft->scope, NULL, DTYPE_INT64, &SHAPE(SHAPE_MAX_RANK), ones);
    const Value *end = rank_of(draft, draft->inputs[0]);
    const Value *start = emit_integer(draft, axis);
    if (axis < 0)
        start = HELPER(draft, "Add", start, end);
    start = HELPER(draft, "Add", start, rank_of(draft, second));
    const Value *added = HELPER(draft, "Slice", all, start, end);
    const Value *sizes = HELPER_WITH(draft, "Concat", INPUTS(HELPER(draft, "Shape", second), added),
                                     SET_INT("axis", 0));
    draft->inputs[1] =
        HELPER_WITH(draft, "Reshape", INPUTS(second, sizes), SET_INT("allowzero", 1));
}

static void broadcast_from_axis(Draft *draft) {
    Argument broadcast = nodes_take(draft, "broadcast", GIVES_INT);
    Argument axis = nodes_take(draft, "axis", GIVES_INT);
    if (broadcast.integer && axis.name)
        align_at(draft, axis.integer);
    emit_draft(draft);
}

static void slope_by_channel(Draft *draft) {
    align_at(draft, 1);
    emit_draft(draft);
}

/* It ran over every axis from `axis` on. When that is the last, the reshapes change nothing. */
static void softmax_flattened(Draft *draft) {
    Argument given = nodes_take(draft, "axis", GIVES_INT);
    int64_t axis = given.name ? given.integer : 1;
    if (axis == -1) {
        emit_draft(draft);
        return;
    }
    const Value *x = draft->inputs[0];
    const Value *kept = HELPER_WITH(draft, "Shape", INPUTS(x), SET_INT("end", axis));
    const Value *joined =
        HELPER(draft, "ReduceProd", HELPER_WITH(draft, "Shape", INPUTS(x), SET_INT("start", axis)));
    const Value *sizes = HELPER_WITH(draft, "Concat", INPUTS(kept, joined), SET_INT("axis", 0));
    draft->inputs[0] = HELPER_WITH(draft, "Reshape", INPUTS(x, sizes), SET_INT("allowzero", 1));
    emit_draft(draft);
    draft->results[0] =
        HELPER_WITH(draft, "Reshape", INPUTS(draft->results[0], HELPER(draft, "Shape", x)),
                    SET_INT("allowzero", 1));
}

/* Its outputs told the mode. With `spatial` 0 the statistics have more axes, which the op refuses.
 */
static void batch_norm_by_outputs(Draft *draft) {
    Argument spatial = nodes_take(draft, "spatial", GIVES_INT);
    bool training = false;
    for (int i = 1; i < draft->output_count; i++)
        training |= *draft->names[i] != '\0';
    if (training && (draft->output_count > 3 || (spatial.name && !spatial.integer))) {
        reader_lacks(draft->scope->reader, "BatchNormalization in training before opset 14");
        return;
    }
    set_default(draft, (Argument){"training_mode", GIVES_INT, training});
    emit_draft(draft);
}

/* Its scale and bias had one number for each group. */
static void group_norm_by_group(Draft *draft) {
    const Argument *groups = nodes_argument(draft, "num_groups");
    const Value *channels = HELPER_WITH(draft, "Shape", INPUTS(draft->inputs[0]),
                                        SET_INT("start", 1), SET_INT("end", 2));
    const Value *count = emit_integer(draft, groups ? max_i64(groups->integer, 1) : 1);
    const Value *sizes = HELPER_WITH(
        draft, "Concat", INPUTS(count, HELPER(draft, "Div", channels, count)), SET_INT("axis", 0));
    for (int i = 1; i < draft->input_count; i++) {
        if (!draft->inputs[i])
            continue;
        const Value *column = HELPER(draft, "Unsqueeze", draft->inputs[i], emit_integer(draft, 1));
        draft->inputs[i] =
            HELPER(draft, "Reshape", HELPER(draft, "Expand", column, sizes), channels);
    }
    emit_draft(draft);
}

static void resize_by(Draft *draft, const Value *scales, const char *rounding) {
    draft->op = "Resize";
    draft->inputs[1] = NULL;
    set_input(draft, 2, scales);
    nodes_take(draft, "nearest_mode", GIVES_STRING);
    set_default(draft, string_argument("nearest_mode", rounding));
    set_default(draft, string_argument("coordinate_transformation_mode", "asymmetric"));
    emit_draft(draft);
}

static void upsample(Draft *draft) {
    Argument height = nodes_take(draft, "height_scale", GIVES_FLOAT);
    Argument width = nodes_take(draft, "width_scale", GIVES_FLOAT);
    float scales[] = {1, 1, (float)height.real, (float)width.real};
    if (height.name && width.name)
        draft->inputs[1] = scope_constant(draft->scope, NULL, DTYPE_FP32, &SHAPE(4), scales);
    rename_mode(draft, "bilinear", "linear");
    resize_by(draft, draft->inputs[1], "floor");
}

static bool may_shrink(const Value *scales) {
    if (scales->kind != VALUE_CONSTANT || scales->dtype != DTYPE_FP32)
        return true;
    for (int64_t i = 0; i < shape_count(&scales->shape); i++)
        if (dtype_load(DTYPE_FP32, scales->constant, i) < 1)
            return true;
    return false;
}

/* The nearest neighbour was rounded up on axes that shrink, and down on those that grow. */
static void resize_asymmetric(Draft *draft) {
    const Value *scales = draft->inputs[1];
    if (scales && !says(draft, "mode", "linear") && may_shrink(scales)) {
        const Value *one = scope_constant(draft->scope, NULL, DTYPE_FP32, &(Shape){0}, &(float){1});
        resize_by(draft, HELPER(draft, "Min", scales, one), "ceil");
        draft->inputs[0] = draft->results[0];
        scales = HELPER(draft, "Max", scales, one);
    }
    resize_by(draft, scales, "floor");
}

static void scatter_elements(Draft *draft) {
    draft->op = "ScatterElements";
    emit_draft(draft);
}

static void split_evenly(Draft *draft) {
    if (!draft->inputs[1])
        set_default(draft, (Argument){"num_outputs", GIVES_INT, draft->output_count});
    emit_draft(draft);
}

static void mask_like_data(Draft *draft) {
    emit_draft(draft);
    if (draft->output_count > 1 && *draft->names[1])
        draft->results[1] = HELPER(draft, "CastLike", draft->results[1], draft->inputs[0]);
}

static void grid_sample_modes(Draft *draft) {
    rename_mode(draft, "bilinear", "linear");
    rename_mode(draft, "bicubic", "cubic");
    emit_draft(draft);
}

static void top_k_by_attribute(Draft *draft) {
    Argument k = nodes_take(draft, "k", GIVES_INT);
    if (k.name)
        set_input(draft, 1, emit_integer(draft, k.integer));
    emit_draft(draft);
}

static void scan_with_batch_axis(Draft *draft) {
    reader_lacks(draft->scope->reader, "Scan of opset 8");
}

/* Changes of meaning. The first that applies emits the node. */
static const struct {
    const char *op;
    int before;
    void (*emit)(Draft *draft);
} rewrites[] = {
    {"Add", 7, broadcast_from_axis},
    {"And", 7, broadcast_from_axis},
    {"Div", 7, broadcast_from_axis},
    {"Equal", 7, broadcast_from_axis},
    {"Greater", 7, broadcast_from_axis},
    {"Less", 7, broadcast_from_axis},
    {"Mul", 7, broadcast_from_axis},
    {"Or", 7, broadcast_from_axis},
    {"Pow", 7, broadcast_from_axis},
    {"Sub", 7, broadcast_from_axis},
    {"Xor", 7, broadcast_from_axis},
    {"BatchNormalization", 14, batch_norm_by_outputs},
    {"Dropout", 10, mask_like_data},
    {"GridSample", 20, grid_sample_modes},
    {"GroupNormalization", 21, group_norm_by_group},
    {"Hardmax", 13, softmax_flattened},
    {"LogSoftmax", 13, softmax_flattened},
    {"Softmax", 13, softmax_flattened},
    {"PRelu", 7, slope_by_channel},
    {"Resize", 11, resize_asymmetric},
    {"Scan", 9, scan_with_batch_axis},
    {"Scatter", EVERY_OPSET, scatter_elements},
    {"Split", 18, split_evenly},
    {"TopK", 10, top_k_by_attribute},
    {"Upsample", EVERY_OPSET, upsample},
};

/* Defaults that changed. */
static const struct {
    const char *op;
    int before;
    Argument argument;
} defaults[] = {
    {"Concat", 4, {"axis", GIVES_INT, 1}},
    {"DFT", 20, {"axis", GIVES_INT, 1}},
    {"RoiAlign",
     16,
     {"coordinate_transformation_mode", GIVES_STRING,
      .string = {"output_half_pixel", sizeof "output_half_pixel" - 1}}},
    {"Selu", 6, {"alpha", GIVES_FLOAT, .real = 1.6732F}},
    {"Selu", 6, {"gamma", GIVES_FLOAT, .real = 1.0507F}},
};

const char *upgrades_new_name(const char *op) {
    if (strcmp(op, "Upsample") == 0)
        return "Resize";
    return strcmp(op, "Scatter") == 0 ? "ScatterElements" : op;
}

static bool applies(const Draft *draft, const char *op, int before) {
    return (before == EVERY_OPSET || draft->opset < before) && (!op || strcmp(op, draft->op) == 0);
}

void upgrades_emit(Draft *draft) {
    for (int i = 0; i < COUNT_OF(dropped); i++)
        if (applies(draft, dropped[i].op, dropped[i].before))
            nodes_take(draft, dropped[i].attribute, dropped[i].type);
    for (int i = 0; i < COUNT_OF(defaults); i++)
        if (applies(draft, defaults[i].op, defaults[i].before))
            set_default(draft, defaults[i].argument);
    for (int i = 0; i < COUNT_OF(moves); i++)
        if (applies(draft, moves[i].op, moves[i].before))
            move_attribute(draft, &moves[i]);
    for (int i = 0; i < COUNT_OF(rewrites); i++) {
        if (!applies(draft, rewrites[i].op, rewrites[i].before))
            continue;
        if (!draft->inputs[0] && rewrites[i].emit != scan_with_batch_axis)
            READER_INVALID(draft->scope->reader, "its first input is required");
        else
            rewrites[i].emit(draft);
        return;
    }
    emit_draft(draft);
}
