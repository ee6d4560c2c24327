/* How the CPU back end widens and rounds the operands of products. */
#include <math.h>

#include "kernels/core/util.h"
#include "kernels/ops/precision.h"
#include "tests/unit/test.h"

TEST(precision, widens_every_16_bit_pattern) {
    const DType types[] = {DTYPE_FP16, DTYPE_BF16};
    int wrong = 0;
    for (int i = 0; i < COUNT_OF(types); i++) {
        for (int pattern = 0; pattern <= UINT16_MAX; pattern++) {
            uint16_t bits = (uint16_t)pattern;
            float got;
            precision_widen(&got, types[i], &bits, 1, precision_of(types[i]));
            double want = dtype_load(types[i], &bits, 0);
            wrong += isnan(want) ? !isnan(got) : got != want || !signbit(got) != !signbit(want);
        }
    }
    CU_ASSERT_EQUAL(wrong, 0);
}

TEST(precision, rounds_to_tf32) {
    CU_ASSERT(precision_round_tf32(1 + 0x1p-10F) == 1 + 0x1p-10F);
    CU_ASSERT(precision_round_tf32(1 + 0x1p-11F - 0x1p-23F) == 1);
    CU_ASSERT(precision_round_tf32(-1 - 0x1p-11F) == -1 - 0x1p-10F);
    CU_ASSERT(precision_round_tf32(2 - 0x1p-23F) == 2);
    CU_ASSERT(precision_round_tf32(INFINITY) == INFINITY);
    CU_ASSERT(isnan(precision_round_tf32(NAN)));
}
