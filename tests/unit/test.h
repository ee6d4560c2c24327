/* The unit tests' frame, over CUnit. A test registers itself:
 *
 *     TEST(shape, broadcasts_like_numpy) { CU_ASSERT(...); }
 *
 * `unit_tests [SUITE | SUITE.TEST]...` runs those named, or all. */
#pragma once

#include <CUnit/CUnit.h>
#include <stdint.h>

#include "kernels/core/error.h"

void test_register(const char *suite, const char *name, void (*run)(void));

#define TEST(suite, name)                                                      \
    static void suite##_##name(void);                                          \
    __attribute__((constructor)) static void register_##suite##_##name(void) { \
        test_register(#suite, #name, suite##_##name);                          \
    }                                                                          \
    static void suite##_##name(void)

/* Counts the running test as skipped, not passed. The test then returns. */
void test_skip(const char *reason);

/* Fails the running test with a message, and goes on. */
void test_fail(const char *file, int line, const char *format, ...) PRINTF_LIKE(3, 4);
#define TEST_FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)

/* Ends the running test as failed. */
_Noreturn void test_abort(const char *file, int line, const char *message);

#define REQUIRE(condition) ((condition) ? (void)0 : test_abort(__FILE__, __LINE__, #condition))

/* Ends the test unless `call` succeeds, showing the message of `error`, an Error. */
#define REQUIRE_OK(call, error) \
    ((call) == STATUS_OK ? (void)0 : test_abort(__FILE__, __LINE__, (error).message))

/* Seeded random numbers; any seed will do as the first state. */
uint64_t test_random(uint64_t *state);
int64_t test_random_between(uint64_t *state, int64_t low, int64_t high); /* both included */
double test_random_real(uint64_t *state);                                /* in [-1, 1) */

/* A new, empty directory, removed when the program ends. */
const char *test_directory(void);
