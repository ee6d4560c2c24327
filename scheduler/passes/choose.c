#include "scheduler/passes/choose.h"

#include <string.h>

#include "kernels/core/text.h"

bool choose_allows(const Node *node, const Candidate *candidate) {
    return !node->algorithm || strcmp(node->algorithm, candidate->algorithm) == 0;
}

static Status prepare_first_fit(const Problem *problem, Kernel *kernel, Error *error) {
    const Node *node = problem->node;
    const Candidate *candidates[CANDIDATES_MAX];
    int count = candidate_list(node->op, problem->device->kind, candidates);
    Status status =
        FAIL(error, STATUS_UNSUPPORTED, "%s has no kernel for it", problem->device->name);
    for (int i = 0; i < count && status == STATUS_UNSUPPORTED; i++)
        if (choose_allows(node, candidates[i]))
            status = kernel_prepare(candidates[i], problem, kernel, error);
    return status;
}

static void list_fitting_algorithms(const Problem *problem, Text *list) {
    Node node = *problem->node;
    Problem other = {&node, problem->device, problem->options};
    for (const char *const *algorithm = node.op->algorithms; *algorithm; algorithm++) {
        node.algorithm = *algorithm;
        Kernel kernel;
        Error ignored;
        Status status = prepare_first_fit(&other, &kernel, &ignored);
        list->failed |= status == STATUS_OUT_OF_MEMORY;
        if (status != STATUS_OK)
            continue;
        kernel_destroy(&kernel);
        text_printf(list, "%s%s", list->length ? ", " : "", *algorithm);
    }
}

Status choose_kernel(const Problem *problem, Kernel *kernel, Error *error) {
    Status status = prepare_first_fit(problem, kernel, error);
    if (status != STATUS_UNSUPPORTED || !problem->node->algorithm)
        return status;
    Text fitting = {0};
    list_fitting_algorithms(problem, &fitting);
    if (fitting.failed) {
        text_destroy(&fitting);
        return FAIL_NO_MEMORY(error);
    }
    error_format(error, status, "the algorithm %s does not fit (%s); those that do: %s",
                 problem->node->algorithm, error->message,
                 fitting.length ? text_string(&fitting) : "none");
    error_locate(error, "parameters.algorithm");
    text_destroy(&fitting);
    return status;
}
