#include "kernels/ops/linalg/contract/tree.h"

#include <limits.h>

bool tree_create(Region *region, const Network *network, Tree *tree) {
    *tree = (Tree){
        .network = network,
        .leaf_count = network->operand_count,
        .vertices = REGION_NEW(region, Vertex, 2 * (size_t)network->operand_count),
        .extents = REGION_NEW(region, double, network->index_count),
        .holders = REGION_NEW(region, int, network->index_count),
    };
    return tree->vertices && tree->extents && tree->holders;
}

static void insert(Legs *legs, int index) {
    int at = legs->count++;
    for (; at > 0 && legs->list[at - 1] > index; at--)
        legs->list[at] = legs->list[at - 1];
    legs->list[at] = index;
}

static void make_leaf(Tree *tree, int operand) {
    const View *view = &tree->network->views[operand];
    Vertex *leaf = &tree->vertices[operand];
    double whole = 1;
    leaf->left = leaf->right = -1;
    leaf->size = 1;
    leaf->legs.count = 0;
    for (int i = 0; i < view->axis_count; i++) {
        int index = (int)tree->network->axes[view->first_axis + i].index;
        whole *= tree->extents[index];
        if (tree->holders[index] > 1 && tree->extents[index] > 1) {
            insert(&leaf->legs, index);
            leaf->size *= tree->extents[index];
        }
    }
    leaf->work = whole > leaf->size ? whole : 0;
}

void tree_reset(Tree *tree) {
    const Network *network = tree->network;
    for (int index = 0; index < network->index_count; index++) {
        tree->extents[index] = (double)network_extent(network, index);
        tree->holders[index] = 0;
    }
    for (int i = 0; i < network->axis_count; i++)
        tree->holders[network->axes[i].index]++;
    for (tree->count = 0; tree->count < tree->leaf_count; tree->count++)
        make_leaf(tree, tree->count);
}

bool tree_try(const Tree *tree, int left, int right, Vertex *result) {
    const Legs *a = &tree->vertices[left].legs, *b = &tree->vertices[right].legs;
    result->left = left;
    result->right = right;
    result->size = result->work = 1;
    result->legs.count = 0;
    for (int i = 0, j = 0; i < a->count || j < b->count;) {
        int from_a = i < a->count ? a->list[i] : INT_MAX;
        int from_b = j < b->count ? b->list[j] : INT_MAX;
        int index = from_a < from_b ? from_a : from_b;
        i += from_a == index;
        j += from_b == index;
        result->work *= tree->extents[index];
        if (from_a == from_b && tree->holders[index] == 2)
            continue;
        if (result->legs.count == LEGS_MAX)
            return false;
        result->legs.list[result->legs.count++] = index;
        result->size *= tree->extents[index];
    }
    return true;
}

static void count_holders(Tree *tree, const Legs *legs, int change) {
    for (int i = 0; i < legs->count; i++)
        tree->holders[legs->list[i]] += change;
}

int tree_add(Tree *tree, const Vertex *vertex) {
    count_holders(tree, &tree->vertices[vertex->left].legs, -1);
    count_holders(tree, &tree->vertices[vertex->right].legs, -1);
    count_holders(tree, &vertex->legs, 1);
    tree->vertices[tree->count] = *vertex;
    return tree->count++;
}

bool tree_follow(Tree *tree) {
    tree_reset(tree);
    for (int i = 0; i < tree->leaf_count - 1; i++) {
        Pair pair = tree->network->pairs[i];
        Vertex vertex;
        if (!tree_try(tree, pair.left, pair.right, &vertex))
            return false;
        tree_add(tree, &vertex);
    }
    return true;
}

/* Depth first, so that few intermediates are alive at once. A vertex waits on the stack until both
 * its children have their new numbers. */
void tree_write(const Tree *tree, Pair *pairs, int *stack) {
    int *numbers = stack + tree->count, depth = 0, written = 0;
    for (int i = 0; i < tree->count; i++)
        numbers[i] = i < tree->leaf_count ? i : -1;
    if (tree->leaf_count > 1)
        stack[depth++] = tree->count - 1;
    while (depth > 0) {
        const Vertex *vertex = &tree->vertices[stack[depth - 1]];
        Pair pair = {numbers[vertex->left], numbers[vertex->right]};
        if (pair.left < 0 || pair.right < 0) {
            stack[depth++] = pair.left < 0 ? vertex->left : vertex->right;
        } else {
            numbers[stack[--depth]] = tree->leaf_count + written;
            pairs[written++] = pair;
        }
    }
}

double tree_cost(const Tree *tree) {
    double cost = 0;
    for (int i = 0; i < tree->count; i++) {
        const Vertex *vertex = &tree->vertices[i];
        cost += vertex->work * (i >= tree->leaf_count && vertex->work > vertex->size ? 2 : 1);
    }
    return cost;
}

bool legs_have(const Legs *legs, int64_t index) {
    for (int i = 0; i < legs->count; i++)
        if (legs->list[i] == index)
            return true;
    return false;
}
