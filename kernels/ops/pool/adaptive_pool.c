/* AdaptiveAveragePool and AdaptiveMaxPool, whose windows follow from the output's size. Where those
 * are all alike, the op becomes a global or a plain pool. */
#include "kernels/core/batching.h"
#include "kernels/ops/pool/pool.h"
#include "kernels/ops/window/window.h"

Status adaptive_pool_window(const Node *node, Window *window, Error *error) {
    TRY(window_check_rank(node, error));
    const Shape *x = &node->inputs[0]->shape;
    const Attribute *sizes = node_attribute(node, "output_shape");
    int rank = x->rank - 2;
    if (sizes->count != 1 && sizes->count != rank)
        return INVALID(error, "attributes.output_shape",
                       "output_shape has %d numbers, but X %s has %d spatial axes; give one number "
                       "for each, or one for all",
                       sizes->count, shape_text(x).text, rank);

    bool last = node_int(node, "channels_last");
    *window = window_of_ones(rank, last, x->dims[0], x->dims[last ? rank + 1 : 1]);
    for (int i = 0; i < rank; i++) {
        WindowAxis *axis = &window->axes[WINDOW_AXES - rank + i];
        axis->input = x->dims[(last ? 1 : 2) + i];
        axis->output = sizes->integers[sizes->count == 1 ? 0 : i];
        if (axis->input == 0 || axis->input > INT32_MAX)
            return INVALID(error, "inputs.X",
                           "X has shape %s, but each spatial size must be from 1 to %d",
                           shape_text(x).text, INT32_MAX);
        if (axis->output < 0 || axis->output > INT32_MAX)
            return INVALID(error, "attributes.output_shape",
                           "output_shape holds %lld, but each size must be from 0 to %d",
                           (long long)axis->output, INT32_MAX);
    }
    return STATUS_OK;
}

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    Window window;
    TRY(adaptive_pool_window(node, &window, error));
    for (int i = 0; i < node->output_count; i++)
        if (window_output_shape(&window, window.channels, &outputs[i].shape, error) != STATUS_OK)
            return INVALID(error, "attributes.output_shape",
                           "the output would have over %lld elements; make output_shape smaller",
                           (long long)SHAPE_MAX_ELEMENTS);
    return STATUS_OK;
}

static bool expand(Builder *builder, const Node *node, const Value **results) {
    Window window;
    Error unused; /* `infer` has accepted it */
    if (adaptive_pool_window(node, &window, &unused) != STATUS_OK)
        return false;
    int64_t kernel[WINDOW_AXES];
    for (int i = 0; i < window.rank; i++) {
        const WindowAxis *axis = &window.axes[WINDOW_AXES - window.rank + i];
        if (axis->output == 0 || axis->input % axis->output != 0)
            return false;
        kernel[i] = axis->input / axis->output;
    }
    bool is_max = pool_is_max(node);
    int count = is_max && node->outputs[1] ? 2 : 1;
    Inputs x = INPUTS(node->inputs[0]);
    Setting layout = SET_INT("channels_last", window.channels_last);
    if (count == 1 && window_outputs(&window) == 1)
        results[0] = BUILD_WITH(builder, is_max ? "GlobalMaxPool" : "GlobalAveragePool", x, layout);
    else
        build_many(builder, is_max ? "MaxPool" : "AveragePool", x,
                   SETTINGS(SET_INTS("kernel_shape", window.rank, kernel),
                            SET_INTS("strides", window.rank, kernel), layout),
                   count, results);
    return true;
}

#define ADAPTIVE_POOL                                                                           \
    .example = "{\"inputs\": {\"X\": [[[[1, 2, 3, 4, 5], [9, 8, 7, 6, 0]]]]}, "                 \
               "\"attributes\": {\"output_shape\": [1, 3]}}",                                   \
    .inputs = PORTS({"X", .types = TYPES_FLOAT, .group = 1}),                                   \
    .attributes = ATTRIBUTES({"output_shape", "output_size", ATTRIBUTE_INTS, .required = true}, \
                             {"channels_last", .kind = ATTRIBUTE_FLAG}),                        \
    .infer = infer, .expand = expand, .gradient = pool_gradient

const Op adaptive_average_pool_op = {
    .name = "AdaptiveAveragePool",
    .aliases = "adaptive_avg_pool adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d",
    .summary = "Means over 1 to 3 spatial axes, of windows chosen to give `output_shape`.",
    .outputs = PORTS({"Y", .types = TYPES_FLOAT, .group = 1}),
    .batch = batch_rows,
    ADAPTIVE_POOL,
};
OP_REGISTER(adaptive_average_pool_op);

const Op adaptive_max_pool_op = {
    .name = "AdaptiveMaxPool",
    .aliases = "adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d",
    .summary = "The largest values over 1 to 3 spatial axes, of windows chosen to give "
               "`output_shape`, and optionally their flat indices in X.",
    .outputs = PORTS({"Y", .types = TYPES_FLOAT, .group = 1},
                     {"Indices", .types = TYPE(INT64), .flags = PORT_OPTIONAL}),
    .batch = pool_batch_max,
    ADAPTIVE_POOL,
};
OP_REGISTER(adaptive_max_pool_op);
