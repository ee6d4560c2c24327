#include "scheduler/passes/in_place.h"

void in_place_study(const Plan *plan, ExternalUse *uses) {
    for (int i = 0; i < plan->external_count; i++)
        uses[i] = (ExternalUse){-1, -1, -1};
    for (int step = 0; step < plan->step_count; step++) {
        const Node *node = plan->steps[step].kernel.node;
        for (int port = 0; port < node->input_count; port++) {
            int external = plan_external(plan, node->inputs[port]);
            if (external >= 0)
                uses[external].last_reader = step;
        }
        for (int port = 0; port < node->output_count; port++) {
            int external = plan_external(plan, node->outputs[port]);
            if (external >= 0)
                uses[external] = (ExternalUse){-1, step, port};
        }
    }
}

bool in_place_allowed(const Plan *plan, const ExternalUse *uses, int input, int output) {
    int writer = uses[output].writer;
    if (writer < 0 || uses[input].last_reader != writer)
        return uses[input].last_reader < writer;
    const Kernel *kernel = &plan->steps[writer].kernel;
    if (!kernel->candidate->works_in_place)
        return false;
    for (int port = 0; port < kernel->node->input_count; port++)
        if (plan_external(plan, kernel->node->inputs[port]) == input &&
            !kernel->candidate->works_in_place(kernel, uses[output].port, port))
            return false;
    return true;
}
