/* Planning and driving Winograd's algorithm and the FFT, on either back end. */
#include "kernels/ops/conv/algorithms/tiled.h"

#include <inttypes.h>
#include <string.h>

#include "kernels/ops/conv/algorithms/chunks.h"
#include "kernels/ops/precision.h"

#define MAX_POINTS ((int64_t)1 << TILED_MAX_BITS)
#define MAX_SMALLEST_CHUNK GIB

static Status check_strides(const Window *window, const char *algorithm, Error *error) {
    for (int i = 0; i < WINDOW_AXES; i++) {
        if (window->axes[i].stride != 1)
            return FAIL(error, STATUS_UNSUPPORTED, "%s needs strides of 1, not %" PRId64, algorithm,
                        window->axes[i].stride);
    }
    return STATUS_OK;
}

static Status size_winograd_tiles(Tiling *tiling, Error *error) {
    for (int i = 0; i < WINDOW_AXES; i++) {
        const WindowAxis *axis = &tiling->conv.window.axes[i];
        if (axis->kernel != 1 && (axis->kernel != 3 || axis->dilation != 1))
            return FAIL(error, STATUS_UNSUPPORTED,
                        "winograd needs kernel sizes of 3 or 1 with dilation 1, not %" PRId64
                        " with dilation %" PRId64,
                        axis->kernel, axis->dilation);
        tiling->axes[i].size = axis->kernel == 3 ? WINOGRAD_RADIX : 1;
    }
    if (window_taps(&tiling->conv.window) == 1)
        return FAIL(error, STATUS_UNSUPPORTED, "winograd needs a kernel size of 3 on some axis");
    return STATUS_OK;
}

/* At least half of a tile's points become outputs, unless a smaller tile covers the whole axis. */
static Status size_fourier_tiles(Tiling *tiling, Error *error) {
    int64_t points = 1;
    for (int i = 0; i < WINDOW_AXES; i++) {
        const WindowAxis *axis = &tiling->conv.window.axes[i];
        int64_t extent = min_i64(window_extent(axis), MAX_POINTS + 1);
        int64_t wanted = extent - 1 + min_i64(extent, axis->output);
        int64_t size = i == WINDOW_AXES - 1 && points == 1 ? 2 : 1; /* there must be a pass */
        while (size < wanted)
            size *= 2;
        tiling->axes[i].size = size;
        points *= size;
        if (points > MAX_POINTS)
            return FAIL(error, STATUS_UNSUPPORTED,
                        "fft takes tiles of up to %" PRId64
                        " points, and this kernel, with its dilation, needs more",
                        MAX_POINTS);
    }
    return STATUS_OK;
}

static void count_tiles(Tiling *tiling) {
    tiling->points = tiling->image_tiles = 1;
    for (int i = 0; i < WINDOW_AXES; i++) {
        const WindowAxis *window = &tiling->conv.window.axes[i];
        TileAxis *axis = &tiling->axes[i];
        axis->step = axis->size - window_extent(window) + 1;
        axis->count = divide_up(window->output, axis->step);
        tiling->points *= axis->size;
        tiling->image_tiles *= axis->count;
    }
    tiling->image_slots = divide_up(tiling->image_tiles, tiling->parts);
}

/* The last axis comes first: that pass touches the tensors, whose rows are then read whole. */
static void list_passes(TiledPlan *plan) {
    for (int axis = WINDOW_AXES - 1; axis >= 0; axis--) {
        for (int64_t left = plan->tiling.axes[axis].size; left > 1;) {
            int radix = (int)min_i64(left, FOURIER_MAX_RADIX);
            left /= radix;
            plan->passes[plan->pass_count++] = (TilePass){axis, radix, left};
        }
    }
}

