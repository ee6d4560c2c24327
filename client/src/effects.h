/* What a run does to the server's stored tensors, as far as its request shows. */
#pragma once

#include "client/src/message.h"

typedef struct Effects {
    json_t *mentions; /* as in a Message; the caller's to release */
    bool writes;
    long timeout_ms; /* the parameter, or 0 */
} Effects;

/* False when memory runs out. */
bool effects_find(const json_t *document, Effects *effects);

/* Notes that a folder of weights is used. Its name is kept with a slash at the end. */
bool effects_mention_folder(json_t *mentions, const char *folder, Mention mention);
