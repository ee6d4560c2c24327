/* The greedy order. Offers of pairs wait in a heap, and those whose tensors have meanwhile been
 * contracted are dropped as they come up. */
#include <math.h>
#include <stdlib.h>

#include "kernels/ops/linalg/contract/order.h"

/* Of an index that joins very many tensors, only the latest are offered as partners. */
enum { MOST_PARTNERS = 8 };

typedef struct Offer {
    double score;
    Pair pair;
} Offer;

typedef struct Link {
    int tensor;
    struct Link *next;
} Link;

typedef struct Greedy {
    Tree *tree;
    Dice *dice;
    double thrift; /* how much the memory freed counts against the memory taken */
    Region region;
    Link **holders;  /* by index, the latest first */
    bool *in_result; /* by index: it makes no neighbours, since contracting cannot remove it */
    bool *gone;      /* by tensor */
    int *offered_to; /* by tensor, counted from 1 */
    Offer *heap;
    size_t count, capacity;
} Greedy;

static bool heap_push(Greedy *greedy, Offer offer) {
    if (greedy->count == greedy->capacity) {
        greedy->capacity = 2 * greedy->capacity + 256;
        Offer *larger = realloc(greedy->heap, greedy->capacity * sizeof *larger);
        if (!larger)
            return false;
        greedy->heap = larger;
    }
    size_t at = greedy->count++;
    for (; at > 0 && greedy->heap[(at - 1) / 2].score > offer.score; at = (at - 1) / 2)
        greedy->heap[at] = greedy->heap[(at - 1) / 2];
    greedy->heap[at] = offer;
    return true;
}

static Pair heap_pop(Greedy *greedy) {
    Offer *heap = greedy->heap, top = heap[0], last = heap[--greedy->count];
    size_t at = 0;
    for (size_t child = 1; child < greedy->count; at = child, child = 2 * at + 1) {
        child += child + 1 < greedy->count && heap[child + 1].score < heap[child].score;
        if (heap[child].score >= last.score)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return top.pair;
}

static bool offer(Greedy *greedy, int older, int newer) {
    const Vertex *vertices = greedy->tree->vertices;
    Vertex result;
    if (greedy->offered_to[older] == newer + 1 || !tree_try(greedy->tree, older, newer, &result))
        return true;
    greedy->offered_to[older] = newer + 1;
    double score = result.size - greedy->thrift * (vertices[older].size + vertices[newer].size);
    if (greedy->dice)
        score *= 1 + dice_throw(greedy->dice);
    return heap_push(greedy, (Offer){score, {older, newer}});
}

/* Offers a new tensor to its neighbours. False when memory is short, here and below. */
static bool introduce(Greedy *greedy, int tensor) {
    const Legs *legs = &greedy->tree->vertices[tensor].legs;
    Link *links = REGION_NEW(&greedy->region, Link, legs->count);
    for (int i = 0; links && i < legs->count; i++) {
        if (greedy->in_result[legs->list[i]])
            continue;
        Link **first = &greedy->holders[legs->list[i]], **at = first;
        for (int partners = 0; *at && partners < MOST_PARTNERS;) {
            if (greedy->gone[(*at)->tensor]) {
                *at = (*at)->next;
                continue;
            }
            if (!offer(greedy, (*at)->tensor, tensor))
                return false;
            at = &(*at)->next;
            partners++;
        }
        links[i] = (Link){tensor, *first};
        *first = &links[i];
    }
    return links;
}

static bool contract_neighbours(Greedy *greedy) {
    Tree *tree = greedy->tree;
    for (int leaf = 0; leaf < tree->leaf_count; leaf++)
        if (!introduce(greedy, leaf))
            return false;
    while (greedy->count > 0) {
        Pair pair = heap_pop(greedy);
        Vertex result;
        if (greedy->gone[pair.left] || greedy->gone[pair.right] ||
            !tree_try(tree, pair.left, pair.right, &result))
            continue;
        greedy->gone[pair.left] = greedy->gone[pair.right] = true;
        if (!introduce(greedy, tree_add(tree, &result)))
            return false;
    }
    return true;
}

/* What is left has no neighbours: the two smallest are multiplied, again and again. */
static bool contract_rest(Greedy *greedy) {
    Tree *tree = greedy->tree;
    for (int i = 0; i < tree->count; i++)
        if (!greedy->gone[i] && !heap_push(greedy, (Offer){tree->vertices[i].size, {i}}))
            return false;
    while (greedy->count > 1) {
        int left = heap_pop(greedy).left, right = heap_pop(greedy).left;
        Vertex result;
        if (!tree_try(tree, left, right, &result))
            break;
        heap_push(greedy, (Offer){result.size, {tree_add(tree, &result)}});
    }
    return true;
}

Status order_greedily(Tree *tree, Dice *dice, Error *error) {
    const Network *network = tree->network;
    Greedy greedy = {tree, dice, dice ? exp2(4 * dice_throw(dice) - 2) : 1};
    greedy.holders = REGION_NEW(&greedy.region, Link *, network->index_count);
    greedy.in_result = REGION_NEW(&greedy.region, bool, network->index_count);
    greedy.gone = REGION_NEW(&greedy.region, bool, 2 * (size_t)tree->leaf_count);
    greedy.offered_to = REGION_NEW(&greedy.region, int, 2 * (size_t)tree->leaf_count);
    bool fine = greedy.holders && greedy.in_result && greedy.gone && greedy.offered_to;

    const View *result = &network->views[network->operand_count];
    for (int i = 0; fine && i < result->axis_count; i++)
        greedy.in_result[network->axes[result->first_axis + i].index] = true;
    tree_reset(tree);
    fine = fine && contract_neighbours(&greedy) && contract_rest(&greedy);
    free(greedy.heap);
    region_destroy(&greedy.region);
    return fine ? STATUS_OK : FAIL_NO_MEMORY(error);
}
