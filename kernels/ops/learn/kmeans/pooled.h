/* The steps of k-means that a team's members take together, each with its own rows. They are built
 * on the device's steps (lloyd.h), and mean the same. */
#pragma once

#include "kernels/ops/learn/kmeans/lloyd.h"

typedef struct Pooled Pooled; /* it lives in the algebra's region */

Status pooled_create(Lloyd *lloyd, const LloydDevice *device, Pooled **pooled);

/* The first member, which then has all the rows, picks the centres for everyone. */
Status pooled_seed(Pooled *pooled, const SeedDraws *draws);

Status pooled_average(Pooled *pooled, Movement *movement);
Status pooled_relocate(Pooled *pooled, Movement *movement);

/* `renamed` gives each cluster's label in another start, or -1 if none of this member's rows tells.
 * Leaves `agrees` true only if it is so for all members, and they rename alike. */
Status pooled_agree(Pooled *pooled, const int64_t *renamed, bool *agrees);