/* Splitting the filters repeats the input's transform, so they get up to half of the budget. */
static Status size_chunks(const Problem *problem, Kernel *kernel, TiledPlan *plan, Error *error) {
    Tiling *tiling = &plan->tiling;
    const Convolution *conv = &tiling->conv;
    int64_t channels = conv->group_channels;
    int64_t cell = tiling->points * (int64_t)dtype_size(plan->element); /* of a row and a column */
    double smallest = (double)cell * (double)conv->groups * (2 * (double)channels + 1);
    if (smallest > (double)MAX_SMALLEST_CHUNK)
        return FAIL(error, STATUS_UNSUPPORTED,
                    "%s would need %.0f bytes of workspace for one tile, and takes at most %zu",
                    kernel->algorithm, smallest, MAX_SMALLEST_CHUNK);
    cell *= conv->groups;

    int64_t cells = chunks_budget(problem) / cell;
    int64_t filters = chunks_even(conv->group_filters, cells / 2 / (channels + 1));
    int64_t slots = chunks_even(conv->window.batch * tiling->image_slots,
                                (cells - filters * channels) / (channels + filters));
    tiling->chunk_filters = filters;
    tiling->chunk_slots = slots;
    plan->offsets[TILE_FILTERS] = chunks_reserve(kernel, (size_t)(cell * filters * channels));
    plan->offsets[TILE_INPUT] = chunks_reserve(kernel, (size_t)(cell * slots * channels));
    plan->offsets[TILE_SUMS] = chunks_reserve(kernel, (size_t)(cell * slots * filters));
    return STATUS_OK;
}

Status tiled_plan(const Problem *problem, Kernel *kernel, TiledPlan *plan, Error *error) {
    bool fourier = strcmp(kernel->algorithm, "fft") == 0;
    *plan = (TiledPlan){.tiling = {.fourier = fourier, .parts = fourier ? 2 : 1}};
    Tiling *tiling = &plan->tiling;
    TRY(chunks_describe(problem, kernel, &tiling->conv, error));
    TRY(check_strides(&tiling->conv.window, kernel->algorithm, error));
    TRY(fourier ? size_fourier_tiles(tiling, error) : size_winograd_tiles(tiling, error));

    plan->real = plan->element = dtype_widened(tiling->conv.dtype);
    if (fourier)
        plan->element = plan->real == DTYPE_FP64 ? DTYPE_COMPLEX128 : DTYPE_COMPLEX64;
    /* Operands that were rounded to the requested precision leave the result no better than it. */
    Precision requested = problem->options->precision;
    bool narrowed = requested == precision_of(tiling->conv.dtype);
    kernel->compute = narrowed ? requested : precision_of(plan->real);
    TRY(precision_check_strict(problem->options, tiling->conv.dtype, kernel->compute, error));
    count_tiles(tiling);
    list_passes(plan);
    return size_chunks(problem, kernel, plan, error);
}

/* `stage` says which chunk. The sums take the passes in reverse. */
static Status transform(const TiledPlan *plan, const TiledBackend *backend, TileData data,
                        TileStage stage, const Launch *launch, Error *error) {
    const Tiling *tiling = &plan->tiling;
    stage.data = data;
    stage.rows = data == TILE_FILTERS ? tiling->chunk_filters : tiling->chunk_slots;
    stage.columns = data == TILE_SUMS ? tiling->chunk_filters : tiling->conv.group_channels;
    int64_t elements = tiling->points * tiling->conv.groups * stage.rows * stage.columns;
    for (int i = 0; i < plan->pass_count; i++) {
        int number = data == TILE_SUMS ? plan->pass_count - 1 - i : i;
        stage.pass = plan->passes[number];
        stage.at_tensor = number == 0;
        stage.lines = elements / stage.pass.radix;
        TRY(backend->pass(plan, &stage, launch, error));
    }
    return STATUS_OK;
}

Status tiled_launch(const TiledPlan *plan, const TiledBackend *backend, const Launch *launch,
                    Error *error) {
    const Tiling *tiling = &plan->tiling;
    int64_t slots = tiling->conv.window.batch * tiling->image_slots;
    for (int64_t filter = 0; filter < tiling->conv.group_filters; filter += tiling->chunk_filters) {
        TileStage chunk = {.first_filter = filter};
        TRY(transform(plan, backend, TILE_FILTERS, chunk, launch, error));
        for (; chunk.first_slot < slots; chunk.first_slot += tiling->chunk_slots) {
            TRY(transform(plan, backend, TILE_INPUT, chunk, launch, error));
            TRY(backend->multiply(plan, launch, error));
            TRY(transform(plan, backend, TILE_SUMS, chunk, launch, error));
        }
    }
    return STATUS_OK;
}
