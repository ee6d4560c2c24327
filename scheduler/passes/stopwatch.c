#include "scheduler/passes/stopwatch.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/core/util.h"

enum { MARK_BEFORE, MARK_AFTER };

/* Other work on the device only ever adds time, so the least of several trials counts. A trial is
 * as many launches as fill TRIAL_NS. */
enum { TRIALS = 5, TRIAL_NS = 500000, MOST_LAUNCHES = 20, HOPELESS_RATIO = 4 };
enum { PATTERN_ELEMENTS = 4099, CAPTURE_TRIES = 50 };

/* Zeros would not do for numbers: a GPU multiplies them faster than real data. They do for the
 * wider integers, which may be indices or lengths. */
static void make_pattern(DType dtype, void *pattern) {
    memset(pattern, 0, PATTERN_ELEMENTS * dtype_size(dtype));
    if (!dtype_in(dtype, TYPES_FLOAT | TYPES_FP8 | TYPE(INT8) | TYPE(BOOL)))
        return;
    double scale = dtype == DTYPE_INT8 ? 100 : 1;
    if (dtype_in(dtype, TYPES_FLOAT))
        scale = 0x1p-5; /* so that long sums do not overflow, and recurrences are not chaotic */
    uint32_t state = 1;
    for (int i = 0; i < PATTERN_ELEMENTS; i++) {
        state = state * 1664525U + 1013904223U;
        dtype_store(dtype, pattern, i, scale * (state * 0x1p-31 - 1));
    }
}

/* Uploads a short pattern, then doubles it on the device. */
static Status fill(Stream *stream, char *target, const Value *value, Error *error) {
    size_t bytes = value_bytes(value);
    if (value->kind == VALUE_CONSTANT)
        return device_transfer(stream->device, target, value->constant, bytes, error);
    size_t filled = min_size(bytes, PATTERN_ELEMENTS * dtype_size(value->dtype));
    void *pattern = malloc(PATTERN_ELEMENTS * dtype_size(value->dtype));
    if (!pattern)
        return FAIL_NO_MEMORY(error);
    make_pattern(value->dtype, pattern);
    Status status = device_transfer(stream->device, target, pattern, filled, error);
    free(pattern);
    for (; status == STATUS_OK && filled < bytes; filled *= 2)
        status = stream->device->backend->copy(stream, target + filled, target,
                                               min_size(filled, bytes - filled), error);
    return status;
}

static const Value *port_value(const Node *node, int port) {
    return port < node->input_count ? node->inputs[port] : node->outputs[port - node->input_count];
}

static size_t port_bytes(const Node *node, int port) {
    const Value *value = port_value(node, port);
    return value ? align_up(value_bytes(value), DEVICE_ALIGNMENT) : 0;
}

static Status prepare_scratch(Stopwatch *watch, Error *error) {
    const Node *node = watch->node;
    int ports = node->input_count + node->output_count;
    watch->addresses = calloc((size_t)ports, sizeof(void *));
    if (!watch->addresses)
        return FAIL_NO_MEMORY(error);
    size_t bytes = DEVICE_ALIGNMENT;
    for (int port = 0; port < ports; port++)
        bytes += port_bytes(node, port);
    TRY(device_allocate(watch->stream->device, bytes, &watch->scratch, error));
    watch->fault = buffer_data(watch->scratch);
    TRY(device_transfer(watch->stream->device, watch->fault, &(Fault){0}, sizeof(Fault), error));
    char *next = (char *)watch->fault + DEVICE_ALIGNMENT;
    for (int port = 0; port < ports; next += port_bytes(node, port++)) {
        watch->addresses[port] = port_value(node, port) ? next : NULL;
        if (port < node->input_count && port_bytes(node, port) > 0)
            TRY(fill(watch->stream, next, node->inputs[port], error));
    }
    return stream_finish(watch->stream, error);
}

Status stopwatch_open(Stopwatch *watch, Stream *stream, const Node *node, Error *error) {
    *watch = (Stopwatch){.stream = stream, .node = node};
    Status status = prepare_scratch(watch, error);
    if (status != STATUS_OK)
        stopwatch_close(watch);
    return status;
}

void stopwatch_close(Stopwatch *watch) {
    Error ignored;
    stream_finish(watch->stream, &ignored);
    buffer_release(watch->scratch);
    free(watch->addresses);
    *watch = (Stopwatch){0};
}

