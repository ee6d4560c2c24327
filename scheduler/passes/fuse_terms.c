/* Lays values over a group's domain. */
#include "scheduler/passes/fuse_terms.h"

#include <string.h>

#include "kernels/ops/fused/fused.h"

enum { TILED_SIDE = 16, TILED_ELEMENTS = 1 << 18 };

/* Consecutive axes of a tensor, as one. */
typedef struct Run {
    int64_t size;
    int64_t stride; /* in the node's input */
} Run;

typedef struct Runs {
    int count;
    Run list[SHAPE_MAX_RANK]; /* the innermost first */
} Runs;

/* Merges what it can, since each border between runs must fall between axes of the domain. */
static Runs merge_runs(const Shape *shape, const int64_t *strides) {
    Runs runs = {0};
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        if (shape->dims[axis] == 1)
            continue;
        Run *last = runs.count > 0 ? &runs.list[runs.count - 1] : NULL;
        if (last && last->stride * last->size == strides[axis])
            last->size *= shape->dims[axis];
        else
            runs.list[runs.count++] = (Run){shape->dims[axis], strides[axis]};
    }
    return runs;
}

/* How far one step along each axis of a node's output moves in one of its inputs. */
static void input_strides(const Node *node, const Shape *input, int64_t strides[SHAPE_MAX_RANK]) {
    int rank = node->outputs[0]->shape.rank;
    const Attribute *order =
        strcmp(node->op->name, "Transpose") == 0 ? node_attribute(node, "perm") : NULL;
    int64_t dense[SHAPE_MAX_RANK];
    shape_strides(input, dense);
    for (int axis = 0; axis < rank; axis++) {
        int64_t source = axis - (rank - input->rank);
        if (order)
            source = order->count == 0 ? rank - 1 - axis : (order->integers[axis] + rank) % rank;
        strides[axis] = source < 0 || input->dims[source] == 1 ? 0 : dense[source];
    }
}

/* Whether a Transpose is large, and swaps a long innermost axis for another. As a strided load it
 * would use one element of each memory sector, which costs more than a tiled step of its own. */
static bool needs_tiles(const Node *node) {
    const Shape *shape = &node->outputs[0]->shape;
    if (shape_count(shape) < TILED_ELEMENTS)
        return false;
    int64_t strides[SHAPE_MAX_RANK] = {0};
    input_strides(node, &node->inputs[0]->shape, strides);
    Runs runs = merge_runs(shape, strides);
    for (int r = 1; r < runs.count; r++)
        if (runs.list[r].stride == 1)
            return runs.list[r].size >= TILED_SIDE && runs.list[0].size >= TILED_SIDE;
    return false;
}

Role fuse_role(const Node *node) {
    const Op *op = node->op;
    if (op->flags & OP_VIEW)
        return node->outputs[0]->dtype == node->inputs[0]->dtype ? ROLE_VIEW : ROLE_OTHER;
    if (op == &op_reduce)
        return ROLE_REDUCE;
    if (strcmp(op->name, "Transpose") == 0)
        return needs_tiles(node) ? ROLE_OTHER : ROLE_MOVE;
    if (strcmp(op->name, "Expand") == 0)
        return ROLE_MOVE;
    return scalar_named(op->name) != SCALAR_NONE ? ROLE_ELEMENTWISE : ROLE_OTHER;
}

void terms_begin(Terms *terms, const Value *value) {
    int64_t count = shape_count(&value->shape);
    terms->domain = (Shape){count > 1, {count}};
    memset(terms->reduced, 0, sizeof terms->reduced);
    terms->list[0] = (Term){.value = value, .strides = {count > 1}};
    terms->count = 1;
}

void terms_copy(Terms *target, const Terms *source) {
    memcpy(target, source, offsetof(Terms, list) + source->count * sizeof(Term));
}

int terms_add_like(Terms *terms, const Value *value, int model) {
    if (terms->count == TERMS_MAX)
        return -1;
    Term *term = &terms->list[terms->count];
    *term = (Term){.value = value};
    memcpy(term->strides, terms->list[model].strides, sizeof term->strides);
    return terms->count++;
}

bool term_is_constant(const Term *term) {
    return term->value->kind == VALUE_CONSTANT && shape_count(&term->value->shape) == 1;
}

bool terms_fills_domain(const Terms *terms, int index) {
    return shape_count(&terms->list[index].value->shape) == shape_count(&terms->domain);
}

static bool any_reduced(const Terms *terms) {
    return memchr(terms->reduced, true, sizeof terms->reduced) != NULL;
}

bool terms_one_per_row(Terms *terms, int index, bool claim) {
    claim = claim && !any_reduced(terms);
    for (int axis = 0; axis < terms->domain.rank; axis++) {
        bool lacks = terms->list[index].strides[axis] == 0;
        if (claim)
            terms->reduced[axis] = lacks;
        if (terms->reduced[axis] != lacks)
            return false;
    }
    return true;
}

