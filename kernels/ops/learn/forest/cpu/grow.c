/* Grows trees on the CPU: each on one thread, depth first. */
#include <string.h>

#include "kernels/core/parallel.h"
#include "kernels/core/util.h"
#include "kernels/ops/learn/forest/cpu/cpu.h"
#include "kernels/ops/learn/forest/cpu/search.h"

enum { VISITS_BETWEEN_CHECKPOINTS = 1 << 18, NO_PARENT = -1 };

typedef struct Branch {
    uint32_t start, count, depth;
    int32_t parent; /* the node whose right child it is */
} Branch;

typedef struct Growth Growth;

/* A thread's scratch memory, and the tree in it. */
typedef struct Grower {
    Growth *growth;
    const Training *training;
    Sample *samples, *spare;
    uint32_t *keys;
    Branch *stack;
    uint64_t *gains; /* by feature */
    Grove grove;
    uint32_t tree, depth, sample_count;
    int root_exponent;
    size_t visits; /* of a sample in one feature, since the last checkpoint */
} Grower;

struct Growth {
    Grower *growers;
    pthread_mutex_t lock; /* for all below */
    Procedure *procedure;
    Harvest *harvest;
    uint32_t trees_done;
    Status status;
};

/* `settled` samples of the tree are in leaves. */
static Status note_visits(Grower *grower, uint32_t visits, uint32_t settled) {
    grower->visits += visits;
    if (grower->visits < VISITS_BETWEEN_CHECKPOINTS)
        return STATUS_OK;
    grower->visits = 0;
    Growth *growth = grower->growth;
    pthread_mutex_lock(&growth->lock);
    double trees = growth->trees_done + (double)settled / grower->sample_count;
    if (growth->status == STATUS_OK)
        growth->status = procedure_checkpoint(growth->procedure, trees / grower->training->trees);
    Status status = growth->status;
    pthread_mutex_unlock(&growth->lock);
    return status;
}

static void plant(Grower *grower, uint32_t tree) {
    const Training *training = grower->training;
    uint32_t *weights = grower->keys, count = 0;
    for (uint32_t row = 0; row < training->rows; row++)
        weights[row] = !training->bootstrap;
    for (uint32_t draw = 0; training->bootstrap && draw < training->rows; draw++)
        weights[bootstrap_row(training, tree, draw)]++;
    for (uint32_t row = 0; row < training->rows; row++)
        if (weights[row] > 0)
            grower->samples[count++] = (Sample){row, weights[row], training->codes[row]};
    memset(grower->gains, 0, training->features * sizeof *grower->gains);
    grower->grove.node_count = grower->grove.vote_count = 0;
    grower->tree = tree;
    grower->sample_count = count;
    grower->root_exponent = scale_of(training, grower->samples, count).exponent;
}

static ForestNode make_class_leaf(Grove *grove, const Sample *samples, uint32_t count) {
    ForestNode leaf = {.votes.first = (uint32_t)grove->vote_count, .feature = FOREST_LEAF};
    for (uint32_t i = 0; i < count; i++) {
        if (i == 0 || samples[i].label != samples[i - 1].label)
            grove->votes[grove->vote_count++] = (Vote){samples[i].label};
        grove->votes[grove->vote_count - 1].weight += samples[i].weight;
        leaf.link += samples[i].weight;
    }
    leaf.votes.count = (uint32_t)grove->vote_count - leaf.votes.first;
    return leaf;
}

static ForestNode make_leaf(Grower *grower, Branch branch) {
    const Training *training = grower->training;
    const Sample *samples = grower->samples + branch.start;
    if (training->classes)
        return make_class_leaf(&grower->grove, samples, branch.count);
    Scale scale = scale_of(training, samples, branch.count);
    LeafSums sums = {0};
    for (uint32_t i = 0; i < branch.count; i++)
        leaf_add(&sums, training, scale, samples[i], branch.count);
    return (ForestNode){.number = leaf_mean(sums, scale, branch.count), .feature = FOREST_LEAF};
}

/* As in scikit-learn, the search goes past max_features until it has met a feature that varies. */
static Status find_cut(Grower *grower, const Search *search, uint32_t start, uint64_t seed,
                       Cut *best) {
    const Training *training = grower->training;
    bool some_varies = false;
    for (uint32_t slot = 0; slot < (some_varies ? training->max_features : training->features);
         slot++) {
        Cut cut;
        search_gather(search, feature_at(training, seed, slot));
        if (search_feature(search, slot, &cut)) {
            some_varies = true;
            *best = cut_better(*best, cut);
        }
        TRY(note_visits(grower, search->count, start));
    }
    return STATUS_OK;
}

/* Moves the samples that go left to the front, and returns how many they are. */
static uint32_t partition(Grower *grower, Branch branch, Cut cut, Gap *gap) {
    Sample *samples = grower->samples + branch.start;
    uint32_t left = 0, right = 0;
    for (uint32_t i = 0; i < branch.count; i++) {
        Sample sample = samples[i];
        uint32_t key = grower->keys[i] + cut.missing_left;
        gap_narrow(gap, cut, key, sample.row);
        samples[left] = grower->spare[right] = sample; /* both, to spare a branch */
        left += key <= cut.threshold;
        right += key > cut.threshold;
    }
    memcpy(samples + left, grower->spare, right * sizeof *samples);
    return left;
}

