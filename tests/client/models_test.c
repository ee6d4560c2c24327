/* Models, listings, the rarer parts of a request, and progress, against a real server. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/client/suite.h"

static bool lists(tp_status (*list)(tp_client *, tp_result **), const char *name) {
    tp_result *result;
    REQUIRE_OK(list(client, &result));
    tp_strings names = tp_result_names(result);
    bool is_there = false;
    for (size_t i = 0; i < names.count; i++)
        is_there |= strcmp(names.items[i], name) == 0;
    tp_result_destroy(result);
    return is_there;
}

TEST(models, one_is_stored_calibrated_run_and_deleted) {
    const char graph[] =
        "{\"inputs\": {\"x\": {}, \"w\": [[3, 4]]}, \"nodes\": [{\"op\": \"Linear\","
        "\"inputs\": [\"x\", \"w\"], \"outputs\": [\"y\"]}]}";
    REQUIRE_OK(tp_put_model(client, "c/one", graph, strlen(graph), NULL));
    REQUIRE(lists(tp_list_models, "c/one") && lists(tp_list_ops, "Softmax"));
    tp_request *request = tp_request_model("c/one");
    tp_input_json(request, "x", "[[1, 2]]");
    tp_result *result;
    REQUIRE_OK(tp_calibrate(client, request, "percentile", &result));
    CU_ASSERT(strstr(tp_result_json(result), "\"method\":\"percentile\"") != NULL);
    tp_result_destroy(result);
    result = suite_run(request); /* which the method must have left */
    CU_ASSERT(suite_close(tp_result_find(result, "y"), (float[]){11}, 1));
    tp_result_destroy(result);
    REQUIRE_OK(tp_delete_model(client, "c/one"));
    REQUIRE(tp_get_model(client, "c/one", NULL) == TP_ERROR_SERVER);
}

TEST(models, json_keeps_its_numbers) {
    tp_request *request = tp_request_graph();
    tp_request_json(request,
                    "\xef\xbb\xbf{\"inputs\": {\"a\": [NaN, -0, 1e-60]}, \"id\": \"7 \\\"1\","
                    "\"outputs\": [\"a\", \"b\"]}");
    tp_node(request, "Identity", TP_NAMES("a"), TP_NAMES("copy"));
    tp_input_json(request, "b", "{\"datatype\": \"UINT64\", \"data\": 18446744073709551615}");
    tp_result *result = suite_run(request);
    const float *a = tp_result_find(result, "a")->data;
    CU_ASSERT(isnan(a[0]) && a[1] == 0 && signbit(a[1]) && a[2] == 0);
    CU_ASSERT(*(const uint64_t *)tp_result_find(result, "b")->data == UINT64_MAX);
    CU_ASSERT_STRING_EQUAL(tp_result_id(result), "7 \"1");
    tp_result_destroy(result);

    const char *wrong[] = {"[1,\n 22222, 01]", "[\"\\u0000 1\"]", "{\"a\": 1, \"a\": 2}", "1, 2"};
    for (int i = 0; i < 4; i++) {
        request = tp_request_op("Relu");
        tp_input_json(request, "x", wrong[i]);
        REQUIRE_ERROR(tp_run(client, request, NULL), TP_ERROR_ARGUMENT,
                      i ? "line 1" : "line 2, column 9");
        tp_request_destroy(request);
    }
}

TEST(models, inputs_may_go_by_position) {
    const float x[] = {-5, 5};
    tp_request *request = tp_request_op("Clip");
    tp_input(request, "0", TP_FP32, TP_SHAPE(2), x, sizeof x);
    tp_input_number(request, "2", 1);
    tp_result *result;
    REQUIRE_OK(tp_run(client, request, &result));
    CU_ASSERT(suite_close(tp_result_tensor(result, 0), (float[]){-5, 1}, 2));
    tp_result_destroy(result);
    tp_input_number(request, "1", 0);
    REQUIRE_ERROR(tp_run(client, request, NULL), TP_ERROR_ARGUMENT, "rising order");
    tp_request_destroy(request);
}