/* Adds an axis before `axis`, along which no term changes. */
static bool insert_axis(Terms *terms, int axis, int64_t size, bool reduced) {
    size_t after = (size_t)(terms->domain.rank - axis);
    if (!shape_insert(&terms->domain, axis, size))
        return false;
    memmove(&terms->reduced[axis + 1], &terms->reduced[axis], after * sizeof(bool));
    terms->reduced[axis] = reduced;
    for (int t = 0; t < terms->count; t++) {
        int64_t *strides = terms->list[t].strides;
        memmove(&strides[axis + 1], &strides[axis], after * sizeof *strides);
        strides[axis] = 0;
    }
    return true;
}

/* Cuts an axis in two, the second of size `inner`. */
static bool cut_axis(Terms *terms, int axis, int64_t inner) {
    if (terms->domain.dims[axis] % inner != 0 ||
        !insert_axis(terms, axis + 1, inner, terms->reduced[axis]))
        return false;
    terms->domain.dims[axis] /= inner;
    for (int t = 0; t < terms->count; t++) {
        int64_t *strides = terms->list[t].strides;
        strides[axis + 1] = strides[axis];
        strides[axis] *= inner;
    }
    return true;
}

/* Sets the strides of term `to` along the axes where term `from` changes. `runs` describes the
 * elements of `from`. */
static bool follow_runs(Terms *terms, int from, int to, const Runs *runs) {
    int64_t start = 1;
    for (int r = 0; r < runs->count; r++) {
        int64_t end = start * runs->list[r].size;
        for (int axis = 0; axis < terms->domain.rank; axis++) {
            int64_t stride = terms->list[from].strides[axis];
            if (stride < start || stride >= end)
                continue;
            if (stride * terms->domain.dims[axis] <= end)
                terms->list[to].strides[axis] = stride / start * runs->list[r].stride;
            else if (end % stride != 0 || !cut_axis(terms, axis, end / stride))
                return false; /* after a cut, the inner part is the next axis */
        }
        start = end;
    }
    return true;
}

/* Gives each reduced run an axis of its own, placed as in the memory of term `input`. */
static bool add_reduced_axes(Terms *terms, int input, const Runs *runs) {
    for (int r = 0; r < runs->count; r++) {
        int axis = terms->domain.rank;
        while (axis > 0 && terms->list[input].strides[axis - 1] < runs->list[r].stride)
            axis--;
        if (!insert_axis(terms, axis, runs->list[r].size, true))
            return false;
        terms->list[input].strides[axis] = runs->list[r].stride;
    }
    return true;
}

/* Lays the reduced runs over the reduced axes that the domain has, in order. */
static bool match_reduced_axes(Terms *terms, int input, Runs runs) {
    int r = 0;
    for (int axis = terms->domain.rank - 1; axis >= 0; axis--) {
        if (!terms->reduced[axis])
            continue;
        if (r == runs.count)
            return false;
        Run *run = &runs.list[r];
        if (terms->domain.dims[axis] > run->size && !cut_axis(terms, axis++, run->size))
            return false;
        int64_t size = terms->domain.dims[axis];
        if (run->size % size != 0)
            return false;
        terms->list[input].strides[axis] = run->stride;
        *run = (Run){run->size / size, run->stride * size};
        r += run->size == 1;
    }
    return r == runs.count;
}

static bool lay_reduced_axes(Terms *terms, int output, int input, const Node *node) {
    Shape row = node->inputs[0]->shape;
    int64_t strides[SHAPE_MAX_RANK];
    shape_strides(&row, strides);
    for (int axis = 0; axis < row.rank; axis++)
        row.dims[axis] /= node->outputs[0]->shape.dims[axis];
    Runs runs = merge_runs(&row, strides);
    if (runs.count == 0)
        return true;
    if (!terms_one_per_row(terms, output, true))
        return false;
    return any_reduced(terms) ? match_reduced_axes(terms, input, runs)
                              : add_reduced_axes(terms, input, &runs);
}

/* Drops the last term if an earlier one is the same. Returns the index of the one that stays. */
static int merge_last(Terms *terms) {
    const Term *last = &terms->list[terms->count - 1];
    for (int t = 0; t < terms->count - 1; t++) {
        const Term *term = &terms->list[t];
        if (term->value == last->value &&
            memcmp(term->strides, last->strides, sizeof last->strides) == 0) {
            terms->count--;
            return t;
        }
    }
    return terms->count - 1;
}

bool terms_compute(Terms *terms, int index, const Value *const *sources) {
    Term *term = &terms->list[index];
    const Node *node = term->value->producer;
    term->role = fuse_role(node);
    int count = term->role == ROLE_ELEMENTWISE ? node->input_count : 1;
    for (int i = 0; i < count; i++) {
        if (shape_count(&node->inputs[i]->shape) == 0)
            return true; /* the result is empty too, or a reduction's identity */
    }
    for (int i = 0; i < count; i++) {
        if (terms->count == TERMS_MAX || i == SCALAR_MAX_OPERANDS)
            return false;
        int input = terms->count++;
        terms->list[input] = (Term){.value = sources[node->inputs[i]->id]};
        int64_t strides[SHAPE_MAX_RANK];
        input_strides(node, &node->inputs[i]->shape, strides);
        Runs runs = merge_runs(&term->value->shape, strides);
        if (!follow_runs(terms, index, input, &runs))
            return false;
        if (term->role == ROLE_REDUCE && !lay_reduced_axes(terms, index, input, node))
            return false;
        term->operands[term->operand_count++] = merge_last(terms);
    }
    return true;
}
