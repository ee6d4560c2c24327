/* NonMaxSuppression, on the host: how many boxes it keeps depends on the data. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/graph.h"
#include "kernels/core/util.h"
#include "kernels/core/watch.h"

enum { BOXES, SCORES, MOST_KEPT, IOU_THRESHOLD, SCORE_THRESHOLD };

/* Where all boxes intersect, each candidate meets each kept one. This bounds the time for that. */
#define MOST_COMPARISONS ((int64_t)1 << 32)

/* With no more than FEW_KEPT boxes to meet, sorting them into strips would not pay. */
enum { FEW_KEPT = 1024, CANDIDATES_BETWEEN_CHECKS = 64 };

typedef struct Box {
    float low[2], high[2];
    float score;
    int strip;
    int64_t index;
} Box;

/* Candidates that are neighbours along the first axis. One comparison with the bounds can stand for
 * those with all that it has kept. */
typedef struct Strip {
    Box bounds; /* of the kept ones */
    Box *kept;
    int64_t kept_count;
} Strip;

typedef struct Search {
    const Tensor *inputs;
    bool centered;
    int64_t most_kept, comparisons;
    Box *boxes, *kept; /* room for one class's */
    Strip *strips;
    int strip_count;
    int64_t *selected; /* batch, class and box of each that is kept */
    int64_t selected_count;
} Search;

static Box read_box(const Search *search, int64_t at) {
    float numbers[4];
    memcpy(numbers, (const char *)search->inputs[BOXES].data + at * (int64_t)sizeof numbers,
           sizeof numbers);
    Box box = {0};
    for (int i = 0; i < 2; i++) {
        float a = numbers[i], b = numbers[2 + i];
        box.low[i] = search->centered ? a - b / 2 : fminf(a, b);
        box.high[i] = search->centered ? a + b / 2 : fmaxf(a, b);
    }
    return box;
}

static float area_of(const Box *box) {
    return (box->high[0] - box->low[0]) * (box->high[1] - box->low[1]);
}

static bool overlaps(const Box *a, const Box *b, float threshold) {
    float shared = 1;
    for (int i = 0; i < 2; i++) {
        float high = a->high[i] < b->high[i] ? a->high[i] : b->high[i];
        float low = a->low[i] > b->low[i] ? a->low[i] : b->low[i];
        if (high <= low)
            return false;
        shared *= high - low;
    }
    return shared / (area_of(a) + area_of(b) - shared) > threshold;
}

