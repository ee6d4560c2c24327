/* Sample: picks a word from each row of logits. */
#include <float.h>
#include <inttypes.h>
#include <stdlib.h>

#include "kernels/core/util.h"
#include "kernels/ops/decode/decode.h"
#include "kernels/ops/index/candidates.h"

enum { MOST_WORDS = 1 << SAMPLE_INDEX_BITS };

static Status check_attributes(const Node *node, Error *error) {
    double temperature = node_real(node, "temperature"), top_p = node_real(node, "top_p");
    if (!(temperature >= 0 && isfinite(temperature)))
        return INVALID(error, "attributes.temperature",
                       "temperature is %g; it must be finite and at least 0, which is greedy",
                       temperature);
    if (node_int(node, "top_k") < 0)
        return INVALID(error, "attributes.top_k",
                       "top_k is %" PRId64 "; it must be a number of words, or 0 for all",
                       node_int(node, "top_k"));
    if (!(top_p >= 0 && top_p <= 1))
        return INVALID(error, "attributes.top_p", "top_p is %g; it must be from 0 to 1", top_p);
    return STATUS_OK;
}

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    TRY(check_attributes(node, error));
    Shape shape = node->inputs[0]->shape;
    int64_t words = shape.rank > 0 ? shape.dims[shape.rank - 1] : 0;
    if (words < 1 || words > MOST_WORDS)
        return INVALID(error, "inputs.logits",
                       "logits is %s; its last axis must hold from 1 to %d words to choose from",
                       shape_text(&shape).text, MOST_WORDS);
    shape.rank--;
    outputs[0].shape = shape;
    return STATUS_OK;
}

static Status explain_row(const Node *node, int64_t row, Error *error) {
    (void)node;
    return INVALID(error, "inputs.logits",
                   "row %" PRId64 " of logits holds NaN, or nothing but -Infinity, so it has no "
                   "word to choose",
                   row);
}

const Op sample_op = {
    .name = "Sample",
    .summary = "Draws an index along the last axis from softmax(logits / temperature), among the "
               "top_k likeliest and then the top_p; a temperature of 0 takes the largest.",
    .example = "{\"inputs\": {\"logits\": [[1, 5, 2], [3, 0, 2.5]]}, "
               "\"attributes\": {\"temperature\": 0.8, \"top_p\": 0.9, \"seed\": 1}}",
    .flags = OP_RANDOM,
    .inputs = PORTS({"logits", .types = TYPES_FLOAT}),
    .outputs = PORTS({"index", .types = TYPE(INT64)}),
    .attributes = ATTRIBUTES(
        {"temperature", .kind = ATTRIBUTE_REAL, .real = 1}, {"top_k", .kind = ATTRIBUTE_INT},
        {"top_p", .kind = ATTRIBUTE_REAL, .real = 1}, {"seed", .kind = ATTRIBUTE_INT}),
    .infer = infer,
    .explain_fault = explain_row,
};
OP_REGISTER(sample_op);

SampleLayout sample_layout(const Node *node) {
    const Value *logits = node->inputs[0];
    int64_t words = logits->shape.dims[logits->shape.rank - 1], top_k = node_int(node, "top_k");
    double temperature = node_real(node, "temperature");
    double steepness = ldexp(M_LOG2E, SAMPLE_HALVING_BITS) / fmax(temperature, DBL_MIN);
    return (SampleLayout){
        .dtype = logits->dtype,
        .rows = shape_count(&node->outputs[0]->shape),
        .words = (int)words,
        .greedy = temperature == 0 || top_k == 1,
        .steepness = (float)fmin(fmax(steepness, FLT_MIN), FLT_MAX),
        .top_k = (int)(top_k == 0 ? words : min_i64(top_k, words)),
        .top_p = node_real(node, "top_p"),
        .seed = draw_seed(node),
        .first_row = node->payload ? *(const int64_t *)node->payload : 0,
    };
}

typedef struct Word {
    uint64_t rank;
    uint64_t weight;
} Word;

/* A row's words that have a weight, in the order of their first digits. */
typedef struct Ranking {
    Word *words;
    Tally before[SAMPLE_BINS + 1];
} Ranking;

