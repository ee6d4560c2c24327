#include "kernels/core/device.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"

#define DIRECT_BYTES (256 * MIB)
#define MOST_PINNED_BYTES (2 * GIB)
#define MOST_IDLE_PINNED_BYTES (64 * MIB)

void device_attach(const Device *device) {
    if (device->backend && device->backend->attach)
        device->backend->attach(device);
}

void device_hold_captures(Device *device) {
    device_attach(device);
    pthread_rwlock_rdlock(&device->capture_lock);
}

void device_allow_captures(Device *device) {
    pthread_rwlock_unlock(&device->capture_lock);
}

/* It never waits, so holders may nest, and a slow compile delays no request. */
bool device_claim_capture(Device *device) {
    return pthread_rwlock_trywrlock(&device->capture_lock) == 0;
}

void device_release_capture(Device *device) {
    pthread_rwlock_unlock(&device->capture_lock);
}

static void *allocate(Device *device, MemoryKind kind, size_t bytes) {
    device_hold_captures(device);
    void *data = device->backend->allocate(device, kind, bytes);
    device_allow_captures(device);
    return data;
}

static void release(Device *device, MemoryKind kind, void *data, size_t bytes) {
    device_hold_captures(device);
    device->backend->release(device, kind, data, bytes);
    device_allow_captures(device);
}

static void *allocate_for_pool(void *device, size_t bytes) {
    return allocate(device, MEMORY_DEVICE, bytes);
}

static void release_for_pool(void *device, void *data, size_t bytes) {
    release(device, MEMORY_DEVICE, data, bytes);
}

static void *allocate_pinned(void *device, size_t bytes) {
    return allocate(device, MEMORY_PINNED, bytes);
}

static void release_pinned(void *device, void *data, size_t bytes) {
    release(device, MEMORY_PINNED, data, bytes);
}

/* A GPU's libraries need some of its memory; a CPU's is the host's, of which requests and replies
 * may take half. */
static size_t usual_limit(const Device *device) {
    return device->kind == DEVICE_CPU ? device->memory_total / 3 : device->memory_total / 100 * 95;
}

static Status start(Device *device, const DeviceSettings *settings, Error *error) {
    size_t asked = settings->memory_limit;
    device->memory_limit = asked ? min_size(asked, device->memory_total) : usual_limit(device);
    BufferSource source = {allocate_for_pool, release_for_pool, device};
    device->pool = buffer_pool_create(source, device->memory_limit, device->memory_limit / 2);
    BufferSource pinned = {allocate_pinned, release_pinned, device};
    device->pinned_pool = buffer_pool_create(pinned, MOST_PINNED_BYTES, MOST_IDLE_PINNED_BYTES);
    if (device->backend->capture_begin) /* without it, uploads are only slower */
        device->direct_pool = buffer_pool_create(pinned, DIRECT_BYTES, DIRECT_BYTES);
    device->cache_dir = settings->cache_dir ? strdup(settings->cache_dir) : NULL;
    if (!device->pool || !device->pinned_pool || (settings->cache_dir && !device->cache_dir))
        return FAIL_NO_MEMORY(error);
    return device->backend->stream_create(device, STREAM_FOREGROUND, &device->transfer_stream,
                                          error);
}

Status device_start(Device *device, const DeviceSettings *settings, Error *error) {
    pthread_rwlock_init(&device->capture_lock, NULL);
    pthread_mutex_init(&device->transfer_lock, NULL);
    Status status = start(device, settings, error);
    if (status != STATUS_OK)
        device_close(device);
    return status;
}

void device_close(Device *device) {
    if (!device)
        return;
    device_attach(device);
    if (device->transfer_stream)
        device->backend->stream_destroy(device->transfer_stream);
    buffer_pool_destroy(device->pool);
    buffer_pool_destroy(device->pinned_pool);
    buffer_pool_destroy(device->direct_pool);
    free(device->cache_dir);
    device->backend->close(device);
}

Status device_allocate(Device *device, size_t bytes, Buffer **buffer, Error *error) {
    *buffer = buffer_pool_take(device->pool, bytes);
    if (*buffer)
        return STATUS_OK;
    bytes = bytes <= device->memory_limit ? buffer_pool_block_bytes(bytes) : bytes;
    size_t in_use = buffer_pool_use(device->pool).in_use;
    bool within_limit = bytes <= device->memory_limit - in_use;
    return FAIL(error, STATUS_OUT_OF_MEMORY,
                "%s is out of memory: %zu more bytes are needed, and %zu of the %zu allowed are in "
                "use. Send a smaller request, delete stored tensors, or %s",
                device->name, bytes, in_use, device->memory_limit,
                within_limit ? "stop other programs that use the device" : "raise --memory-limit");
}

Status stream_finish(Stream *stream, Error *error) {
    const Backend *backend = stream->device->backend;
    TRY(backend->mark(stream, STREAM_MARKS - 1, error));
    return backend->wait(stream, STREAM_MARKS - 1, error);
}

Status device_allocate_pinned(Device *device, size_t bytes, Buffer **buffer, Error *error) {
    *buffer = buffer_pool_take(device->pinned_pool, bytes);
    if (*buffer)
        return STATUS_OK;
    return FAIL(error, STATUS_OUT_OF_MEMORY,
                "cannot pin %zu bytes of host memory for %s; try again when fewer loops run", bytes,
                device->name);
}

Status device_transfer(Device *device, void *target, const void *source, size_t bytes,
                       Error *error) {
    /* In pieces, so that a long transfer does not shut out short ones and captures. */
    const size_t piece = 16 * MIB;
    Status status = STATUS_OK;
    for (size_t done = 0; done < bytes && status == STATUS_OK; done += piece) {
        pthread_mutex_lock(&device->transfer_lock);
        device_hold_captures(device);
        status = device->backend->copy(device->transfer_stream, (char *)target + done,
                                       (const char *)source + done, min_size(piece, bytes - done),
                                       error);
        if (status == STATUS_OK)
            status = stream_finish(device->transfer_stream, error);
        device_allow_captures(device);
        pthread_mutex_unlock(&device->transfer_lock);
    }
    return status;
}
