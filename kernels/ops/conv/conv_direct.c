/* Convolution on the CPU as its definition has it, summed in FP64. It needs no workspace, and is
 * the reference for every other candidate. */
#include "kernels/ops/conv/conv.h"
#include "kernels/ops/precision.h"
#include "kernels/ops/window/window.h"

static double load_operand(const Convolution *conv, const void *array, int64_t index) {
    double value = dtype_load(conv->dtype, array, index);
    return conv->tf32 ? precision_round_tf32((float)value) : value;
}

static double sum_window(const Convolution *conv, const Launch *launch, int64_t image,
                         int64_t filter, WindowWalk walk) {
    int64_t first_channel = filter / conv->group_filters * conv->group_channels;
    double sum = 0;
    for (; !walk.done && conv->group_channels > 0; window_step(&walk)) {
        int64_t x = image * conv->x.item + window_walk_input(&walk) * conv->x.position;
        int64_t w = filter * conv->w.item + window_walk_tap(&walk) * conv->w.position;
        for (int64_t c = 0; c < conv->group_channels; c++)
            sum +=
                load_operand(conv, launch->inputs[0], x + (first_channel + c) * conv->x.channel) *
                load_operand(conv, launch->inputs[1], w + c * conv->w.channel);
    }
    return sum;
}

static Status launch_direct(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    const Convolution *conv = kernel->state;
    for (int64_t image = 0; image < conv->window.batch; image++) {
        for (int64_t position = 0; position < window_outputs(&conv->window); position++) {
            WindowWalk walk = window_walk(&conv->window, position);
            int64_t y = image * conv->y.item + position * conv->y.position;
            for (int64_t filter = 0; filter < conv->filters; filter++)
                dtype_store(conv->output_dtype, launch->outputs[0], y + filter * conv->y.channel,
                            sum_window(conv, launch, image, filter, walk));
        }
    }
    return STATUS_OK;
}

static const Candidate conv_direct_cpu = {
    .op = &convolve_op,
    .device = DEVICE_CPU,
    .algorithm = "direct",
    .provider = "tensorpost",
    .prepare = conv_prepare,
    .launch = launch_direct,
};
CANDIDATE_REGISTER(conv_direct_cpu);
