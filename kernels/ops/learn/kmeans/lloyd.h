/* Lloyd's algorithm, and the steps of it that each kind of device supplies. */
#pragma once

#include "kernels/ops/learn/algebra/algebra.h"
#include "kernels/ops/learn/kmeans/layout.h"

typedef struct Lloyd {
    Algebra *algebra;
    Clusters clusters;
    void *scratch; /* the device's own; it lives in the algebra's region */
} Lloyd;

typedef struct LloydDevice {
    const char *provider;
    Status (*start)(Lloyd *lloyd);
    /* Sets the centres by greedy k-means++. */
    Status (*seed)(Lloyd *lloyd, const SeedDraws *draws);
    /* Labels each row with its nearest centre, the first of equals. */
    Status (*assign)(Lloyd *lloyd);
    /* Follows `assign`. Sets `next` to each cluster's mean; an empty one's stays where it is. */
    Status (*average)(Lloyd *lloyd, Movement *movement);
    /* Sets the distance of each row from its centre. */
    Status (*measure)(Lloyd *lloyd);
    /* Follows `average` and `measure`, and averages again as if the farthest rows had gone to the
     * empty clusters, one to each. A row that lies on its centre stays. */
    Status (*relocate)(Lloyd *lloyd, Movement *movement);
    /* Follows `average`. Gives the rows of each cluster, on the host. */
    Status (*count)(Lloyd *lloyd, double *sizes);
} LloydDevice;

extern const LloydDevice lloyd_cpu, lloyd_cuda;

typedef struct LloydSettings {
    int64_t clusters, starts, most_iterations;
    double tolerance; /* as a share of the columns' mean variance */
    uint32_t seed;
    const Table *init; /* NULL for k-means++ */
} LloydSettings;

/* The best of the starts. */
typedef struct LloydResult {
    Matrix centres;
    int64_t *labels; /* on the device */
    double inertia;
    int64_t iterations;
} LloydResult;

Status lloyd_fit(Algebra *algebra, Table x, const LloydSettings *settings, LloydResult *best);
