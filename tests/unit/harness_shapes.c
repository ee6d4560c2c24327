/* Awkward shapes from an op's example.
 *
 * The sizes in an example are its inputs' axes and the numbers in its host lists. Some must change
 * together, like the inner axes of a product. Asking the op's own `infer` about changed sizes finds
 * those groups; then each group is given an awkward size, and `infer` again says what is valid. */
#include <string.h>

#include "kernels/core/util.h"
#include "tests/unit/harness.h"
#include "tests/unit/test.h"

enum { MAX_SIZES = 16, ATTEMPTS = 200, MAX_ELEMENTS = 9000, MAX_WORK = 1 << 20 };

typedef uint32_t SizeSet; /* a bit for each of find_sizes' entries */

typedef struct Groups {
    Variant example;
    int count;
    SizeSet members[MAX_SIZES];
} Groups;

/* Points at each size in the variant. Returns how many there are. */
static int find_sizes(Variant *variant, int64_t *sizes[MAX_SIZES]) {
    int count = 0;
    for (int i = 0; i < variant->example->node->input_count; i++) {
        Shape *shape = &variant->inputs[i].shape;
        bool is_data = example_is_data_input(variant->example, i);
        int64_t *list = is_data ? shape->dims : variant->host_data[i];
        int length = is_data ? shape->rank : example_host_count(variant->example, i);
        for (int k = 0; k < length && count < MAX_SIZES; k++)
            sizes[count++] = &list[k];
    }
    return count;
}

static void set_sizes(Variant *variant, SizeSet set, int64_t size) {
    int64_t *sizes[MAX_SIZES];
    for (int i = 0, count = find_sizes(variant, sizes); i < count; i++)
        if (set >> i & 1)
            *sizes[i] = size;
}

/* Whether the op takes the variant, and its tensors are small. */
static bool is_usable(const Variant *variant) {
    Error error;
    for (int i = 0; i < HARNESS_MAX_INPUTS; i++)
        if (shape_check(&variant->inputs[i].shape, &error) != STATUS_OK)
            return false;
    TestGraph test;
    bool usable = variant_build(variant, &test) == STATUS_OK;
    for (int i = 0; usable && i < test.builder.graph->value_count; i++)
        usable = shape_count(&test.builder.graph->values[i]->shape) <= MAX_ELEMENTS;
    test_graph_destroy(&test);
    return usable;
}

/* The smallest set of `first` and some of `others` that can take the size `probe`; 0 for none. */
static SizeSet smallest_group(const Variant *example, SizeSet first, SizeSet others,
                              int64_t probe) {
    for (int wanted = 0; wanted <= __builtin_popcount(others); wanted++) {
        SizeSet subset = 0;
        do {
            if (__builtin_popcount(subset) == wanted) {
                Variant variant = *example;
                set_sizes(&variant, first | subset, probe);
                if (is_usable(&variant))
                    return first | subset;
            }
            subset = (subset - others) & others; /* the next subset of `others` */
        } while (subset);
    }
    return 0;
}

static Groups find_groups(const Example *example) {
    Groups groups = {.example = variant_of_example(example)};
    int64_t *sizes[MAX_SIZES];
    int count = find_sizes(&groups.example, sizes);
    SizeSet grouped = 0;
    for (int i = 0; i < count; i++) {
        if ((grouped >> i & 1) || *sizes[i] <= 0)
            continue;
        SizeSet equals = 0;
        for (int k = i + 1; k < count; k++)
            equals |= (SizeSet)(*sizes[k] == *sizes[i]) << k;
        equals &= ~grouped;
        /* A far size cannot match another axis by chance; a near one suits a kernel's extent. */
        SizeSet group = smallest_group(&groups.example, 1U << i, equals, *sizes[i] * 7);
        if (!group)
            group = smallest_group(&groups.example, 1U << i, equals, *sizes[i] + 1);
        if (group)
            groups.members[groups.count++] = group;
        grouped |= group;
    }
    return groups;
}

/* One group gets the size `special`; each of the others gets one of `rest`, or stays. */
typedef struct Recipe {
    int64_t special;
    int64_t rest[4];
} Recipe;

static const Recipe recipes[HARNESS_MAX_VARIANTS - 1] = {
    {33, {3, 5, 7, 17}},   /* one past a warp, and off every vector width */
    {1, {1, 1, 1, 1}},     /* axes that vanish */
    {0, {2, 3, 5, 7}},     /* an empty axis */
    {64, {8, 8, 16, 32}},  /* aligned, for vector loads and tensor cores */
    {31, {1, 3, 15, 63}},  /* one short */
    {1031, {2, 3, 5, 7}},  /* a prime past the largest block */
    {257, {1, 4, 13, 33}}, /* one past a usual block */
    {4099, {1, 1, 2, 2}},  /* more than a block holds at one vector a thread */
};

/* Later attempts keep more of the example's sizes. False when it would be too much work. */
static bool draw_variant(const Groups *groups, int turn, int attempt, uint64_t *seed,
                         Variant *variant) {
    const Recipe *recipe = &recipes[turn];
    int chosen = (turn + attempt / 8) % groups->count;
    double work = 1;
    *variant = groups->example;
    for (int i = 0; i < groups->count; i++) {
        if (i != chosen && test_random_between(seed, 0, ATTEMPTS) < attempt)
            continue;
        int64_t size = i == chosen ? recipe->special : recipe->rest[test_random(seed) % 4];
        set_sizes(variant, groups->members[i], size);
        work *= (double)max_i64(size, 1);
    }
    return work <= MAX_WORK;
}

/* For sizes that are tied by a sum, as Split's are, and so form no group. */
static Variant scaled(Variant variant, int64_t factor) {
    int64_t *sizes[MAX_SIZES];
    for (int i = 0, count = find_sizes(&variant, sizes); i < count; i++)
        *sizes[i] *= factor;
    return variant;
}

static bool same_sizes(const Variant *a, const Variant *b) {
    for (int i = 0; i < HARNESS_MAX_INPUTS; i++)
        if (!shape_equal(&a->inputs[i].shape, &b->inputs[i].shape))
            return false;
    return memcmp(a->host_data, b->host_data, sizeof a->host_data) == 0;
}

static bool add_variant(const Variant *variant, Variant *variants, int *count) {
    for (int i = 0; i < *count; i++)
        if (same_sizes(variant, &variants[i]))
            return false;
    if (!is_usable(variant))
        return false;
    variants[(*count)++] = *variant;
    return true;
}

int variant_list(const Example *example, Variant variants[HARNESS_MAX_VARIANTS]) {
    Groups groups = find_groups(example);
    int count = 0;
    variants[count++] = groups.example;
    uint64_t seed = 1;
    for (int turn = 0; turn < COUNT_OF(recipes); turn++) {
        Variant variant;
        bool added = false;
        for (int attempt = 0; attempt < ATTEMPTS && groups.count > 0 && !added; attempt++)
            added = draw_variant(&groups, turn, attempt, &seed, &variant) &&
                    add_variant(&variant, variants, &count);
        if (!added) {
            variant = scaled(groups.example, recipes[turn].special);
            add_variant(&variant, variants, &count);
        }
    }
    return count;
}