static bool keep_latest(void *latest, const tp_progress *progress) {
    uint64_t *counts = latest;
    CU_ASSERT(progress->sent >= counts[0] && progress->sent <= progress->to_send);
    counts[0] = progress->sent;
    counts[1] = progress->received;
    counts[2] = progress->to_receive;
    return true;
}

TEST(models, progress_counts_every_byte) {
    enum { COUNT = 1 << 19 };
    float *x = calloc(COUNT, sizeof *x);
    uint64_t counts[3] = {0};
    REQUIRE_OK(tp_client_set_progress(client, keep_latest, counts));
    tp_request *request = tp_request_op("Identity");
    tp_input(request, "x", TP_FP32, TP_SHAPE(COUNT), x, COUNT * sizeof *x);
    tp_result_destroy(suite_run(request));
    free(x);
    CU_ASSERT(counts[0] > COUNT * sizeof *x && counts[1] > COUNT * sizeof *x &&
              counts[1] == counts[2]);
}

TEST(models, lists_of_floats_and_of_strings_are_attributes) {
    tp_request *request = tp_request_op("Constant");
    tp_attribute_floats(request, "value_floats", 2, (double[]){0.25, -3});
    tp_result *result = suite_run(request);
    CU_ASSERT(suite_close(tp_result_tensor(result, 0), (float[]){0.25F, -3}, 2));
    tp_result_destroy(result);

    request = tp_request_op("Circuit");
    tp_attribute_string(request, "qasm", "OPENQASM 2.0; qreg q[2]; U(pi, 0, pi) q[0];");
    tp_attribute_strings(request, "observables", TP_NAMES("IZ", "ZI"));
    result = suite_run(request);
    const double *z = tp_result_find(result, "expectations")->data;
    CU_ASSERT(fabs(z[0] + 1) < 1e-12 && fabs(z[1] - 1) < 1e-12);
    tp_result_destroy(result);
}

TEST(models, an_algorithm_and_devices_can_be_chosen) {
    tp_request *request = tp_request_graph();
    tp_input_json(request, "x", "[[[1, 2, 3]]]");
    tp_node(request, "Conv", TP_NAMES("x", "x"), TP_NAMES("y"));
    tp_node_algorithm(request, "direct");
    tp_parameter_ints(request, "devices", TP_INTS(0));
    tp_result *result;
    REQUIRE_OK(tp_run(client, request, &result));
    CU_ASSERT(suite_close(tp_result_tensor(result, 0), (float[]){14}, 1));
    CU_ASSERT_STRING_EQUAL(tp_result_report(result)->algorithms[0]->chosen_by, "request");
    tp_result_destroy(result);
    tp_parameter_ints(request, "devices", TP_INTS(0, 99));
    REQUIRE_ERROR(tp_run(client, request, NULL), TP_ERROR_SERVER, "99");
    tp_request_destroy(request);
}

TEST(models, an_update_can_persist) {
    REQUIRE_OK(tp_put_tensor(client, "c/kept", TP_FP32, TP_SHAPE(1), (float[]){2}, sizeof(float)));
    tp_request *request = tp_request_graph();
    tp_input_update(request, "x", "c/kept", "y");
    tp_input_persist(request, "x");
    tp_node(request, "Neg", TP_NAMES("x"), TP_NAMES("y"));
    tp_repeat(request, 1);
    tp_result_destroy(suite_run(request));
    tp_result *result;
    REQUIRE_OK(tp_list_tensors(client, &result));
    CU_ASSERT(tp_result_find(result, "c/kept")->persistent);
    tp_result_destroy(result);
    REQUIRE_OK(tp_get_tensor(client, "c/kept", &result));
    CU_ASSERT(suite_close(tp_result_tensor(result, 0), (float[]){-2}, 1));
    tp_result_destroy(result);
    REQUIRE_OK(tp_delete_tensor(client, "c/kept"));
}
