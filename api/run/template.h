/* A template: a decoded request with its data left out. A later request with the same JSON is made
 * from it, with no parsing and no graph to build. It never changes, so any thread may release it.
 */
#pragma once

#include "api/run/decoder.h"

typedef struct Template Template;

/* For a decoder that has succeeded. */
bool template_is_possible(const Decoder *decoder);

/* Takes over that decoder's request, whatever happens. NULL when memory is short. */
Template *template_create(Decoder *decoder);
void template_release(Template *template); /* NULL is fine */

/* The memory that it keeps alive. */
size_t template_bytes(const Template *template);

/* Whether it was made on the same route, for the same owner and model, from the same JSON. */
bool template_matches(const Template *template, const RunSource *source, size_t json_bytes);

/* For a source that it matches. NULL if anything is amiss, such as a stored input that has gone or
 * has another shape: decoding in full then finds the answer, or the words for the error. */
RunRequest *template_fill(Template *template, const RunSource *source);
