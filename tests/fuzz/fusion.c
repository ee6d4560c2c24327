/* Random graphs, fused against unfused on the CPU. Each byte of the input makes one choice. */
#include "tests/fuzz/fuzz.h"
#include "tests/unit/fusion_graphs.h"
#include "tests/unit/test.h"

/* The unit tests' graphs need this much of their frame. */
void test_abort(const char *file, int line, const char *message) {
    fuzz_fail(file, line, message);
}

void fuzz_fusion(char *data, size_t bytes) {
    TestGraph test;
    fusion_chosen_begin(&test, (const uint8_t *)data, bytes);
    TestRun fused, apart;
    REQUIRE_OK(test_graph_run(&test, test_cpu(), &fused), test.error);
    test.options.fusion = false;
    REQUIRE_OK(test_graph_run(&test, test_cpu(), &apart), test.error);
    PROMISE(fusion_runs_agree(&test, &fused, &apart, 0));
    test_run_destroy(&fused);
    test_run_destroy(&apart);
    test_graph_destroy(&test);
}
