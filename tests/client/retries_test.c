/* Retries and replicas, against the Flaky server of test_client.py. The name of an op, a tensor or
 * a model lists its answers to one attempt after another: "503-drop-ok". */
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "tests/client/suite.h"

/* What the server has had since it was last asked: each request's method, and any replica. */
static bool server_saw(const char *expected) {
    tp_result *log;
    REQUIRE_OK(tp_get_json(client, "/log", &log));
    char wanted[256];
    snprintf(wanted, sizeof wanted, "[\"%s\"]", expected);
    bool same = strcmp(tp_result_json(log), wanted) == 0;
    if (!same)
        printf("[the server saw %s] ", tp_result_json(log));
    tp_result_destroy(log);
    return same;
}

static void hurry(void) {
    REQUIRE_OK(tp_client_set_retries(client, 4, 1, 2));
}

static tp_status run(tp_request *request) {
    tp_status status = tp_run(client, request, NULL);
    tp_request_destroy(request);
    return status;
}

static tp_request *with_json(const char *script, const char *json) {
    tp_request *request = tp_request_op(script);
    tp_request_json(request, json);
    return request;
}

static tp_request *storing(const char *script) {
    return with_json(script, "{\"outputs\": [{\"name\": \"y\", \"store\": \"kept\"}]}");
}

static double now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

TEST(retries, a_stateless_run_survives_every_passing_fault) {
    hurry();
    static char large[200000]; /* sent from the caller's memory, so it must be rewound */
    tp_request *request = tp_request_op("429-502-drop-half-ok");
    tp_input(request, "x", TP_UINT8, TP_SHAPE(sizeof large), large, sizeof large);
    REQUIRE_OK(run(request));
    REQUIRE(server_saw("POST POST POST POST POST"));
}

TEST(retries, they_end_and_the_error_tells_of_the_last) {
    hurry();
    REQUIRE_ERROR(run(tp_request_op("503")), TP_ERROR_SERVER, "scripted");
    const tp_error *error = tp_last_error(client);
    CU_ASSERT(error->http_status == 503 && error->attempts == 5 && !error->may_have_run);
    CU_ASSERT_STRING_EQUAL(error->request_id, "request-5");
    CU_ASSERT_STRING_EQUAL(error->replica, "north");
    REQUIRE(server_saw("POST POST POST POST POST"));

    const char *final[] = {"400-ok", "404-ok", "500-ok", "504-ok", "507-ok"};
    for (int i = 0; i < 5; i++)
        REQUIRE(run(tp_request_op(final[i])) == TP_ERROR_SERVER && server_saw("POST"));
    REQUIRE_OK(tp_client_set_retries(client, 0, 0, 0));
    REQUIRE(run(tp_request_op("503-ok")) == TP_ERROR_SERVER && server_saw("POST"));
}

/* All but the first go out on a kept connection, where libcurl by itself would send twice. */
TEST(retries, what_changes_the_server_is_sent_once) {
    hurry();
    const char *changes[] = {
        "{\"Outputs\": [{\"name\": \"y\", \"STORE_\": \"y\", \"persist\": true}]}",
        "{\"inputs\": {\"w\": {\"from\": \"@w\", \"update\": \"y\"}}}",
        "{\"nodes\": [{\"model\": \"m\", \"weights\": \"@w\", \"train\": {}}]}",
    };
    const char *scripts[] = {"drop-ok", "half-ok", "502-ok", "proxy503-ok", "proxy504-ok"};
    for (int i = 0; i < 15; i++) {
        REQUIRE(run(with_json(scripts[i % 5], changes[i / 5])) != TP_OK);
        REQUIRE(tp_last_error(client)->may_have_run && server_saw("POST"));
    }
    char id[TP_JOB_ID_BYTES];
    tp_request *request = tp_request_op("drop-ok");
    REQUIRE_ERROR(tp_job_start(client, request, id), TP_ERROR_CONNECTION, "lost the connection");
    REQUIRE(server_saw("POST"));
    tp_request_repeatable(request, false);
    REQUIRE(run(request) == TP_ERROR_CONNECTION && server_saw("POST"));
    request = tp_request_model("drop-ok");
    REQUIRE(tp_calibrate(client, request, NULL, NULL) == TP_ERROR_CONNECTION && server_saw("POST"));
    tp_request_destroy(request);
}

TEST(retries, unless_it_was_turned_away_or_the_caller_says_so) {
    hurry();
    REQUIRE(run(storing("429-503-unready-ok")) == TP_OK && server_saw("POST POST POST POST"));
    REQUIRE(run(tp_request_op("proxy503-ok")) == TP_OK && server_saw("POST POST"));
    tp_request *request = storing("drop-ok");
    tp_request_repeatable(request, true);
    REQUIRE(run(request) == TP_OK && server_saw("POST:north POST:north"));
}

TEST(retries, a_model_is_run_again_only_if_it_is_onnx) {
    hurry();
    REQUIRE_OK(run(tp_request_model("drop-drop-ok-onnx")));
    REQUIRE(server_saw("POST GET POST POST"));
    REQUIRE(run(tp_request_model("drop-ok-graph")) == TP_ERROR_CONNECTION);
    REQUIRE(server_saw("POST GET"));
}

