/* The watch on long steps. A GPU is played by a stream that only counts. */
#include "kernels/core/util.h"
#include "kernels/core/watch.h"
#include "scheduler/run/plan_entry.h"
#include "tests/unit/rig.h"
#include "tests/unit/test.h"

typedef struct CountingStream {
    Stream base;
    int64_t enqueued, marked, awaited; /* in launches */
    int64_t launch_ns;
    int drains; /* waits that left the GPU with nothing to do */
} CountingStream;

static Status mark(Stream *base, int which, Error *error) {
    (void)which, (void)error;
    CountingStream *stream = (CountingStream *)base;
    stream->marked = stream->enqueued;
    return STATUS_OK;
}

static Status wait_for_mark(Stream *base, int which, Error *error) {
    (void)which, (void)error;
    CountingStream *stream = (CountingStream *)base;
    int64_t ns = (stream->marked - stream->awaited) * stream->launch_ns;
    nanosleep(&(struct timespec){.tv_nsec = ns}, NULL);
    stream->awaited = stream->marked;
    stream->drains += stream->awaited == stream->enqueued;
    return STATUS_OK;
}

static const Backend COUNTING = {.mark = mark, .wait = wait_for_mark};
static Device gpu = {&COUNTING, DEVICE_CUDA};

static Status count_down(void *context, Error *error) {
    int64_t *left = context;
    return (*left)-- > 0 ? STATUS_OK : FAIL(error, STATUS_DEADLINE_EXCEEDED, "it is late");
}

/* Returns the most launches that the host was ever ahead. */
static int64_t launch_until_stopped(CountingStream *stream, int64_t allowed) {
    Error error;
    int64_t left = allowed, lead = 0;
    watch_set(&(Watch){count_down, &left});
    while (watch_pass(&stream->base, &error) == STATUS_OK && stream->enqueued <= allowed)
        lead = max_i64(lead, ++stream->enqueued - stream->awaited);
    watch_set(NULL);
    CU_ASSERT_EQUAL(stream->enqueued, allowed);
    CU_ASSERT_EQUAL(stream->drains, 0);
    return lead;
}

TEST(watch, the_host_stays_a_bounded_way_ahead_of_a_gpu) {
    CountingStream stream = {{&gpu}};
    CU_ASSERT(launch_until_stopped(&stream, 10000) <= 512);
}

TEST(watch, slow_launches_are_awaited_sooner) {
    CountingStream stream = {{&gpu}, .launch_ns = 15000000};
    launch_until_stopped(&stream, 32);
    CU_ASSERT(stream.enqueued - stream.awaited <= 8);
}

TEST(watch, with_none_set_the_stream_is_left_alone) {
    Error error;
    CountingStream stream = {{&gpu}};
    for (; stream.enqueued < 1000; stream.enqueued++)
        REQUIRE_OK(watch_pass(&stream.base, &error), error);
    CU_ASSERT_EQUAL(stream.marked, 0);
}

/* Says how the run went, and then makes it seem to have taken so long. */
static ReplayState run_contraction(Rig *rig, int64_t seeming_ns) {
    static const float numbers[] = {1, 2, 3, 4};
    Draft draft;
    Builder *b = draft_begin(&draft);
    const Value *m = draft_input(&draft, DTYPE_FP32, SHAPE(2, 2), numbers);
    Setting equation = {"equation", {.string = "ab,bc,ca->"}};
    Job *job = draft_finish(&draft, BUILD_WITH(b, "Einsum", INPUTS(m, m, m), equation));
    REQUIRE_OK(scheduler_run(rig->scheduler, job), job->error);
    CU_ASSERT_EQUAL(draft_result(&draft, 0), 155); /* the trace of its cube */
    atomic_store(&job->state->entry->variants[0]->last_run_ns, seeming_ns);
    ReplayState replay = job->report.replay;
    job_destroy(job);
    return replay;
}

TEST(watch, a_long_contraction_is_not_replayed_since_nothing_could_stop_that) {
    const int64_t long_ns = 5000000000, short_ns = 1000;
    Rig rig;
    rig_open(&rig, (SchedulerSettings){0}, 0);
    run_contraction(&rig, long_ns);
    CU_ASSERT_EQUAL(run_contraction(&rig, short_ns), REPLAY_NONE);
    CU_ASSERT_EQUAL(run_contraction(&rig, long_ns), REPLAY_CAPTURED);
    CU_ASSERT_EQUAL(run_contraction(&rig, long_ns), REPLAY_NONE);
    rig_close(&rig);
}
