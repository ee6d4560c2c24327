/* Stored tensors, and outputs that stay on the server. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/client/suite.h"

static const float pair[] = {1.5F, -2};

static void require_stored(const char *name, tp_datatype datatype, const void *data, size_t bytes) {
    tp_result *result;
    REQUIRE_OK(tp_get_tensor(client, name, &result));
    const tp_tensor *tensor = tp_result_tensor(result, 0);
    REQUIRE(tensor->datatype == datatype && tensor->bytes == bytes);
    CU_ASSERT(memcmp(tensor->data, data, bytes) == 0);
    tp_result_destroy(result);
}

static void require_deleted(const char *name) {
    REQUIRE_OK(tp_delete_tensor(client, name));
    REQUIRE(tp_get_tensor(client, name, NULL) == TP_ERROR_SERVER);
    CU_ASSERT(tp_last_error(client)->http_status == 404);
    CU_ASSERT_STRING_EQUAL(tp_last_error(client)->code, "not_found");
}

TEST(stored, every_datatype_keeps_its_bytes) {
    static const unsigned char bits[48] = {1, 0, 1, 1, 0, 0, 1, 0, 1, [23] = 1, [47] = 1};
    for (tp_datatype datatype = TP_FP32; datatype <= TP_FP8E5M2; datatype++) {
        size_t bytes = 3 * tp_datatype_size(datatype);
        if (bytes == 0)
            continue;
        REQUIRE_OK(tp_put_tensor(client, "client/typed", datatype, TP_SHAPE(3), bits, bytes));
        require_stored("client/typed", datatype, bits, bytes);
    }
    require_deleted("client/typed");
}

TEST(stored, names_stay_text) {
    const char *const *names =
        TP_NAMES("client/a b", "client?format=npy#x", "client/100%41+", "client/../up", "client/é");
    for (; *names; names++) {
        REQUIRE_OK(tp_put_tensor(client, *names, TP_FP32, TP_SHAPE(2), pair, sizeof pair));
        tp_result *listing;
        REQUIRE_OK(tp_list_tensors(client, &listing));
        const tp_tensor *entry = tp_result_find(listing, *names);
        REQUIRE(entry && entry->persistent && !entry->data && entry->bytes == sizeof pair);
        tp_result_destroy(listing);
        require_stored(*names, TP_FP32, pair, sizeof pair);
        require_deleted(*names);
    }
}

TEST(stored, a_large_tensor_returns_whole) {
    enum { COUNT = 1000003 };
    float *values = suite_random(COUNT, 1);
    size_t bytes = COUNT * sizeof *values;
    REQUIRE_OK(tp_put_tensor(client, "client/large", TP_FP32, TP_SHAPE(COUNT), values, bytes));
    require_stored("client/large", TP_FP32, values, bytes);
    require_deleted("client/large");
    free(values);
}

TEST(stored, a_safetensors_file_is_stored_by_key) {
    static const char header[] = "{\"w\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[0,8]}}";
    char path[] = "/tmp/tensorpost-client-XXXXXX";
    FILE *file = fdopen(mkstemp(path), "wb");
    REQUIRE(file);
    fwrite(&(uint64_t){strlen(header)}, sizeof(uint64_t), 1, file);
    fputs(header, file);
    fwrite(pair, sizeof pair, 1, file);
    fclose(file);
    tp_result *listing;
    tp_status status = tp_put_file(client, "client/file", path, &listing);
    unlink(path);
    REQUIRE_OK(status);
    CU_ASSERT(tp_result_count(listing) == 1 && tp_result_find(listing, "client/file/w"));
    tp_result_destroy(listing);
    require_stored("client/file/w", TP_FP32, pair, sizeof pair);
    require_deleted("client/file/w");

    REQUIRE_ERROR(tp_put_file(client, "client/file", path, NULL), TP_ERROR_ARGUMENT, path);
    REQUIRE(tp_put_bytes(client, "client/file", "nonsense", 8, NULL) == TP_ERROR_SERVER);
}

TEST(stored, a_table_is_stored_with_its_label) {
    char path[] = "/tmp/tensorpost-client-XXXXXX";
    FILE *file = fdopen(mkstemp(path), "wb");
    REQUIRE(file);
    fputs("size;P&L +%\n1,5;7\n-2;8\n", file);
    fclose(file);
    tp_result *listing;
    tp_status unknown = tp_put_csv(client, "client/table", path, TP_NAMES("label", "P"), NULL);
    tp_status status =
        tp_put_csv(client, "client/table", path, TP_NAMES("label", "P&L +%"), &listing);
    unlink(path);
    REQUIRE_OK(status);
    CU_ASSERT(unknown == TP_ERROR_SERVER);
    CU_ASSERT(tp_result_count(listing) == 2 && strstr(tp_result_json(listing), "semicolon"));
    tp_result_destroy(listing);
    require_stored("client/table", TP_FP32, pair, sizeof pair);
    require_stored("client/table/y", TP_INT64, (int64_t[]){7, 8}, 2 * sizeof(int64_t));
    require_deleted("client/table");
    require_deleted("client/table/y");
}

TEST(stored, an_output_stays_and_feeds_the_next_run) {
    tp_request *request = tp_request_op("Relu");
    tp_input(request, "x", TP_FP32, TP_SHAPE(2), pair, sizeof pair);
    tp_output_store(request, "Y", "client/kept");
    tp_output_ttl(request, 600);
    tp_result *result = suite_run(request);
    const tp_tensor *kept = tp_result_tensor(result, 0);
    REQUIRE(kept && kept->stored && !kept->data && kept->count == 2);
    CU_ASSERT_STRING_EQUAL(kept->stored, "client/kept");
    tp_result_destroy(result);

    request = tp_request_op("Add");
    tp_input_stored(request, "A", "client/kept");
    tp_input(request, "B", TP_FP32, TP_SHAPE(2), pair, sizeof pair);
    tp_output_store(request, "C", "client/sum");
    tp_output_persist(request);
    tp_result_destroy(suite_run(request));
    require_stored("client/sum", TP_FP32, (float[]){3, -2}, sizeof pair);

    REQUIRE_OK(tp_list_tensors(client, &result));
    CU_ASSERT(!tp_result_find(result, "client/kept")->persistent);
    CU_ASSERT(tp_result_find(result, "client/sum")->persistent);
    tp_result_destroy(result);
    require_deleted("client/kept");
    require_deleted("client/sum");
}
