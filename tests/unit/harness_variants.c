/* Awkward problems from an op's example.
 *
 * Axes of one size in the example are taken to belong together, so each distinct size is mapped to
 * a new one, and the op's own `infer` says whether the result is a problem at all. */
#include <stdio.h>
#include <string.h>

#include "kernels/core/util.h"
#include "tests/unit/harness.h"
#include "tests/unit/test.h"

enum { MAX_SIZES = 16, ATTEMPTS = 300, MAX_ELEMENTS = 9000, MAX_WORK = 200000 };

bool example_decode(const Op *op, Example *example) {
    *example = (Example){0};
    RunSource source = {.op = op->name,
                        .body = op->example ? op->example : "",
                        .owner = STORE_DEFAULT_OWNER,
                        .device_count = 1};
    source.body_bytes = strlen(source.body);
    Error error;
    if (run_decode(&source, &example->request, &error) != STATUS_OK) {
        TEST_FAIL("the example of %s does not decode: %s", op->name, error.message);
        return false;
    }
    const Job *job = run_job(example->request);
    example->graph = job->graph;
    example->node = job->graph->nodes[0];
    REQUIRE(example->node->input_count <= HARNESS_MAX_INPUTS);
    for (int port = 0; port < example->node->input_count; port++)
        for (int i = 0; i < job->graph->input_count; i++)
            if (job->graph->inputs[i] == example->node->inputs[port])
                example->inputs[port] = job->inputs[i].tensor;
    return true;
}

void example_destroy(Example *example) {
    run_destroy(example->request);
}

static const Port *port_of(const Example *example, int input) {
    return op_port_at(example->node->op->inputs, input);
}

static bool is_host_input(const Example *example, int input) {
    return port_of(example, input)->flags & PORT_HOST;
}

bool example_is_data_input(const Example *example, int input) {
    return example->inputs[input].dtype != DTYPE_NONE && !is_host_input(example, input);
}

/* Host inputs that are lists of integers may hold sizes, as Reshape's does. */
static int host_integer_count(const Example *example, int input) {
    const Tensor *tensor = &example->inputs[input];
    int64_t count = shape_count(&tensor->shape);
    bool listed = is_host_input(example, input) && tensor->dtype == DTYPE_INT64;
    return listed && count <= SHAPE_MAX_RANK ? (int)count : 0;
}

Status variant_build(const Variant *variant, TestGraph *test) {
    const Example *example = variant->example;
    Builder *builder = test_graph_begin(test);
    const Value *inputs[HARNESS_MAX_INPUTS] = {0};
    for (int i = 0; i < example->node->input_count; i++) {
        const ValueType *type = &variant->inputs[i];
        if (example_is_data_input(example, i)) {
            bool stored = variant->shares_operands && builder->graph->input_count > 0;
            Value *value =
                graph_add_value(builder->graph, NULL, stored ? VALUE_STORED : VALUE_REQUEST);
            if (!value || !graph_add_input(builder->graph, value))
                return FAIL_NO_MEMORY(&test->error);
            value->dtype = type->dtype;
            value->shape = type->shape;
            inputs[i] = value;
        } else if (type->dtype != DTYPE_NONE) {
            const void *data =
                host_integer_count(example, i) ? variant->host_data[i] : example->inputs[i].data;
            inputs[i] = build_constant(builder, type->dtype, &type->shape, data);
        }
    }

    const Node *model = example->node;
    const Value *results[COUNT_OF(((TestRun *)0)->outputs)] = {0};
    if (model->output_count > COUNT_OF(results))
        return FAIL(&test->error, STATUS_INTERNAL, "the example has too many outputs");
    build_like(builder, model, (Inputs){model->input_count, inputs}, NULL, results);
    for (int i = 0; i < model->output_count && builder->status == STATUS_OK; i++)
        if (model->outputs[i])
            test_output(test, results[i]);
    return builder->status;
}

void variant_describe(const Variant *variant, char *text, size_t size) {
    const Node *node = variant->example->node;
    size_t used = (size_t)snprintf(text, size, "%s(", node->op->name);
    for (int i = 0; i < node->input_count && used < size; i++) {
        const ValueType *type = &variant->inputs[i];
        if (type->dtype != DTYPE_NONE)
            used += (size_t)snprintf(text + used, size - used, "%s%s %s", i ? ", " : "",
                                     dtype_name(type->dtype), shape_text(&type->shape).text);
    }
    if (used < size)
        snprintf(text + used, size - used, ")");
}

/* The first input whose port takes several types. */
static int leading_input(const Example *example) {
    for (int i = 0; i < example->node->input_count; i++)
        if (example_is_data_input(example, i) && __builtin_popcount(port_of(example, i)->types) > 1)
            return i;
    return 0;
}

DTypeSet variant_types(const Example *example) {
    /* BYTES elements are handles that only the scheduler makes. */
    return port_of(example, leading_input(example))->types & ~TYPE(BYTES);
}

Variant variant_in_type(Variant variant, DType dtype) {
    const Example *example = variant.example;
    int leader = leading_input(example);
    for (int i = 0; i < example->node->input_count; i++) {
        bool alike = example->inputs[i].dtype == example->inputs[leader].dtype;
        if (example_is_data_input(example, i) && alike &&
            dtype_in(dtype, port_of(example, i)->types))
            variant.inputs[i].dtype = dtype;
    }
    return variant;
}

