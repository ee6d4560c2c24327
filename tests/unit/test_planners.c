/* Jobs that wait for a plan. An op whose expansion the test controls keeps the planners busy. */
#include <unistd.h>

#include "scheduler/run/worker.h"
#include "tests/unit/rig.h"
#include "tests/unit/test.h"

typedef enum Pace { PACE_FAST, PACE_SLOW, PACE_HELD } Pace;

/* At the slow pace, such a graph takes several times as long as a planner takes to give up. */
enum { MANY_NODES = 3000, SLOW_US = 2000 };

static struct {
    _Atomic Pace pace;
    sem_t entered, released; /* a post for each node; the second only at PACE_HELD */
    atomic_int count;
    _Atomic int64_t length; /* of the latest node's input */
} expansions;

static void await(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0)
        continue;
}

static bool expand_at_pace(Builder *builder, const Node *node, const Value **results) {
    (void)builder;
    Pace pace = expansions.pace;
    expansions.count++;
    expansions.length = node->inputs[0]->shape.dims[0];
    sem_post(&expansions.entered);
    if (pace == PACE_HELD)
        await(&expansions.released);
    if (pace == PACE_SLOW)
        usleep(SLOW_US);
    results[0] = node->inputs[0];
    return true;
}

static const Op paced_op = {
    .name = "Paced",
    .inputs = PORTS({"x", NULL, TYPE(FP32)}),
    .outputs = PORTS({"y", NULL, TYPE(FP32)}),
    .infer = op_infer_same,
    .expand = expand_at_pace,
};

static void open_at_pace(Rig *rig, Pace pace) {
    expansions.pace = pace;
    expansions.count = 0;
    sem_init(&expansions.entered, 0, 0);
    sem_init(&expansions.released, 0, 0);
    rig_open(rig, (SchedulerSettings){0}, 0);
}

/* Jobs share a plan if their lengths are equal. */
static Job *draft_chain(Draft *draft, int nodes, int64_t length, Autotune autotune) {
    static const float numbers[16] = {7};
    Graph *graph = draft_begin(draft)->graph;
    const Value *value = draft_input(draft, DTYPE_FP32, SHAPE(length), numbers);
    for (int i = 0; i < nodes; i++) {
        Node *node = graph_add_node(graph, &paced_op, 1, 1);
        REQUIRE(node && graph_add_result(graph, node, 0, NULL));
        node->inputs[0] = value;
        value = node->outputs[0];
    }
    draft->job->parameters.plan.autotune = autotune;
    return draft_finish(draft, value);
}

static void expect_answer(Draft *draft) {
    REQUIRE_OK(draft_wait(draft), draft->job->error);
    CU_ASSERT_EQUAL(draft_result(draft, 0), 7);
    job_destroy(draft->job);
}

static void expect_failure(Draft *draft, Status status) {
    CU_ASSERT_EQUAL(draft_wait(draft), status);
    job_destroy(draft->job);
}

/* Frees one held thread, and returns the length of the plan that it turns to. */
static int64_t plan_next(void) {
    sem_post(&expansions.released);
    await(&expansions.entered);
    return expansions.length;
}

