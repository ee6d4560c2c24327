/* Ops and graphs: what goes out, what comes back, and the report. */
#include <stdlib.h>
#include <string.h>

#include "tests/client/suite.h"

static const float ramp[] = {1, -2, 3, -4, 5, -6};

static tp_request *on_ramp(tp_request *request) {
    tp_input(request, "x", TP_FP32, TP_SHAPE(2, 3), ramp, sizeof ramp);
    return request;
}

TEST(runs, an_op_answers_with_its_shape_and_id) {
    tp_request *request = on_ramp(tp_request_op("Transpose"));
    tp_attribute_ints(request, "perm", TP_INTS(1, 0));
    tp_request_id(request, "a \"quoted\" id");
    tp_result *result = suite_run(request);
    const tp_tensor *y = tp_result_tensor(result, 0);
    REQUIRE(suite_close(y, (float[]){1, -4, -2, 5, 3, -6}, 6));
    CU_ASSERT(y->rank == 2 && y->shape[0] == 3 && y->shape[1] == 2 && y->bytes == sizeof ramp);
    CU_ASSERT(tp_result_count(result) == 1 && !tp_result_tensor(result, 1));
    CU_ASSERT_STRING_EQUAL(tp_result_id(result), "a \"quoted\" id");
    tp_result_destroy(result);
}

TEST(runs, a_graph_takes_numbers_and_attributes) {
    tp_request *request = on_ramp(tp_request_graph());
    tp_input_number(request, "two", 2);
    tp_node(request, "Mul", TP_NAMES("x", "two"), TP_NAMES("doubled"));
    tp_node(request, "LeakyRelu", TP_NAMES("doubled"), TP_NAMES("y"));
    tp_attribute_float(request, "alpha", 0.25);
    tp_node(request, "Cast", TP_NAMES("x"), TP_NAMES("bytes"));
    tp_attribute_string(request, "to", "INT8");
    tp_output(request, "bytes");
    tp_output(request, "y");
    tp_result *result = suite_run(request);

    const tp_tensor *bytes = tp_result_find(result, "bytes"), *y = tp_result_find(result, "y");
    REQUIRE(bytes && bytes->datatype == TP_INT8 && bytes->bytes == 6);
    CU_ASSERT(memcmp(bytes->data, (int8_t[]){1, -2, 3, -4, 5, -6}, 6) == 0);
    REQUIRE(suite_close(y, (float[]){2, -1, 6, -2, 10, -3}, 6));
    CU_ASSERT((uintptr_t)y->data % TP_ALIGNMENT == 0); /* though six bytes precede it on the wire */
    CU_ASSERT(!tp_result_find(result, "doubled"));
    tp_result_destroy(result);
}

TEST(runs, a_request_runs_again_with_new_data_or_shapes) {
    tp_request *request = on_ramp(tp_request_op("Sub"));
    tp_input(request, "B", TP_FP32, 0, NULL, &ramp[0], sizeof(float));
    tp_result *results[3];
    REQUIRE_OK(tp_run(client, request, &results[0]));
    tp_input_data(request, "B", &ramp[2]);
    REQUIRE_OK(tp_run(client, request, &results[1]));
    tp_input(request, "x", TP_FP32, TP_SHAPE(2), ramp, 2 * sizeof(float));
    results[2] = suite_run(request);
    CU_ASSERT(suite_close(tp_result_tensor(results[0], 0), (float[]){0, -3, 2, -5, 4, -7}, 6));
    CU_ASSERT(suite_close(tp_result_tensor(results[1], 0), (float[]){-2, -5, 0, -7, 2, -9}, 6));
    CU_ASSERT(suite_close(tp_result_tensor(results[2], 0), (float[]){-2, -5}, 2));
    for (int i = 0; i < 3; i++)
        tp_result_destroy(results[i]);
}

