/* The scan inputs and outputs of loops: taking a tensor apart along an axis, and stacking the
 * iterations' results along a new one. Both happen on the host. BYTES can only be stacked along
 * the first axis. */
#pragma once

#include "kernels/core/device.h"
#include "kernels/core/op.h"

/* The entry at `index` along `axis`, without that axis. Zeros where the axis is empty. */
Status stack_slice(const Tensor *whole, int axis, int64_t index, Tensor *slice, Error *error);

/* As many rows as fill `shape`, from row `first` on and wrapping round. */
Status stack_rows(const Tensor *whole, int64_t first, const Shape *shape, Tensor *rows,
                  Error *error);

/* The most bytes that all the stacks of one loop may hold. */
size_t stack_limit(const Device *device);

/* Start from {0}. */
typedef struct Stack {
    ValueType type; /* of one entry */
    int64_t count;
    Buffer *buffer; /* so it counts against the host's limit */
    size_t bytes, room;
} Stack;

/* Refuses an entry that differs from the first in type or shape. */
Status stack_push(Stack *stack, const Tensor *entry, Error *error);

/* `axis` is the new one, and may be negative. An empty stack needs its `type` set. `whole` may
 * share the stack's memory, so nothing is pushed after this. */
Status stack_finish(const Stack *stack, int64_t axis, bool reversed, Tensor *whole, Error *error);

void stack_destroy(Stack *stack);
