/* Where a sliding window lies on its input, for convolutions and pools. Plain data and arithmetic,
 * which CUDA C++ also includes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifdef __CUDACC__
#define WINDOW_INLINE static inline __host__ __device__
#else
#define WINDOW_INLINE static inline
#endif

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
WINDOW_INLINE int64_t window_inputs(const Window *window) {
    return window->axes[0].input * window->axes[1].input * window->axes[2].input;
}

WINDOW_INLINE int64_t window_outputs(const Window *window) {
    return window->axes[0].output * window->axes[1].output * window->axes[2].output;
}

/* Only for a kernel that is a tensor's shape: a pool's can overflow. */
WINDOW_INLINE int64_t window_taps(const Window *window) {
    return window->axes[0].kernel * window->axes[1].kernel * window->axes[2].kernel;
}

/* From a window's first tap to its last. */
WINDOW_INLINE int64_t window_extent(const WindowAxis *axis) {
    return (axis->kernel - 1) * axis->dilation + 1;
}

/* The position of the input under a tap of the window at `output`; -1 for padding. */
WINDOW_INLINE int64_t window_input_at(const Window *window, int64_t output, int64_t tap) {
    int64_t position = 0, span = 1;
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        const WindowAxis *axis = &window->axes[i];
        int64_t at = output % axis->output * axis->stride + tap % axis->kernel * axis->dilation -
                     axis->pad_begin;
        if (at < 0 || at >= axis->input)
            return -1;
        position += at * span;
        span *= axis->input;
        output /= axis->output;
        tap /= axis->kernel;
    }
    return position;
}

/* The position of the window that has this tap on `input`; -1 when none has. */
WINDOW_INLINE int64_t window_output_at(const Window *window, int64_t input, int64_t tap) {
    int64_t position = 0, span = 1;
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        const WindowAxis *axis = &window->axes[i];
        int64_t start = input % axis->input + axis->pad_begin - tap % axis->kernel * axis->dilation;
        if (start < 0 || start % axis->stride != 0 || start / axis->stride >= axis->output)
            return -1;
        position += start / axis->stride * span;
        span *= axis->output;
        input /= axis->input;
        tap /= axis->kernel;
    }
    return position;
}

/* Strides, in elements, of a tensor that is [items, channels, positions], or has channels last. */
typedef struct Layout {
    int64_t item, channel, position;
} Layout;

WINDOW_INLINE Layout layout_of(bool channels_last, int64_t channels, int64_t positions) {
    Layout layout = {channels * positions, channels_last ? 1 : positions,
                     channels_last ? channels : 1};
    return layout;
}

WINDOW_INLINE int64_t layout_at(const Layout *layout, int64_t item, int64_t channel,
                                int64_t position) {
    return item * layout->item + channel * layout->channel + position * layout->position;
}
