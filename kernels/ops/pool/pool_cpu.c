/* MaxPool and AveragePool on the CPU, one output at a time. */
#include <math.h>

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

static double find_average(const Plane *plane, WindowWalk walk, bool count_padding) {
    double count = 1;
    for (int i = 0; i < WINDOW_AXES; i++)
        count *= (double)(count_padding ? walk.spans[i].padded : walk.spans[i].count);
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
        WindowWalk walk = window_walk(window, pixel % positions);
        int64_t image = pixel / positions * window_inputs(window) * window->channels;
        for (int64_t channel = 0; channel < window->channels; channel++, output++) {
            Plane plane = {pooling->dtype, launch->inputs[0], image + channel, window->channels};
            int64_t position = -1;
            double value = pooling->kind == POOL_MAX
                               ? find_max(&plane, walk, &position)
                               : find_average(&plane, walk, pooling->kind == POOL_AVERAGE_PADDED);
            if (launch->outputs[0] != NULL)
                dtype_store(pooling->dtype, launch->outputs[0], output, value);
            if (indices != NULL)
                indices[output] = index_of(pooling, &plane, position);
        }
    }
    return STATUS_OK;
}

static const Candidate max_pool_cpu = {
    .op = &max_pool_op,
    .device = DEVICE_CPU,
    .algorithm = "direct",
    .provider = "tensorpost",
    .prepare = pool_prepare,
    .launch = launch_pool,
};
CANDIDATE_REGISTER(max_pool_cpu);

static const Candidate average_pool_cpu = {
    .op = &average_pool_op,
    .device = DEVICE_CPU,
    .algorithm = "direct",
    .provider = "tensorpost",
    .prepare = pool_prepare,
    .launch = launch_pool,
};
CANDIDATE_REGISTER(average_pool_cpu);
