#include "kernels/core/watch.h"

#include "kernels/core/util.h"

/* Strides adapt until each takes the GPU about PACE_NS. They are bounded, since cheap launches may
 * be followed by costly ones. */
enum { FIRST_STRIDE = 8, LONGEST_STRIDE = 256, PACE_NS = 20000000 };

static _Thread_local Watch *current;

Watch *watch_set(Watch *watch) {
    Watch *before = current;
    current = watch;
    return before;
}

Status watch_check(Error *error) {
    return current ? current->check(current->context, error) : STATUS_OK;
}

static int64_t next_stride(int64_t stride, int64_t took_ns) {
    if (took_ns < PACE_NS / 2)
        return min_i64(2 * stride, LONGEST_STRIDE);
    return took_ns / 2 > PACE_NS ? max_i64(stride / 2, 1) : stride;
}

/* Waits for the stride before the one just enqueued, so that the GPU never runs out of work. */
static Status keep_pace(Watch *watch, Stream *stream, Error *error) {
    const Backend *backend = stream->device->backend;
    bool has_mark = watch->stride > 0;
    if (++watch->passes < (has_mark ? watch->stride : FIRST_STRIDE))
        return STATUS_OK;
    if (has_mark)
        TRY(backend->wait(stream, STREAM_MARKS - 1, error));
    int64_t now = clock_ns();
    watch->stride = has_mark ? next_stride(watch->stride, now - watch->marked_at) : FIRST_STRIDE;
    watch->passes = 0;
    watch->marked_at = now;
    return backend->mark(stream, STREAM_MARKS - 1, error);
}

Status watch_pass(Stream *stream, Error *error) {
    Watch *watch = current;
    if (!watch)
        return STATUS_OK;
    if (stream->device->kind != DEVICE_CPU)
        TRY(keep_pace(watch, stream, error));
    return watch->check(watch->context, error);
}

static bool lock_soon(pthread_mutex_t *lock) {
    enum { SECOND_NS = 1000000000 };
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + PACE_NS) / SECOND_NS;
    until.tv_nsec = (until.tv_nsec + PACE_NS) % SECOND_NS;
    return pthread_mutex_timedlock(lock, &until) == 0;
}

Status watch_lock(pthread_mutex_t *lock, Error *error) {
    if (pthread_mutex_trylock(lock) == 0)
        return STATUS_OK;
    while (!lock_soon(lock))
        TRY(watch_check(error));
    return STATUS_OK;
}