TEST(retries, puts_and_deletes_are_repeated) {
    hurry();
    REQUIRE(tp_put_bytes(client, "half-ok", "1", 1, NULL) == TP_OK && server_saw("PUT PUT"));
    REQUIRE(tp_delete_tensor(client, "502-404") == TP_OK && server_saw("DELETE DELETE"));
    REQUIRE(tp_delete_tensor(client, "503-404") == TP_ERROR_SERVER && server_saw("DELETE DELETE"));
}

static bool count_step(void *steps, int64_t step, const tp_result *outputs) {
    (void)step, (void)outputs;
    ++*(int *)steps;
    return true;
}

TEST(retries, a_stream_is_repeated_only_before_it_begins) {
    hurry();
    int steps = 0;
    tp_request *request = tp_request_op("502-step-ok");
    REQUIRE(tp_stream(client, request, count_step, &steps, NULL) == TP_ERROR_CONNECTION);
    tp_request_destroy(request);
    REQUIRE(steps == 1 && server_saw("POST POST"));
}

TEST(retries, pauses_grow_and_heed_the_server) {
    REQUIRE_OK(tp_client_set_retries(client, 4, 20, 1000));
    double start = now_s();
    REQUIRE(run(tp_request_op("503")) == TP_ERROR_SERVER);
    CU_ASSERT(now_s() - start >= (0.02 + 0.04 + 0.08 + 0.16) / 2);
    start = now_s();
    REQUIRE_OK(run(tp_request_op("after1-ok")));
    CU_ASSERT(now_s() - start >= 1);
    REQUIRE(server_saw("POST POST POST POST POST POST POST"));
}

TEST(retries, no_pause_outlasts_a_deadline) {
    REQUIRE(run(tp_request_op("after9999-ok")) == TP_ERROR_SERVER && server_saw("POST"));
    REQUIRE(run(with_json("after59-ok", "{\"parameters\": {\"timeout_ms\": 50000}}")) ==
            TP_ERROR_SERVER);
    REQUIRE_OK(tp_client_set_timeouts(client, 0, 50000));
    REQUIRE(run(tp_request_op("after58-ok")) == TP_ERROR_SERVER && server_saw("POST POST"));
}

static bool stop_in_a_pause(void *context, const tp_progress *progress) {
    (void)context;
    return progress->pause_ms == 0;
}

TEST(retries, a_paused_call_holds_up_no_other_and_can_be_stopped) {
    tp_call *paused, *ended;
    tp_request *request = tp_request_op("after59-ok");
    REQUIRE_OK(tp_submit(client, request, NULL, &paused));
    tp_request_destroy(request);
    REQUIRE_OK(run(tp_request_op("ok")));
    REQUIRE(tp_wait_any(client, 1, &ended) == TP_ERROR_TIMEOUT);
    REQUIRE_OK(tp_client_set_progress(client, stop_in_a_pause, NULL));
    REQUIRE(tp_wait(paused, NULL) == TP_STOPPED && server_saw("POST POST"));
}

static tp_request *reading(const char *stored) {
    tp_request *request = tp_request_op("ok");
    tp_input_stored(request, "x", stored);
    return request;
}

TEST(retries, a_replica_is_named_only_for_what_it_holds) {
    REQUIRE_OK(run(storing("ok")));
    REQUIRE_OK(run(reading("other")));
    REQUIRE_OK(run(reading("kept")));
    REQUIRE_OK(tp_delete_tensor(client, "kept"));
    REQUIRE_OK(run(reading("kept")));
    REQUIRE(server_saw("POST POST POST:north DELETE:north POST"));

    tp_request *request = storing("ok");
    tp_output_persist(request);
    REQUIRE(run(request) == TP_OK && run(reading("kept")) == TP_OK && server_saw("POST POST"));

    REQUIRE_OK(run(with_json("ok", "{\"nodes\": [{\"weights\": \"@tuned\", \"train\": {}}]}")));
    REQUIRE(run(reading("tuned/fc.bias")) == TP_OK && run(reading("tuned")) == TP_OK);
    REQUIRE_OK(tp_put_tuned_model(client, "ok", "base", "tuned", NULL));
    REQUIRE(server_saw("POST POST:north POST PUT:north"));
}

TEST(retries, a_job_is_followed_at_its_replica) {
    char id[TP_JOB_ID_BYTES];
    tp_request *request = tp_request_op("ok");
    REQUIRE_OK(tp_job_start(client, request, id));
    CU_ASSERT_STRING_EQUAL(tp_last_replica(client), "north");
    REQUIRE(tp_job_poll(client, id, NULL) == TP_OK && tp_job_poll(client, "other", NULL) == TP_OK);
    REQUIRE_ERROR(tp_client_set_replica(client, "a\r\nX: 1"), TP_ERROR_ARGUMENT, "printable");
    REQUIRE(tp_client_set_replica(client, "south") == TP_OK && run(request) == TP_OK);
    REQUIRE(server_saw("POST GET:north GET POST:south"));
}
