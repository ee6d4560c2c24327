/* What goes wrong before the server is reached, at its door, and on the way back. */
#include <stdlib.h>

#include "tests/client/suite.h"

static const float one = 1;

static void require_refused(tp_request *request, const char *words) {
    tp_node(request, "Relu", TP_NAMES("x"), TP_NAMES("later")); /* must not hide the mistake */
    REQUIRE_ERROR(tp_run(client, request, NULL), TP_ERROR_ARGUMENT, words);
    tp_request_destroy(request);
}

static tp_request *with_input(tp_datatype datatype, size_t rank, const int64_t *shape,
                              const void *data) {
    tp_request *request = tp_request_op("Relu");
    tp_input(request, "x", datatype, rank, shape, data, sizeof one);
    return request;
}

TEST(mistakes, a_tensor_must_agree_with_itself) {
    require_refused(with_input(TP_FP32, TP_SHAPE(2), &one), "take 8 bytes, not 4");
    require_refused(with_input(TP_FP32, TP_SHAPE(-1), &one), "negative");
    require_refused(with_input(TP_FP32, TP_SHAPE(INT64_MAX, 3), &one), "too large");
    require_refused(with_input(TP_FP32, 1, NULL, &one), "shape is NULL");
    require_refused(with_input(TP_FP32, 0, NULL, NULL), "data is NULL");
    require_refused(with_input((tp_datatype)18, 0, NULL, &one), "not a tp_datatype");
}

TEST(mistakes, the_first_one_sticks_until_the_run) {
    tp_request *request = tp_request_graph();
    tp_attribute_int(request, "axis", 1);
    tp_output_persist(request);
    require_refused(request, "must follow its tp_node");

    request = tp_request_graph();
    tp_input_stored(request, "x", "name");
    tp_input_data(request, "x", &one);
    require_refused(request, "with tp_input first");

    request = tp_request_graph();
    tp_input_json(request, "x", "{\"shape\": [1], \"data\": [2]}");
    tp_input_data(request, "x", &one);
    require_refused(request, "with tp_input first");

    request = tp_request_graph();
    tp_node(request, "Relu", TP_NAMES("\xff"), TP_NAMES("y"));
    require_refused(request, "UTF-8");

    require_refused(tp_request_op("Relu"), "tp_request_graph");
    require_refused(tp_request_op(""), "name of an op");
}

TEST(mistakes, null_handles_mean_no_memory) {
    tp_input_number(NULL, "x", 1);
    tp_attribute_int(NULL, "axis", 1);
    tp_output_ttl(NULL, 1);
    REQUIRE_ERROR(tp_run(client, NULL, NULL), TP_ERROR_MEMORY, "memory");
    CU_ASSERT(tp_list_tensors(NULL, NULL) == TP_ERROR_MEMORY);
    CU_ASSERT(tp_last_error(NULL)->status == TP_ERROR_MEMORY);
}

TEST(mistakes, text_cannot_leave_its_place) {
    REQUIRE_ERROR(tp_client_set_api_key(client, "key\r\nX-Other: 1"), TP_ERROR_ARGUMENT, "0x0d");
    REQUIRE_ERROR(tp_get_json(client, "v1/ops", NULL), TP_ERROR_ARGUMENT, "starts with '/'");
    REQUIRE_ERROR(tp_delete_tensor(client, ""), TP_ERROR_ARGUMENT, "empty");
}

/* For a server that wants the key in the environment, and takes bodies of up to 1 MiB. */
TEST(guarded, only_the_right_key_is_let_in) {
    REQUIRE_OK(tp_list_tensors(client, NULL));
    const char *wrong_keys[] = {"wrong", NULL};
    for (int i = 0; i < 2; i++) {
        REQUIRE_OK(tp_client_set_api_key(client, wrong_keys[i]));
        REQUIRE(tp_list_tensors(client, NULL) == TP_ERROR_SERVER);
        CU_ASSERT_STRING_EQUAL(tp_last_error(client)->code, "unauthenticated");
    }
}

TEST(guarded, a_refusal_in_mid_upload_is_heard) {
    size_t bytes = 32 << 20;
    void *zeros = calloc(bytes, 1);
    tp_status status = tp_put_bytes(client, "large", zeros, bytes, NULL);
    free(zeros);
    REQUIRE(status == TP_ERROR_SERVER && tp_last_error(client)->http_status == 413);
    REQUIRE_OK(tp_list_tensors(client, NULL));
}

/* For a port where nothing listens. */
TEST(absent, the_error_says_where) {
    REQUIRE_OK(tp_client_set_retries(client, 2, 1, 1));
    REQUIRE_ERROR(tp_list_tensors(client, NULL), TP_ERROR_CONNECTION, getenv("TENSORPOST_URL"));
    const tp_error *error = tp_last_error(client);
    CU_ASSERT(error->attempts == 3 && !error->may_have_run);
    CU_ASSERT_STRING_EQUAL(error->code, "refused");
}

/* For the scripted server of test_client.py, which picks its reply by the op's name. */
static tp_status run_scripted(const char *name) {
    REQUIRE_OK(tp_client_set_retries(client, 0, 0, 0));
    tp_request *request = tp_request_op(name);
    tp_status status = tp_run(client, request, NULL);
    tp_request_destroy(request);
    return status;
}

TEST(scripted, a_broken_reply_is_an_error) {
    REQUIRE_ERROR(run_scripted("page"), TP_ERROR_PROTOCOL, "not JSON");
    REQUIRE_ERROR(run_scripted("gateway"), TP_ERROR_SERVER, "502: Bad gateway");
    REQUIRE_ERROR(run_scripted("no_outputs"), TP_ERROR_PROTOCOL, "no \"outputs\"");
    REQUIRE_ERROR(run_scripted("too_few"), TP_ERROR_PROTOCOL, "lacks some");
    REQUIRE(tp_last_error(client)->may_have_run);
    REQUIRE_ERROR(run_scripted("too_many"), TP_ERROR_PROTOCOL, "more bytes");
    REQUIRE_ERROR(run_scripted("wrong_size"), TP_ERROR_PROTOCOL, "contradicts");
    REQUIRE_ERROR(run_scripted("overflow"), TP_ERROR_PROTOCOL, "no valid shape");
    REQUIRE_OK(run_scripted("good"));
}

TEST(scripted, a_newer_datatype_does_not_spoil_a_listing) {
    tp_result *result;
    REQUIRE_OK(tp_list_tensors(client, &result));
    const tp_tensor *tensor = tp_result_find(result, "new");
    CU_ASSERT(tensor && tensor->datatype == TP_NO_DATATYPE && tensor->bytes == 2);
    tp_result_destroy(result);
}

TEST(scripted, the_connection_is_kept) {
    REQUIRE_OK(run_scripted("good"));
    REQUIRE_OK(run_scripted("only_if_kept"));
}

TEST(scripted, waits_end_at_their_limits) {
    tp_request *request = tp_request_op("silence");
    tp_call *ended;
    REQUIRE_OK(tp_submit(client, request, NULL, NULL)); /* left for tp_client_destroy */
    REQUIRE_ERROR(tp_wait_any(client, 20, &ended), TP_ERROR_TIMEOUT, "20 ms");
    REQUIRE_OK(tp_client_set_timeouts(client, 0, 50));
    REQUIRE_ERROR(tp_run(client, request, NULL), TP_ERROR_TIMEOUT, "too long");
    tp_request_destroy(request);
}
