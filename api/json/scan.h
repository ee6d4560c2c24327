/* The first pass over a body. It checks the JSON's structure and copies out the envelope: the same
 * text with each tensor's data replaced by an index into `cuts`. jansson, which is slow on numbers
 * and loses some, sees only that. */
#pragma once

#include "api/json/outline.h"
#include "kernels/core/text.h"

/* jansson's tree takes up to 250 bytes for a value that the text gives in three. */
enum { SCAN_MOST_VALUES = 1000000 };

/* Tells where in a body the tensors are. */
typedef struct Layout {
    bool is_tensor; /* the body is one tensor; else it is a request, with tensors in `inputs` */
    /* Whether the input so named is a list of tensors. May be NULL. */
    bool (*is_list)(const char *name, const void *context);
    const void *context;
} Layout;

typedef struct Cut {
    Span text;
    size_t envelope_end; /* where its replacement ends */
    Outline *outline;    /* owned; NULL unless it is lists so long as to have marks */
} Cut;

/* Start from {0}. */
typedef struct Scan {
    Text envelope;
    Cut *cuts;
    size_t cut_count;
    size_t cut_capacity;
} Scan;

/* The cuts are only known to have balanced brackets and closed strings. */
Status scan_body(Span text, const Layout *layout, Scan *scan, Error *error);

/* The place in the body of an offset in the envelope. */
const char *scan_original(const Scan *scan, Span text, size_t offset);

void scan_destroy(Scan *scan);
