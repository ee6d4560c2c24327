/* What the optimiser's rules share.
 *
 * A rule is shown each node of the old graph, looks back from it, and may build a new way to its
 * result. The nodes that it passes over are still copied, and go only if nothing else reads them.
 * Values are the old graph's unless a name or a comment says otherwise. */
#pragma once

#include "kernels/core/builder.h"

typedef struct Optimiser {
    Rewrite rewrite;
    Builder *builder;
    Region scratch;
    Node claimed; /* holds the origins of what is being built */
    /* By value. */
    int *reads;
    bool *fixed;         /* it follows from constants and a model's own weights alone */
    bool *weights;       /* it is fixed, stored or being learnt, or the transpose of such */
    const Node **reader; /* the last node that reads it */
    const Value **twins; /* for a rule: a new value that holds it in another type or layout */
    bool *marks;         /* for a rule */
    /* By node: the next one that reads its first input. */
    const Node **sibling;
    int last_seed; /* the id of the last Seed node, or -1 */
} Optimiser;

/* True when it has given each output of the node a counterpart. */
typedef bool (*Rule)(Optimiser *optimiser, const Node *node);

bool rule_simplify(Optimiser *optimiser, const Node *node);
bool rule_activation(Optimiser *optimiser, const Node *node);
bool rule_norm(Optimiser *optimiser, const Node *node);
bool rule_attention(Optimiser *optimiser, const Node *node);
bool rule_batch_norm(Optimiser *optimiser, const Node *node);
bool rule_quantized(Optimiser *optimiser, const Node *node);
bool rule_calibrated(Optimiser *optimiser, const Node *node);
bool rule_byte_layer(Optimiser *optimiser, const Node *node);
bool rule_linear(Optimiser *optimiser, const Node *node);
bool rule_join_linears(Optimiser *optimiser, const Node *node);
bool rule_fuse_step(Optimiser *optimiser, const Node *node);
bool rule_narrow(Optimiser *optimiser, const Node *node);
bool rule_channels_last(Optimiser *optimiser, const Node *node);
bool rule_token(Optimiser *optimiser, const Node *node);

/* Whether the graph is a decoder's step, which rule_token is for. */
bool token_is_decoded(const Graph *graph);

/* stem.c. A quicker way to a 2-D convolution's result, channels last; NULL if it has none. */
const Value *stem_build(Optimiser *optimiser, const Node *node);

/* training.c. Whether a graph with gradients has several nodes, and asks only for its inputs'. */
bool training_allows_rewrites(const Graph *graph);
bool training_has_step(const Graph *graph);

/* Sets `weights` and `last_seed`, once `fixed` is set. */
void training_index(Optimiser *optimiser, const Graph *graph);

/* The new graph's counterpart of a value. */
static inline const Value *optimiser_value(Optimiser *optimiser, const Value *old) {
    return rewrite_value(&optimiser->rewrite, old);
}

/* Makes `result`, a new value, the counterpart of the node's first output. Returns true. */
bool optimiser_replace(Optimiser *optimiser, const Node *node, const Value *result);

/* What is built from here on stands for `root` and the nodes between it and `leaves`. */
void optimiser_claim(Optimiser *optimiser, const Node *root, Inputs leaves);

/* Room for a node's inputs and then its outputs, all NULL. NULL when the builder has failed. */
const Value **optimiser_ports(Optimiser *optimiser, const Node *node);

bool match_op(const Node *node, const char *op);

/* `ops` ends with NULL. */
bool match_any_op(const Node *node, const char *const *ops);

/* The value's producer if that is such an op, else NULL. The value may be NULL. */
const Node *match_producer(const Value *value, const char *op);

const Value *match_behind_reshapes(const Value *value);

/* Whether it is a real constant, perhaps expanded, that has one number throughout. */
bool match_number(const Value *value, double *number);
bool match_exactly(const Value *value, double number);

/* If the value is another of its shape, times or over a number: that other, and the factor. */
const Value *match_scaled(const Value *value, double *factor);

/* The inputs of a DequantizeLinear. */
typedef struct Codes {
    const Value *bytes, *scale;
    const Value *zero_point; /* NULL when it is known to be 0 */
} Codes;

/* Whether the value is dequantised bytes, with one scale or one for each entry along `axis`. */
bool match_codes(const Value *value, int axis, Codes *codes);

/* Whether the node, which may be NULL, is a Conv that rule_calibrated or rule_byte_layer takes. */
bool match_calibrated_conv(const Optimiser *optimiser, const Node *node);
bool match_byte_conv(const Optimiser *optimiser, const Node *node);

/* A Transpose's permutation, with no negative entry. */
void match_permutation(const Node *transpose, int64_t permutation[SHAPE_MAX_RANK]);
