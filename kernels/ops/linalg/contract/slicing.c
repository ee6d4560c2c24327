/* Slicing: an index is cut into equal parts, the network is contracted once for each, and the
 * results are added. Intermediates with that index shrink, and steps without it are repeated. */
#include <math.h>

#include "kernels/ops/linalg/contract/contraction.h"
#include "kernels/ops/linalg/contract/order.h"

/* A captured plan has a node for each launch. */
#define MOST_LAUNCHES 0x1p17
/* What starting a step is worth, in products. */
#define STEP_OVERHEAD 1e4

/* Sums over the steps that have an index, or over all. Squares make the largest tensors count. */
typedef struct Share {
    double work, squares;
} Share;

static int64_t smallest_factor(int64_t number) {
    for (int64_t factor = 2; factor * factor <= number && factor < 1 << 16; factor++)
        if (number % factor == 0)
            return factor;
    return number;
}

static Share add_up(const Tree *tree, Share *shares) {
    Share all = {0};
    for (int index = 0; index < tree->network->index_count; index++)
        shares[index] = (Share){0};
    for (int i = 0; i < tree->count; i++) {
        const Vertex *vertex = &tree->vertices[i];
        /* An operand or the result takes workspace only if it must be permuted. */
        bool is_temporary = (i >= tree->leaf_count || vertex->work > 0) && i < tree->count - 1;
        double squares = vertex->size * vertex->size * (is_temporary ? 1 : 0.01);
        all.work += vertex->work + STEP_OVERHEAD;
        all.squares += squares;
        for (int k = 0; k < vertex->legs.count; k++)
            shares[vertex->legs.list[k]].squares += squares;
        if (i < tree->leaf_count)
            continue;
        const Legs *left = &tree->vertices[vertex->left].legs;
        const Legs *right = &tree->vertices[vertex->right].legs;
        for (int k = 0; k < left->count; k++)
            shares[left->list[k]].work += vertex->work;
        for (int k = 0; k < right->count; k++)
            shares[right->list[k]].work += legs_have(left, right->list[k]) ? 0 : vertex->work;
    }
    return all;
}

/* Cuts the index that saves the most memory for the work that it adds. False if none is left. */
static bool cut_once(Network *network, const Tree *tree, Share *shares) {
    Share all = add_up(tree, shares);
    int best = -1;
    double best_gain = 0;
    for (int index = 0; index < network->index_count; index++) {
        if (shares[index].squares == 0)
            continue;
        double factor = (double)smallest_factor(network_extent(network, index));
        double work = shares[index].work + (all.work - shares[index].work) * factor;
        double saved = shares[index].squares * (1 - 1 / (factor * factor)) / all.squares;
        double gain = saved / (log(work / all.work) + 0.1 * log(factor));
        if (gain > best_gain) {
            best = index;
            best_gain = gain;
        }
    }
    if (best >= 0)
        network->parts[best] *= smallest_factor(network_extent(network, best));
    return best >= 0;
}

static Status fit(const Assignment *alone, Network *network, Tree *tree, Share *shares,
                  double *cost, Error *error) {
    size_t unsliced = 0;
    tree_follow(tree);
    do {
        Contraction trial;
        TRY(contraction_compile(alone, &trial, error));
        size_t bytes = trial.workspace_bytes;
        double launches = trial.launches;
        contraction_destroy(&trial);
        if (unsliced && launches > MOST_LAUNCHES)
            break;
        if (bytes <= alone->workspace_limit)
            return STATUS_OK;
        unsliced = unsliced ? unsliced : bytes;
        if (!cut_once(network, tree, shares))
            break;
        tree_follow(tree);
        *cost = tree_cost(tree) * network_slices(network);
    } while (*cost <= ORDER_MAX_COST && network_slices(network) <= MOST_LAUNCHES);
    return FAIL(
        error, STATUS_OUT_OF_MEMORY,
        "the contraction needs %zu bytes of workspace, and would take too many slices to fit "
        "the %zu that workspace_limit and the device's memory allow",
        unsliced, alone->workspace_limit);
}

Status contraction_fit(const Assignment *assignment, Network *network, double *cost, Error *error) {
    TRY(order_check_cost(*cost, error));
    Assignment alone = *assignment;
    alone.networks = network;
    alone.network_count = 1;
    Region region = {0};
    Tree tree;
    Share *shares = REGION_NEW(&region, Share, network->index_count);
    Status status = shares && tree_create(&region, network, &tree)
                        ? fit(&alone, network, &tree, shares, cost, error)
                        : FAIL_NO_MEMORY(error);
    region_destroy(&region);
    return status;
}
