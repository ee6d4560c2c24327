/* The elements of a tensor from the server, as text. */
#pragma once

#include <tensorpost.h>

#include "kernels/core/text.h"

typedef enum Notation {
    NOTATION_BRIEF, /* for people: six digits */
    NOTATION_JSON,  /* these two read back exactly */
    NOTATION_CSV,
    NOTATION_CSV_SHOWN, /* on a terminal, where control characters are spelled out */
} Notation;

/* Start from {tensor}. Strings are found fastest in rising order. */
typedef struct Elements {
    const tp_tensor *tensor;
    size_t index, offset; /* of the latest string */
} Elements;

void element_write(Text *text, Elements *elements, size_t index, Notation notation);

/* Whether its elements are real numbers; and one of them. */
bool elements_are_real(const tp_tensor *tensor);
double element_value(const tp_tensor *tensor, size_t index);

/* In ASCII; bytes that are not UTF-8 become U+FFFD. */
void write_json_string(Text *text, const char *bytes, size_t length);

/* Like "[2,3]", or "[2, 3]" with the separator ", ". */
void write_shape(Text *text, const tp_tensor *tensor, const char *separator);
