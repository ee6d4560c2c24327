/* The rewritten steps of recent decoding loops. Working one out takes as long as hundreds of
 * tokens, so a request like an earlier one finds it here. For any thread. */
#pragma once

#include "scheduler/passes/decode/decoding.h"
#include "scheduler/run/driver/recents.h"

typedef struct KnownDecoding {
    Keyed keyed;
    Decoding decoding; /* its graph is NULL if the step is not a decoder's */
    Error refusal;     /* and this says why */
} KnownDecoding;

/* The caller releases the result. Owners share nothing, since a graph holds their names. */
Status decodings_find(Recents *decodings, const char *owner, const DecodingRequest *request,
                      const Target *target, KnownDecoding **known, Error *error);
void decodings_release(KnownDecoding *known); /* NULL is fine */
