/* The scheduler, on a GPU where there is one and else in the CPU's GPU-like mode. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/core/util.h"
#include "tests/unit/rig.h"
#include "tests/unit/test.h"

/* x * @scale, for four numbers. */
static Job *draft_scaling(Draft *draft, Rig *rig, const float *x) {
    Builder *b = draft_begin(draft);
    const Value *input = draft_input(draft, DTYPE_FP32, SHAPE(4), x);
    return draft_finish(draft, BUILD(b, "Mul", input, draft_stored(draft, rig, "scale")));
}

/* Runs it, checks the answer, and returns how it ran. */
static Report run_scaling(Rig *rig, float x, float scale) {
    Draft draft;
    float numbers[4] = {x, -x, 1, 2};
    Job *job = draft_scaling(&draft, rig, numbers);
    REQUIRE_OK(scheduler_run(rig->scheduler, job), job->error);
    CU_ASSERT_EQUAL(draft_result(&draft, 1), -x * scale);
    Report report = job->report;
    job_destroy(job);
    return report;
}

TEST(scheduler, captures_on_second_use_and_follows_new_addresses) {
    Rig rig;
    rig_open(&rig, (SchedulerSettings){0}, 0);
    rig_store(&rig, "scale", SHAPE(1), (float[]){2});
    Report first = run_scaling(&rig, 1, 2);
    CU_ASSERT(first.plan_built && first.replay == REPLAY_NONE && first.timing.upload >= 0);
    Report second = run_scaling(&rig, 2, 2);
    CU_ASSERT(!second.plan_built && second.replay == REPLAY_CAPTURED);
    Report third = run_scaling(&rig, 3, 2);
    CU_ASSERT(third.replay == REPLAY_REPLAYED && third.timing.compute > 0);
    CU_ASSERT(third.timing.upload < 0 && third.timing.download < 0);

    /* A job that still pins the old version keeps its address from being reused. */
    Draft old;
    float numbers[4] = {1, 2, 3, 4};
    Job *pinning = draft_scaling(&old, &rig, numbers);
    rig_store(&rig, "scale", SHAPE(1), (float[]){5});
    CU_ASSERT_EQUAL(run_scaling(&rig, 4, 5).replay, REPLAY_UPDATED);
    CU_ASSERT_EQUAL(run_scaling(&rig, 5, 5).replay, REPLAY_REPLAYED);
    CU_ASSERT_EQUAL(scheduler_run(rig.scheduler, pinning), STATUS_OK);
    CU_ASSERT_EQUAL(draft_result(&old, 3), 8);
    job_destroy(pinning);
    rig_close(&rig);
}

TEST(scheduler, a_stored_result_feeds_its_next_run_and_settles_into_replay) {
    Rig rig;
    rig_open(&rig, (SchedulerSettings){0}, 0);
    rig_store(&rig, "scale", SHAPE(4), (float[]){1, 1, 1, 1});
    ReplayState last = REPLAY_NONE;
    float numbers[4] = {2, 2, 2, 2};
    for (int i = 0; i < 10; i++) {
        Draft draft;
        Job *job = draft_scaling(&draft, &rig, numbers);
        job->outputs[0].store = "scale";
        REQUIRE_OK(scheduler_run(rig.scheduler, job), job->error);
        last = job->report.replay;
        job_destroy(job);
    }
    CU_ASSERT_EQUAL(last, REPLAY_REPLAYED);
    run_scaling(&rig, 1, 1024);
    rig_close(&rig);
}

enum { CROWD = 13, TABLE_ROWS = 16 };

/* Queues CROWD lookups behind a gate. Job `bad`, if any, has an index out of range. Returns the
 * largest batch. */
static int run_lookups(Rig *rig, int bad) {
    Draft drafts[CROWD];
    int64_t indices[CROWD];
    Gate gate;
    gate_close(&gate, rig);
    for (int i = 0; i < CROWD; i++) {
        Builder *b = draft_begin(&drafts[i]);
        indices[i] = i == bad ? TABLE_ROWS + 83 : i;
        const Value *table = draft_stored(&drafts[i], rig, "table");
        const Value *index = draft_input(&drafts[i], DTYPE_INT64, SHAPE(1), &indices[i]);
        draft_finish(&drafts[i], BUILD(b, "Gather", table, index));
        draft_submit(&drafts[i], rig);
    }
    gate_open(&gate);
    int largest = 0;
    for (int i = 0; i < CROWD; i++) {
        Job *job = drafts[i].job;
        CU_ASSERT_EQUAL(draft_wait(&drafts[i]), i == bad ? STATUS_INVALID_ARGUMENT : STATUS_OK);
        CU_ASSERT(job->status == STATUS_OK ? draft_result(&drafts[i], 0) == 10 * i
                                           : strstr(job->error.message, "99") != NULL);
        largest = (int)max_i64(largest, job->report.batch_size);
        job_destroy(job);
    }
    return largest;
}

