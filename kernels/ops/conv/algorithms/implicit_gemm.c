/* Convolution on the CPU as one matrix product for each tap, with no matrix of windows. With
 * channels last, the inputs that a tap meets along a row of outputs are already a matrix, whose
 * rows lie a stride apart. Rows of X and a group's filters are put in that order for BLAS. */
#include <string.h>

#include "kernels/cpu/blas.h"
#include "kernels/ops/conv/algorithms/chunks.h"
#include "kernels/ops/precision.h"
#include "kernels/ops/window/window.h"

enum { LAST_AXIS = WINDOW_AXES - 1 };

typedef struct ImplicitPlan {
    Convolution conv;
    BlasGemm product; /* of one tap, for `m` outputs: a whole chunk */
    int64_t size;     /* of an element that BLAS takes */
    size_t filters_at, inputs_at, sums_at;
} ImplicitPlan;

/* Some outputs along one row of an image, for one group. */
typedef struct Run {
    int64_t image, group, row, first, count;
} Run;

/* How many inputs along a row `count` outputs can meet. */
static int64_t inputs_under(const WindowAxis *axis, int64_t count) {
    return min_i64(axis->input, (count - 1) * axis->stride + window_extent(axis));
}

static int64_t size_chunk(const Problem *problem, const ImplicitPlan *plan) {
    const Convolution *conv = &plan->conv;
    const WindowAxis *axis = &conv->window.axes[LAST_AXIS];
    size_t limit = problem->options->workspace_limit;
    size_t fixed = (size_t)(conv->group_filters * conv->w.item * plan->size) + 3 * CHUNKS_ALIGNMENT;
    int64_t room =
        (int64_t)min_size(limit - min_size(fixed, limit), CHUNKS_BUDGET_CPU) / plan->size;
    int64_t count = axis->output;
    while (count > 1 &&
           inputs_under(axis, count) * conv->group_channels + count * conv->group_filters > room)
        count = divide_up(count, 2);
    return count;
}

static Status prepare_implicit(const Problem *problem, Kernel *kernel, Error *error) {
    ImplicitPlan plan = {0};
    const Convolution *conv = &plan.conv;
    TRY(chunks_describe(problem, kernel, &plan.conv, error));
    const WindowAxis *axis = &conv->window.axes[LAST_AXIS];
    DType wide = dtype_widened(conv->dtype);
    plan.size = (int64_t)dtype_size(wide);
    plan.product = (BlasGemm){.dtype = wide,
                              .m = size_chunk(problem, &plan),
                              .n = conv->group_filters,
                              .k = conv->group_channels,
                              .transpose_b = true,
                              .lda = min_i64(axis->stride, axis->input) * conv->group_channels,
                              .ldb = conv->w.item,
                              .alpha = 1,
                              .beta = 1};
    const BlasGemm *product = &plan.product;
    TRY(blas_check(product, error));
    size_t size = (size_t)plan.size;
    plan.filters_at = chunks_reserve(kernel, size * product->n * conv->w.item);
    plan.inputs_at = chunks_reserve(kernel, size * inputs_under(axis, product->m) * product->k);
    plan.sums_at = chunks_reserve(kernel, size * product->m * product->n);
    return chunks_keep_plan(kernel, &plan, sizeof plan, error);
}

/* Copies a group's channels at `count` positions from `start` on, as [positions, channels]. */
static void stage(const ImplicitPlan *plan, void *target, const void *tensor, const Layout *layout,
                  int64_t start, int64_t count) {
    const Convolution *conv = &plan->conv;
    for (int64_t i = 0; i < count; i++) {
        for (int64_t c = 0; c < conv->group_channels; c++) {
            double value =
                dtype_load(conv->dtype, tensor, start + i * layout->position + c * layout->channel);
            dtype_store(plan->product.dtype, target, i * conv->group_channels + c,
                        conv->tf32 ? precision_round_tf32((float)value) : value);
        }
    }
}