static void check_backlog(Autotune autotune, int threads) {
    enum { HOLDING = 10 };
    enum { LATE, CANCELLED, LATE_FOR_A_HELD_PLAN, PLAIN, RAISED, URGENT, RAISING, JOBS };
    const int64_t lengths[JOBS] = {1, 2, HOLDING, 3, 4, 5, 4};
    const int priorities[JOBS] = {1, 1, 1, 100, 100, 3, 2};
    Rig rig;
    open_at_pace(&rig, PACE_HELD);
    Draft holders[PLANNERS_MAX], drafts[JOBS];
    for (int i = 0; i < threads; i++) {
        draft_chain(&holders[i], 1, HOLDING + i, autotune);
        draft_submit(&holders[i], &rig);
        await(&expansions.entered);
    }
    for (int i = 0; i < JOBS; i++) {
        Job *job = draft_chain(&drafts[i], 1, lengths[i], autotune);
        job->parameters.priority = priorities[i];
        job->parameters.deadline_ns = i == LATE || i == LATE_FOR_A_HELD_PLAN ? clock_ns() : 0;
        draft_submit(&drafts[i], &rig);
    }
    job_cancel(drafts[CANCELLED].job);
    expect_failure(&drafts[LATE], STATUS_DEADLINE_EXCEEDED);
    expect_failure(&drafts[CANCELLED], STATUS_UNAVAILABLE);
    expect_failure(&drafts[LATE_FOR_A_HELD_PLAN], STATUS_DEADLINE_EXCEEDED);
    CU_ASSERT_EQUAL(scheduler_statistics(rig.scheduler, 0).plans, threads + 3);

    CU_ASSERT_EQUAL(plan_next(), lengths[RAISED]);
    CU_ASSERT_EQUAL(plan_next(), lengths[URGENT]);
    CU_ASSERT_EQUAL(plan_next(), lengths[PLAIN]);
    for (int i = 0; i < threads; i++)
        sem_post(&expansions.released);
    for (int i = 0; i < threads; i++)
        expect_answer(&holders[i]);
    for (int i = PLAIN; i < JOBS; i++)
        expect_answer(&drafts[i]);
    rig_close(&rig);
    CU_ASSERT_EQUAL(expansions.count, threads + 3);
}

TEST(scheduler, jobs_that_wait_for_a_planner_keep_to_deadline_cancellation_and_priority) {
    check_backlog(AUTOTUNE_OFF, worker_planner_count());
}

TEST(scheduler, so_do_jobs_that_wait_for_the_tuner) {
    check_backlog(AUTOTUNE_NOW, 1);
}

static void start_long_plan(Draft *draft, Rig *rig, Autotune autotune) {
    open_at_pace(rig, PACE_SLOW);
    draft_chain(draft, MANY_NODES, 1, autotune);
    draft_submit(draft, rig);
    await(&expansions.entered);
}

/* Another job for the same plan comes either before the first has left, or after. */
static void check_giving_up(Autotune autotune, bool joins_meanwhile) {
    Rig rig;
    Draft first, second;
    draft_chain(&second, MANY_NODES, 1, autotune);
    start_long_plan(&first, &rig, autotune);
    job_cancel(first.job);
    if (joins_meanwhile)
        draft_submit(&second, &rig);
    expect_failure(&first, STATUS_UNAVAILABLE);
    CU_ASSERT(expansions.count < MANY_NODES);
    expansions.pace = PACE_FAST;
    if (!joins_meanwhile)
        draft_submit(&second, &rig);
    expect_answer(&second);
    CU_ASSERT_EQUAL(scheduler_statistics(rig.scheduler, 0).plans, 1);
    rig_close(&rig);
}

TEST(scheduler, a_plan_that_nobody_wants_is_given_up_and_can_be_made_later) {
    check_giving_up(AUTOTUNE_OFF, false);
    check_giving_up(AUTOTUNE_NOW, false);
}

TEST(scheduler, the_job_that_a_planner_reads_can_leave_without_failing_the_others) {
    check_giving_up(AUTOTUNE_OFF, true);
    check_giving_up(AUTOTUNE_NOW, true);
}

TEST(scheduler, a_short_plan_is_kept_although_its_job_has_left) {
    Rig rig;
    open_at_pace(&rig, PACE_HELD);
    Draft first, second;
    draft_chain(&first, 1, 1, AUTOTUNE_OFF);
    draft_chain(&second, 1, 1, AUTOTUNE_OFF);
    draft_submit(&first, &rig);
    await(&expansions.entered);
    job_cancel(first.job);
    expansions.pace = PACE_FAST;
    sem_post(&expansions.released);
    expect_failure(&first, STATUS_UNAVAILABLE);
    draft_submit(&second, &rig);
    expect_answer(&second);
    CU_ASSERT_EQUAL(expansions.count, 1);
    rig_close(&rig);
}

TEST(scheduler, stopping_ends_a_long_plan) {
    Rig rig;
    Draft draft;
    start_long_plan(&draft, &rig, AUTOTUNE_OFF);
    scheduler_interrupt(rig.scheduler);
    expect_failure(&draft, STATUS_UNAVAILABLE);
    CU_ASSERT(expansions.count < MANY_NODES);
    CU_ASSERT_EQUAL(scheduler_statistics(rig.scheduler, 0).plans, 0);
    rig_close(&rig);
}
