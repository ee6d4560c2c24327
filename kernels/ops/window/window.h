/* Reading a Window from a node's attributes, and walking it on the host. */
#pragma once

#include "kernels/core/graph.h"
#include "kernels/ops/window/geometry.h"

/* The attributes of every op with a window, but `kernel_shape` and `strides`, whose terms vary. */
// clang-format off
#define WINDOW_ATTRIBUTES                                               \
    {"auto_pad", .kind = ATTRIBUTE_CHOICE,                              \
     .choices = CHOICES("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID")}, \
    {"dilations", "dilation", ATTRIBUTE_INTS},                          \
    {"pads", "padding", ATTRIBUTE_INTS},                                \
    {"channels_last", .kind = ATTRIBUTE_FLAG}
// clang-format on

#define POOL_ATTRIBUTES                                                                         \
    {"kernel_shape", "kernel_size", ATTRIBUTE_INTS, .required = true},                          \
        {"strides", "stride", ATTRIBUTE_INTS,                                                   \
         .warning = "strides was left out, so it is 1 as in ONNX; PyTorch's default stride is " \
                    "the kernel size"},                                                         \
        {"ceil_mode", .kind = ATTRIBUTE_FLAG}, WINDOW_ATTRIBUTES

/* Checks the rank of the node's first input, which the other functions take for granted. */
Status window_check_rank(const Node *node, Error *error);

/* The window over the node's first input. `kernel` has a size for each spatial axis, which
 * `kernel_shape` must then agree with; NULL takes the sizes from that attribute. */
Status window_read(const Node *node, const int64_t *kernel, bool ceil_mode, Window *window,
                   Error *error);

/* For a transposed convolution, which also has `output_padding` and `output_shape`: the window
 * whose outputs are the positions of the node's first input. Its `pad_end` may be negative. */
Status window_read_transposed(const Node *node, const int64_t *kernel, Window *window,
                              Error *error);

/* A window whose axes all have size 1, for the caller to fill in. */
Window window_of_ones(int rank, bool channels_last, int64_t batch, int64_t channels);

/* The shape of a result with this many channels. */
Status window_output_shape(const Window *window, int64_t channels, Shape *shape, Error *error);

/* The taps of one window, along one axis, that fall on the input. */
typedef struct WindowSpan {
    int64_t count;
    int64_t tap;    /* the first of them, in the kernel */
    int64_t input;  /* where that one falls */
    int64_t padded; /* how many fall on the input or its padding */
} WindowSpan;

/* A walk over the taps of one window that fall on the input, in row-major order. It never visits
 * padding, so its time is bounded by the input, however large the kernel:
 *
 *     for (WindowWalk walk = window_walk(window, position); !walk.done; window_step(&walk))
 */
typedef struct WindowWalk {
    const Window *window;
    WindowSpan spans[WINDOW_AXES];
    int64_t steps[WINDOW_AXES];
    bool done;
} WindowWalk;

/* `output` is a position below window_outputs. */
WindowWalk window_walk(const Window *window, int64_t output);

static inline void window_step(WindowWalk *walk) {
    for (int axis = WINDOW_AXES - 1; axis >= 0; axis--) {
        if (++walk->steps[axis] < walk->spans[axis].count)
            return;
        walk->steps[axis] = 0;
    }
    walk->done = true;
}

/* The current tap's position in the input. */
static inline int64_t window_walk_input(const WindowWalk *walk) {
    int64_t position = 0;
    for (int i = 0; i < WINDOW_AXES; i++) {
        const WindowAxis *axis = &walk->window->axes[i];
        position = position * axis->input + walk->spans[i].input + walk->steps[i] * axis->dilation;
    }
    return position;
}

/* Its position in the kernel. */
static inline int64_t window_walk_tap(const WindowWalk *walk) {
    int64_t tap = 0;
    for (int i = 0; i < WINDOW_AXES; i++)
        tap = tap * walk->window->axes[i].kernel + walk->spans[i].tap + walk->steps[i];
    return tap;
}
