/* A step of a decoder, whose pasts grow by a token each time, as a graph of fixed shapes.
 *
 * Each axis that grows gets room for the whole loop, and its true size follows from one more input,
 * the length of the pasts. Attention over a past becomes CachedAttention, which appends in place.
 * Nothing here knows a model: what grows is found by inferring shapes at several lengths. */
#pragma once

#include "scheduler/passes/passes.h"

enum { NOT_FED = -1, NO_AXIS = -1 };
enum { PAST_RANK = 4, PAST_AXIS = 2 }; /* [batch, heads, length, size] */

typedef struct DecodingInput {
    ValueType type; /* at the first step that the new graph is to run */
    int fed_by;     /* an output, or NOT_FED */
    bool varies;    /* from step to step, fed or not */
    bool is_rows;   /* of a minibatch */
    bool is_own;    /* a model's weight */
} DecodingInput;

typedef struct DecodingRequest {
    const Graph *graph; /* with no host op, and no input that varies and decides a shape */
    const DecodingInput *inputs;
    const void *const *data; /* as for pass_infer */
    int64_t steps;           /* that are left */
    int64_t capacity;        /* in tokens; 0 leaves it to the model */
} DecodingRequest;

/* How an input or an output grows. Its true size along `axis` is the length plus `offset`. */
typedef struct Growth {
    int axis; /* or NO_AXIS */
    int64_t offset;
    int cache;   /* for a past or its present, the past's position among the inputs; else NOT_FED */
    DType dtype; /* in the request's graph */
} Growth;

typedef struct Decoding {
    /* It has the request's inputs and outputs, and then the length and the next length. A past is a
     * stored input that needs no feed, and its present is empty. The arrays are in its region. */
    Graph *graph;
    Growth *inputs, *outputs;
    int64_t length;    /* at the first step */
    int64_t capacity;  /* the most tokens that a present may hold */
    bool model_limits; /* the model could take no more */
} Decoding;

/* STATUS_UNSUPPORTED, with the reason, when the graph is not such a step. */
Status pass_decoding(const DecodingRequest *request, const Target *target, Decoding *decoding,
                     Error *error);
