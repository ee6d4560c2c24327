/* Devices, and the Backend interface behind them. A Device is shared by threads; a Stream, and the
 * Replays captured on it, belong to one thread at a time. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "kernels/core/buffer.h"

typedef struct Backend Backend;
typedef struct Kernel Kernel;
typedef struct Launch Launch;
typedef struct Turn Turn;
typedef struct Replay Replay; /* captured work; the back end defines it */

typedef enum DeviceKind { DEVICE_CPU, DEVICE_CUDA } DeviceKind;
typedef enum MemoryKind { MEMORY_DEVICE, MEMORY_PINNED } MemoryKind;

typedef enum StreamPriority { STREAM_FOREGROUND, STREAM_BACKGROUND } StreamPriority;

typedef struct DeviceSettings {
    const char *cache_dir; /* for compiled kernels; NULL for none. Copied */
    size_t memory_limit;   /* 0 for most of the device */
} DeviceSettings;

/* Back ends extend Stream and Device by putting them first in a struct of their own. */
typedef struct Stream {
    struct Device *device;
} Stream;

typedef struct Device {
    const Backend *backend;
    DeviceKind kind;
    char name[32];   /* "cuda:0", "cpu" */
    char model[256]; /* "NVIDIA H100 80GB HBM3" */
    bool lacks_fp8;  /* it cannot multiply in FP8 */
    char *cache_dir;
    size_t memory_total;
    size_t memory_limit;
    BufferPool *pool;
    BufferPool *pinned_pool;
    /* Pinned too: large bodies and results, and those of host ops, which so skip a copy. NULL on
     * the plain CPU. */
    BufferPool *direct_pool;
    atomic_bool broken; /* an error has left it unusable until the process restarts */
    pthread_rwlock_t capture_lock;
    pthread_mutex_t transfer_lock;
    Stream *transfer_stream;
} Device;

typedef struct Version {
    const char *name; /* "driver", "cudnn" */
    char text[32];
} Version;

enum { DEVICE_ALIGNMENT = 256, DEVICE_MAX_VERSIONS = 8, STREAM_MARKS = 8 };

/* Calls that take a Stream only enqueue, `wait`, `await_stamp` and `elapsed_ns` aside. */
struct Backend {
    void (*close)(Device *device); /* frees the back end's struct */
    int (*versions)(const Device *device, Version versions[DEVICE_MAX_VERSIONS]);
    /* Makes the device current on this thread. May be NULL. */
    void (*attach)(const Device *device);

    /* 256-byte aligned; NULL when it cannot. Both host and device can reach pinned memory. */
    void *(*allocate)(Device *device, MemoryKind kind, size_t bytes);
    void (*release)(Device *device, MemoryKind kind, void *data, size_t bytes);

    Status (*stream_create)(Device *device, StreamPriority priority, Stream **stream, Error *error);
    void (*stream_destroy)(Stream *stream);

    /* Either address may be the host's or the device's. */
    Status (*copy)(Stream *stream, void *target, const void *source, size_t bytes, Error *error);
    Status (*launch)(const Kernel *kernel, const Launch *launch, Error *error);
    /* Ends a step of a loop (turn.h). `turn` is in the device's memory, and has so many pieces. */
    Status (*turn)(Stream *stream, Turn *turn, int64_t piece_count, Error *error);

    /* A mark, 0 to STREAM_MARKS - 1, is a point in the stream that can be awaited and timed. */
    Status (*mark)(Stream *stream, int mark, Error *error);
    Status (*wait)(Stream *stream, int mark, Error *error);
    int64_t (*elapsed_ns)(Stream *stream, int from_mark, int to_mark);

    /* NULL where the back end cannot capture. A successful begin needs its end. If *replay is not
     * NULL, the end updates it in place when it can, says so, and else replaces it. After a
     * failed end, *replay is NULL. */
    Status (*capture_begin)(Stream *stream, Error *error);
    Status (*capture_end)(Stream *stream, Replay **replay, bool *updated, Error *error);
    Status (*replay)(Stream *stream, Replay *replay, Error *error);
    void (*replay_destroy)(Replay *replay);

    /* With capture come these two, the quickest way for a small run. `carry` copies a multiple of
     * 16 aligned bytes between pinned and device memory. A run's first has no `stamp`. Its last
     * writes there, once the host can see the data, the nanoseconds since the first began, and
     * never 0. `await_stamp` waits for a stamp, in pinned memory, that the host has set to 0. */
    Status (*carry)(Stream *stream, void *target, const void *source, size_t bytes, int64_t *stamp,
                    Error *error);
    Status (*await_stamp)(Stream *stream, const int64_t *stamp, Error *error);
};

/* For back ends: completes a Device whose backend, kind, name, model and memory_total are set.
 * On failure it closes the device. */
Status device_start(Device *device, const DeviceSettings *settings, Error *error);

void device_close(Device *device);
void device_attach(const Device *device);

/* Pooled device memory. The caller keeps the buffer until all work that uses it has ended. */
Status device_allocate(Device *device, size_t bytes, Buffer **buffer, Error *error);

/* The same for a few MiB of pinned memory, which both host and device can reach. */
Status device_allocate_pinned(Device *device, size_t bytes, Buffer **buffer, Error *error);

/* Copies to or from the device and waits, on a stream apart from the lanes'. */
Status device_transfer(Device *device, void *target, const void *source, size_t bytes,
                       Error *error);

/* Loading code, allocating and freeing can break a capture on another thread. Such calls go
 * between these two, which attach the device and may nest. Never during a capture. */
void device_hold_captures(Device *device);
void device_allow_captures(Device *device);

/* A capture goes between these two. False when something holds captures: try another time. */
bool device_claim_capture(Device *device);
void device_release_capture(Device *device);

/* Waits for all that the stream holds. Uses the last mark. */
Status stream_finish(Stream *stream, Error *error);