Variant variant_widened(Variant variant) {
    const Example *example = variant.example;
    for (int i = 0; i < example->node->input_count; i++)
        if (example_is_data_input(example, i) && dtype_in(variant.inputs[i].dtype, TYPES_FLOAT) &&
            dtype_in(DTYPE_FP64, port_of(example, i)->types))
            variant.inputs[i].dtype = DTYPE_FP64;
    return variant;
}

typedef struct SizeMap {
    int count;
    int64_t from[MAX_SIZES];
    int64_t to[MAX_SIZES];
    bool maps_host_data;
} SizeMap;

static int find_size(const SizeMap *map, int64_t size) {
    for (int i = 0; i < map->count; i++)
        if (map->from[i] == size)
            return i;
    return -1;
}

static int64_t map_size(const SizeMap *map, int64_t size) {
    int at = find_size(map, size);
    return at < 0 ? size : map->to[at];
}

static SizeMap identity_map(const Example *example) {
    SizeMap map = {0};
    for (int i = 0; i < example->node->input_count; i++) {
        const Shape *shape = &example->inputs[i].shape;
        for (int axis = 0; example_is_data_input(example, i) && axis < shape->rank; axis++) {
            if (find_size(&map, shape->dims[axis]) >= 0 || map.count == MAX_SIZES)
                continue;
            map.from[map.count] = shape->dims[axis];
            map.to[map.count++] = shape->dims[axis];
        }
    }
    return map;
}

static Variant apply_map(const Example *example, const SizeMap *map) {
    Variant variant = {.example = example};
    for (int i = 0; i < example->node->input_count; i++) {
        const Tensor *tensor = &example->inputs[i];
        variant.inputs[i] = (ValueType){tensor->dtype, tensor->shape};
        for (int axis = 0; example_is_data_input(example, i) && axis < tensor->shape.rank; axis++)
            variant.inputs[i].shape.dims[axis] = map_size(map, tensor->shape.dims[axis]);
        for (int k = 0; k < host_integer_count(example, i); k++) {
            int64_t number = dtype_load_integer(DTYPE_INT64, tensor->data, k);
            variant.host_data[i][k] = map->maps_host_data ? map_size(map, number) : number;
        }
    }
    return variant;
}

/* One of the example's sizes becomes `special`; each of the others stays, or joins `rest`. */
typedef struct Recipe {
    int64_t special;
    int64_t rest[4];
} Recipe;

static const Recipe recipes[HARNESS_MAX_VARIANTS - 1] = {
    {33, {5, 7, 9, 17}},   /* one past a warp, and off every vector width */
    {1, {1, 1, 1, 1}},     /* axes that vanish */
    {0, {2, 3, 5, 7}},     /* an empty axis */
    {64, {8, 8, 16, 32}},  /* aligned, for vector loads and tensor cores */
    {31, {1, 3, 15, 63}},  /* one short */
    {1031, {2, 3, 5, 7}},  /* a prime past the largest block */
    {257, {1, 4, 13, 33}}, /* one past a usual block */
    {4099, {1, 1, 2, 2}},  /* more than a block holds in one vector a thread */
};

/* Later attempts keep more of the example's sizes, for ops that tie them to attributes. */
static SizeMap draw_map(SizeMap map, const Recipe *recipe, int turn, int attempt, uint64_t *seed) {
    for (int i = 0; i < map.count; i++)
        if (test_random_between(seed, 0, ATTEMPTS) >= attempt)
            map.to[i] = recipe->rest[test_random_between(seed, 0, COUNT_OF(recipe->rest) - 1)];
    map.to[(turn + attempt / 8) % map.count] = recipe->special;
    map.maps_host_data = attempt % 2;
    return map;
}

static bool is_small(const SizeMap *map, const Graph *graph) {
    double work = 1;
    for (int i = 0; i < map->count; i++)
        work *= (double)max_i64(map->to[i], 1);
    for (int i = 0; i < graph->value_count; i++)
        if (shape_count(&graph->values[i]->shape) > MAX_ELEMENTS)
            return false;
    return work <= MAX_WORK;
}

static bool is_usable(const Variant *variant, const SizeMap *map) {
    for (int i = 0; i < HARNESS_MAX_INPUTS; i++) {
        Error error;
        if (shape_check(&variant->inputs[i].shape, &error) != STATUS_OK)
            return false;
    }
    TestGraph test;
    bool usable = variant_build(variant, &test) == STATUS_OK && is_small(map, test.builder.graph);
    test_graph_destroy(&test);
    return usable;
}

static bool is_new(const Variant *variant, const Variant *earlier, int count) {
    for (int k = 0; k < count; k++) {
        bool same = true;
        for (int i = 0; i < HARNESS_MAX_INPUTS; i++)
            same = same && shape_equal(&variant->inputs[i].shape, &earlier[k].inputs[i].shape);
        if (same)
            return false;
    }
    return true;
}

int variant_list(const Example *example, Variant variants[HARNESS_MAX_VARIANTS]) {
    SizeMap identity = identity_map(example);
    int count = 0;
    variants[count++] = apply_map(example, &identity);
    uint64_t seed = 1;
    for (int turn = 0; turn < COUNT_OF(recipes) && identity.count > 0; turn++) {
        for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
            SizeMap map = draw_map(identity, &recipes[turn], turn, attempt, &seed);
            Variant variant = apply_map(example, &map);
            if (is_new(&variant, variants, count) && is_usable(&variant, &map)) {
                variants[count++] = variant;
                break;
            }
        }
    }
    return count;
}
