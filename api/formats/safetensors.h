/* .safetensors files: an 8-byte length, a JSON header, and the tensors' data. */
#pragma once

#include "kernels/core/region.h"
#include "kernels/core/tensor.h"

enum { SAFETENSORS_MAX_HEADER_BYTES = 32 << 20 };

typedef struct NamedTensor {
    const char *name;
    Tensor tensor;
} NamedTensor;

/* Lists the tensors in the order of their data, which they borrow. The list and the names are
 * allocated in `region`. `__metadata__` is passed over. */
Status safetensors_read(const char *data, size_t bytes, Region *region, NamedTensor **tensors,
                        int *count, Error *error);
