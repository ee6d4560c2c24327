/* A tensor network: operands whose axes carry indices, and a result. Every index that the result
 * lacks is summed over. An index may join any number of operands.
 *
 * An operand is a strided view of one of a node's inputs, so diagonals and parts of a tensor cost
 * nothing, and many networks can share one pool of numbers. */
#pragma once

#include <stdint.h>

#include "kernels/core/region.h"
#include "kernels/core/text.h"

enum { NETWORK_MAX_OPERANDS = 1 << 16 };

typedef struct Axis {
    int64_t index;
    int64_t stride; /* in elements */
} Axis;

/* Has each index at most once. */
typedef struct View {
    int64_t offset;
    int32_t port; /* an operand's input; the result is in the only output */
    int32_t first_axis, axis_count;
    int32_t unused;
} View;

/* Two tensors to contract. The operands are numbered from 0, and each pair's result follows them.
 */
typedef struct Pair {
    int32_t left, right;
} Pair;

typedef struct Network {
    int operand_count, index_count, axis_count;
    int64_t *sizes; /* by index; never 0 */
    int64_t *parts; /* by index: into how many equal slices it is cut */
    View *views;    /* the operands, and then the result */
    Axis *axes;
    Pair *pairs; /* the order: one fewer than the operands */
} Network;

/* Makes room for at most that many of each, with no views and no indices yet. False when memory is
 * short. */
bool network_create(Region *region, int operands, int indices, int axes, Network *network);

int network_add_index(Network *network, int64_t size);

/* Starts the next view. The last one started is the result. */
void network_add_view(Network *network, int port, int64_t offset);

/* Adds to the latest view. An index that it has already makes a diagonal. */
void network_add_axis(Network *network, int index, int64_t stride);

static inline int64_t network_extent(const Network *network, int64_t index) {
    return network->sizes[index] / network->parts[index];
}

double network_slices(const Network *network);

/* Appends it as bytes with no pointers. */
void network_pack(const Network *network, Text *bytes);

/* Reads one and passes it. The network points into the bytes, which must be 8-byte aligned. */
Network network_unpack(const char **bytes);