/* The first of the largest; -1 when the row has no word to choose. */
static int find_largest(const double *logits, int words) {
    int largest = 0;
    for (int i = 0; i < words; i++) {
        if (isnan(logits[i]))
            return -1;
        largest = logits[i] > logits[largest] ? i : largest;
    }
    return logits[largest] == -INFINITY ? -1 : largest;
}

static float distance_below(double top, double logit) {
    return logit == top ? 0 : (float)(top - logit);
}

static void rank_words(const SampleLayout *layout, const double *logits, double top,
                       Ranking *ranking) {
    int next[SAMPLE_BINS] = {0};
    uint32_t depth;
    for (int i = 0; i < layout->words; i++)
        if (sample_depth(layout, distance_below(top, logits[i]), &depth))
            next[sample_first_digit(depth)]++;
    Tally *before = ranking->before;
    before[0] = (Tally){0};
    for (int bin = 0; bin < SAMPLE_BINS; bin++) {
        before[bin + 1] = (Tally){before[bin].count + (uint64_t)next[bin]};
        next[bin] = (int)before[bin].count;
    }
    for (int i = 0; i < layout->words; i++) {
        float distance = distance_below(top, logits[i]);
        if (!sample_depth(layout, distance, &depth))
            continue;
        Word word = {sample_rank(depth, distance, i), sample_weight(depth)};
        ranking->words[next[sample_first_digit(depth)]++] = word;
        before[sample_first_digit(depth) + 1].weight += word.weight;
    }
    for (int bin = 0; bin < SAMPLE_BINS; bin++)
        before[bin + 1].weight += before[bin].weight;
}

static int compare_ranks(const void *a, const void *b) {
    uint64_t first = ((const Word *)a)->rank, second = ((const Word *)b)->rank;
    return (first > second) - (first < second);
}

static bool reaches(Tally tally, Tally target) {
    return tally.count >= target.count && tally.weight >= target.weight;
}

/* The fewest leading words that reach the target. Only the bin in which they end is sorted. */
static Tally take_until(Ranking *ranking, Tally target) {
    int bin = 0;
    while (!reaches(ranking->before[bin + 1], target))
        bin++;
    Tally taken = ranking->before[bin];
    qsort(ranking->words + taken.count, ranking->before[bin + 1].count - taken.count, sizeof(Word),
          compare_ranks);
    while (!reaches(taken, target))
        taken.weight += ranking->words[taken.count++].weight;
    return taken;
}

static int draw_word(const SampleLayout *layout, const Draws *draws, int64_t row,
                     Ranking *ranking) {
    Tally kept = ranking->before[SAMPLE_BINS];
    if ((uint64_t)layout->top_k < kept.count)
        kept = take_until(ranking, (Tally){.count = (uint64_t)layout->top_k});
    if (layout->top_p < 1)
        kept = take_until(ranking, (Tally){.weight = sample_nucleus(layout, kept.weight)});
    kept = take_until(ranking, (Tally){.weight = sample_target(layout, draws, row, kept.weight)});
    return (int)(ranking->words[kept.count - 1].rank % MOST_WORDS);
}

static Status prepare(const Problem *problem, Kernel *kernel, Error *error) {
    (void)error;
    size_t words = (size_t)sample_layout(problem->node).words;
    kernel->workspace_bytes = words * (sizeof(double) + sizeof(Word));
    return STATUS_OK;
}

static Status launch_sample(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    SampleLayout layout = sample_layout(kernel->node);
    size_t row_bytes = (size_t)layout.words * dtype_size(layout.dtype);
    double *logits = launch->workspace;
    Ranking ranking = {.words = (Word *)(logits + layout.words)};
    int64_t *indices = launch->outputs[0];
    for (int64_t row = 0; row < layout.rows; row++) {
        dtype_convert(DTYPE_FP64, logits, layout.dtype,
                      (const char *)launch->inputs[0] + (size_t)row * row_bytes, layout.words);
        int word = find_largest(logits, layout.words);
        if (word < 0) {
            launch_raise_fault(launch, row);
        } else if (!layout.greedy) {
            rank_words(&layout, logits, logits[word], &ranking);
            word = draw_word(&layout, launch->draws, row, &ranking);
        }
        indices[row] = max_i64(word, 0);
    }
    return STATUS_OK;
}

OWN_CANDIDATE(sample_op, DEVICE_CPU, "radix_select", prepare, launch_sample);
