/* Writes a Schedule as CUDA source. The source holds only a kernel's structure: every size, stride
 * and constant is an argument, so many shapes share a kernel and no request's text reaches it. */
#pragma once

#include "kernels/core/candidate.h"
#include "kernels/core/text.h"
#include "kernels/fusion/schedule.h"

#define EMIT_KERNEL_NAME "fused"

enum {
    EMIT_MAX_WORDS = (PROGRAM_MAX_ACCESSES + 3) * (SHAPE_MAX_RANK + 1) + PROGRAM_MAX_INSTRUCTIONS,
};

/* The kernel's one parameter. The kernel declares, and so is sent, only the words that it uses. */
typedef struct KernelArguments {
    void *workspace;
    Fault *fault;
    int64_t step;
    int64_t launch; /* below schedule_launch_count */
    const void *addresses[PROGRAM_MAX_ACCESSES];
    uint64_t words[EMIT_MAX_WORDS];
} KernelArguments;

/* Appends to `source`, which the caller destroys, and fills arguments->words. */
Status emit_kernel(const Schedule *schedule, Text *source, KernelArguments *arguments,
                   Error *error);

/* Fills in what comes from a Launch. */
void emit_bind(const Program *program, const Launch *launch, KernelArguments *arguments);
