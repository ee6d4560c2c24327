#include "kernels/core/options.h"

PlanOptions plan_options_default(void) {
    return (PlanOptions){.fusion = true, .workspace_limit = SIZE_MAX};
}

const char *precision_name(Precision precision) {
    static const char *const names[PRECISION_END] = {
        [PRECISION_NATIVE] = "native", [PRECISION_TF32] = "tf32", [PRECISION_FP16] = "fp16",
        [PRECISION_BF16] = "bf16",     [PRECISION_FP8] = "fp8",   [PRECISION_INT8] = "int8",
        [PRECISION_FP32] = "fp32",     [PRECISION_FP64] = "fp64", [PRECISION_INT32] = "int32",
        [PRECISION_INT64] = "int64",
    };
    return names[precision];
}

Precision precision_of(DType dtype) {
    static const Precision precisions[DTYPE_END] = {
        [DTYPE_FP8E4M3] = PRECISION_FP8,    [DTYPE_FP8E5M2] = PRECISION_FP8,
        [DTYPE_FP16] = PRECISION_FP16,      [DTYPE_BF16] = PRECISION_BF16,
        [DTYPE_FP32] = PRECISION_FP32,      [DTYPE_FP64] = PRECISION_FP64,
        [DTYPE_COMPLEX64] = PRECISION_FP32, [DTYPE_COMPLEX128] = PRECISION_FP64,
        [DTYPE_INT8] = PRECISION_INT8,      [DTYPE_UINT8] = PRECISION_INT8,
        [DTYPE_INT16] = PRECISION_INT32,    [DTYPE_UINT16] = PRECISION_INT32,
        [DTYPE_INT32] = PRECISION_INT32,    [DTYPE_UINT32] = PRECISION_INT32,
        [DTYPE_INT64] = PRECISION_INT64,    [DTYPE_UINT64] = PRECISION_INT64,
    };
    return precisions[dtype];
}
