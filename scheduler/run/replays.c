#include "scheduler/run/replays.h"

#include "kernels/core/log.h"
#include "kernels/core/watch.h"

static Status capture(const ReplayWork *work, Binding *binding, ReplayState *state, Error *error) {
    const Backend *backend = work->stream->device->backend;
    bool updated = false;
    TRY(backend->capture_begin(work->stream, error));
    Watch *watch = watch_set(NULL);
    Status enqueued = work->enqueue(work->context, error);
    watch_set(watch);
    Error ignored;
    Status ended = backend->capture_end(work->stream, &binding->replay, &updated,
                                        enqueued == STATUS_OK ? error : &ignored);
    TRY(enqueued);
    TRY(ended);
    *state = updated ? REPLAY_UPDATED : REPLAY_CAPTURED;
    return STATUS_OK;
}

/* A failed capture costs speed, never the request. */
static Replay *capture_into(const ReplayWork *work, Binding *binding, ReplayState *state) {
    Variant *variant = work->variant;
    bool is_new = !binding->replay;
    if (is_new) {
        binding->replay = work->bindings->inherited;
        work->bindings->inherited = NULL;
    }
    Error error;
    if (capture(work, binding, state, &error) == STATUS_OK) {
        atomic_fetch_add(&variant->captures, is_new);
        return binding->replay;
    }
    /* Before the first run, the cause may be only that a library had yet to load its code. */
    if (atomic_load(&variant->has_run)) {
        log_warning("a plan cannot be captured, and runs step by step: %s", error.message);
        atomic_store(&variant->uncapturable, true);
    }
    work->stream->device->backend->replay_destroy(binding->replay);
    binding->replay = NULL;
    return NULL;
}

/* A plan is captured on its second use: the first has loaded its code, and shown it worth the cost.
 * With a graph to update the cost is small, and it need not wait. */
Replay *replay_find(const ReplayWork *work, ReplayState *state) {
    Device *device = work->stream->device;
    const Variant *variant = work->variant;
    bool is_due = atomic_load(&variant->has_run) || work->bindings->inherited;
    if (!device->backend->capture_begin || !is_due || atomic_load(&variant->uncapturable))
        return NULL;
    Replay *replay = bindings_find(work->bindings, &work->key);
    if (replay) {
        *state = REPLAY_REPLAYED;
        return replay;
    }
    if (!device_claim_capture(device))
        return NULL;
    Binding *binding = bindings_claim(work->bindings, &work->key);
    replay = binding ? capture_into(work, binding, state) : NULL;
    device_release_capture(device);
    return replay;
}
