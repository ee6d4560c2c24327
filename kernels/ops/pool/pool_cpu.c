/* The pools on the CPU, one output at a time. */
#include <math.h>
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/ops/pool/pool.h"
#include "kernels/ops/window/window.h"

/* One channel of one image. */
typedef struct Plane {
    DType dtype;
    const void *data;
    int64_t first, stride;
} Plane;

static double plane_load(const Plane *plane, int64_t position) {
    int64_t index = plane->first + position * plane->stride;
    if (plane->dtype == DTYPE_FP32)
        return ((const float *)plane->data)[index];
    return dtype_load(plane->dtype, plane->data, index);
}

/* Finds the first of the largest values, or the first NaN. */
static double find_max(const Plane *plane, WindowWalk walk, int64_t *position) {
    double best = -INFINITY;
    *position = -1;
    for (; !walk.done && !isnan(best); window_step(&walk)) {
        int64_t input = window_walk_input(&walk);
        double value = plane_load(plane, input);
        if (*position < 0 || !(value <= best)) {
            best = value;
            *position = input;
        }
    }
    return best;
}

static WindowWalk walk_of(const Pooling *pooling, int64_t output) {
    if (!pooling->adaptive)
        return window_walk(&pooling->window, output);
    WindowWalk walk = {&pooling->window};
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        const WindowAxis *axis = &pooling->window.axes[i];
        int64_t place = output % axis->output;
        int64_t first = place * axis->input / axis->output;
        int64_t count = divide_up((place + 1) * axis->input, axis->output) - first;
        walk.spans[i] = (WindowSpan){count, 0, first, count};
        output /= axis->output;
    }
    return walk;
}

static double divisor_of(const Pooling *pooling, const WindowWalk *walk) {
    bool count_padding = pooling->kind == POOL_AVERAGE_PADDED;
    double count = 1;
    for (int i = 0; i < WINDOW_AXES; i++)
        count *= (double)(count_padding ? walk->spans[i].padded : walk->spans[i].count);
    return count;
}

static double find_average(const Plane *plane, WindowWalk walk, double count) {
    double sum = 0;
    for (; !walk.done; window_step(&walk))
        sum += plane_load(plane, window_walk_input(&walk));
    return count == 0 ? 0 : sum / count;
}

static int64_t index_of(const Pooling *pooling, const Plane *plane, int64_t position) {
    if (position < 0)
        return -1;
    if (pooling->column_major) {
        int64_t rest = position;
        position = 0;
        for (int i = WINDOW_AXES - 1; i >= 0; i--) {
            int64_t size = pooling->window.axes[i].input;
            position = position * size + rest % size;
            rest /= size;
        }
    }
    return plane->first + position * plane->stride;
}

static Status launch_pool(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    const Pooling *pooling = kernel->state;
    const Window *window = &pooling->window;
    int64_t *indices = pool_indices(kernel, launch);
    int64_t positions = window_outputs(window);
    int64_t output = 0;
    for (int64_t pixel = 0; pixel < window->batch * positions; pixel++) {
        WindowWalk walk = walk_of(pooling, pixel % positions);
        int64_t image = pixel / positions * window_inputs(window) * window->channels;
        for (int64_t channel = 0; channel < window->channels; channel++, output++) {
            Plane plane = {pooling->dtype, launch->inputs[0], image + channel, window->channels};
            int64_t position = -1;
            double value = pooling->kind == POOL_MAX
                               ? find_max(&plane, walk, &position)
                               : find_average(&plane, walk, divisor_of(pooling, &walk));
            if (launch->outputs[0] != NULL)
                dtype_store(pooling->dtype, launch->outputs[0], output, value);
            if (indices != NULL)
                indices[output] = index_of(pooling, &plane, position);
        }
    }
    return STATUS_OK;
}

/* The workspace holds the sums of one plane of dX. */
static Status prepare_backward(const Problem *problem, Kernel *kernel, Error *error) {
    TRY(pool_prepare(problem, kernel, error));
    const Pooling *pooling = kernel->state;
    kernel->workspace_bytes = (size_t)window_inputs(&pooling->window) * sizeof(double);
    return STATUS_OK;
}

static void scatter_plane(const Pooling *pooling, const Launch *launch, int64_t image,
                          int64_t channel, double *sums) {
    const Window *window = &pooling->window;
    const int64_t *indices = launch->inputs[1];
    for (int64_t position = 0; position < window_outputs(window); position++) {
        int64_t output = (image * window_outputs(window) + position) * window->channels + channel;
        double dy = dtype_load(pooling->dtype, launch->inputs[0], output);
        if (pooling->kind == POOL_MAX) {
            if (indices[output] >= 0)
                sums[indices[output] / window->channels % window_inputs(window)] += dy;
            continue;
        }
        WindowWalk walk = walk_of(pooling, position);
        for (double count = divisor_of(pooling, &walk); !walk.done; window_step(&walk))
            sums[window_walk_input(&walk)] += dy / count;
    }
}

static Status launch_backward(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    const Pooling *pooling = kernel->state;
    int64_t channels = pooling->window.channels;
    int64_t positions = window_inputs(&pooling->window);
    double *sums = launch->workspace;
    for (int64_t image = 0; image < pooling->window.batch; image++) {
        for (int64_t channel = 0; channel < channels; channel++) {
            memset(sums, 0, kernel->workspace_bytes);
            scatter_plane(pooling, launch, image, channel, sums);
            for (int64_t i = 0; i < positions; i++)
                dtype_store(pooling->dtype, launch->outputs[0],
                            (image * positions + i) * channels + channel, sums[i]);
        }
    }
    return STATUS_OK;
}

POOL_CANDIDATE(max_pool_cpu, max_pool_op, DEVICE_CPU, pool_prepare, launch_pool);
POOL_CANDIDATE(average_pool_cpu, average_pool_op, DEVICE_CPU, pool_prepare, launch_pool);
POOL_CANDIDATE(adaptive_max_pool_cpu, adaptive_max_pool_op, DEVICE_CPU, pool_prepare, launch_pool);
POOL_CANDIDATE(adaptive_average_pool_cpu, adaptive_average_pool_op, DEVICE_CPU, pool_prepare,
               launch_pool);
POOL_CANDIDATE(pool_backward_cpu, pool_backward_op, DEVICE_CPU, prepare_backward, launch_backward);
