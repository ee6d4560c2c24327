/* Parsed envelopes. A client sends the same envelope again and again around new data, and parsing
 * it is most of the cost of a small request, so recent trees are kept and shared. Thread-safe. */
#pragma once

#include <jansson.h>

#include "kernels/core/text.h"

typedef struct Envelope Envelope;

/* NULL when jansson refuses the text or memory is short, as `failure` then tells. */
Envelope *envelope_parse(const Text *text, json_error_t *failure);

/* Other threads read the same tree: do not change it, or its reference counts. */
json_t *envelope_root(const Envelope *envelope);

void envelope_release(Envelope *envelope); /* NULL is fine */
