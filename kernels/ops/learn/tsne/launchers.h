/* The GPU kernels of t-SNE. Each launch only enqueues work on `stream`. */
#pragma once

#include <cuda_runtime_api.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "kernels/ops/learn/tsne/layout.h"

/* Fills the tiles. `largest` is scratch. */
cudaError_t tsne_launch_tiles(const TsneTiles *tiles, const void *x, bool is_double,
                              double *largest, cudaStream_t stream);

/* A search for the neighbours of some rows, which goes on from launch to launch. */
typedef struct TsneSearch {
    TsneTiles tiles;
    int first_row, rows; /* the first starts a tile */
    int neighbours;
    int capacity;    /* of a list; at least a tile more than the neighbours */
    TsneEdge *lists; /* each row's candidates; after the last turn, its neighbours */
    int *lengths;
    float *limits; /* the squared distance that a new candidate must beat */
} TsneSearch;

/* Searches the tiles of the turns from `first_turn` up to `end_turn`. */
cudaError_t tsne_launch_search(const TsneSearch *search, int first_turn, int end_turn,
                               cudaStream_t stream);

/* Each affinity twice, keyed by (row, neighbour) and by (neighbour, row). */
typedef struct TsnePairs {
    int count;
    int row_bits;
    uint64_t *keys, *spare_keys;
    float *values, *spare_values;
    int *distinct; /* how many keys there are after merging */
} TsnePairs;

/* Writes the pairs of the rows of a finished search. */
cudaError_t tsne_launch_affinities(const TsneSearch *search, double perplexity,
                                   const TsnePairs *pairs, cudaStream_t stream);

/* Sorts the pairs and adds those with one key; the arrays may trade places with their spares. With
 * no `workspace`, only sets `bytes` to what it needs. */
cudaError_t tsne_launch_merge(TsnePairs *pairs, void *workspace, size_t *bytes,
                              cudaStream_t stream);

/* Makes the map's offsets and edges from `count` merged pairs. */
cudaError_t tsne_launch_edges(const TsnePairs *pairs, int count, const TsneMap *map,
                              cudaStream_t stream);

/* These are the steps of a TsneEngine. */
cudaError_t tsne_measure_sorter(TsneMap *map);
cudaError_t tsne_launch_fit_tree(const TsneMap *map, cudaStream_t stream);
cudaError_t tsne_launch_sort(const TsneMap *map, cudaStream_t stream);
cudaError_t tsne_launch_forces(const TsneMap *map, float angle, cudaStream_t stream);
cudaError_t tsne_launch_mismatch(const TsneMap *map, cudaStream_t stream);
cudaError_t tsne_launch_move(const TsneMap *map, const TsnePace *pace, bool measure,
                             cudaStream_t stream);

#ifdef __cplusplus
}
#endif
