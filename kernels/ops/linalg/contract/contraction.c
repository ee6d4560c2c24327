/* Compiles networks by walking their trees: up for the result, and down again for gradients. The
 * gradient at a child is that at its parent, contracted with its sibling. */
#include <stdlib.h>

#include "kernels/core/candidate.h"
#include "kernels/core/util.h"
#include "kernels/core/watch.h"
#include "kernels/ops/linalg/contract/draft.h"

#define SPARE_BYTES (64 * MIB)

typedef struct Walk {
    Draft *draft;
    Tree tree;
    Operand *values, *gradients; /* by vertex */
    bool *varies;                /* a wanted gradient lies below it */
    bool *needed;                /* its value is */
} Walk;

/* The view, in that buffer, with its slowest axis first. */
static Operand operand_of(Draft *draft, int view_number, int buffer) {
    const View *view = &draft->network->views[view_number];
    Axis *axes = REGION_NEW(&draft->region, Axis, view->axis_count);
    draft->failed |= !axes;
    for (int i = 0; axes && i < view->axis_count; i++) {
        Axis axis = draft->network->axes[view->first_axis + i];
        int at = i;
        for (; at > 0 && axes[at - 1].stride < axis.stride; at--)
            axes[at] = axes[at - 1];
        axes[at] = axis;
    }
    return (Operand){buffer, -1, view->offset, axes ? view->axis_count : 0, axes};
}

static int output_buffer(const Draft *draft, int port) {
    return BUFFER_FIRST_INPUT + draft->assignment->input_count + port;
}

/* `target` may be NULL. */
static void evaluate(Walk *walk, int number, const Operand *target) {
    Draft *draft = walk->draft;
    const Vertex *vertex = &walk->tree.vertices[number];
    Operand *value = &walk->values[number];
    if (number >= walk->tree.leaf_count) {
        *value = draft_contract(draft, &walk->values[vertex->left], &walk->values[vertex->right],
                                &vertex->legs, target);
        return;
    }
    Operand whole =
        operand_of(draft, number, BUFFER_FIRST_INPUT + draft->network->views[number].port);
    bool as_it_is = !target && vertex->work == 0;
    *value = as_it_is ? whole : draft_contract(draft, &whole, NULL, &vertex->legs, target);
}

static void walk_forward(Walk *walk) {
    int root = walk->tree.count - 1;
    for (int i = 0; i < root; i++)
        evaluate(walk, i, NULL);
    Operand result = operand_of(walk->draft, walk->tree.leaf_count, output_buffer(walk->draft, 0));
    evaluate(walk, root, &result);
}

static void mark_backward(Walk *walk) {
    const Tree *tree = &walk->tree;
    for (int i = 0; i < tree->count; i++) {
        const Vertex *vertex = &tree->vertices[i];
        if (i < tree->leaf_count)
            walk->varies[i] =
                walk->draft->assignment->output_sizes[tree->network->views[i].port] > 0;
        else
            walk->varies[i] = walk->varies[vertex->left] || walk->varies[vertex->right];
    }
    for (int i = tree->count - 1; i >= tree->leaf_count; i--) {
        const Vertex *vertex = &tree->vertices[i];
        walk->needed[vertex->left] = walk->needed[i] || walk->varies[vertex->right];
        walk->needed[vertex->right] = walk->needed[i] || walk->varies[vertex->left];
    }
}

/* `sibling` is NULL for a network of one operand. */
static void pass_down(Walk *walk, const Operand *gradient, int child, const Operand *sibling) {
    Draft *draft = walk->draft;
    if (!walk->varies[child])
        return;
    bool is_leaf = child < walk->tree.leaf_count;
    Operand target = {0};
    if (is_leaf)
        target = operand_of(draft, child, output_buffer(draft, draft->network->views[child].port));
    walk->gradients[child] = draft_contract(
        draft, gradient, sibling, &walk->tree.vertices[child].legs, is_leaf ? &target : NULL);
}

static void walk_backward(Walk *walk) {
    const Tree *tree = &walk->tree;
    mark_backward(walk);
    for (int i = 0; i < tree->count; i++)
        if (walk->needed[i])
            evaluate(walk, i, NULL);
    int last_input = BUFFER_FIRST_INPUT + walk->draft->assignment->input_count - 1;
    Operand seed = operand_of(walk->draft, tree->leaf_count, last_input);
    walk->gradients[tree->count - 1] = seed;
    if (tree->leaf_count == 1)
        pass_down(walk, &seed, 0, NULL);
    for (int i = tree->count - 1; i >= tree->leaf_count; i--) {
        const Vertex *vertex = &tree->vertices[i];
        pass_down(walk, &walk->gradients[i], vertex->right, &walk->values[vertex->left]);
        pass_down(walk, &walk->gradients[i], vertex->left, &walk->values[vertex->right]);
    }
}

