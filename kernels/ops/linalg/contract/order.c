/* The search: a greedy order first, and then rounds of annealing, each from a new greedy order and
 * longer than the last, until the time spent is out of proportion to the best order's own. */
#include "kernels/ops/linalg/contract/order.h"

#include <math.h>

#define FIRST_COLDNESS 1.0
#define LAST_COLDNESS 30.0
/* A plan is run many times, so its search may take as long as some hundred runs on a GPU. */
#define WEIGHT_FOR_A_MOVE 2000.0
/* Less traffic may be bought with more arithmetic than the first order has, but only this much. */
#define MOST_COST_RATIO 1.25
/* What is so dear after the first rounds will not become cheap enough to run. */
#define HOPELESS_COST (1024 * ORDER_MAX_COST)

enum { FIRST_SWEEPS = 50, MOST_SWEEPS = 3200, MOVES_FOR_A_GREEDY_STEP = 10 };

typedef struct Search {
    Network *network;
    Tree tree;
    int *stack;
    Dice dice;
    double cost, weight; /* of network->pairs */
    double most_cost;
    double moves;
} Search;

static bool is_whole(const Tree *tree) {
    return tree->count == 2 * tree->leaf_count - 1;
}

static void keep_if_better(Search *search) {
    double weight = order_weight(&search->tree);
    if (!is_whole(&search->tree) || weight >= search->weight)
        return;
    double cost = tree_cost(&search->tree);
    if (cost > search->most_cost)
        return;
    search->cost = cost;
    search->weight = weight;
    tree_write(&search->tree, search->network->pairs, search->stack);
}

static void anneal(Search *search, int sweeps) {
    for (int sweep = 0; sweep < sweeps; sweep++) {
        double progress = (sweep + 1.0) / sweeps;
        double coldness = FIRST_COLDNESS * pow(LAST_COLDNESS / FIRST_COLDNESS, progress);
        order_sweep(&search->tree, coldness, &search->dice);
        if (progress > 0.5)
            keep_if_better(search);
    }
    search->moves += (double)sweeps * search->tree.leaf_count;
}

static double moves_left(const Search *search, Effort effort) {
    double leaves = search->tree.leaf_count;
    double deserved = fmax(effort.least_sweeps * leaves, search->weight / WEIGHT_FOR_A_MOVE);
    double useful = 20 * pow(leaves, 4); /* a small tree has few forms */
    return fmin(fmin(deserved, useful), effort.most_moves) - search->moves;
}

static Status improve(Search *search, Effort effort, Error *error) {
    Tree *tree = &search->tree;
    TRY(order_greedily(tree, NULL, error));
    keep_if_better(search);
    search->most_cost = MOST_COST_RATIO * search->cost;
    for (int sweeps = FIRST_SWEEPS; tree->leaf_count > 2; sweeps *= sweeps < MOST_SWEEPS ? 2 : 1) {
        double affordable = moves_left(search, effort) / tree->leaf_count;
        bool is_hopeless = sweeps > 4 * FIRST_SWEEPS && search->cost > HOPELESS_COST;
        if (affordable < FIRST_SWEEPS / 2.0 || is_hopeless)
            break;
        if (is_whole(tree))
            anneal(search, (int)fmin(sweeps, affordable));
        TRY(order_greedily(tree, &search->dice, error));
        keep_if_better(search);
        search->moves += MOVES_FOR_A_GREEDY_STEP * tree->leaf_count;
    }
    return STATUS_OK;
}

Status order_search(Network *network, Effort effort, double *cost, Error *error) {
    Region region = {0};
    Search search = {network, .cost = INFINITY, .weight = INFINITY, .most_cost = INFINITY};
    search.stack = REGION_NEW(&region, int, 4 * (size_t)network->operand_count);
    Status status = search.stack && tree_create(&region, network, &search.tree)
                        ? improve(&search, effort, error)
                        : FAIL_NO_MEMORY(error);
    region_destroy(&region);
    *cost = search.cost;
    return status;
}

Status order_check_cost(double cost, Error *error) {
    if (isinf(cost))
        return FAIL(
            error, STATUS_OUT_OF_MEMORY,
            "every order found for the contraction has an intermediate of more than %d axes",
            LEGS_MAX);
    if (cost > ORDER_MAX_COST)
        return FAIL(
            error, STATUS_OUT_OF_MEMORY,
            "the best order found for the contraction takes %.3g operations; the limit is %.3g",
            cost, ORDER_MAX_COST);
    return STATUS_OK;
}