Status stopwatch_sample(Stopwatch *watch, int index, Sample *sample, Error *error) {
    const Value *output = watch->node->outputs[index];
    sample->count = 0;
    if (!output || !dtype_in(output->dtype, TYPES_NUMBER))
        return STATUS_OK;
    Device *device = watch->stream->device;
    int half = (int)min_i64(shape_count(&output->shape) / 2, SAMPLE_ELEMENTS / 2);
    size_t bytes = (size_t)half * dtype_size(output->dtype);
    char *first = watch->addresses[watch->node->input_count + index];
    char *ends[] = {first, first + value_bytes(output) - bytes};
    for (int i = 0; i < COUNT_OF(ends); i++, sample->count += half) {
        double raw[SAMPLE_ELEMENTS / 2];
        TRY(device_transfer(device, raw, ends[i], bytes, error));
        dtype_convert(DTYPE_FP64, sample->numbers + sample->count, output->dtype, raw, half);
        memset(raw, 0, bytes);
        TRY(device_transfer(device, ends[i], raw, bytes, error));
    }
    return STATUS_OK;
}

typedef struct Trial {
    const Kernel *kernel;
    Launch launch;
    int launches;
    Replay *replay;
} Trial;

static Status enqueue(const Trial *trial, Error *error) {
    for (int i = 0; i < trial->launches; i++)
        TRY(trial->launch.stream->device->backend->launch(trial->kernel, &trial->launch, error));
    return STATUS_OK;
}

static Status run_trial(const Trial *trial, int64_t *ns, Error *error) {
    Stream *stream = trial->launch.stream;
    const Backend *backend = stream->device->backend;
    TRY(backend->mark(stream, MARK_BEFORE, error));
    device_hold_captures(stream->device);
    Status status =
        trial->replay ? backend->replay(stream, trial->replay, error) : enqueue(trial, error);
    device_allow_captures(stream->device);
    TRY(status);
    TRY(backend->mark(stream, MARK_AFTER, error));
    TRY(backend->wait(stream, MARK_AFTER, error));
    *ns = max_i64(backend->elapsed_ns(stream, MARK_BEFORE, MARK_AFTER) / trial->launches, 1);
    return STATUS_OK;
}

/* Hot plans run from a graph, where the host's cost of launching does not count. A kernel that
 * cannot be captured fails here, and so is never chosen. */
static Status capture(Trial *trial, Error *error) {
    Stream *stream = trial->launch.stream;
    const Backend *backend = stream->device->backend;
    if (!backend->capture_begin)
        return STATUS_OK;
    for (int tries = 0; !device_claim_capture(stream->device); tries++) {
        if (tries == CAPTURE_TRIES)
            return STATUS_OK;
        usleep(1000);
    }
    Status status = backend->capture_begin(stream, error);
    if (status == STATUS_OK) {
        bool updated;
        status = enqueue(trial, error);
        Status ended = backend->capture_end(stream, &trial->replay, &updated, error);
        status = status == STATUS_OK ? ended : status;
    }
    device_release_capture(stream->device);
    return status;
}

static Status run_trials(Trial *trial, int64_t best_ns, int64_t *ns, Error *error) {
    TRY(run_trial(trial, ns, error)); /* loads its code */
    TRY(run_trial(trial, ns, error));
    if (*ns > TRIAL_NS && *ns / HOPELESS_RATIO > best_ns)
        return STATUS_OK;
    trial->launches = (int)min_i64(divide_up(TRIAL_NS, *ns), MOST_LAUNCHES);
    TRY(capture(trial, error));
    for (int i = 0; i < TRIALS; i++) {
        int64_t took;
        TRY(run_trial(trial, &took, error));
        *ns = min_i64(*ns, took);
    }
    return STATUS_OK;
}

Status stopwatch_time(Stopwatch *watch, const Kernel *kernel, int64_t best_ns, int64_t *ns,
                      Error *error) {
    Device *device = watch->stream->device;
    Buffer *workspace;
    TRY(device_allocate(device, kernel->workspace_bytes, &workspace, error));
    Launch launch = {
        .stream = watch->stream,
        .inputs = (const void *const *)watch->addresses,
        .outputs = watch->addresses + watch->node->input_count,
        .workspace = buffer_data(workspace),
        .fault = watch->fault,
        .step = 1,
    };
    Trial trial = {kernel, launch, .launches = 1};
    Status status = run_trials(&trial, best_ns, ns, error);
    Error ignored;
    stream_finish(watch->stream, &ignored);
    if (trial.replay) {
        device_hold_captures(device);
        device->backend->replay_destroy(trial.replay);
        device_allow_captures(device);
    }
    buffer_release(workspace);
    return status;
}