/* Leaves *left at 0 if the branch has no cut. */
static Status split(Grower *grower, Branch branch, ForestNode *node, uint32_t *left) {
    const Training *training = grower->training;
    Sample *samples = grower->samples + branch.start;
    Scale scale = scale_of(training, samples, branch.count);
    for (uint32_t i = 0; training->classes == 0 && i < branch.count; i++)
        samples[i].label = scale_round(scale, target_of(training, samples[i]), TARGET_BITS);
    Search search = {training, samples, branch.count, grower->keys};
    uint64_t seed = branch_seed(training, grower->tree, branch.start, branch.count);
    Cut cut = cut_none();
    TRY(find_cut(grower, &search, branch.start, seed, &cut));
    if (!cut_exists(cut))
        return STATUS_OK;
    uint32_t feature = feature_at(training, seed, cut.slot);
    search_gather(&search, feature);
    cut = search_refine(&search, cut);
    Gap gap = gap_open();
    *left = partition(grower, branch, cut, &gap);
    *node = split_node(training, feature, cut, gap, *left > branch.count - *left);
    grower->gains[feature] +=
        gain_in_tree(training, cut.gain, scale.exponent, grower->root_exponent);
    return STATUS_OK;
}

static Status grow_branches(Grower *grower) {
    Grove *grove = &grower->grove;
    size_t waiting = 0;
    grower->stack[waiting++] = (Branch){0, grower->sample_count, 0, NO_PARENT};
    while (waiting > 0) {
        Branch branch = grower->stack[--waiting];
        int32_t index = (int32_t)grove->node_count++;
        if (branch.parent != NO_PARENT)
            grove->nodes[branch.parent].link = (uint32_t)(index - branch.parent);
        uint32_t left = 0, depth = branch.depth + 1;
        if (may_split(grower->training, grower->samples + branch.start, branch.count, branch.depth))
            TRY(split(grower, branch, &grove->nodes[index], &left));
        if (left == 0) {
            grove->nodes[index] = make_leaf(grower, branch);
            continue;
        }
        grower->depth = (uint32_t)max_i64(grower->depth, depth);
        grower->stack[waiting++] = (Branch){branch.start + left, branch.count - left, depth, index};
        grower->stack[waiting++] = (Branch){branch.start, left, depth, NO_PARENT};
    }
    return STATUS_OK;
}

static Status harvest_tree(Growth *growth, const Grower *grower) {
    Harvest *harvest = growth->harvest;
    Grove *grove = &harvest->groves[grower->tree];
    *grove = grower->grove;
    TRY(grove_allocate(growth->procedure, grove));
    memcpy(grove->nodes, grower->grove.nodes, grove->node_count * sizeof *grove->nodes);
    memcpy(grove->votes, grower->grove.votes, grove->vote_count * sizeof *grove->votes);
    harvest->sizes[grower->tree] =
        (TreeStart){(uint32_t)grove->node_count, (uint32_t)grove->vote_count};
    harvest->depth = (uint32_t)max_i64(harvest->depth, grower->depth);
    harvest_add_gains(harvest, grower->gains, grower->training->features);
    double progress = (double)++growth->trees_done / grower->training->trees;
    return procedure_checkpoint(growth->procedure, progress);
}

static Status grow_tree(void *context, int worker, int64_t tree) {
    Growth *growth = context;
    Grower *grower = &growth->growers[worker];
    plant(grower, (uint32_t)tree);
    TRY(grow_branches(grower));
    pthread_mutex_lock(&growth->lock);
    if (growth->status == STATUS_OK)
        growth->status = harvest_tree(growth, grower);
    Status status = growth->status;
    pthread_mutex_unlock(&growth->lock);
    return status;
}

static void lay_out(Grower *grower, Carver *carver) {
    const Training *training = grower->training;
    size_t leaves = training_most_leaves(training);
    CARVE(carver, training->rows, &grower->samples);
    CARVE(carver, training->rows, &grower->spare);
    CARVE(carver, training->rows, &grower->keys);
    CARVE(carver, min_size(leaves, training->max_depth + 1), &grower->stack);
    CARVE(carver, training->features, &grower->gains);
    CARVE(carver, 2 * leaves, &grower->grove.nodes);
    CARVE(carver, training->classes ? training->rows : 0, &grower->grove.votes);
}

Status forest_cpu_grow(Procedure *procedure, const Training *training, Harvest *harvest) {
    Growth growth = {NULL, PTHREAD_MUTEX_INITIALIZER, procedure, harvest};
    Grower model = {&growth, training};
    Carver carver = {0};
    lay_out(&model, &carver);
    int workers = forest_cpu_workers(procedure, training->trees, carver.bytes);
    TRY(PROCEDURE_NEW(procedure, workers, &growth.growers));
    TRY(carver_allocate(&carver, procedure, (size_t)workers));
    for (int worker = 0; worker < workers; worker++) {
        growth.growers[worker] = model;
        lay_out(&growth.growers[worker], &carver);
    }
    Status status = parallel_for(workers, training->trees, grow_tree, &growth);
    pthread_mutex_destroy(&growth.lock);
    TRY(status);
    return procedure_free(procedure, carver.memory);
}
