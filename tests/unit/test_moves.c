/* The ops that move data, on seeded problems, against formulas over coordinates. */
#include <string.h>

#include "kernels/core/util.h"
#include "tests/unit/formula.h"
#include "tests/unit/test.h"

enum { MOST_RANK = 4, MOST_PARTS = 4, TRIALS = 120, BATCH = 3 };

/* A problem being drawn, and what its formula needs to know of it. */
typedef struct Trial {
    TestGraph test;
    uint64_t seed;
    DType dtype;
    Shape shape;
    int axis;
    int64_t order[MOST_RANK];
    int64_t starts[MOST_RANK], steps[MOST_RANK];
    int64_t sizes[MOST_PARTS];
} Trial;

static int64_t draw(Trial *trial, int64_t low, int64_t high) {
    return test_random_between(&trial->seed, low, high);
}

/* Mostly small, with some sizes round a tile's and a vector's, and now and then an empty axis. */
static Shape draw_shape(Trial *trial) {
    static const int64_t sizes[] = {1, 1, 2, 2, 3, 4, 5, 8, 9, 16, 32, 33, 70};
    Shape shape = {.rank = (int)draw(trial, 1, MOST_RANK)};
    do {
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] =
                draw(trial, 0, 50) == 0 ? 0 : sizes[draw(trial, 0, COUNT_OF(sizes) - 1)];
    } while (shape_count(&shape) > 6000);
    return shape;
}

static const Value *draw_input(Trial *trial, Shape shape, bool shared) {
    return formula_input(&trial->test, trial->dtype, shape, shared, &trial->seed);
}

/* The trial's axis, counted from either end. */
static Setting axis_setting(Trial *trial) {
    return SET_INT("axis", trial->axis - draw(trial, 0, 1) * trial->shape.rank);
}

static void finish(Trial *trial, const Value *result, Shape wanted) {
    CU_ASSERT(shape_equal(&result->shape, &wanted));
    test_output(&trial->test, result);
}

static void take(Tensor *want, int64_t index, const Tensor *input, const Shape *position) {
    size_t size = dtype_size(want->dtype);
    memcpy((char *)want->data + index * size,
           (char *)input->data + formula_index(&input->shape, position) * size, size);
}

static void build_transposition(Trial *trial) {
    Shape shape = trial->shape;
    for (int i = 0; i < shape.rank; i++) {
        int64_t other = draw(trial, 0, i);
        trial->order[i] = trial->order[other];
        trial->order[other] = i;
    }
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = trial->shape.dims[trial->order[i]];
    const Value *data = draw_input(trial, trial->shape, false);
    finish(trial,
           BUILD_WITH(&trial->test.builder, "Transpose", INPUTS(data),
                      SET_INTS("perm", shape.rank, trial->order)),
           shape);
}

static void transposed(const void *context, const Tensor *inputs, int output, Tensor *want,
                       int64_t index) {
    const Trial *trial = context;
    Shape to = formula_position(&want->shape, index), from = to;
    for (int i = 0; i < to.rank; i++)
        from.dims[trial->order[i]] = to.dims[i];
    take(want, index, &inputs[output], &from);
}

/* Each size comes from the input, from the shape that is asked for, or from both. */
static void build_expansion(Trial *trial) {
    Shape from = trial->shape, asked = trial->shape;
    for (int axis = 0; axis < from.rank; axis++) {
        int64_t side = draw(trial, 0, 2);
        if (side < 2)
            (side == 0 ? &from : &asked)->dims[axis] = 1;
    }
    while (from.rank > 0 && from.dims[0] == 1)
        shape_remove(&from, 0);
    Builder *builder = &trial->test.builder;
    const Value *data = draw_input(trial, from, false);
    finish(trial, BUILD(builder, "Expand", data, build_integers(builder, asked.rank, asked.dims)),
           trial->shape);
}

static void expanded(const void *context, const Tensor *inputs, int output, Tensor *want,
                     int64_t index) {
    (void)context;
    Shape position = formula_position(&want->shape, index);
    take(want, index, &inputs[output], &position);
}

