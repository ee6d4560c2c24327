#include "kernels/ops/learn/forest/shared.h"

#include <string.h>

#include "kernels/core/util.h"

Status shared_take_trees(Procedure *procedure, Training *training) {
    const Member *member = procedure->member;
    int count = member->team->count;
    uint64_t seeds[DEVICES_MAX];
    TRY(team_gather(procedure, &training->seed, sizeof *seeds, seeds, count * sizeof *seeds));
    uint32_t first = (uint32_t)divide_up((int64_t)training->trees * member->rank, count);
    uint32_t end = (uint32_t)divide_up((int64_t)training->trees * (member->rank + 1), count);
    training->seed = forest_skip(seeds[0], first);
    training->trees = end - first;
    return STATUS_OK;
}

static Grove measure(const TreeStart *sizes, uint32_t trees) {
    Grove grove = {0};
    for (uint32_t tree = 0; tree < trees; tree++) {
        grove.node_count += sizes[tree].node;
        grove.vote_count += sizes[tree].vote;
    }
    return grove;
}

/* Makes room on the host for a grove whose counts are set. */
static Status allocate_on_host(Procedure *procedure, Grove *grove, Region *region) {
    grove->nodes = REGION_NEW(region, ForestNode, grove->node_count);
    grove->votes = REGION_NEW(region, Vote, grove->vote_count);
    return grove->nodes && grove->votes ? STATUS_OK : FAIL_NO_MEMORY(procedure->error);
}

static Status copy_grove(Procedure *procedure, ForestNode *nodes, Vote *votes, const Grove *grove) {
    if (grove->node_count > 0)
        TRY(procedure_copy(procedure, nodes, grove->nodes, grove->node_count * sizeof *nodes));
    if (grove->vote_count > 0)
        TRY(procedure_copy(procedure, votes, grove->votes, grove->vote_count * sizeof *votes));
    return STATUS_OK;
}

/* All of the member's trees, as one grove on the host. The harvest is left with none. */
static Status download(Procedure *procedure, Harvest *harvest, uint32_t trees, Grove *own,
                       Region *region) {
    *own = measure(harvest->sizes, trees);
    TRY(allocate_on_host(procedure, own, region));
    size_t nodes = 0, votes = 0;
    for (Grove *grove = harvest->groves; grove < harvest->groves + trees; grove++) {
        TRY(copy_grove(procedure, own->nodes + nodes, own->votes + votes, grove));
        nodes += grove->node_count;
        votes += grove->vote_count;
        TRY(procedure_free(procedure, grove->nodes));
        TRY(procedure_free(procedure, grove->votes));
        *grove = (Grove){0};
    }
    return STATUS_OK;
}

static Status gather_trees(Procedure *procedure, uint32_t own_trees, uint32_t trees,
                           Harvest *harvest, Region *region) {
    bool is_first = procedure->member->rank == 0;
    Grove own, all = {0};
    TRY(download(procedure, harvest, own_trees, &own, region));
    TreeStart *sizes = REGION_NEW(region, TreeStart, trees);
    if (!sizes)
        return FAIL_NO_MEMORY(procedure->error);
    TRY(team_gather(procedure, harvest->sizes, own_trees * sizeof *sizes, sizes,
                    trees * sizeof *sizes));
    harvest->sizes = sizes;
    if (is_first) {
        all = measure(sizes, trees);
        TRY(allocate_on_host(procedure, &all, region));
    }
    TRY(team_gather(procedure, own.nodes, own.node_count * sizeof *own.nodes, all.nodes,
                    all.node_count * sizeof *own.nodes));
    TRY(team_gather(procedure, own.votes, own.vote_count * sizeof *own.votes, all.votes,
                    all.vote_count * sizeof *own.votes));
    harvest->groves[0] = all;
    TRY(grove_allocate(procedure, harvest->groves));
    return copy_grove(procedure, harvest->groves->nodes, harvest->groves->votes, &all);
}

Status shared_gather(Procedure *procedure, const Training *training, uint32_t trees,
                     Harvest *harvest, Region *region) {
    size_t members = (size_t)procedure->member->team->count, features = training->features;
    uint32_t depths[DEVICES_MAX];
    uint64_t *gains = REGION_NEW(region, uint64_t, members * features);
    if (!gains)
        return FAIL_NO_MEMORY(procedure->error);
    TRY(team_gather(procedure, &harvest->depth, sizeof *depths, depths, members * sizeof *depths));
    TRY(team_gather(procedure, harvest->importances, features * sizeof *gains, gains,
                    members * features * sizeof *gains));
    memset(harvest->importances, 0, features * sizeof *gains);
    for (size_t at = 0; at < members * features; at++)
        harvest->importances[at % features] += gains[at];
    for (size_t i = 0; i < members; i++)
        harvest->depth = (uint32_t)max_size(harvest->depth, depths[i]);
    return gather_trees(procedure, training->trees, trees, harvest, region);
}
