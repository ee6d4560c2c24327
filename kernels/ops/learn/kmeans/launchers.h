/* The launchers of k-means' kernels. lloyd.h says what the steps do. */
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/core/fault.h"
#include "kernels/ops/learn/kmeans/layout.h"

/* Centres in the order in which the tensor cores take them. */
typedef struct Packed {
    double *origin, *biases, *tiles;
    void *splits; /* the tiles and the biases again, for the screen */
    float *narrow_biases;
    int real_count;
    int64_t *verdict; /* what KMeansPredict's Fault would hold; INT64_MAX if all is finite */
    int count, steps; /* centres and steps of columns, both padded */
} Packed;

/* The doubles that it needs, and its parts within them. */
int64_t kmeans_packed_size(Matrix centres);
Packed kmeans_packed_in(Matrix centres, double *memory);

cudaError_t kmeans_launch_pack(const Table *x, Matrix centres, const Packed *packed,
                               cudaStream_t stream);

typedef struct Labelling {
    int64_t *labels;
    int64_t *relabelled; /* is set if a label changes; may be NULL */
    int32_t *doubtful;   /* a count, then the rows that the screen leaves; NULL for no screen */
} Labelling;

/* `assign` begins with `screen`, if there is one. */
cudaError_t kmeans_launch_screen(const Table *x, const Packed *packed, const Labelling *labelling,
                                 cudaStream_t stream);
cudaError_t kmeans_launch_assign(const Table *x, const Packed *packed, const Labelling *labelling,
                                 cudaStream_t stream);

cudaError_t kmeans_launch_predict(const Clusters *clusters, double *workspace, int32_t *doubtful,
                                  FaultSlot fault, cudaStream_t stream);

/* `memory` holds so many doubles, and carries over from one centre to the next. */
int64_t kmeans_seeding_size(const Table *x, int trials);
cudaError_t kmeans_launch_seed(const Clusters *clusters, const SeedDraws *draws, int64_t centre,
                               double *memory, cudaStream_t stream);

/* Rows in order of their labels, and the sums of pieces of that order. */
typedef struct Grouping {
    int32_t *rows; /* 0, 1, 2, ... */
    int32_t *sorted_rows;
    int64_t *sorted_labels;
    int32_t *starts; /* by cluster, and one more */
    double *pieces;
    void *sorting;
    size_t sorting_bytes;
    Movement *movement;
} Grouping;

int64_t kmeans_pieces_size(const Clusters *clusters);
cudaError_t kmeans_sorting_bytes(int64_t rows, size_t *bytes);
cudaError_t kmeans_launch_number(int32_t *rows, int64_t count, cudaStream_t stream);

/* Sets the movement's `empty` and `shift`. */
cudaError_t kmeans_launch_average(const Clusters *clusters, const int64_t *labels,
                                  const Grouping *grouping, cudaStream_t stream);
cudaError_t kmeans_launch_measure(const Clusters *clusters, cudaStream_t stream);

/* Writes the labels as they would be after the relocation. */
cudaError_t kmeans_launch_relocate(const Clusters *clusters, const Grouping *grouping,
                                   int64_t *labels, cudaStream_t stream);
