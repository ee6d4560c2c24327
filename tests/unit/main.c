/* Runs the registered tests under CUnit and prints one closing line that counts skips apart. */
#include <CUnit/Basic.h>
#include <ftw.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"
#include "tests/unit/test.h"

typedef struct Registered {
    const char *suite;
    const char *name;
    void (*run)(void);
} Registered;

static Registered tests[2048];
static int test_count;
static const char *skip_reason;
static char scratch_root[PATH_MAX];

void test_register(const char *suite, const char *name, void (*run)(void)) {
    if (test_count == COUNT_OF(tests))
        abort();
    tests[test_count++] = (Registered){suite, name, run};
}

void test_skip(const char *reason) {
    skip_reason = reason;
}

void test_fail(const char *file, int line, const char *format, ...) {
    Error text;
    va_list arguments;
    va_start(arguments, format);
    error_vformat(&text, STATUS_INTERNAL, format, arguments);
    va_end(arguments);
    CU_assertImplementation(CU_FALSE, (unsigned)line, text.message, file, "", CU_FALSE);
}

void test_abort(const char *file, int line, const char *message) {
    CU_assertImplementation(CU_FALSE, (unsigned)line, message, file, "", CU_TRUE);
    abort(); /* a fatal assertion jumps out of the test */
}

const char *test_directory(void) {
    static char paths[256][PATH_MAX + 16];
    static int used;
    REQUIRE(used < COUNT_OF(paths));
    char *path = paths[used++];
    snprintf(path, sizeof paths[0], "%s/XXXXXX", scratch_root);
    REQUIRE(mkdtemp(path) != NULL);
    return path;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static bool selected(const Registered *test, int count, char **names) {
    char full[256];
    snprintf(full, sizeof full, "%s.%s", test->suite, test->name);
    for (int i = 0; i < count; i++)
        if (strcmp(names[i], test->suite) == 0 || strcmp(names[i], full) == 0)
            return true;
    return count == 0;
}

typedef enum Outcome { PASSED, FAILED, SKIPPED } Outcome;

static Outcome run_test(const Registered *test) {
    CU_pSuite suite = CU_get_suite(test->suite);
    if (!suite)
        suite = CU_add_suite(test->suite, NULL, NULL);
    skip_reason = NULL;
    int64_t started = clock_ns();
    CU_run_test(suite, CU_add_test(suite, test->name, test->run));

    int shown = 0;
    for (CU_pFailureRecord f = CU_get_failure_list(); f && shown < 10; f = f->pNext, shown++)
        printf("  %s:%u: %s\n", f->strFileName, f->uiLineNumber, f->strCondition);
    if (shown > 0) {
        printf("FAIL %s.%s\n", test->suite, test->name);
        return FAILED;
    }
    if (skip_reason) {
        printf("skip %s.%s: %s\n", test->suite, test->name, skip_reason);
        return SKIPPED;
    }
    printf("ok   %s.%s (%.1f s)\n", test->suite, test->name, (double)(clock_ns() - started) / 1e9);
    return PASSED;
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    const char *temporary = getenv("TMPDIR");
    snprintf(scratch_root, sizeof scratch_root, "%s/tensorpost-XXXXXX",
             temporary ? temporary : "/tmp");
    if (!mkdtemp(scratch_root) || CU_initialize_registry() != CUE_SUCCESS) {
        perror("cannot set the tests up");
        return 1;
    }
    int counts[3] = {0};
    for (int i = 0; i < test_count; i++)
        if (selected(&tests[i], argc - 1, argv + 1))
            counts[run_test(&tests[i])]++;
    CU_cleanup_registry();
    nftw(scratch_root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    printf("%d passed, %d failed, %d skipped\n", counts[PASSED], counts[FAILED], counts[SKIPPED]);
    return counts[FAILED] > 0 || counts[PASSED] + counts[SKIPPED] == 0;
}
