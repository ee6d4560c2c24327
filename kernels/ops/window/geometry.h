/* Where a sliding window lies on its input, for convolutions and pools. Plain data and arithmetic,
 * which CUDA C++ also includes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { WINDOW_AXES = 3 };

typedef struct WindowAxis {
    int64_t input, output;
    int64_t kernel, stride, dilation;
    int64_t pad_begin, pad_end;
} WindowAxis;

/* The `rank` real axes are the last ones. Those before them have size 1, so that every loop can be
 * written once, for three. */
typedef struct Window {
    int rank;
    bool channels_last;
    int64_t batch, channels;
    WindowAxis axes[WINDOW_AXES];
} Window;

/* How many positions one channel of one image has. */
static inline int64_t window_inputs(const Window *window) {
    return window->axes[0].input * window->axes[1].input * window->axes[2].input;
}

static inline int64_t window_outputs(const Window *window) {
    return window->axes[0].output * window->axes[1].output * window->axes[2].output;
}

/* Only for a kernel that is a tensor's shape: a pool's can overflow. */
static inline int64_t window_taps(const Window *window) {
    return window->axes[0].kernel * window->axes[1].kernel * window->axes[2].kernel;
}

/* Strides, in elements, of a tensor that is [items, channels, positions], or has channels last. */
typedef struct Layout {
    int64_t item, channel, position;
} Layout;

static inline Layout layout_of(bool channels_last, int64_t channels, int64_t positions) {
    Layout layout = {channels * positions, channels_last ? 1 : positions,
                     channels_last ? channels : 1};
    return layout;
}
