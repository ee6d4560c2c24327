#include "scheduler/run/staging.h"

#include <string.h>

#include "kernels/core/util.h"

enum { PINNED_BYTES = 2 * STAGING_HALF + DEVICE_ALIGNMENT };

Status staging_open(Staging *staging, Stream *stream, Error *error) {
    Device *device = stream->device;
    device_hold_captures(device);
    char *pinned = device->backend->allocate(device, MEMORY_PINNED, PINNED_BYTES);
    device_allow_captures(device);
    if (!pinned)
        return FAIL(error, STATUS_OUT_OF_MEMORY,
                    "cannot pin %d bytes of host memory for %s; free some, or use fewer --lanes",
                    PINNED_BYTES, device->name);
    *staging = (Staging){
        .stream = stream,
        .halves = {pinned, pinned + STAGING_HALF},
        .fault = (Fault *)(pinned + 2 * STAGING_HALF),
        .stamp = (int64_t *)(pinned + 2 * STAGING_HALF + sizeof(Fault)),
    };
    return STATUS_OK;
}

void staging_close(Staging *staging) {
    if (!staging->stream)
        return;
    Device *device = staging->stream->device;
    device_hold_captures(device);
    device->backend->release(device, MEMORY_PINNED, staging->halves[0], PINNED_BYTES);
    device_allow_captures(device);
}

void staging_reset(Staging *staging) {
    staging->half = 0;
    staging->used = 0;
    staging->in_flight[0] = staging->in_flight[1] = false;
    *staging->fault = (Fault){0};
    *staging->stamp = 0;
}

/* Leaves the full half to the device, and waits until it is done with the other. */
static Status switch_halves(Staging *staging, Error *error) {
    const Backend *backend = staging->stream->device->backend;
    TRY(backend->mark(staging->stream, MARK_FIRST_HALF + staging->half, error));
    staging->in_flight[staging->half] = true;
    staging->half = !staging->half;
    staging->used = 0;
    if (!staging->in_flight[staging->half])
        return STATUS_OK;
    return backend->wait(staging->stream, MARK_FIRST_HALF + staging->half, error);
}

Status staging_upload(Staging *staging, char *target, const char *source, size_t bytes,
                      Error *error) {
    const Backend *backend = staging->stream->device->backend;
    for (size_t done = 0, piece; done < bytes; done += piece) {
        if (staging->used == STAGING_HALF)
            TRY(switch_halves(staging, error));
        piece = min_size(bytes - done, STAGING_HALF - staging->used);
        char *pinned = staging->halves[staging->half] + staging->used;
        memcpy(pinned, source + done, piece);
        TRY(backend->copy(staging->stream, target + done, pinned, piece, error));
        staging->used += align_up(piece, DEVICE_ALIGNMENT);
    }
    return STATUS_OK;
}

static Status request_piece(Staging *staging, const char *source, size_t offset, size_t bytes,
                            Error *error) {
    if (offset >= bytes)
        return STATUS_OK;
    const Backend *backend = staging->stream->device->backend;
    int half = (int)(offset / STAGING_HALF % 2);
    TRY(backend->copy(staging->stream, staging->halves[half], source + offset,
                      min_size(bytes - offset, STAGING_HALF), error));
    return backend->mark(staging->stream, MARK_FIRST_HALF + half, error);
}

Status staging_download(Staging *staging, char *target, const char *source, size_t bytes,
                        Error *error) {
    const Backend *backend = staging->stream->device->backend;
    TRY(request_piece(staging, source, 0, bytes, error));
    for (size_t offset = 0; offset < bytes; offset += STAGING_HALF) {
        int half = (int)(offset / STAGING_HALF % 2);
        TRY(request_piece(staging, source, offset + STAGING_HALF, bytes, error));
        TRY(backend->wait(staging->stream, MARK_FIRST_HALF + half, error));
        memcpy(target + offset, staging->halves[half], min_size(bytes - offset, STAGING_HALF));
    }
    return STATUS_OK;
}
