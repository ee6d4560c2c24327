/* The questions that rules ask of a graph. */
#include <math.h>
#include <string.h>

#include "scheduler/passes/optimise/optimiser.h"

/* So that many readers of one constant cannot take long. */
enum { MOST_COMPARED_BYTES = 1 << 16 };

bool match_op(const Node *node, const char *op) {
    return node && strcmp(node->op->name, op) == 0;
}

bool match_any_op(const Node *node, const char *const *ops) {
    for (; *ops; ops++)
        if (match_op(node, *ops))
            return true;
    return false;
}

const Node *match_producer(const Value *value, const char *op) {
    const Node *node = value ? value->producer : NULL;
    return match_op(node, op) && node->outputs[0] == value ? node : NULL;
}

const Value *match_behind_reshapes(const Value *value) {
    while (match_producer(value, "Reshape"))
        value = value->producer->inputs[0];
    return value;
}

bool match_number(const Value *value, double *number) {
    if (match_producer(value, "Expand"))
        value = value->producer->inputs[0];
    if (!value || value->kind != VALUE_CONSTANT || !dtype_in(value->dtype, TYPES_REAL))
        return false;
    size_t bytes = value_bytes(value), size = dtype_size(value->dtype);
    if (bytes == 0 || bytes > MOST_COMPARED_BYTES ||
        memcmp(value->constant, (const char *)value->constant + size, bytes - size) != 0)
        return false;
    *number = dtype_load(value->dtype, value->constant, 0);
    return true;
}

bool match_exactly(const Value *value, double number) {
    double found;
    return match_number(value, &found) && found == number;
}

const Value *match_scaled(const Value *value, double *factor) {
    const Node *node = value->producer;
    bool divides = match_op(node, "Div");
    if (!divides && !match_op(node, "Mul"))
        return NULL;
    for (int side = 0; side < (divides ? 1 : 2); side++) {
        double number;
        if (match_number(node->inputs[1 - side], &number) && isnormal(number) &&
            shape_equal(&node->inputs[side]->shape, &value->shape)) {
            *factor = divides ? 1 / number : number;
            return node->inputs[side];
        }
    }
    return NULL;
}

void match_permutation(const Node *transpose, int64_t permutation[SHAPE_MAX_RANK]) {
    const Attribute *perm = node_attribute(transpose, "perm");
    int rank = transpose->inputs[0]->shape.rank;
    for (int axis = 0; axis < rank; axis++)
        permutation[axis] = perm->count ? (perm->integers[axis] + rank) % rank : rank - 1 - axis;
}
