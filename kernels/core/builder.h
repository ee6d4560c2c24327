/* Building graphs whose values all have types and shapes, and rewriting one graph into another.
 *
 * A Builder's first error sticks. After it, calls do nothing and return a placeholder (an FP32
 * scalar, never NULL), so a rule is written as straight-line code and its caller checks once:
 *
 *     const Value *top = BUILD_WITH(b, "Reduce", INPUTS(x), SET_CHOICE("kind", "max"),
 *                                   SET_INTS("axes", 1, &axis));
 *     const Value *e = BUILD(b, "Exp", BUILD(b, "Sub", x, top));
 *
 * C leaves the order of arguments open, so give a call at most one argument that builds. */
#pragma once

#include "kernels/core/graph.h"
#include "kernels/core/options.h"

typedef struct Device Device;

struct Builder {
    Graph *graph;
    const Device *device; /* what the graph is for; rules may read both */
    const PlanOptions *options;
    /* New nodes take their origins from it, and its forced algorithm if their op has that. */
    const Node *source;
    Status status;
    Error *error;
};

typedef struct Inputs {
    int count;
    const Value *const *values; /* NULL skips an optional input */
} Inputs;

typedef struct Setting {
    const char *name; /* NULL ends a list */
    Attribute value;
} Setting;

#define INPUTS(...)                                                                 \
    ((Inputs){(int)(sizeof((const Value *[]){__VA_ARGS__}) / sizeof(const void *)), \
              (const Value *[]){__VA_ARGS__}})
#define SETTINGS(...) ((const Setting[]){__VA_ARGS__, {0}})
#define SET_INT(name, number) ((Setting){name, {.integer = (number)}})
#define SET_REAL(name, number) ((Setting){name, {.real = (number)}})
#define SET_CHOICE(name, string) ((Setting){name, {.choice = (string)}})
#define SET_INTS(name, length, list) ((Setting){name, {.count = (length), .integers = (list)}})

#define BUILD(builder, op, ...) build_one(builder, op, INPUTS(__VA_ARGS__), NULL)
#define BUILD_WITH(builder, op, inputs, ...) build_one(builder, op, inputs, SETTINGS(__VA_ARGS__))

/* Adds a node of the op with that exact name, and returns its first output. */
const Value *build_one(Builder *builder, const char *op, Inputs inputs, const Setting *settings);

/* The same for the first `count` outputs. */
void build_many(Builder *builder, const char *op, Inputs inputs, const Setting *settings, int count,
                const Value **results);

/* Adds a node like `model`, with its attributes, payload and wanted outputs, on other inputs.
 * `settings` (or NULL) replaces attributes; `results` has model->output_count entries. */
void build_like(Builder *builder, const Node *model, Inputs inputs, const Setting *settings,
                const Value **results);

/* Adds a node of an op that has no `infer`, with the given output types and a copy of `payload`.
 * Returns the node, whose origins the caller may replace, or NULL after an error. */
Node *build_typed(Builder *builder, const Op *op, Inputs inputs, int count, const ValueType *types,
                  const void *payload, size_t payload_bytes);

/* Constants. The data is copied. */
const Value *build_constant(Builder *builder, DType dtype, const Shape *shape, const void *data);
const Value *build_scalar(Builder *builder, DType dtype, double number);
const Value *build_integers(Builder *builder, int count, const int64_t *integers);

/* Each returns `value` itself when nothing would change. */
const Value *build_reshape(Builder *builder, const Value *value, Shape shape);
const Value *build_cast(Builder *builder, const Value *value, DType dtype);
const Value *build_broadcast(Builder *builder, const Value *value, Shape shape);
const Value *build_transpose(Builder *builder, const Value *value, const int64_t *permutation);

/* Every `step`th entry along `axis`, from `start` up to `end`. */
const Value *build_slice(Builder *builder, const Value *value, int64_t axis, int64_t start,
                         int64_t end, int64_t step);

/* Zeros of the value's type and shape. */
const Value *build_zeros_like(Builder *builder, const Value *value);

/* Undoes broadcasting: sums `value` down to `shape`, which broadcasts to the value's own. */
const Value *build_sum_to(Builder *builder, const Value *value, Shape shape);

/* For `expand`: the nodes that the rule builds from here on make up `algorithm`, a static string,
 * and the report gives that as the algorithm of their steps. */
void builder_name_algorithm(Builder *builder, const char *algorithm);

/* Likewise has the report give the cost of a contraction. */
void builder_note_cost(Builder *builder, double cost, int slices);

/* Fails the builder, unless it has failed already. Returns the placeholder. */
const Value *builder_fail(Builder *builder, Status status, const char *field, const char *format,
                          ...) PRINTF_LIKE(4, 5);

/* Fails the builder for want of memory if `allocation` is NULL. True while all is well. */
bool builder_has(Builder *builder, const void *allocation);

/* A pass in progress. Most passes need only rewrite_graph. */
typedef struct Rewrite {
    Builder builder;
    const Graph *from;
    const Value **mapped; /* by the id of an old value: its counterpart so far */
} Rewrite;

/* Starts a graph with the same inputs as `from`; a pass may then change their kind or shape.
 * Whatever happens, rewrite_finish must follow, and reports any error. */
void rewrite_begin(Rewrite *rewrite, const Graph *from, const Device *device,
                   const PlanOptions *options, Error *error);

/* The counterpart of an old value (NULL for NULL). Constants are copied on first use. */
const Value *rewrite_value(Rewrite *rewrite, const Value *old);

/* Is given a node as an Op's rules are, and returns false to have it copied unchanged. */
typedef bool (*RewriteRule)(Builder *builder, const Node *node, const Value **results,
                            void *context);

/* Carries one old node over, through `rule` unless that is NULL. */
void rewrite_node(Rewrite *rewrite, const Node *old, RewriteRule rule, void *context);

/* Sets the outputs, drops the nodes that none of them needs, and hands over the new graph. */
Status rewrite_finish(Rewrite *rewrite, Graph **graph);

/* All of the above, for every node in order. */
Status rewrite_graph(const Graph *from, const Device *device, const PlanOptions *options,
                     RewriteRule rule, void *context, Graph **graph, Error *error);
