#include "scheduler/run/variant.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"

/* What the driver and the libraries hold cannot be asked for; these are generous. */
#define BYTES_PER_KERNEL (8 * KIB)
#define BYTES_PER_CAPTURE (192 * KIB)

static ChosenBy chosen_by(const Step *step) {
    const Origin *expansion = node_algorithm_origin(step->kernel.node);
    if (step->kernel.node->algorithm || (expansion && expansion->forced))
        return CHOSEN_BY_REQUEST;
    return step->measurement_count > 0 ? CHOSEN_BY_AUTOTUNE : CHOSEN_BY_HEURISTIC;
}

static StepReport describe_step(const Step *step) {
    const Kernel *kernel = &step->kernel;
    return (StepReport){
        .origin_count = kernel->node->origin_count,
        .origins = kernel->node->origins,
        .algorithm = kernel->algorithm,
        .provider = kernel->provider,
        .compute = kernel->compute,
        .accumulate = kernel->accumulate,
        .chosen_by = chosen_by(step),
        .measurement_count = step->measurement_count,
        .measurements = step->measurements,
        .workspace_bytes = kernel->workspace_bytes,
        .count = 1,
    };
}

bool report_steps_alike(const StepReport *a, const StepReport *b) {
    if (a->origin_count != b->origin_count || a->compute != b->compute ||
        a->accumulate != b->accumulate || a->chosen_by != b->chosen_by)
        return false;
    for (int i = 0; i < a->origin_count; i++)
        if (a->origins[i].op != b->origins[i].op || a->origins[i].cost != b->origins[i].cost ||
            a->origins[i].backward != b->origins[i].backward)
            return false;
    return strcmp(a->algorithm, b->algorithm) == 0 && strcmp(a->provider, b->provider) == 0;
}

static Status describe(Plan *plan, Report *report, Error *error) {
    StepReport *steps = REGION_NEW(&plan->graph->region, StepReport, plan->step_count);
    StepReport *summary = REGION_NEW(&plan->graph->region, StepReport, plan->step_count);
    if (!steps || !summary)
        return FAIL_NO_MEMORY(error);
    int kinds = 0;
    for (int i = 0; i < plan->step_count; i++) {
        steps[i] = describe_step(&plan->steps[i]);
        int kind = 0;
        while (kind < kinds && !report_steps_alike(&summary[kind], &steps[i]))
            kind++;
        if (kind == kinds)
            summary[kinds++] = steps[i];
        else
            summary[kind].count++;
    }
    *report = (Report){
        .device = plan->device->name,
        .step_count = plan->step_count,
        .steps = steps,
        .summary_count = kinds,
        .summary = summary,
        .memory_bytes = plan->arena_bytes,
        .live_bytes = plan->live_bytes,
    };
    return STATUS_OK;
}

static void mix(uint64_t *hash, uint64_t number) {
    *hash = draw_mix(*hash ^ number);
}

/* Another batch size may take other kernels, which an update can swap in. */
static void find_family(Variant *variant) {
    const Plan *plan = variant->plan;
    for (int i = 0; i < plan->step_count; i++) {
        const Node *node = plan->steps[i].kernel.node;
        mix(&variant->family, (uintptr_t)node->op);
        for (int j = 0; j < node->origin_count; j++)
            mix(&variant->family, (uintptr_t)node->origins[j].op);
    }
    for (int i = 0; i < plan->graph->input_count; i++) {
        const Value *input = plan->graph->inputs[i];
        mix(&variant->family, (uint64_t)input->dtype << 8 | input->kind);
        for (int axis = 0; axis < input->shape.rank; axis++)
            mix(axis == 0 ? &variant->batch : &variant->family, (uint64_t)input->shape.dims[axis]);
    }
}

Status variant_create(const Graph *expanded, int requests, const bool *kept, const Target *target,
                      Variant **variant, Error *error) {
    Variant *created = calloc(1, sizeof *created);
    if (!created)
        return FAIL_NO_MEMORY(error);
    Status status = plan_create(expanded, requests, kept, target, &created->plan, error);
    if (status == STATUS_OK)
        status = describe(created->plan, &created->report, error);
    if (status != STATUS_OK) {
        variant_destroy(created);
        return status;
    }
    find_family(created);
    for (int i = 0; i < created->plan->step_count; i++)
        created->is_watched |= created->plan->steps[i].kernel.candidate->is_watched;
    *variant = created;
    return STATUS_OK;
}

void variant_destroy(Variant *variant) {
    if (!variant)
        return;
    for (int lane = 0; variant->plan && lane < LANES_MAX; lane++)
        bindings_destroy(&variant->bindings[lane], variant->plan->device);
    plan_destroy(variant->plan);
    variant_destroy(variant->replaced);
    free(variant);
}

size_t variant_bytes(const Variant *variant) {
    const Plan *plan = variant->plan;
    size_t kernels = (size_t)plan->step_count * BYTES_PER_KERNEL;
    size_t captures = (size_t)atomic_load(&variant->captures) * (BYTES_PER_CAPTURE + kernels);
    size_t replaced = variant->replaced ? variant_bytes(variant->replaced) : 0;
    return plan->graph->region.bytes + plan->constant_bytes + kernels + captures + replaced;
}
