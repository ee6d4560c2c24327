/* Carrying a decoder's step over to padded axes.
 *
 * A padded value agrees with the true one wherever that has entries, and holds anything beyond.
 * Most ops keep that so as they are. The rest are rewritten, and any op that is not known to is
 * refused. Values are the request's unless a comment says otherwise. */
#pragma once

#include "scheduler/passes/decode/probes.h"
#include "scheduler/passes/optimise/optimiser.h"

typedef struct Padded {
    Stretch stretch;
    int64_t inner; /* if it grows: the elements from one token's to the next's */
    bool varies;   /* with the length, in shape or data */
    bool is_line;  /* a few integers, each of them base + slope * length */
    bool is_keyed; /* it grows, and comes from a cache, so attention must take it in */
} Padded;

typedef struct Padder {
    Rewrite rewrite;
    Builder *builder;
    const Probes *probes;
    int64_t extent;      /* of a padded axis */
    Padded *values;      /* by id */
    int *past_of;        /* by id: for a past and its present, the past's position; else NOT_FED */
    const Value *length; /* new */
} Padder;

/* A rule has the node with new inputs as `fresh`, and sets its results. False refuses the node. */
typedef bool (*PadRule)(Padder *padder, const Node *node, const Node *fresh, const Value **results);

/* Makes the graph, with CacheAppend for each present, and sets the outputs' growth and the caches.
 */
Status padding_run(const Probes *probes, int64_t extent, Growth *outputs, Graph **result,
                   Error *error);

/* NULL when the op has none. */
PadRule padding_shape_rule(const Node *node);
PadRule padding_index_rule(const Node *node);

/* The rule for an op that needs no change. */
bool padding_copy(Padder *padder, const Node *node, const Node *fresh, const Value **results);

/* The value may be NULL. */
static inline int padding_axis(const Padder *padder, const Value *value) {
    return value ? padder->values[value->id].stretch.axis : NO_AXIS;
}

static inline bool padding_varies(const Padder *padder, const Value *value) {
    return value && padder->values[value->id].varies;
}

Shape padding_shape(const Padder *padder, const Value *value);

/* Whether the node's PORT_HOST inputs are the same at every length. */
bool padding_is_steady(const Padder *padder, const Node *node);

/* These give new values. base + slope * length, as an INT64 scalar. */
const Value *padding_line(Padder *padder, int64_t base, int64_t slope);

/* `fresh`, the counterpart of `value`, with `filling` in its padding. */
const Value *padding_fill(Padder *padder, const Value *value, const Value *fresh,
                          const Value *filling);

/* Replaces each Attention over CacheAppend by CachedAttention, in the optimised graph. */
Status caching_run(const Graph *graph, const Growth *inputs, const Target *target, Graph **result,
                   Error *error);