static void build_slicing(Trial *trial) {
    static const int64_t steps[] = {1, 1, 1, 1, 2, 3, -1, -2};
    Shape shape = trial->shape;
    int64_t starts[MOST_RANK], ends[MOST_RANK];
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t size = shape.dims[axis], step = steps[draw(trial, 0, COUNT_OF(steps) - 1)];
        int64_t start = draw(trial, 0, 1) * draw(trial, 0, max_i64(size - 1, 0));
        int64_t count = 0, most = draw(trial, 1, 2 * size + 1), end = start;
        for (; count < most && end >= 0 && end < size; end += step)
            count++;
        trial->starts[axis] = start;
        trial->steps[axis] = step;
        shape.dims[axis] = count;
        starts[axis] = start - draw(trial, 0, 1) * size;
        ends[axis] = end < 0 ? INT64_MIN : end;
    }
    Builder *builder = &trial->test.builder;
    const Value *data = draw_input(trial, trial->shape, false);
    const Value *first = build_integers(builder, shape.rank, starts);
    const Value *last = build_integers(builder, shape.rank, ends);
    const Value *apart = build_integers(builder, shape.rank, trial->steps);
    finish(trial, BUILD(builder, "Slice", data, first, last, NULL, apart), shape);
}

static void sliced(const void *context, const Tensor *inputs, int output, Tensor *want,
                   int64_t index) {
    const Trial *trial = context;
    Shape position = formula_position(&want->shape, index);
    for (int axis = 0; axis < position.rank; axis++)
        position.dims[axis] = trial->starts[axis] + position.dims[axis] * trial->steps[axis];
    take(want, index, &inputs[output], &position);
}

/* Cuts the trial's axis into parts, some of them empty. Returns how many. */
static int draw_parts(Trial *trial) {
    int count = (int)draw(trial, 1, MOST_PARTS);
    int64_t left = trial->shape.dims[trial->axis];
    for (int i = 0; i < count; i++) {
        trial->sizes[i] = i + 1 < count ? draw(trial, 0, left) : left;
        left -= trial->sizes[i];
    }
    return count;
}

static Shape part_shape(const Trial *trial, int part) {
    Shape shape = trial->shape;
    shape.dims[trial->axis] = trial->sizes[part];
    return shape;
}

static void build_joining(Trial *trial) {
    const Value *parts[MOST_PARTS];
    int count = draw_parts(trial);
    int64_t own = draw(trial, 0, count - 1);
    for (int i = 0; i < count; i++)
        parts[i] = draw_input(trial, part_shape(trial, i), i != own && draw(trial, 0, 1));
    finish(trial,
           build_one(&trial->test.builder, "Concat", (Inputs){count, parts},
                     SETTINGS(axis_setting(trial))),
           trial->shape);
}

static void joined(const void *context, const Tensor *inputs, int output, Tensor *want,
                   int64_t index) {
    (void)output;
    const Trial *trial = context;
    Shape position = formula_position(&want->shape, index);
    int part = 0;
    while (position.dims[trial->axis] >= trial->sizes[part])
        position.dims[trial->axis] -= trial->sizes[part++];
    take(want, index, &inputs[part], &position);
}

static void build_splitting(Trial *trial) {
    Builder *builder = &trial->test.builder;
    const Value *parts[MOST_PARTS];
    int count = draw_parts(trial);
    const Value *data = draw_input(trial, trial->shape, false);
    build_many(builder, "Split", INPUTS(data, build_integers(builder, count, trial->sizes)),
               SETTINGS(axis_setting(trial)), count, parts);
    for (int i = 0; i < count; i++)
        finish(trial, parts[i], part_shape(trial, i));
}

static void split(const void *context, const Tensor *inputs, int output, Tensor *want,
                  int64_t index) {
    const Trial *trial = context;
    Shape position = formula_position(&want->shape, index);
    for (int part = 0; part < output; part++)
        position.dims[trial->axis] += trial->sizes[part];
    take(want, index, &inputs[0], &position);
}

static void build_gathering(Trial *trial) {
    int64_t size = trial->shape.dims[trial->axis], sharing = draw(trial, 0, 2);
    Shape picks = {(int)draw(trial, size == 0, 2), {size == 0 ? 0 : 3, 2}};
    const Value *data = draw_input(trial, trial->shape, sharing == 0);
    DType type = draw(trial, 0, 1) ? DTYPE_INT32 : DTYPE_INT64;
    const Value *indices = formula_input(&trial->test, type, picks, sharing == 1, &trial->seed);
    for (int64_t i = 0; i < shape_count(&picks); i++)
        dtype_store_integer(type, trial->test.inputs[1].data, i, draw(trial, -size, size - 1));

    Shape shape = trial->shape;
    shape_remove(&shape, trial->axis);
    for (int i = 0; i < picks.rank; i++)
        shape_insert(&shape, trial->axis + i, picks.dims[i]);
    finish(trial,
           BUILD_WITH(&trial->test.builder, "Gather", INPUTS(data, indices), axis_setting(trial)),
           shape);
}

