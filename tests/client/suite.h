/* The client's tests, over CUnit. `client_tests SUITE...` runs suites against the server at
 * $TENSORPOST_URL; tests/http/test_client.py starts what each needs. */
#pragma once

#include <CUnit/CUnit.h>
#include <tensorpost.h>

void suite_add(const char *suite, const char *name, void (*run)(void));

#define TEST(suite, name)                                                 \
    static void suite##_##name(void);                                     \
    __attribute__((constructor)) static void add_##suite##_##name(void) { \
        suite_add(#suite, #name, suite##_##name);                         \
    }                                                                     \
    static void suite##_##name(void)

/* Made afresh for each test, from the environment. */
extern tp_client *client;

/* Ends the running test as failed, showing the client's last error. */
_Noreturn void suite_abort(const char *file, int line, const char *condition);
#define REQUIRE(condition) ((condition) ? (void)0 : suite_abort(__FILE__, __LINE__, #condition))
#define REQUIRE_OK(call) REQUIRE((call) == TP_OK)

/* The call must fail with this status, and a message that holds these words. */
#define REQUIRE_ERROR(call, status, words) REQUIRE((call) == (status) && suite_said(status, words))
bool suite_said(tp_status status, const char *words);

/* Runs a request that must succeed, and destroys it. */
tp_result *suite_run(tp_request *request);

/* Seeded values in [-1, 1), from malloc. */
float *suite_random(size_t count, unsigned seed);

/* Whether the tensor is these FP32 values, within rounding. */
bool suite_close(const tp_tensor *tensor, const float *expected, size_t count);
