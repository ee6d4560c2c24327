/* The rewritten steps of recent decoding loops. Working one out takes as long as hundreds of
 * tokens, so a request like an earlier one finds it here. For any thread. */
#pragma once

#include <stdatomic.h>

#include "kernels/core/text.h"
#include "scheduler/passes/decode/decoding.h"

enum { DECODINGS_KEPT = 64 };

/* It never changes. */
typedef struct KnownDecoding {
    atomic_int references;
    Text key;
    Decoding decoding; /* its graph is NULL if the step is not a decoder's */
    Error refusal;     /* and this says why */
} KnownDecoding;

typedef struct Decodings {
    pthread_mutex_t lock;
    KnownDecoding *recent[DECODINGS_KEPT]; /* the last used comes first */
} Decodings;

void decodings_init(Decodings *decodings);
void decodings_destroy(Decodings *decodings);

/* The caller releases the result. Owners share nothing, since a graph holds their names. */
Status decodings_find(Decodings *decodings, const char *owner, const DecodingRequest *request,
                      const Target *target, KnownDecoding **known, Error *error);
void decodings_release(KnownDecoding *known); /* NULL is fine */