static void gathered(const void *context, const Tensor *inputs, int output, Tensor *want,
                     int64_t index) {
    (void)output;
    const Trial *trial = context;
    Shape position = formula_position(&want->shape, index), pick = inputs[1].shape;
    for (int i = 0; i < pick.rank; i++) {
        pick.dims[i] = position.dims[trial->axis];
        shape_remove(&position, trial->axis);
    }
    int64_t size = trial->shape.dims[trial->axis];
    int64_t picked =
        dtype_load_integer(inputs[1].dtype, inputs[1].data, formula_index(&inputs[1].shape, &pick));
    shape_insert(&position, trial->axis, (picked + size) % size);
    take(want, index, &inputs[0], &position);
}

typedef struct Family {
    const char *name;
    void (*build)(Trial *trial);
    Formula formula;
} Family;

static const Family families[] = {
    {"Transpose", build_transposition, transposed},
    {"Expand", build_expansion, expanded},
    {"Slice", build_slicing, sliced},
    {"Concat", build_joining, joined},
    {"Split", build_splitting, split},
    {"Gather", build_gathering, gathered},
};

/* One type of each size. */
static const DType types[] = {DTYPE_UINT8, DTYPE_INT16, DTYPE_INT32, DTYPE_INT64, DTYPE_COMPLEX128};

/* Draws the shape unless one is given. */
static void try_family(const Family *family, Device *device, int number, const Shape *shape) {
    Trial trial = {.seed = (uint64_t)number, .dtype = types[number % COUNT_OF(types)]};
    trial.shape = shape ? *shape : draw_shape(&trial);
    trial.axis = (int)draw(&trial, 0, trial.shape.rank - 1);
    test_graph_begin(&trial.test);
    family->build(&trial);

    int requests = number % 2 ? BATCH : 1;
    TestRun run;
    if (!formula_holds(&trial.test, device, requests, family->formula, &trial, &run))
        TEST_FAIL("%s, trial %d, for %d requests", family->name, number, requests);
    test_run_destroy(&run);
    test_graph_destroy(&trial.test);
}

static void sweep(Device *device) {
    for (int family = 0; family < COUNT_OF(families); family++) {
        for (int number = 0; number < TRIALS; number++)
            try_family(&families[family], device, number, NULL);
    }
}

/* A batch in which one request's index lies just past its own rows, and so in the next one's. */
static void refuse_index(Device *device, Shape data_shape, int64_t index, const char *words) {
    TestGraph test;
    Builder *builder = test_graph_begin(&test);
    uint64_t seed = 1;
    const Value *data = formula_input(&test, DTYPE_FP32, data_shape, false, &seed);
    const Value *indices = formula_input(&test, DTYPE_INT64, SHAPE(1), false, &seed);
    test_output(&test, BUILD(builder, "Gather", data, indices));

    float rows[12] = {0};
    int64_t picks[] = {index, data_shape.dims[0] > 0 ? 0 : index};
    for (int requests = 1; requests <= 2; requests++) {
        Tensor inputs[] = {
            {DTYPE_FP32, data_shape, rows, requests * value_bytes(data)},
            {DTYPE_INT64, SHAPE(1), picks, requests * sizeof(int64_t)},
        };
        TestRun run = {0};
        Status status =
            test_run(builder->graph, inputs, requests, &test.options, device, &run, &test.error);
        if (status != STATUS_INVALID_ARGUMENT || !strstr(test.error.message, words) ||
            strcmp(test.error.field, "nodes[0].inputs.indices") != 0)
            TEST_FAIL("wanted \"%s\" for %d requests, got %s: %s", words, requests,
                      status_name(status), test.error.message);
        test_run_destroy(&run);
    }
    test_graph_destroy(&test);
}

static void refuse_indices(Device *device) {
    refuse_index(device, SHAPE(3, 2), 3, "index 3 is out of range");
    refuse_index(device, SHAPE(3, 2), -4, "from -3 to 2");
    refuse_index(device, SHAPE(3, 2), INT64_MIN, "index -9223372036854775808 ");
    refuse_index(device, SHAPE(0, 2), 0, "the axis of data is empty");
}

TEST(moves, follow_their_formulas) {
    sweep(test_cpu());
}

TEST(moves, gather_refuses_an_index_out_of_range) {
    refuse_indices(test_cpu());
}

TEST(moves, on_the_gpu) {
    if (!test_gpu()) {
        test_skip("no GPU");
        return;
    }
    sweep(test_gpu());
    refuse_indices(test_gpu());
    for (int number = 0; number < 30; number++) /* several tiles along every axis */
        try_family(&families[0], test_gpu(), number, &SHAPE(33, 67, 40));
}
