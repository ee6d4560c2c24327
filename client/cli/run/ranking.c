/* Keeps the highest scores as they come, so a long row is never sorted whole. */
#include "client/cli/run/ranking.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/files/element.h"
#include "client/cli/files/read.h"
#include "client/cli/options.h"
#include "client/cli/process.h"
#include "client/cli/terminal.h"
#include "kernels/core/util.h"

enum { USUAL_TOP = 5 };

Ranking ranking_create(size_t capacity) {
    return (Ranking){allocate(capacity, sizeof(Ranked)), .capacity = capacity};
}

static int by_score(const void *a, const void *b) {
    const Ranked *first = a, *second = b;
    if (first->score != second->score)
        return first->score < second->score ? 1 : -1;
    return first->index < second->index ? -1 : 1;
}

static int by_index(const void *a, const void *b) {
    return ((const Ranked *)a)->index < ((const Ranked *)b)->index ? -1 : 1;
}

/* It is sorted only once it is full, so one that takes every score stays cheap. */
void ranking_offer(Ranking *ranking, size_t index, double score) {
    if (isnan(score))
        return;
    ranking->offered++;
    ranking->best = fmax(ranking->best, score);
    if (ranking->count < ranking->capacity) {
        ranking->items[ranking->count++] = (Ranked){index, score};
        if (ranking->count == ranking->capacity)
            qsort(ranking->items, ranking->count, sizeof(Ranked), by_score);
        return;
    }
    size_t at = ranking->count - 1;
    if (score <= ranking->items[at].score)
        return;
    for (; at > 0 && ranking->items[at - 1].score < score; at--)
        ranking->items[at] = ranking->items[at - 1];
    ranking->items[at] = (Ranked){index, score};
}

void ranking_sort_by_score(Ranking *ranking) {
    qsort(ranking->items, ranking->count, sizeof(Ranked), by_score);
}

void ranking_sort_by_index(Ranking *ranking) {
    qsort(ranking->items, ranking->count, sizeof(Ranked), by_index);
}

const char *top_option(void) {
    if (option_is_set(OPTION_TOP))
        return "--top";
    return option_is_set(OPTION_CLASSES) ? "--classes" : NULL;
}

bool top_applies(const tp_tensor *tensor) {
    return top_option() && tensor->data && tensor->rank > 0 && tensor->count > 0 &&
           elements_are_real(tensor);
}

static const char **read_names(size_t classes) {
    const char *lines = file_text(file_read(option_text(OPTION_CLASSES, "")));
    const char **names = allocate(classes, sizeof *names);
    size_t count = 0;
    for (; lines[strspn(lines, "\r\n")]; count++) {
        if (count < classes)
            names[count] = printed("%.*s", (int)strcspn(lines, "\r\n"), lines);
        lines += strcspn(lines, "\n");
        lines += *lines == '\n';
    }
    for (size_t i = count; i < classes; i++)
        names[i] = "";
    /* A list that starts with a heading or "background" would put every name on the wrong class. */
    if (count != classes)
        note("--classes has %zu names for %zu classes, so they may be the wrong ones.", count,
             classes);
    return names;
}

Top top_create(const tp_tensor *tensor) {
    size_t length = (size_t)tensor->shape[tensor->rank - 1];
    size_t wanted = (size_t)option_integer(OPTION_TOP, 1, USUAL_TOP);
    return (Top){tensor, tensor->count / length, length,
                 option_is_set(OPTION_CLASSES) ? read_names(length) : NULL,
                 ranking_create(min_size(length, wanted))};
}

const Ranking *top_of_row(Top *top, size_t row) {
    top->ranking = (Ranking){top->ranking.items, .capacity = top->ranking.capacity};
    for (size_t i = 0; i < top->length; i++)
        ranking_offer(&top->ranking, i, element_value(top->tensor, row * top->length + i));
    ranking_sort_by_score(&top->ranking);
    return &top->ranking;
}
