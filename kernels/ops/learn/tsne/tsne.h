/* t-SNE. tsne_fit prepares the data and follows scikit-learn's schedule; an engine does the
 * arithmetic on its kind of device. */
#pragma once

#include "kernels/ops/learn/table.h"
#include "kernels/ops/learn/tsne/layout.h"

enum { TSNE_EMBEDDING, TSNE_DIVERGENCE };
enum { TSNE_EXAGGERATED_STEPS = 250 };

/* The share of a job's progress that lies before the descent. */
#define TSNE_SEARCH_SHARE 0.2

extern const Op tsne_op;

/* How many neighbours of each row have an affinity. */
int64_t tsne_neighbour_count(const Node *node);

/* Only `relate` need wait for its work. */
typedef struct TsneEngine {
    /* Makes the map's offsets and edges, and any scratch that the engine alone uses. The table is
     * FP32 or FP64, and finite. */
    Status (*relate)(Procedure *procedure, const Table *table, TsneMap *map);
    Status (*fit_tree)(Procedure *procedure, const TsneMap *map);
    /* Renews the tree's order. It needs a fitted tree, and leaves one that must be fitted again. */
    Status (*sort)(Procedure *procedure, const TsneMap *map);
    /* Sets attraction, repulsion and totals->similarity. */
    Status (*find_forces)(Procedure *procedure, const TsneMap *map, float angle);
    Status (*find_mismatch)(Procedure *procedure, const TsneMap *map);
    /* With `measure` it sets totals->gradient. */
    Status (*move)(Procedure *procedure, const TsneMap *map, const TsnePace *pace, bool measure);
    /* The points that it can move in some milliseconds, after which it stops for a checkpoint. */
    int64_t moves_between_checkpoints;
} TsneEngine;

Status tsne_fit(Procedure *procedure, const TsneEngine *engine);

/* Allocates the tiles of a table, unfilled. */
Status tsne_allocate_tiles(Procedure *procedure, const Table *table, TsneTiles *tiles);

/* Allocates all of the map but what `relate` makes, and places the points at their start. */
Status tsne_map_create(Procedure *procedure, const Table *table, TsneMap *map);

/* Stops the points, and sets their gains to 1. */
Status tsne_map_rest(Procedure *procedure, const TsneMap *map);

/* Makes the output `embedding`. */
Status tsne_map_output(Procedure *procedure, const TsneMap *map);

/* The CPU engine's `relate`. */
Status tsne_relate_on_cpu(Procedure *procedure, const Table *table, TsneMap *map);
