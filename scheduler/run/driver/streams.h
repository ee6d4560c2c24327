/* Background streams for the driver's threads. Making one takes milliseconds and destroying one
 * stalls the device, so those given back are kept. Thread-safe. */
#pragma once

#include "kernels/core/device.h"

typedef struct StreamPool {
    pthread_mutex_t lock;
    struct SpareStream *spares;
} StreamPool;

void stream_pool_init(StreamPool *pool);
void stream_pool_destroy(StreamPool *pool); /* after every stream is back */

Status stream_pool_take(StreamPool *pool, Device *device, Stream **stream, Error *error);

/* The stream must be idle. NULL is fine. */
void stream_pool_give(StreamPool *pool, Stream *stream);
