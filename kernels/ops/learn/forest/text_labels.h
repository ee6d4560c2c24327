/* Labels that are text. It stays on the host, and the device sees the classes' numbers. */
#pragma once

#include "kernels/ops/learn/forest/forest.h"

/* Gives the distinct labels of a BYTES input in the order of their bytes, in a tensor that the
 * caller releases, and a table of each row's position among them. */
Status text_labels_encode(Procedure *procedure, int port, Tensor *distinct, Table *codes);

/* Makes a BYTES output from the forest's labels, which it checks. `codes`, on the device, has
 * `count` positions among them; NULL stands for each label in turn. */
Status text_labels_decode(Procedure *procedure, const Forest *forest, const uint32_t *codes,
                          int64_t count, int port);