/* Adds what one row of the kernel, from `first_tap` on, makes of the row of X at `first_input`. */
static void add_row(const ImplicitPlan *plan, const Launch *launch, const Run *run,
                    int64_t first_input, int64_t first_tap) {
    const Convolution *conv = &plan->conv;
    const WindowAxis *axis = &conv->window.axes[LAST_AXIS];
    char *workspace = launch->workspace;
    int64_t origin = run->first * axis->stride - axis->pad_begin;
    int64_t staged = min_i64(max_i64(origin, 0), axis->input);
    int64_t start = run->image * conv->x.item + (first_input + staged) * conv->x.position +
                    run->group * conv->group_channels * conv->x.channel;
    stage(plan, workspace + plan->inputs_at, launch->inputs[0], &conv->x, start,
          min_i64(inputs_under(axis, run->count), axis->input - staged));

    BlasGemm product = plan->product;
    for (int64_t tap = 0; tap < axis->kernel; tap++) {
        int64_t at = origin + tap * axis->dilation; /* under the run's first output */
        int64_t skipped = divide_up(max_i64(-at, 0), axis->stride);
        int64_t end = min_i64(run->count, divide_up(max_i64(axis->input - at, 0), axis->stride));
        product.m = end - skipped;
        if (product.m <= 0)
            continue;
        int64_t input = at + skipped * axis->stride - staged;
        blas_gemm(&product, workspace + plan->inputs_at + input * product.k * plan->size,
                  workspace + plan->filters_at + (first_tap + tap) * product.k * plan->size,
                  workspace + plan->sums_at + skipped * product.n * plan->size);
    }
}

static void convolve_run(const ImplicitPlan *plan, const Launch *launch, const Run *run) {
    const Convolution *conv = &plan->conv;
    const WindowAxis *axis = &conv->window.axes[LAST_AXIS];
    void *sums = (char *)launch->workspace + plan->sums_at;
    memset(sums, 0, run->count * conv->group_filters * plan->size);

    Window rows = conv->window; /* in which a whole row is one position */
    rows.axes[LAST_AXIS] = (WindowAxis){1, 1, 1, 1, 1, 0, 0};
    for (WindowWalk walk = window_walk(&rows, run->row); !walk.done && conv->x.item > 0;
         window_step(&walk))
        add_row(plan, launch, run, window_walk_input(&walk) * axis->input,
                window_walk_tap(&walk) * axis->kernel);

    int64_t start = run->image * conv->y.item + run->group * conv->group_filters * conv->y.channel +
                    (run->row * axis->output + run->first) * conv->y.position;
    for (int64_t i = 0; i < run->count; i++) {
        for (int64_t filter = 0; filter < conv->group_filters; filter++) {
            int64_t index = start + i * conv->y.position + filter * conv->y.channel;
            double sum = dtype_load(plan->product.dtype, sums, i * conv->group_filters + filter);
            dtype_store(conv->output_dtype, launch->outputs[0], index,
                        epilogue_finish(&conv->epilogue, launch, index, sum));
        }
    }
}

static void convolve_group(const ImplicitPlan *plan, const Launch *launch, int64_t group) {
    const Convolution *conv = &plan->conv;
    char *filters = (char *)launch->workspace + plan->filters_at;
    for (int64_t i = 0; i < conv->group_filters && conv->w.item > 0; i++)
        stage(plan, filters + i * conv->w.item * plan->size, launch->inputs[1], &conv->w,
              (group * conv->group_filters + i) * conv->w.item, window_taps(&conv->window));

    int64_t width = conv->window.axes[LAST_AXIS].output;
    int64_t rows = window_outputs(&conv->window) / width;
    for (int64_t row = 0; row < conv->window.batch * rows; row++) {
        for (int64_t first = 0; first < width; first += plan->product.m) {
            Run run = {row / rows, group, row % rows, first,
                       min_i64(plan->product.m, width - first)};
            convolve_run(plan, launch, &run);
        }
    }
}

static Status launch_implicit(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    const ImplicitPlan *plan = kernel->state;
    for (int64_t group = 0; group < plan->conv.groups; group++)
        convolve_group(plan, launch, group);
    return STATUS_OK;
}

static const Candidate conv_implicit_gemm_cpu = {
    .op = &convolve_op,
    .device = DEVICE_CPU,
    .algorithm = "implicit_gemm",
    .provider = "openblas",
    .preference = -1,
    .prepare = prepare_implicit,
    .launch = launch_implicit,
};
CANDIDATE_REGISTER(conv_implicit_gemm_cpu);
