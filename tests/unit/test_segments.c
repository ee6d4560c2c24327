/* The driver's queue, and the ways in which an endless loop is stopped. */
#include "kernels/ops/control/control.h"
#include "tests/unit/rig.h"
#include "tests/unit/test.h"

/* (index, condition, v) -> (condition, -v) */
static Graph *negating_body(void) {
    Graph *body = graph_create();
    REQUIRE(body);
    for (int i = 0; i < 3; i++) {
        const Value *input = graph_add_value(body, NULL, VALUE_REQUEST);
        REQUIRE(input && graph_add_input(body, input));
    }
    Node *node = graph_add_node(body, op_named("Neg"), 1, 1);
    REQUIRE(node && graph_add_result(body, node, 0, NULL));
    node->inputs[0] = body->inputs[2];
    REQUIRE(graph_add_output(body, body->inputs[1]) && graph_add_output(body, node->outputs[0]));
    return body;
}

/* With NULL `trips`, it never ends. */
static void submit_loop(Draft *draft, Rig *rig, const Graph *body, const int64_t *trips) {
    static const float start = 2;
    Graph *graph = draft_begin(draft)->graph;
    Node *loop = graph_add_node(graph, &op_loop, 3, 1);
    REQUIRE(loop && graph_add_result(graph, loop, 0, NULL));
    loop->attributes[0] = (Attribute){.given = true, .graph = body};
    loop->inputs[0] = trips ? draft_input(draft, DTYPE_INT64, (Shape){0}, trips) : NULL;
    loop->inputs[2] = draft_input(draft, DTYPE_FP32, (Shape){0}, &start);
    draft_finish(draft, loop->outputs[0]);
    draft_submit(draft, rig);
}

TEST(segments, an_endless_loop_yields_and_can_be_stopped) {
    Rig rig;
    rig_open(&rig, (SchedulerSettings){.queue_limit = 2}, 0);
    Graph *body = negating_body();
    Draft drafts[4];
    submit_loop(&drafts[0], &rig, body, NULL);
    submit_loop(&drafts[1], &rig, body, &(int64_t){5});
    CU_ASSERT(draft_wait(&drafts[1]) == STATUS_OK && draft_result(&drafts[1], 0) == -2);

    submit_loop(&drafts[2], &rig, body, NULL);
    submit_loop(&drafts[3], &rig, body, NULL);
    CU_ASSERT(draft_wait(&drafts[3]) == STATUS_BUSY);

    job_cancel(drafts[0].job);
    CU_ASSERT(draft_wait(&drafts[0]) == STATUS_UNAVAILABLE);
    scheduler_interrupt(rig.scheduler);
    CU_ASSERT(draft_wait(&drafts[2]) == STATUS_UNAVAILABLE);
    for (int i = 0; i < 4; i++)
        job_destroy(drafts[i].job);
    rig_close(&rig);
    graph_destroy(body);
}
