#include "kernels/core/candidate.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* The linker defines these round the section that CANDIDATE_REGISTER fills. */
extern const Candidate *const __start_tensorpost_candidates[] __attribute__((weak));
extern const Candidate *const __stop_tensorpost_candidates[] __attribute__((weak));

/* Names break ties, so that the order of linking never decides which kernel runs. */
static int compare_preference(const void *first, const void *second) {
    const Candidate *a = *(const Candidate *const *)first;
    const Candidate *b = *(const Candidate *const *)second;
    if (a->preference != b->preference)
        return b->preference - a->preference;
    int by_algorithm = strcmp(a->algorithm, b->algorithm);
    return by_algorithm != 0 ? by_algorithm : strcmp(a->provider, b->provider);
}

int candidate_list(const Op *op, DeviceKind device, const Candidate *list[CANDIDATES_MAX]) {
    int count = 0;
    const Candidate *const *entry = __start_tensorpost_candidates;
    for (; entry != __stop_tensorpost_candidates; entry++) {
        if ((*entry)->op != op || (*entry)->device != device)
            continue;
        assert(count < CANDIDATES_MAX);
        list[count++] = *entry;
    }
    qsort(list, (size_t)count, sizeof list[0], compare_preference);
    return count;
}

Status kernel_prepare(const Candidate *candidate, const Problem *problem, Kernel *kernel,
                      Error *error) {
    *kernel = (Kernel){
        .candidate = candidate,
        .node = problem->node,
        .algorithm = candidate->algorithm,
        .provider = candidate->provider,
    };
    Status status = candidate->prepare ? candidate->prepare(problem, kernel, error) : STATUS_OK;
    if (status != STATUS_OK) {
        *kernel = (Kernel){0};
        return status;
    }
    const Origin *expansion = node_algorithm_origin(problem->node);
    if (expansion)
        kernel->algorithm = expansion->algorithm;
    size_t needed = kernel->workspace_bytes;
    if (needed <= problem->options->workspace_limit)
        return STATUS_OK;
    kernel_destroy(kernel);
    return FAIL_AT(error, STATUS_UNSUPPORTED, "parameters.workspace_limit",
                   "%s needs %zu bytes of workspace, and workspace_limit is %zu",
                   candidate->algorithm, needed, problem->options->workspace_limit);
}

void kernel_destroy(Kernel *kernel) {
    if (kernel->state && kernel->candidate->destroy)
        kernel->candidate->destroy(kernel->state);
    else
        free(kernel->state);
    *kernel = (Kernel){0};
}

void launch_raise_fault(const Launch *launch, int64_t value) {
    raise_fault((FaultSlot){launch->fault, launch->step}, value);
}