/* The sizes lie on both sides of the one at which a body is no longer gathered. */
TEST(runs, pieces_of_any_size_arrive_in_order) {
    static const int64_t sizes[][3] = {
        {0, 0, 0}, {1, 0, 2}, {8000, 8000, 1}, {8192, 0, 8192}, {3, 700001, 0}, {200003, 5, 131072},
    };
    for (size_t i = 0; i < sizeof sizes / sizeof sizes[0]; i++) {
        size_t count = (size_t)(sizes[i][0] + sizes[i][1] + sizes[i][2]);
        float *values = suite_random(count + 1, (unsigned)i);
        const char *const *names = TP_NAMES("c", "a", "b");
        tp_request *request = tp_request_graph();
        const float *piece = values;
        for (int k = 0; k < 3; piece += sizes[i][k++])
            tp_input(request, names[k], TP_FP32, 1, &sizes[i][k], piece,
                     (size_t)sizes[i][k] * sizeof *piece);
        tp_node(request, "Concat", names, TP_NAMES("y"));
        tp_attribute_int(request, "axis", 0);
        tp_result *result = suite_run(request);
        CU_ASSERT(suite_close(tp_result_tensor(result, 0), values, count));
        tp_result_destroy(result);
        free(values);
    }
}

TEST(runs, the_report_becomes_a_struct) {
    tp_request *request = on_ramp(tp_request_graph());
    tp_node(request, "Linear", TP_NAMES("x", "x"), TP_NAMES("h"));
    tp_node(request, "Softmax", TP_NAMES("h"), TP_NAMES("y"));
    tp_parameter_string(request, "report", "profile");
    tp_parameter_bool(request, "batching", false);
    tp_parameter_int(request, "timeout_ms", 100000);
    tp_result *result = suite_run(request);
    const tp_report *report = tp_result_report(result);
    REQUIRE(report && report->steps && report->step_count >= 2 && report->algorithm_count >= 2);
    CU_ASSERT(strstr(report->device, "cpu") || strstr(report->device, "cuda"));
    CU_ASSERT(report->compute_us >= 0 && report->decode_us >= 0 && report->total_us > 0);
    CU_ASSERT(report->batch_size == 1 && *report->plan && *report->cuda_graph);
    CU_ASSERT_STRING_EQUAL(report->precision_requested, "native");
    REQUIRE(report->precision_compute.count == 1 && report->steps[0]->ops.count >= 1);
    CU_ASSERT_STRING_EQUAL(report->precision_compute.items[0], "fp32");
    CU_ASSERT_STRING_EQUAL(report->steps[0]->ops.items[0], "Linear");
    CU_ASSERT(*report->algorithms[0]->provider && report->algorithms[0]->count == 1);
    for (size_t i = 0; i < report->step_count; i++)
        CU_ASSERT(report->steps[i]->time_us >= 0);
    tp_result_destroy(result);

    request = on_ramp(tp_request_op("Relu"));
    tp_parameter_string(request, "report", "none");
    result = suite_run(request);
    CU_ASSERT(!tp_result_report(result));
    tp_result_destroy(result);
}

TEST(runs, an_error_carries_the_servers_words_and_the_next_run_works) {
    tp_request *request = on_ramp(tp_request_op("Softmax"));
    tp_attribute_int(request, "axes", 1);
    tp_result *result;
    REQUIRE_ERROR(tp_run(client, request, &result), TP_ERROR_SERVER, "axis");
    const tp_error *error = tp_last_error(client);
    CU_ASSERT(!result && error->http_status == 400 && strstr(error->field, "attributes"));
    CU_ASSERT_STRING_EQUAL(error->code, "invalid_argument");
    tp_request_destroy(request);
    tp_result_destroy(suite_run(on_ramp(tp_request_op("Softmax"))));
}

TEST(runs, other_routes_give_their_json) {
    tp_result *result;
    REQUIRE_OK(tp_get_json(client, "/v1/devices", &result));
    CU_ASSERT(strstr(tp_result_json(result), "\"devices\"") && tp_result_count(result) == 0);
    tp_result_destroy(result);
}
