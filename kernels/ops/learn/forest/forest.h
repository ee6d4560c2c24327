/* Decision trees and random forests: what the ops ask of a device, and what they offer it. */
#pragma once

#include "kernels/ops/learn/forest/ranking.h"
#include "kernels/ops/learn/table.h"

#define FOREST_LABEL_TYPES (TABLE_TYPES | TYPE(BYTES))

extern const Op decision_tree_fit_op, random_forest_fit_op, forest_predict_op;

/* Consecutive trees, in scratch memory. */
typedef struct Grove {
    ForestNode *nodes;
    Vote *votes;
    size_t node_count, vote_count;
} Grove;

/* What growing leaves. The arrays are the host's, and start zeroed. */
typedef struct Harvest {
    Grove *groves;         /* by tree: each is at its first */
    TreeStart *sizes;      /* by tree: how many nodes and votes it has */
    uint64_t *importances; /* by feature, in fixed point */
    uint32_t depth;
} Harvest;

typedef struct ForestDevice {
    Status (*rank)(Procedure *procedure, const Table *table, const Ranking *ranking);
    Status (*grow)(Procedure *procedure, const Training *training, Harvest *harvest);
    Status (*inspect)(Procedure *procedure, const Forest *forest, Inspection *inspection);
    Status (*vote)(Procedure *procedure, const Ballot *ballot); /* and waits */
} ForestDevice;

/* What the conductors run. */
Status forest_fit(Procedure *procedure, const ForestDevice *device);
Status forest_predict(Procedure *procedure, const ForestDevice *device);

/* Registers the three ops' conductors for a kind of device. */
#define FOREST_CONDUCTORS(kind, device)                                                          \
    static Status run_fit(Procedure *procedure) {                                                \
        return forest_fit(procedure, &(device));                                                 \
    }                                                                                            \
    static Status run_predict(Procedure *procedure) {                                            \
        return forest_predict(procedure, &(device));                                             \
    }                                                                                            \
    static const Conductor one = {&decision_tree_fit_op, kind, "histogram", "tensorpost",        \
                                  run_fit},                                                      \
                           many = {&random_forest_fit_op, kind, "histogram", "tensorpost",       \
                                   run_fit},                                                     \
                           walk = {&forest_predict_op, kind, "walk", "tensorpost", run_predict}; \
    CONDUCTOR_REGISTER(one);                                                                     \
    CONDUCTOR_REGISTER(many);                                                                    \
    CONDUCTOR_REGISTER(walk)

/* X as FP32 or FP64, whichever holds it. Refuses an infinity. */
Status forest_table(Procedure *procedure, Table *x);

/* Makes room for a grove whose counts are set. */
Status grove_allocate(Procedure *procedure, Grove *grove);

/* Adds the importances of a tree, from its sums of gain_in_tree. The order does not matter. */
void harvest_add_gains(Harvest *harvest, const uint64_t *gains, uint32_t features);

/* No tree has more. */
size_t training_most_leaves(const Training *training);

/* Cuts one block of scratch into aligned arrays. Without `memory`, it only measures them. */
typedef struct Carver {
    void *memory;
    size_t bytes;
} Carver;

void *carve(Carver *carver, size_t bytes);

/* Gives it memory for `copies` of what it has measured, and starts again. */
Status carver_allocate(Carver *carver, Procedure *procedure, size_t copies);

#define CARVE(carver, count, pointer) (*(pointer) = carve(carver, (count) * sizeof **(pointer)))