static void draft_network(Draft *draft, const Network *network) {
    draft->stage += draft->cut_count > 0;
    draft->network = network;
    draft->cut_count = 0;
    for (int index = 0; index < network->index_count; index++)
        if (network->parts[index] > 1)
            draft->cuts[draft->cut_count++] = index;
    draft->stage += draft->cut_count > 0;

    size_t count = 2 * (size_t)network->operand_count;
    Walk walk = {draft};
    walk.values = REGION_NEW(&draft->region, Operand, count);
    walk.gradients = REGION_NEW(&draft->region, Operand, count);
    walk.varies = REGION_NEW(&draft->region, bool, count);
    walk.needed = REGION_NEW(&draft->region, bool, count);
    draft->failed |= !walk.values || !walk.gradients || !walk.varies || !walk.needed ||
                     !tree_create(&draft->region, network, &walk.tree) || !tree_follow(&walk.tree);
    if (!draft->failed)
        (draft->assignment->backward ? walk_backward : walk_forward)(&walk);
    region_destroy(&draft->region);
    draft->region = (Region){0};
}

/* Slices add to the outputs, and a gradient need not cover its input. */
static void clear_outputs(Draft *draft) {
    const Assignment *assignment = draft->assignment;
    bool clears = assignment->backward;
    for (int i = 0; i < assignment->network_count; i++)
        clears |= network_slices(&assignment->networks[i]) > 1;
    for (int port = 0; clears && port < assignment->output_count; port++)
        if (assignment->output_sizes[port] > 0)
            draft_clear(draft, output_buffer(draft, port), assignment->output_sizes[port]);
    draft->stage++;
}

static Status finish(Draft *draft, Contraction *contraction, Error *error) {
    if (draft->failed || draft->loops.failed || draft->strokes.failed || draft->temporaries.failed)
        return FAIL_NO_MEMORY(error);
    size_t limit = draft->assignment->workspace_limit;
    TRY(draft_schedule(draft, min_size(SPARE_BYTES, limit / 4), contraction, error));
    if (contraction->workspace_bytes <= limit)
        return STATUS_OK;
    contraction_destroy(contraction);
    return draft_schedule(draft, 0, contraction, error);
}

Status contraction_compile(const Assignment *assignment, Contraction *contraction, Error *error) {
    Draft draft = {assignment};
    *contraction = (Contraction){0};
    text_reserve(&draft.loops, sizeof(Loop)); /* so that they have an address, if there are none */
    clear_outputs(&draft);
    for (int i = 0; i < assignment->network_count; i++)
        draft_network(&draft, &assignment->networks[i]);
    Status status = finish(&draft, contraction, error);
    if (status == STATUS_OK) {
        contraction->dtype = assignment->dtype;
        contraction->input_count = assignment->input_count;
        contraction->loop_count = DRAFTED_COUNT(&draft, loops, Loop);
        contraction->loops = DRAFTED(&draft, loops, Loop);
    } else {
        contraction_destroy(contraction);
        text_destroy(&draft.loops);
    }
    text_destroy(&draft.strokes);
    text_destroy(&draft.temporaries);
    return status;
}

void contraction_destroy(Contraction *contraction) {
    free(contraction->loops);
    free(contraction->strokes);
    free(contraction->waves);
    free(contraction->stages);
    *contraction = (Contraction){0};
}

static void *address_of(const Contraction *contraction, const Launch *launch, int buffer) {
    int port = buffer - BUFFER_FIRST_INPUT;
    if (buffer == BUFFER_WORKSPACE)
        return launch->workspace;
    return port < contraction->input_count ? (void *)launch->inputs[port]
                                           : launch->outputs[port - contraction->input_count];
}

Status contraction_run(const Contraction *contraction, WaveRunner run, const Kernel *kernel,
                       const Launch *launch, Error *error) {
    for (int i = 0; i < contraction->stage_count; i++) {
        const Stage *stage = &contraction->stages[i];
        for (int64_t turn = 0; turn < stage->slices * stage->wave_count; turn++) {
            const Wave *wave = &contraction->waves[stage->first_wave + turn % stage->wave_count];
            void *buffers[WAVE_BUFFERS] = {NULL};
            for (int k = 0; k < wave->buffer_count; k++)
                buffers[k] = address_of(contraction, launch, wave->buffers[k]);
            TRY(watch_pass(launch->stream, error));
            TRY(run(kernel, launch, wave, buffers, turn / stage->wave_count, error));
        }
    }
    return STATUS_OK;
}
