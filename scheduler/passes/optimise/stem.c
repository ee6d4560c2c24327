/* A net's first convolution has a wide kernel, a stride of 2 and about 3 channels, which leave
 * tensor cores mostly idle. With each 2 x 2 block of pixels as one position of 16 channels, it has
 * half the kernel and a stride of 1, and cuDNN takes less than half the time. */
#include "kernels/core/util.h"
#include "kernels/ops/conv/conv_build.h"
#include "scheduler/passes/optimise/optimiser.h"

enum { SIDE = 2, CHANNELS = 4, LEAST_KERNEL = 5, MOST_KERNEL = 16 };

/* With fewer, rearranging the image costs what it saves. */
enum { LEAST_OUTPUT_POSITIONS = 1 << 16 };

static bool suits(const WindowAxis *axis) {
    return axis->stride == SIDE && axis->dilation == 1 && axis->kernel >= LEAST_KERNEL &&
           axis->kernel <= MOST_KERNEL && axis->pad_begin < axis->kernel;
}

static bool is_stem(const Node *node, Convolution *conv) {
    Error unused; /* `infer` has accepted the node */
    if (!match_op(node, "Conv") || dtype_size(node->outputs[0]->dtype) != 2 ||
        conv_read(node, conv, &unused) != STATUS_OK)
        return false;
    const Window *window = &conv->window;
    return conv->groups == 1 && conv->filters > 0 && window->channels <= CHANNELS &&
           shape_count(&node->inputs[0]->shape) > 0 && suits(&window->axes[1]) &&
           suits(&window->axes[2]) &&
           window->batch * window_outputs(window) >= LEAST_OUTPUT_POSITIONS;
}

/* Pads or cuts images or filters into [count, CHANNELS, blocks[0], SIDE, blocks[1], SIDE]. */
static const Value *build_blocks(Builder *builder, const Value *value, const int64_t before[2],
                                 const int64_t blocks[2]) {
    const int64_t *sizes = value->shape.dims;
    int64_t pads[8] = {0, 0, before[0], before[1], 0, CHANNELS - sizes[1]};
    for (int i = 0; i < 2; i++)
        pads[6 + i] = SIDE * blocks[i] - before[i] - sizes[2 + i];
    Shape shape = SHAPE(sizes[0], CHANNELS, blocks[0], SIDE, blocks[1], SIDE);
    return build_reshape(builder, BUILD(builder, "Pad", value, build_integers(builder, 8, pads)),
                         shape);
}

const Value *stem_build(Optimiser *optimiser, const Node *node) {
    Convolution conv;
    if (!is_stem(node, &conv))
        return NULL;
    int64_t before[2], taps[2], blocks[2], depth = (int64_t)CHANNELS * SIDE * SIDE;
    for (int i = 0; i < 2; i++) {
        const WindowAxis *axis = &conv.window.axes[1 + i];
        before[i] = axis->pad_begin;
        taps[i] = divide_up(axis->kernel, SIDE);
        blocks[i] = axis->output - 1 + taps[i];
    }
    Builder *builder = optimiser->builder;
    const Value *x = optimiser_value(optimiser, node->inputs[0]);
    x = build_blocks(builder, x, before, blocks);
    x = build_transpose(builder, x, (const int64_t[]){0, 2, 4, 1, 3, 5});
    x = build_reshape(builder, x, SHAPE(conv.window.batch, blocks[0], blocks[1], depth));

    const Value *w = optimiser_value(optimiser, node->inputs[1]);
    w = build_blocks(builder, w, (const int64_t[]){0, 0}, taps);
    w = build_transpose(builder, w, (const int64_t[]){0, 1, 3, 5, 2, 4});
    w = build_reshape(builder, w, SHAPE(conv.filters, depth, taps[0], taps[1]));
    const Value *bias = optimiser_value(optimiser, node->inputs[2]);
    return BUILD_WITH(builder, "Conv", INPUTS(x, w, bias), SET_INT("channels_last", 1));
}