TEST(scheduler, queued_jobs_share_a_batch_and_a_bad_one_fails_alone) {
    Rig rig;
    rig_open(&rig, (SchedulerSettings){.lanes = 1}, 0);
    float table[TABLE_ROWS];
    for (int i = 0; i < TABLE_ROWS; i++)
        table[i] = 10.0F * (float)i;
    rig_store(&rig, "table", SHAPE(TABLE_ROWS), table);
    /* The batched plan is built in the background, once it has been missed. */
    int largest = 0;
    for (int round = 0; round < 500 && largest < CROWD; round++)
        largest = run_lookups(&rig, -1);
    CU_ASSERT_EQUAL(largest, CROWD);
    run_lookups(&rig, 0);
    run_lookups(&rig, 7);
    CU_ASSERT_EQUAL(run_lookups(&rig, -1), CROWD);
    rig_close(&rig);
}

TEST(scheduler, loading_a_replaced_tensor_is_reported_and_never_borrows_the_callers_thread) {
    Rig rig;
    rig_open(&rig, (SchedulerSettings){.lanes = 1}, 0);
    rig_store(&rig, "scale", SHAPE(1), (float[]){2});
    for (int run = 0; run < 20; run++) {
        bool replaced = run % 5 == 4;
        if (replaced)
            rig_store(&rig, "scale", SHAPE(1), (float[]){3});
        Draft draft;
        Job *job = draft_scaling(&draft, &rig, (float[4]){0});
        job->client = 1;
        bool ran_here = scheduler_run_now(rig.scheduler, job);
        if (!ran_here)
            scheduler_run(rig.scheduler, job);
        CU_ASSERT_FALSE(ran_here && replaced);
        REQUIRE_OK(job->status, job->error);
        CU_ASSERT_EQUAL(job->report.timing.prepare > 0, replaced || run == 0);
        job_destroy(job);
    }
    rig_close(&rig);
}

TEST(scheduler, a_replaced_tensor_that_a_job_pins_can_leave_the_device_and_come_back) {
    Rig rig;
    rig_open(&rig, (SchedulerSettings){.lanes = 1}, 0);
    Device *device = rig.devices.devices[0];
    rig_store(&rig, "scale", SHAPE(1), (float[]){2});
    run_scaling(&rig, 1, 2);
    Draft draft;
    float numbers[4] = {5};
    Job *job = draft_scaling(&draft, &rig, numbers);
    rig_store(&rig, "scale", SHAPE(1), (float[]){3});

    store_evict(rig.store, device, EVICT_UNPINNED);
    CU_ASSERT(stored_is_loaded(job->inputs[1].stored, device));
    store_evict(rig.store, device, EVICT_ALL);
    CU_ASSERT_FALSE(stored_is_loaded(job->inputs[1].stored, device));
    REQUIRE_OK(scheduler_run(rig.scheduler, job), job->error);
    CU_ASSERT_EQUAL(draft_result(&draft, 0), 10);
    job_destroy(job);
    rig_close(&rig);
}

TEST(scheduler, queued_jobs_keep_to_limit_deadline_cancellation_and_priority) {
    Rig rig;
    rig_open(&rig, (SchedulerSettings){.lanes = 1, .queue_limit = 5}, 0);
    rig_store(&rig, "scale", SHAPE(1), (float[]){2});
    run_scaling(&rig, 1, 2);
    enum { LATE, CANCELLED, PLAIN, URGENT, EXTRA, JOBS };
    Draft drafts[JOBS];
    float numbers[4] = {0};
    for (int i = 0; i < JOBS; i++)
        draft_scaling(&drafts[i], &rig, numbers)->parameters.batching = false;
    drafts[LATE].job->parameters.deadline_ns = clock_ns();
    drafts[URGENT].job->parameters.priority = 2;
    Gate gate;
    gate_close(&gate, &rig);
    for (int i = 0; i < JOBS; i++)
        draft_submit(&drafts[i], &rig);
    job_cancel(drafts[CANCELLED].job);

    const Status expected[JOBS] = {STATUS_DEADLINE_EXCEEDED, STATUS_UNAVAILABLE, STATUS_OK,
                                   STATUS_OK, STATUS_BUSY};
    for (int i = 0; i < JOBS; i++) {
        if (i == PLAIN) /* those before it are answered while the lane is still busy */
            gate_open(&gate);
        CU_ASSERT_EQUAL(draft_wait(&drafts[i]), expected[i]);
    }
    /* The plan had run once, so whichever ran first captured it. */
    CU_ASSERT_EQUAL(drafts[URGENT].job->report.replay, REPLAY_CAPTURED);
    CU_ASSERT_EQUAL(drafts[PLAIN].job->report.replay, REPLAY_REPLAYED);
    for (int i = 0; i < JOBS; i++)
        job_destroy(drafts[i].job);
    rig_close(&rig);
}

