/* Simulated annealing of a tree. The move turns ((a, b), c) into ((a, c), b), which changes one
 * intermediate and the work of two steps. */
#include <limits.h>
#include <math.h>

#include "kernels/ops/linalg/contract/order.h"

/* Writing a number and reading it again takes about as long as this many products. */
#define TRAFFIC 16.0

double order_weight(const Tree *tree) {
    double weight = 0;
    for (int i = tree->leaf_count; i < tree->count; i++)
        weight += tree->vertices[i].work + TRAFFIC * tree->vertices[i].size;
    return weight;
}

/* For rising indices: whether the legs have it, moving *at on. */
static bool reach(const Legs *legs, int *at, int index) {
    while (*at < legs->count && legs->list[*at] < index)
        ++*at;
    return *at < legs->count && legs->list[*at] == index;
}

/* Contracts a and c, keeping what b or the parent has. *parent_work is that of going on with b. */
static bool regroup(const Tree *tree, const Vertex *parent, const Vertex *const abc[3],
                    Vertex *result, double *parent_work) {
    const Legs *a = &abc[0]->legs, *b = &abc[1]->legs, *c = &abc[2]->legs;
    *parent_work = abc[1]->size;
    result->size = result->work = 1;
    result->legs.count = 0;
    for (int i = 0, j = 0, at_b = 0, at_parent = 0; i < a->count || j < c->count;) {
        int from_a = i < a->count ? a->list[i] : INT_MAX;
        int from_c = j < c->count ? c->list[j] : INT_MAX;
        int index = from_a < from_c ? from_a : from_c;
        i += from_a == index;
        j += from_c == index;
        double extent = tree->extents[index];
        result->work *= extent;
        bool in_b = reach(b, &at_b, index);
        if (!in_b && !reach(&parent->legs, &at_parent, index))
            continue;
        if (result->legs.count == LEGS_MAX)
            return false;
        result->legs.list[result->legs.count++] = index;
        result->size *= extent;
        *parent_work *= in_b ? 1 : extent;
    }
    return true;
}

static void try_rotation(Tree *tree, Vertex *parent, double coldness, Dice *dice) {
    int choice = (int)(4 * dice_throw(dice));
    int inner = choice & 1 ? parent->left : parent->right;
    if (inner < tree->leaf_count)
        inner = parent->left + parent->right - inner;
    if (inner < tree->leaf_count)
        return;
    Vertex *child = &tree->vertices[inner], result;
    int a = choice & 2 ? child->left : child->right, b = child->left + child->right - a;
    int c = parent->left + parent->right - inner;
    const Vertex *abc[3] = {&tree->vertices[a], &tree->vertices[b], &tree->vertices[c]};
    double parent_work;
    if (!regroup(tree, parent, abc, &result, &parent_work))
        return;

    double before = parent->work + child->work + TRAFFIC * child->size;
    double after = parent_work + result.work + TRAFFIC * result.size;
    if (after > before && dice_throw(dice) >= powf((float)(before / after), (float)coldness))
        return;
    result.left = a;
    result.right = c;
    *child = result;
    parent->left = inner;
    parent->right = b;
    parent->work = parent_work;
}

void order_sweep(Tree *tree, double coldness, Dice *dice) {
    for (int i = tree->count - 1; i >= tree->leaf_count; i--)
        try_rotation(tree, &tree->vertices[i], coldness, dice);
}
