/* Convolution and its gradients on the CPU as their definitions have them, summed in FP64. They
 * need no workspace, and are the reference for every other candidate. */
#include "kernels/ops/conv/conv.h"
#include "kernels/ops/precision.h"
#include "kernels/ops/window/window.h"

static double load_operand(const Convolution *conv, const void *array, int64_t index) {
    double value = dtype_load(conv->dtype, array, index);
    return conv->tf32 ? precision_round_tf32((float)value) : value;
}

/* An element of the first input times one of the second. */
static double multiply(const Convolution *conv, const Launch *launch, int64_t first,
                       int64_t second) {
    return load_operand(conv, launch->inputs[0], first) *
           load_operand(conv, launch->inputs[1], second);
}

static double sum_for_y(const Convolution *conv, const Launch *launch, int64_t image,
                        int64_t filter, int64_t position) {
    int64_t first_channel = filter / conv->group_filters * conv->group_channels;
    double sum = 0;
    WindowWalk walk = window_walk(&conv->window, position);
    for (; !walk.done && conv->group_channels > 0; window_step(&walk)) {
        int64_t input = window_walk_input(&walk), tap = window_walk_tap(&walk);
        for (int64_t c = 0; c < conv->group_channels; c++)
            sum += multiply(conv, launch, layout_at(&conv->x, image, first_channel + c, input),
                            layout_at(&conv->w, filter, c, tap));
    }
    return sum;
}

static double sum_for_x(const Convolution *conv, const Launch *launch, int64_t image,
                        int64_t channel, int64_t position) {
    int64_t first = channel / conv->group_channels * conv->group_filters;
    double sum = 0;
    for (int64_t tap = 0; tap < window_taps(&conv->window); tap++) {
        int64_t output = window_output_at(&conv->window, position, tap);
        for (int64_t f = first; output >= 0 && f < first + conv->group_filters; f++)
            sum += multiply(conv, launch, layout_at(&conv->y, image, f, output),
                            layout_at(&conv->w, f, channel % conv->group_channels, tap));
    }
    return sum;
}

static double sum_for_w(const Convolution *conv, const Launch *launch, int64_t filter,
                        int64_t channel, int64_t tap) {
    const Window *window = &conv->window;
    channel += filter / conv->group_filters * conv->group_channels;
    double sum = 0;
    for (int64_t output = 0; output < window_outputs(window); output++) {
        int64_t input = window_input_at(window, output, tap);
        for (int64_t image = 0; input >= 0 && image < window->batch; image++)
            sum += multiply(conv, launch, layout_at(&conv->y, image, filter, output),
                            layout_at(&conv->x, image, channel, input));
    }
    return sum;
}

typedef double (*Sum)(const Convolution *conv, const Launch *launch, int64_t item, int64_t channel,
                      int64_t position);

static Status launch_direct(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    static const Sum sums[] = {[CONV_FORWARD] = sum_for_y,
                               [CONV_BACKWARD_DATA] = sum_for_x,
                               [CONV_BACKWARD_FILTER] = sum_for_w};
    const Convolution *conv = kernel->state;
    const Shape *shape = &kernel->node->outputs[0]->shape;
    bool last = conv->window.channels_last;
    int64_t count = shape_count(shape), channels = shape->dims[last ? shape->rank - 1 : 1];
    int64_t positions = count / shape->dims[0] / channels;
    Layout layout = layout_of(last, channels, positions);
    for (int64_t i = 0; i < count; i++) {
        double sum =
            sums[conv->direction](conv, launch, i / layout.item, i / layout.channel % channels,
                                  i / layout.position % positions);
        dtype_store(conv->output_dtype, launch->outputs[0], i,
                    epilogue_finish(&conv->epilogue, launch, i, sum));
    }
    return STATUS_OK;
}

#define DIRECT_CANDIDATE(name)                   \
    static const Candidate name##_direct_cpu = { \
        .op = &name##_op,                        \
        .device = DEVICE_CPU,                    \
        .algorithm = "direct",                   \
        .provider = "tensorpost",                \
        .last_resort = true,                     \
        .prepare = conv_prepare,                 \
        .launch = launch_direct,                 \
    };                                           \
    CANDIDATE_REGISTER(name##_direct_cpu)

DIRECT_CANDIDATE(convolve);
DIRECT_CANDIDATE(convolve_data);
DIRECT_CANDIDATE(convolve_filter);
