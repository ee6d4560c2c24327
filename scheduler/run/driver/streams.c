#include "scheduler/run/driver/streams.h"

#include <stdlib.h>

typedef struct SpareStream {
    struct SpareStream *next;
    Stream *stream;
} SpareStream;

static void destroy_stream(Stream *stream) {
    stream->device->backend->stream_destroy(stream);
}

/* Frees the entry that `link` points to, and gives its stream. */
static Stream *unlink_spare(SpareStream **link) {
    SpareStream *spare = *link;
    Stream *stream = spare->stream;
    *link = spare->next;
    free(spare);
    return stream;
}

void stream_pool_init(StreamPool *pool) {
    pthread_mutex_init(&pool->lock, NULL);
    pool->spares = NULL;
}

void stream_pool_destroy(StreamPool *pool) {
    while (pool->spares)
        destroy_stream(unlink_spare(&pool->spares));
    pthread_mutex_destroy(&pool->lock);
}

Status stream_pool_take(StreamPool *pool, Device *device, Stream **stream, Error *error) {
    pthread_mutex_lock(&pool->lock);
    SpareStream **link = &pool->spares;
    while (*link && (*link)->stream->device != device)
        link = &(*link)->next;
    *stream = *link ? unlink_spare(link) : NULL;
    pthread_mutex_unlock(&pool->lock);
    if (*stream)
        return STATUS_OK;
    return device->backend->stream_create(device, STREAM_BACKGROUND, stream, error);
}

void stream_pool_give(StreamPool *pool, Stream *stream) {
    if (!stream)
        return;
    SpareStream *spare = malloc(sizeof *spare);
    if (!spare) {
        destroy_stream(stream);
        return;
    }
    pthread_mutex_lock(&pool->lock);
    *spare = (SpareStream){pool->spares, stream};
    pool->spares = spare;
    pthread_mutex_unlock(&pool->lock);
}
