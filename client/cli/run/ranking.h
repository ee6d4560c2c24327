/* The highest of many scores, and what --top and --classes ask for. */
#pragma once

#include <stdbool.h>
#include <tensorpost.h>

typedef struct Ranked {
    size_t index;
    double score;
} Ranked;

typedef struct Ranking {
    Ranked *items;
    size_t count, capacity, offered;
    double best;
} Ranking;

Ranking ranking_create(size_t capacity);

/* A NaN is passed over. */
void ranking_offer(Ranking *ranking, size_t index, double score);

void ranking_sort_by_score(Ranking *ranking);
void ranking_sort_by_index(Ranking *ranking);

/* The rows of a tensor, along its last axis. */
typedef struct Top {
    const tp_tensor *tensor;
    size_t rows, length;
    const char **names; /* of each index, "" past the file's end; NULL without --classes */
    Ranking ranking;    /* of the latest row */
} Top;

/* "--top" or "--classes" if one was given, for messages; else NULL. */
const char *top_option(void);

/* Whether it was asked for, and the tensor has rows of real numbers. */
bool top_applies(const tp_tensor *tensor);

Top top_create(const tp_tensor *tensor);

/* The highest first. It lasts until the next call. */
const Ranking *top_of_row(Top *top, size_t row);
