/* The plain CPU back end. Work is done as it is enqueued, so a mark is just the time. */
#include "kernels/cpu/cpu.h"

#include <cblas.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/candidate.h"
#include "kernels/core/host.h"
#include "kernels/core/util.h"
#include "kernels/cpu/processor.h"

typedef struct CpuStream {
    Stream base;
    int64_t marks[STREAM_MARKS];
} CpuStream;

static void read_model(char *model, size_t size) {
    snprintf(model, size, "CPU");
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file)
        return;
    char line[256];
    while (fgets(line, sizeof line, file)) {
        const char *colon = strstr(line, ": ");
        if (colon && strncmp(line, "model name", strlen("model name")) == 0) {
            snprintf(model, size, "%.*s", (int)strcspn(colon + 2, "\n"), colon + 2);
            break;
        }
    }
    fclose(file);
}

Status processor_open(const Backend *backend, const char *name, const DeviceSettings *settings,
                      Device **device, Error *error) {
    Device *opened = calloc(1, sizeof *opened);
    if (!opened)
        return FAIL_NO_MEMORY(error);
    opened->backend = backend;
    opened->kind = DEVICE_CPU;
    opened->memory_total = host_memory_bytes();
    snprintf(opened->name, sizeof opened->name, "%s", name);
    read_model(opened->model, sizeof opened->model);
    TRY(device_start(opened, settings, error));
    *device = opened;
    return STATUS_OK;
}

void processor_close(Device *device) {
    free(device);
}

int processor_versions(const Device *device, Version versions[DEVICE_MAX_VERSIONS]) {
    (void)device;
    const char *build = openblas_get_config(); /* "OpenBLAS 0.3.21 NO_LAPACKE ..." */
    const char *number = build + strcspn(build, "0123456789");
    versions[0].name = "openblas";
    snprintf(versions[0].text, sizeof versions[0].text, "%.*s", (int)strcspn(number, " "), number);
    return 1;
}

void *processor_allocate(Device *device, MemoryKind kind, size_t bytes) {
    (void)device, (void)kind;
    void *data;
    return posix_memalign(&data, DEVICE_ALIGNMENT, bytes) == 0 ? data : NULL;
}

static void release(Device *device, MemoryKind kind, void *data, size_t bytes) {
    (void)device, (void)kind, (void)bytes;
    free(data);
}

static Status stream_create(Device *device, StreamPriority priority, Stream **stream,
                            Error *error) {
    (void)priority;
    CpuStream *created = calloc(1, sizeof *created);
    if (!created)
        return FAIL_NO_MEMORY(error);
    created->base.device = device;
    *stream = &created->base;
    return STATUS_OK;
}

static void stream_destroy(Stream *stream) {
    free(stream);
}

static Status copy(Stream *stream, void *target, const void *source, size_t bytes, Error *error) {
    (void)stream, (void)error;
    if (bytes > 0)
        memcpy(target, source, bytes);
    return STATUS_OK;
}

static Status launch(const Kernel *kernel, const Launch *arguments, Error *error) {
    return kernel->candidate->launch(kernel, arguments, error);
}

static Status turn(Stream *stream, Turn *state, int64_t piece_count, Error *error) {
    (void)stream, (void)piece_count, (void)error;
    processor_turn(state);
    return STATUS_OK;
}

static Status mark(Stream *stream, int which, Error *error) {
    (void)error;
    ((CpuStream *)stream)->marks[which] = clock_ns();
    return STATUS_OK;
}

static Status wait(Stream *stream, int which, Error *error) {
    (void)stream, (void)which, (void)error;
    return STATUS_OK;
}

static int64_t elapsed_ns(Stream *stream, int from_mark, int to_mark) {
    const int64_t *marks = ((CpuStream *)stream)->marks;
    return marks[to_mark] - marks[from_mark];
}

static const Backend backend = {
    .close = processor_close,
    .versions = processor_versions,
    .allocate = processor_allocate,
    .release = release,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .copy = copy,
    .launch = launch,
    .turn = turn,
    .mark = mark,
    .wait = wait,
    .elapsed_ns = elapsed_ns,
};

Status cpu_open(const DeviceSettings *settings, Device **device, Error *error) {
    return processor_open(&backend, "cpu", settings, device, error);
}
