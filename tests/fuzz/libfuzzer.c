/* libFuzzer's entry. The environment's FUZZER names the target. */
#include <stdint.h>
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    static FuzzTarget target;
    if (!target)
        target = fuzz_find(getenv("FUZZER"));
    fuzz_run(target, data, bytes);
    return 0;
}
