/* Loops, their streamed steps, and jobs. */
#include "tests/client/suite.h"

static const float start[] = {1, -2};

/* Its y doubles at each step. */
static tp_request *doubling(int64_t count) {
    tp_request *request = tp_request_graph();
    tp_input(request, "x", TP_FP32, TP_SHAPE(2), start, sizeof start);
    tp_node(request, "Add", TP_NAMES("x", "x"), TP_NAMES("y"));
    tp_repeat(request, count);
    tp_repeat_feed(request, "x", "y");
    return request;
}

TEST(loops, steps_are_stacked_until_the_condition_holds) {
    tp_request *request = doubling(99);
    tp_input_number(request, "stop", 2);
    tp_node(request, "Equal", TP_NAMES("repeat.index", "stop"), TP_NAMES("done"));
    tp_repeat_until(request, "done");
    tp_output(request, "y");
    tp_output_last(request, "x");
    tp_result *result = suite_run(request);
    CU_ASSERT(tp_result_steps(result) == 3);
    CU_ASSERT(suite_close(tp_result_find(result, "y"), (float[]){2, -4, 4, -8, 8, -16}, 6));
    CU_ASSERT(suite_close(tp_result_find(result, "x"), (float[]){4, -8}, 2));
    tp_result_destroy(result);
}

TEST(loops, batches_update_a_stored_tensor) {
    REQUIRE_OK(tp_put_tensor(client, "client/rows", TP_FP32, TP_SHAPE(2), start, sizeof start));
    REQUIRE_OK(tp_put_tensor(client, "client/sum", TP_FP32, TP_SHAPE(1), start, sizeof *start));
    tp_request *request = tp_request_op("Add");
    tp_input_update(request, "A", "client/sum", "C");
    tp_input_batch(request, "B", "client/rows", 1);
    tp_repeat(request, 4);
    tp_result_destroy(suite_run(request));
    tp_result *result;
    REQUIRE_OK(tp_get_tensor(client, "client/sum", &result));
    CU_ASSERT(suite_close(tp_result_tensor(result, 0), (float[]){-1}, 1));
    tp_result_destroy(result);
}

typedef struct Watcher {
    int64_t steps;
    int64_t patience;
    float scale;
} Watcher;

static bool watch(void *context, int64_t step, const tp_result *outputs) {
    Watcher *watcher = context;
    watcher->scale *= 2;
    CU_ASSERT(step == watcher->steps++);
    const float expected[] = {watcher->scale, -2 * watcher->scale};
    CU_ASSERT(suite_close(tp_result_find(outputs, "y"), expected, 2));
    return watcher->steps < watcher->patience;
}

TEST(loops, steps_stream_to_a_handler_that_can_stop_them) {
    tp_request *request = doubling(20);
    tp_output(request, "y");
    tp_output_last(request, "x");
    Watcher watcher = {0, 99, 1};
    tp_result *result;
    REQUIRE_OK(tp_stream(client, request, watch, &watcher, &result));
    CU_ASSERT(watcher.steps == 20 && tp_result_steps(result) == 20 && tp_result_report(result));
    CU_ASSERT(suite_close(tp_result_tensor(result, 0), (float[]){1 << 19, -(1 << 20)}, 2));
    tp_result_destroy(result);
    REQUIRE_OK(tp_run(client, request, NULL));

    tp_repeat(request, INT64_MAX);
    watcher = (Watcher){0, 5, 1};
    CU_ASSERT(tp_stream(client, request, watch, &watcher, &result) == TP_STOPPED);
    CU_ASSERT(watcher.steps == 5 && !result);
    tp_request_destroy(request);
}

TEST(loops, an_error_among_the_events_fails_the_call) {
    tp_request *request = doubling(9);
    tp_node(request, "Gather", TP_NAMES("x", "repeat.index"), TP_NAMES("entry"));
    tp_output(request, "y");
    tp_output(request, "entry");
    Watcher watcher = {0, 99, 1};
    REQUIRE_ERROR(tp_stream(client, request, watch, &watcher, NULL), TP_ERROR_SERVER, "in step 2");
    CU_ASSERT(watcher.steps == 2);
    CU_ASSERT_STRING_EQUAL(tp_last_error(client)->code, "invalid_argument");
    tp_request_destroy(request);
}

TEST(loops, a_job_answers_as_a_run_would) {
    tp_request *request = doubling(2);
    char id[TP_JOB_ID_BYTES];
    REQUIRE_OK(tp_job_start(client, request, id));
    tp_result *result;
    REQUIRE_OK(tp_job_wait(client, id, -1, &result));
    CU_ASSERT(tp_result_job(result)->state == TP_JOB_SUCCEEDED && tp_result_report(result));
    CU_ASSERT(suite_close(tp_result_find(result, "y"), (float[]){2, -4, 4, -8}, 4));
    tp_result_destroy(result);

    tp_repeat_until(request, "y");
    REQUIRE_OK(tp_job_start(client, request, id));
    REQUIRE_ERROR(tp_job_wait(client, id, -1, &result), TP_ERROR_SERVER, "BOOL");
    CU_ASSERT(tp_last_error(client)->http_status == 400 && !result);
    tp_request_destroy(request);
}

TEST(loops, a_job_goes_on_until_it_is_cancelled) {
    tp_request *request = doubling(INT64_MAX);
    tp_output_last(request, "y");
    char id[TP_JOB_ID_BYTES];
    REQUIRE_OK(tp_job_start(client, request, id));
    tp_request_destroy(request);
    REQUIRE_ERROR(tp_job_wait(client, id, 20, NULL), TP_ERROR_TIMEOUT, "goes on");
    tp_result *result;
    REQUIRE_OK(tp_job_poll(client, id, &result));
    CU_ASSERT(tp_result_job(result)->state <= TP_JOB_RUNNING && tp_result_count(result) == 0);
    CU_ASSERT_STRING_EQUAL(tp_result_job(result)->id, id);
    tp_result_destroy(result);
    REQUIRE_OK(tp_job_cancel(client, id));
    REQUIRE_ERROR(tp_job_wait(client, id, -1, NULL), TP_ERROR_SERVER, "cancelled");
}

TEST(loops, a_model_has_a_route_of_its_own) {
    tp_request *request = tp_request_model("client/absent");
    REQUIRE_ERROR(tp_run(client, request, NULL), TP_ERROR_SERVER, "no model \"client/absent\"");
    tp_request_destroy(request);
}