static int compare_scores(const void *first, const void *second) {
    const Box *a = first, *b = second;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

static int compare_places(const void *first, const void *second) {
    const Box *a = first, *b = second;
    for (int i = 0; i < 2; i++) {
        if (isnan(a->low[i]) || isnan(b->low[i]))
            return !isnan(b->low[i]) - !isnan(a->low[i]);
        if (a->low[i] != b->low[i])
            return a->low[i] < b->low[i] ? -1 : 1;
    }
    return 0;
}

/* A threshold that is left out, or empty. */
static bool is_absent(const Tensor *tensor) {
    return tensor->dtype == DTYPE_NONE || shape_count(&tensor->shape) == 0;
}

static double number_or(const Tensor *tensor, double otherwise) {
    return is_absent(tensor) ? otherwise : dtype_load(tensor->dtype, tensor->data, 0);
}

/* Lists the boxes whose scores pass. Returns how many. */
static int64_t list_candidates(Search *search, int64_t batch, int64_t class) {
    const Tensor *scores = &search->inputs[SCORES], *least = &search->inputs[SCORE_THRESHOLD];
    int64_t count = 0, boxes = scores->shape.dims[2];
    int64_t first = (batch * scores->shape.dims[1] + class) * boxes;
    double threshold = number_or(least, NAN);
    for (int64_t i = 0; i < boxes; i++) {
        double score = dtype_load(DTYPE_FP32, scores->data, first + i);
        if (isnan(score) || score <= threshold)
            continue;
        Box box = read_box(search, batch * boxes + i);
        box.score = (float)score;
        box.index = i;
        search->boxes[count++] = box;
    }
    return count;
}

/* As many strips as each has candidates, which makes for the fewest comparisons. */
static int most_strips(int64_t candidates) {
    return (int)sqrt((double)candidates) + 1;
}

static void deal_into_strips(Search *search, int64_t count) {
    search->strip_count = min_i64(count, search->most_kept) > FEW_KEPT ? most_strips(count) : 1;
    int64_t size = count / search->strip_count + 1;
    for (int i = 0; i < search->strip_count; i++)
        search->strips[i] = (Strip){{{INFINITY, INFINITY}, {-INFINITY, -INFINITY}},
                                    search->kept + min_i64(i * size, count)};
    if (search->strip_count == 1)
        return;
    qsort(search->boxes, (size_t)count, sizeof(Box), compare_places);
    for (int64_t i = 0; i < count; i++)
        search->boxes[i].strip = (int)(i / size);
}

static void keep(Strip *strip, const Box *box) {
    strip->kept[strip->kept_count++] = *box;
    for (int i = 0; i < 2; i++) {
        strip->bounds.low[i] = fminf(strip->bounds.low[i], box->low[i]);
        strip->bounds.high[i] = fmaxf(strip->bounds.high[i], box->high[i]);
    }
}

static bool are_apart(const Box *a, const Box *b) {
    return a->high[0] <= b->low[0] || b->high[0] <= a->low[0] || a->high[1] <= b->low[1] ||
           b->high[1] <= a->low[1];
}

static bool is_suppressed(Search *search, const Box *box, float threshold) {
    for (const Strip *strip = search->strips; strip < search->strips + search->strip_count;
         strip++) {
        int64_t rivals = are_apart(box, &strip->bounds) ? 0 : strip->kept_count, rival = 0;
        while (rival < rivals && !overlaps(box, &strip->kept[rival], threshold))
            rival++;
        search->comparisons += 1 + rival;
        if (rival < rivals)
            return true;
    }
    return false;
}

static Status check_effort(const Search *search, Error *error) {
    if (search->comparisons > MOST_COMPARISONS)
        return FAIL_AT(error, STATUS_UNSUPPORTED, "inputs.max_output_boxes_per_class",
                       "it would compare more than %" PRId64
                       " pairs of boxes; keep fewer, or raise score_threshold",
                       MOST_COMPARISONS);
    return watch_check(error);
}

static Status search_class(Search *search, int64_t batch, int64_t class, Error *error) {
    float threshold = (float)number_or(&search->inputs[IOU_THRESHOLD], 0);
    int64_t count = list_candidates(search, batch, class), kept = 0;
    deal_into_strips(search, count);
    qsort(search->boxes, (size_t)count, sizeof(Box), compare_scores);
    for (int64_t i = 0; i < count && kept < search->most_kept; i++) {
        const Box *box = &search->boxes[i];
        if (i % CANDIDATES_BETWEEN_CHECKS == 0)
            TRY(check_effort(search, error));
        if (is_suppressed(search, box, threshold))
            continue;
        int64_t entry[] = {batch, class, box->index};
        memcpy(search->selected + 3 * search->selected_count++, entry, sizeof entry);
        keep(&search->strips[box->strip], box);
        kept++;
    }
    return STATUS_OK;
}

static Status check(const Node *node, const Tensor *inputs, Error *error) {
    const Shape *boxes = &inputs[BOXES].shape, *scores = &inputs[SCORES].shape;
    if (scores->rank != 3 || !shape_equal(boxes, &SHAPE(scores->dims[0], scores->dims[2], 4)))
        return INVALID(error, "inputs.boxes",
                       "boxes is %s and scores is %s; they must be [batch, boxes, 4] and "
                       "[batch, classes, boxes]",
                       shape_text(boxes).text, shape_text(scores).text);
    for (int i = MOST_KEPT; i <= SCORE_THRESHOLD; i++) {
        if (is_absent(&inputs[i]) || shape_count(&inputs[i].shape) == 1)
            continue;
        error_format(error, STATUS_INVALID_ARGUMENT, "%s has the shape %s; it must be one number",
                     node->op->inputs[i].name, shape_text(&inputs[i].shape).text);
        error_locate(error, "inputs.%s", node->op->inputs[i].name);
        return STATUS_INVALID_ARGUMENT;
    }
    double threshold = number_or(&inputs[IOU_THRESHOLD], 0);
    if (!(threshold >= 0 && threshold <= 1))
        return INVALID(error, "inputs.iou_threshold", "iou_threshold is %g; it must be from 0 to 1",
                       threshold);
    return STATUS_OK;
}

static Status search_all(Search *search, int64_t lists, Tensor *output, Error *error) {
    if (!search->boxes || !search->kept || !search->strips || !search->selected)
        return FAIL_NO_MEMORY(error);
    int64_t classes = search->inputs[SCORES].shape.dims[1];
    for (int64_t list = 0; list < lists; list++)
        TRY(search_class(search, list / classes, list % classes, error));
    TRY(tensor_create(DTYPE_INT64, &SHAPE(search->selected_count, 3), output, error));
    if (output->bytes > 0)
        memcpy(output->data, search->selected, output->bytes);
    return STATUS_OK;
}

static Status evaluate(const Node *node, const Tensor *inputs, Tensor *outputs, Error *error) {
    TRY(check(node, inputs, error));
    const Shape *scores = &inputs[SCORES].shape;
    int64_t boxes = shape_count(scores) > 0 ? scores->dims[2] : 0;
    Search search = {
        .inputs = inputs,
        .centered = node_int(node, "center_point_box"),
        .most_kept = (int64_t)fmin(fmax(number_or(&inputs[MOST_KEPT], 0), 0), (double)boxes),
    };
    int64_t lists = search.most_kept > 0 ? shape_span(scores, 0, 2) : 0;
    search.boxes = calloc((size_t)boxes + 1, sizeof(Box));
    search.kept = calloc((size_t)boxes + 1, sizeof(Box));
    search.strips = calloc((size_t)most_strips(boxes), sizeof(Strip));
    search.selected = calloc((size_t)(lists * search.most_kept) + 1, 3 * sizeof(int64_t));
    Status status = search_all(&search, lists, &outputs[0], error);
    free(search.boxes);
    free(search.kept);
    free(search.strips);
    free(search.selected);
    return status;
}

static const Op suppression_op = {
    .name = "NonMaxSuppression",
    .aliases = "nms",
    .summary = "Keeps the best boxes of each class that overlap no better one too much.",
    .example = "{\"inputs\": {\"boxes\": [[[0, 0, 2, 2], [0, 0, 2, 3], [5, 5, 6, 6]]], "
               "\"scores\": [[[0.9, 0.8, 0.7]]], \"max_output_boxes_per_class\": 10, "
               "\"iou_threshold\": 0.5}}",
    .inputs = PORTS({"boxes", NULL, TYPE(FP32)}, {"scores", NULL, TYPE(FP32)},
                    {"max_output_boxes_per_class", NULL, TYPE(INT64), .flags = PORT_OPTIONAL},
                    {"iou_threshold", NULL, TYPE(FP32), .flags = PORT_OPTIONAL},
                    {"score_threshold", NULL, TYPE(FP32), .flags = PORT_OPTIONAL}),
    .outputs = PORTS({"selected_indices", NULL, TYPE(INT64)}),
    .attributes = ATTRIBUTES({"center_point_box", NULL, ATTRIBUTE_FLAG}),
    .evaluate = evaluate,
};
OP_REGISTER(suppression_op);
