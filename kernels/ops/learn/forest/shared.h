/* A forest whose trees are shared out among a team. A tree's draws depend on its number alone, so
 * it is the forest that one device grows, byte for byte. */
#pragma once

#include "kernels/ops/learn/forest/forest.h"

/* Narrows the training to the member's trees, which may be none, and gives all the same seed. */
Status shared_take_trees(Procedure *procedure, Training *training);

/* Makes the first member's harvest that of all `trees`, for which it has room. */
Status shared_gather(Procedure *procedure, const Training *training, uint32_t trees,
                     Harvest *harvest, Region *region);
