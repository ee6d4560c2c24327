/* Random graphs of elementwise ops, reductions, views and moves. Floats are only added, multiplied
 * and compared in pairs, and sums are of integers, so every correct run gives the same numbers. */
#include "kernels/core/util.h"
#include "tests/unit/fusion_graphs.h"
#include "tests/unit/test.h"

enum { MAX_VALUES = 64, MAX_ELEMENTS = 20000 };

typedef struct Generator {
    TestGraph *test;
    Builder *builder;
    uint64_t seed;
    const uint8_t *choices; /* a fuzzer's, which come before the seed's */
    size_t choices_left;
    int count;
    const Value *values[MAX_VALUES];
} Generator;

static int below(Generator *generator, int64_t end) {
    if (generator->choices_left > 0) {
        generator->choices_left--;
        return (int)(*generator->choices++ % end);
    }
    return (int)test_random_between(&generator->seed, 0, end - 1);
}

#define PICK(generator, list) ((list)[below(generator, COUNT_OF(list))])

static const Value *any_value(Generator *generator) {
    return generator->values[below(generator, generator->count)];
}

static DType any_type(Generator *generator) {
    static const DType types[] = {DTYPE_FP32, DTYPE_FP32,  DTYPE_BF16, DTYPE_FP16,
                                  DTYPE_FP64, DTYPE_INT64, DTYPE_INT8, DTYPE_INT16};
    return PICK(generator, types);
}

/* An earlier value, a new input or a constant that broadcasts with `x`. */
static const Value *partner(Generator *generator, const Value *x) {
    Shape shape;
    for (int tries = below(generator, 4); tries > 0; tries--) {
        const Value *other = any_value(generator);
        if (shape_broadcast(&x->shape, &other->shape, &shape) && shape_count(&shape) < MAX_ELEMENTS)
            return build_cast(generator->builder, other, x->dtype);
    }
    if (below(generator, 3) == 0 || generator->builder->graph->input_count > 24)
        return build_scalar(generator->builder, x->dtype, below(generator, 5) - 1.5);
    shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (below(generator, 2))
            shape.dims[axis] = 1;
    return test_random_input(generator->test, x->dtype, shape, &generator->seed);
}

static const Value *unary(Generator *generator, const Value *x) {
    static const char *const ops[] = {"Neg", "Abs", "Relu"};
    return BUILD(generator->builder, PICK(generator, ops), x);
}

static const Value *cast(Generator *generator, const Value *x) {
    return build_cast(generator->builder, x, any_type(generator));
}

static const Value *binary(Generator *generator, const Value *x) {
    static const char *const ops[] = {"Add", "Sub", "Mul", "Max"};
    const char *op = PICK(generator, ops);
    return BUILD(generator->builder, op, x, partner(generator, x));
}

static const Value *choose(Generator *generator, const Value *x) {
    const Value *other = partner(generator, x);
    return BUILD(generator->builder, "Where", BUILD(generator->builder, "Less", x, other), other,
                 x);
}

static const Value *reduce(Generator *generator, const Value *x) {
    Builder *builder = generator->builder;
    unsigned axis = 1U << below(generator, x->shape.rank);
    unsigned axes = axis | (unsigned)below(generator, 1 << x->shape.rank);
    switch (below(generator, 4)) {
    case 0:
        return fusion_reduce(builder, x, "argmax", axis);
    case 1:
        return fusion_reduce(builder, build_cast(builder, x, DTYPE_INT32), "sum", axes);
    default:
        return fusion_reduce(builder, x, below(generator, 2) ? "max" : "min", axis);
    }
}

static const Value *centre(Generator *generator, const Value *x) {
    Builder *builder = generator->builder;
    return BUILD(builder, "Sub", x, build_cast(builder, reduce(generator, x), x->dtype));
}

/* Moves a factor from one axis to another, or to a new one. */
static const Value *reshape(Generator *generator, const Value *x) {
    Shape shape = x->shape;
    if (shape.rank < 5 && below(generator, 2))
        shape_insert(&shape, below(generator, shape.rank + 1), 1);
    int from = below(generator, shape.rank);
    int64_t factor = shape.dims[from] % 2 == 0 && below(generator, 2) ? 2 : shape.dims[from];
    shape.dims[from] /= factor;
    shape.dims[below(generator, shape.rank)] *= factor;
    return build_reshape(generator->builder, x, shape);
}

static const Value *transpose(Generator *generator, const Value *x) {
    int64_t order[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int other = below(generator, axis + 1);
        order[axis] = order[other];
        order[other] = axis;
    }
    return build_transpose(generator->builder, x, order);
}

static const Value *expand(Generator *generator, const Value *x) {
    Shape shape = x->shape;
    int axis = below(generator, shape.rank);
    if (shape.dims[axis] == 1 && shape_count(&shape) < MAX_ELEMENTS / 4)
        shape.dims[axis] = 2 + below(generator, 3);
    return build_broadcast(generator->builder, x, shape);
}

/* An op that never fuses. */
static const Value *concatenate(Generator *generator, const Value *x) {
    if (shape_count(&x->shape) > MAX_ELEMENTS / 2)
        return x;
    return BUILD_WITH(generator->builder, "Concat", INPUTS(x, x), SET_INT("axis", 0));
}

static void generate(Generator *generator, int steps) {
    static const Value *(*const moves[])(Generator *, const Value *) = {
        unary,  cast,   binary,  binary,  binary,    binary, choose,      reduce,
        centre, centre, reshape, reshape, transpose, expand, concatenate,
    };
    static const int64_t sizes[] = {1, 2, 3, 4, 6, 8, 9};
    REQUIRE(steps < MAX_VALUES);
    TestGraph *test = generator->test;
    Shape shape = {1 + below(generator, 4)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = PICK(generator, sizes);
    DType dtype = any_type(generator);
    generator->values[generator->count++] = test_random_input(test, dtype, shape, &generator->seed);

    for (int step = 0; step < steps; step++) {
        const Value *x =
            below(generator, 4) ? generator->values[generator->count - 1] : any_value(generator);
        const Value *result = PICK(generator, moves)(generator, x);
        REQUIRE_OK(test->builder.status, test->error);
        generator->values[generator->count++] = result;
    }
    test_output(test, generator->values[generator->count - 1]);
    for (int extra = below(generator, 4); extra > 0; extra--)
        test_output(test, any_value(generator));
}

void fusion_random_begin(TestGraph *test, uint64_t seed, int steps) {
    generate(&(Generator){test, test_graph_begin(test), seed}, steps);
}

void fusion_chosen_begin(TestGraph *test, const uint8_t *choices, size_t count) {
    enum { CHOICES_OF_STEP = 6 };
    int steps = (int)min_size(1 + count / CHOICES_OF_STEP, MAX_VALUES - 1);
    generate(&(Generator){test, test_graph_begin(test), 0, choices, count}, steps);
}
