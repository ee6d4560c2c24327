/* Runs the suites named on the command line. */
#include "tests/client/suite.h"

#include <CUnit/Basic.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

tp_client *client;

static void set_up(void) {
    client = tp_client_create(NULL);
    tp_client_set_timeouts(client, 0, 120000);
}

static void tear_down(void) {
    tp_client_destroy(client);
}

void suite_add(const char *suite, const char *name, void (*run)(void)) {
    if (!CU_registry_initialized() && CU_initialize_registry() != CUE_SUCCESS)
        abort();
    CU_pSuite found = CU_get_suite(suite);
    if (!found)
        found = CU_add_suite_with_setup_and_teardown(suite, NULL, NULL, set_up, tear_down);
    if (!CU_add_test(found, name, run))
        abort();
}

void suite_abort(const char *file, int line, const char *condition) {
    printf("[last error: %s] ", tp_last_error(client)->message);
    CU_assertImplementation(CU_FALSE, (unsigned)line, condition, file, "", CU_TRUE);
    abort(); /* a fatal assertion jumps out of the test */
}

bool suite_said(tp_status status, const char *words) {
    const tp_error *error = tp_last_error(client);
    return error->status == status && strstr(error->message, words);
}

tp_result *suite_run(tp_request *request) {
    tp_result *result;
    tp_status status = tp_run(client, request, &result);
    tp_request_destroy(request);
    REQUIRE_OK(status);
    return result;
}

float *suite_random(size_t count, unsigned seed) {
    float *values = malloc(count * sizeof *values);
    REQUIRE(values);
    unsigned short state[3] = {1, (unsigned short)seed, (unsigned short)(seed >> 16)};
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(erand48(state) * 2 - 1);
    return values;
}

bool suite_close(const tp_tensor *tensor, const float *expected, size_t count) {
    if (!tensor || tensor->datatype != TP_FP32 || tensor->count != count || !tensor->data)
        return false;
    const float *values = tensor->data;
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(values[i] - expected[i]) <= 2e-5F * (1 + fabsf(expected[i]))))
            return false;
    return true;
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc < 2 || !getenv("TENSORPOST_URL")) {
        fprintf(stderr, "usage: TENSORPOST_URL=URL %s SUITE...\n", argv[0]);
        return 2;
    }
    CU_basic_set_mode(CU_BRM_VERBOSE);
    unsigned failures = 0;
    for (int i = 1; i < argc; i++) {
        CU_pSuite suite = CU_get_suite(argv[i]);
        if (suite && CU_basic_run_suite(suite) == CUE_SUCCESS) {
            failures += CU_get_number_of_failures();
        } else {
            fprintf(stderr, "there is no suite '%s'\n", argv[i]);
            failures++;
        }
    }
    CU_cleanup_registry();
    return failures > 0;
}
