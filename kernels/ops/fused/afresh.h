/* Asking for work to be repeated. Equal nodes are merged, and a value that two kernels need is then
 * stored. For a widened or centred copy of a tensor, that costs more than making it again. */
#pragma once

#include "kernels/core/builder.h"

/* `value` itself, at no cost. What is computed from it is merged only within one `use`. */
const Value *build_afresh(Builder *builder, const Value *value, int use);