/* Negates `count` numbers that start at `first`, and says whether every answer was right. */
static bool negates(Rig *rig, int64_t count, float first, Report *report) {
    float *numbers = malloc((size_t)count * sizeof *numbers);
    REQUIRE(numbers);
    for (int64_t i = 0; i < count; i++)
        numbers[i] = first + (float)i;
    Draft draft;
    Builder *b = draft_begin(&draft);
    const Value *x = draft_input(&draft, DTYPE_FP32, SHAPE(count), numbers);
    Job *job = draft_finish(&draft, BUILD(b, "Neg", x));
    job->client = (uint64_t)pthread_self();
    bool ran = scheduler_run_now(rig->scheduler, job);
    bool right = (ran ? job->status : scheduler_run(rig->scheduler, job)) == STATUS_OK;
    for (int64_t i = 0; right && i < count; i++)
        right = draft_result(&draft, i) == -numbers[i];
    *report = job->report;
    job_destroy(job);
    free(numbers);
    return right;
}

TEST(scheduler, large_tensors_cross_the_ring_whole) {
    Rig rig;
    rig_open(&rig, (SchedulerSettings){0}, 0);
    Report report;
    const int64_t counts[] = {(int64_t)MIB / 2, (int64_t)MIB / 2 + 1, 2 * (int64_t)MIB + 5};
    for (int i = 0; i < 3 * COUNT_OF(counts); i++)
        CU_ASSERT(negates(&rig, counts[i / 3], (float)i, &report));
    CU_ASSERT_EQUAL(report.replay, REPLAY_REPLAYED);
    CU_ASSERT(report.timing.upload > 0 && report.timing.download > 0);
    rig_close(&rig);
}

typedef struct Client {
    Rig *rig;
    uint64_t seed;
    int wrong;
} Client;

static void *send_requests(void *argument) {
    Client *client = argument;
    Report report;
    for (int i = 0; i < 150; i++) {
        int64_t count = test_random_between(&client->seed, 1, i % 2 ? 2 : 12);
        float first = (float)test_random_between(&client->seed, 0, 100000);
        client->wrong += !negates(client->rig, count, first, &report);
    }
    return NULL;
}

TEST(scheduler, concurrent_clients_get_their_own_answers_while_plans_are_evicted) {
    Rig rig;
    rig_open(&rig, (SchedulerSettings){.plan_limit = 5}, 0);
    Client clients[16];
    pthread_t threads[COUNT_OF(clients)];
    for (int i = 0; i < COUNT_OF(clients); i++) {
        clients[i] = (Client){.rig = &rig, .seed = (uint64_t)i};
        REQUIRE(pthread_create(&threads[i], NULL, send_requests, &clients[i]) == 0);
    }
    for (int i = 0; i < COUNT_OF(clients); i++) {
        pthread_join(threads[i], NULL);
        CU_ASSERT_EQUAL(clients[i].wrong, 0);
    }
    /* A planner evicts just after it has released the jobs. */
    for (int i = 0; i < 5000 && scheduler_statistics(rig.scheduler, 0).plans > 5; i++)
        usleep(1000);
    CU_ASSERT_EQUAL(scheduler_statistics(rig.scheduler, 0).plans, 5);
    rig_close(&rig);
}

TEST(scheduler, short_of_memory_it_evicts_before_it_refuses) {
    Rig rig;
    rig_open(&rig, (SchedulerSettings){0}, 16 * MIB);
    int64_t count = 2 * (int64_t)MIB;
    float *zeros = calloc((size_t)count, sizeof *zeros);
    REQUIRE(zeros);
    rig_store(&rig, "large", SHAPE(count), zeros);
    free(zeros);
    Draft draft;
    Builder *b = draft_begin(&draft);
    Job *job = draft_finish(&draft, BUILD(b, "ReduceSum", draft_stored(&draft, &rig, "large")));
    CU_ASSERT_EQUAL(scheduler_run(rig.scheduler, job), STATUS_OK);
    job_destroy(job);

    Report report;
    CU_ASSERT(negates(&rig, count * 3 / 4, 0, &report));

    float one = 1;
    b = draft_begin(&draft);
    const Value *x = draft_input(&draft, DTYPE_FP32, SHAPE(1), &one);
    job = draft_finish(&draft, build_broadcast(b, x, SHAPE(3 * count)));
    CU_ASSERT_EQUAL(scheduler_run(rig.scheduler, job), STATUS_OUT_OF_MEMORY);
    CU_ASSERT_PTR_NOT_NULL(strstr(job->error.message, "--memory-limit"));
    job_destroy(job);
    CU_ASSERT(negates(&rig, 3, 0, &report));
    rig_close(&rig);
}
