/* Backward, flash takes the weights from a log-sum-exp, in which a huge mask would swallow the sum.
 * So each row of the bias is moved up to 0, and a row that it swamps stays uniform by a query of
 * zeros. */
#pragma once

#include "kernels/core/builder.h"

/* Moves the largest entry of each row to 0. Returns whether the row left anything of its scores, as
 * [batch or 1, heads or 1, queries or 1, 1]. */
const Value *attention_lift_rows(Builder *builder, const Value **bias);
bool attention_is_lifted(const Value *bias);

/* Queries, or their gradients, with zeros for the other rows. Packed ones may have three axes. */
const Value *attention_mute_rows(Builder *builder, const Value *q, bool packed, const Value *heard);
