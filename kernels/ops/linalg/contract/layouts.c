/* One contraction of two tensors: whether it is worth a matrix product, and the layouts that
 * follow.
 *
 * A product needs its operands permuted into matrices first, which triples their traffic. With
 * little arithmetic for each number moved, one stroke that reads them as they lie is quicker. */
#include <math.h>

#include "kernels/ops/linalg/contract/draft.h"

enum { COALESCED_RUN = 32 };

/* The indices of a product, each group the slowest first. */
typedef struct Groups {
    Legs stack, rows, columns, summed;
} Groups;

static void append(Legs *legs, int64_t index) {
    legs->list[legs->count++] = (int)index;
}

static Legs joined(Legs first, const Legs *second, const Legs *third) {
    for (int i = 0; i < second->count; i++)
        append(&first, second->list[i]);
    for (int i = 0; i < third->count; i++)
        append(&first, third->list[i]);
    return first;
}

static int64_t size_of(const Draft *draft, const Legs *legs) {
    int64_t size = 1;
    for (int i = 0; i < legs->count; i++)
        size *= network_extent(draft->network, legs->list[i]);
    return size;
}

static Legs order_of(const Draft *draft, const Operand *operand) {
    Legs order = {0};
    for (int i = 0; operand && i < operand->axis_count; i++)
        if (network_extent(draft->network, operand->axes[i].index) > 1)
            append(&order, operand->axes[i].index);
    return order;
}

/* The shared indices keep the order that they have in `a`. */
static Groups group(const Draft *draft, const Operand *a, const Operand *b, const Legs *kept) {
    Legs of_a = order_of(draft, a), of_b = order_of(draft, b);
    Groups groups = {0};
    for (int i = 0; i < of_a.count; i++) {
        int index = of_a.list[i];
        Legs *if_kept = legs_have(&of_b, index) ? &groups.stack : &groups.rows;
        append(legs_have(kept, index) ? if_kept : &groups.summed, index);
    }
    for (int i = 0; i < of_b.count; i++)
        if (!legs_have(&of_a, of_b.list[i]))
            append(&groups.columns, of_b.list[i]);
    return groups;
}

static bool is_worth_a_product(const Draft *draft, const Matrices *matrices) {
    double m = (double)matrices->m, n = (double)matrices->n, k = (double)matrices->k;
    double intensity = m * n * k / (m * k + k * n + m * n);
    if (draft->assignment->dtype == DTYPE_INT64 || fmax(m, fmax(n, k)) > INT32_MAX)
        return false;
    if (draft->assignment->device == DEVICE_CPU)
        return m * n * k >= 1024 && intensity >= 1.5;
    return (double)matrices->batches * m * n * k >= 0x1p22 && intensity >= 6;
}

/* Whether BLAS can take it as a dense tensor with its indices in that order. */
static bool lies_as(const Draft *draft, const Operand *operand, const Legs *order) {
    if (operand->buffer != BUFFER_WORKSPACE) {
        for (int i = 0; i < draft->cut_count; i++)
            if (operand_stride(operand, draft->cuts[i]))
                return false;
        if (operand->offset != 0)
            return false;
    }
    int64_t stride = 1;
    for (int i = order->count - 1; i >= 0; i--) {
        if (operand_stride(operand, order->list[i]) != stride)
            return false;
        stride *= network_extent(draft->network, order->list[i]);
    }
    return stride == draft_size(draft, operand);
}

/* A product reads transposed matrices for free, so the fastest index stays among the fastest. */
static Operand as_matrices(Draft *draft, const Operand *operand, const Legs *stack,
                           const Legs *rows, const Legs *columns, bool *transposed) {
    Legs own = order_of(draft, operand);
    *transposed = own.count > 0 && legs_have(rows, own.list[own.count - 1]);
    Legs order = *transposed ? joined(*stack, columns, rows) : joined(*stack, rows, columns);
    if (lies_as(draft, operand, &order))
        return *operand;
    Operand permuted = draft_temporary(draft, &order);
    draft_stroke(draft, operand, NULL, &permuted, NULL);
    return permuted;
}

static Matrices measure(const Draft *draft, const Groups *groups) {
    return (Matrices){size_of(draft, &groups->stack), size_of(draft, &groups->rows),
                      size_of(draft, &groups->columns), size_of(draft, &groups->summed)};
}

static Operand multiply(Draft *draft, const Operand *a, const Operand *b, const Groups *groups,
                        const Operand *target) {
    Matrices matrices = measure(draft, groups);
    const Legs *stack = &groups->stack, *summed = &groups->summed;
    Operand left = as_matrices(draft, a, stack, &groups->rows, summed, &matrices.transpose_a);
    Operand right = as_matrices(draft, b, stack, summed, &groups->columns, &matrices.transpose_b);
    Legs order = joined(*stack, &groups->rows, &groups->columns);
    bool in_place = target && draft->cut_count == 0 && lies_as(draft, target, &order);
    Operand product = in_place ? *target : draft_temporary(draft, &order);
    draft_stroke(draft, &left, &right, &product, &matrices);
    if (!target || in_place)
        return product;
    draft_stroke(draft, &product, NULL, target, NULL);
    return *target;
}

/* The larger operand's order, with the other's indices just outside its fastest run. Neighbouring
 * threads then read neighbouring numbers, and a block has all the uses of those that it reads. */
static Legs direct_order(const Draft *draft, const Operand *a, const Legs *columns,
                         const Legs *kept) {
    Legs of_a = order_of(draft, a), outer = {0}, inner = {0};
    int split = of_a.count;
    for (int64_t run = 1; split > 0 && run < COALESCED_RUN; split--)
        if (legs_have(kept, of_a.list[split - 1]))
            run *= network_extent(draft->network, of_a.list[split - 1]);
    for (int i = 0; i < of_a.count; i++)
        if (legs_have(kept, of_a.list[i]))
            append(i < split ? &outer : &inner, of_a.list[i]);
    return joined(outer, columns, &inner);
}

Operand draft_contract(Draft *draft, const Operand *a, const Operand *b, const Legs *kept,
                       const Operand *target) {
    bool swap = b && draft_size(draft, b) > draft_size(draft, a);
    const Operand *larger = swap ? b : a, *smaller = swap ? a : b;
    Groups groups = group(draft, larger, smaller, kept);
    Matrices matrices = measure(draft, &groups);
    if (b && is_worth_a_product(draft, &matrices)) {
        Legs flipped = joined(groups.stack, &groups.columns, &groups.rows);
        if (!target || !lies_as(draft, target, &flipped))
            return multiply(draft, larger, smaller, &groups, target);
        groups = (Groups){groups.stack, groups.columns, groups.rows, groups.summed};
        return multiply(draft, smaller, larger, &groups, target);
    }
    Legs order = direct_order(draft, larger, &groups.columns, kept);
    Operand result = target ? *target : draft_temporary(draft, &order);
    draft_stroke(draft, larger, smaller, &result, NULL);
    return result;
}
