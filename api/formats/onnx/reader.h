/* What the parts of the ONNX reader share.
 *
 * A Reader's first error sticks, as a Builder's does: after it, calls do nothing and return an
 * empty string or a placeholder value. What is merely unsupported is noted, and reading goes on, so
 * that one refusal names it all. */
#pragma once

#include <jansson.h>

#include "api/formats/onnx.h"
#include "api/formats/onnx/proto.h"
#include "kernels/core/builder.h"
#include "kernels/core/text.h"

enum {
    ONNX_NEWEST_OPSET = 27,
    ONNX_MOST_VALUES = 10 * GRAPH_MAX_NODES,
    ONNX_MOST_DEPTH = 32, /* of subgraphs and function calls together */
    ONNX_MOST_ARGUMENTS = 64,
    ONNX_MOST_SUBGRAPHS = 2, /* of one node */
};

/* Tables by name are JSON objects of integers, whose hash a client cannot predict. */
typedef struct Reader {
    OnnxModel *model;
    Buffer *buffer;
    const OnnxFiles *files;
    Status status;
    Error *error;
    bool located; /* the error names its node already */
    Region scratch;
    Text initializers; /* an array of OnnxInitializer, for the model */
    Text weights;      /* an array of Tensor, for the model */
    Text subgraphs;    /* likewise, of Graph pointers */
    Text node_names;   /* likewise, of strings */
    Text opened;       /* an array of Tensor: the bytes of each external file */
    json_t *opened_by_path;
    Span *functions;
    json_t *functions_by_name;
    json_t *unsupported; /* its keys, in the order met */
    size_t allowance;    /* bytes that inlining and converting tensors may still go through */
    int node_count, value_count, depth;
} Reader;

typedef enum ArgumentType {
    GIVES_FLOAT = 1,
    GIVES_INT,
    GIVES_STRING,
    GIVES_TENSOR,
    GIVES_GRAPH,
    GIVES_FLOATS,
    GIVES_INTS,
    GIVES_STRINGS
} ArgumentType;

/* An attribute as the file gives it. Lists, tensors and graphs stay in `proto`. */
typedef struct Argument {
    const char *name;
    int64_t type; /* an ArgumentType, or one that no op takes */
    int64_t integer;
    double real;
    Span string;
    Span proto;
    bool passed; /* it came through a function's attribute */
} Argument;

typedef struct Scope Scope;

/* A node as the file gives it, which upgrades edit before it joins the graph. */
typedef struct Draft {
    Scope *scope;
    const char *op;
    int64_t opset;
    int input_count, output_count, argument_count;
    const Value **inputs; /* with room for those that upgrades add */
    const char **names;   /* of the outputs; "" for one that is not wanted */
    const Value **results;
    Argument *arguments; /* likewise with room */
} Draft;

enum { DRAFT_SPARE_ROOM = 4 };

/* The outer values that the subgraphs of one node read. */
typedef struct Captures {
    Text list; /* an array of Capture */
    json_t *by_id;
} Captures;

typedef struct Capture {
    const Value *outer;
    const Value *inner[ONNX_MOST_SUBGRAPHS];
} Capture;

/* A graph being filled. */
typedef struct Level {
    Graph *graph;
    struct Level *outer; /* this and the rest are for subgraphs */
    Captures *captures;
    int position; /* among its node's subgraphs */
} Level;

/* The names of a graph, a subgraph, or one call of a function. */
struct Scope {
    Reader *reader;
    Level *level;
    Scope *outer;      /* whose names a subgraph sees */
    json_t *names;     /* to the ids of values; -1 for a function's input that was left out */
    const Draft *call; /* inside a function: the call, with the defaults filled in */
    int64_t opset;     /* of the default domain; 0 when it is not imported */
};

/* reader.c: errors, memory and tables. Those that return bool say whether all is well. */
bool reader_ok(const Reader *reader);
void reader_fail(Reader *reader, Status status, const char *format, ...) PRINTF_LIKE(3, 4);
#define READER_INVALID(reader, ...) reader_fail(reader, STATUS_INVALID_ARGUMENT, __VA_ARGS__)
void reader_lacks(Reader *reader, const char *format, ...) PRINTF_LIKE(2, 3);
bool reader_has(Reader *reader, const void *allocation);
bool reader_spend(Reader *reader, size_t bytes);
bool reader_append(Reader *reader, Text *array, const void *entry, size_t bytes);
void *reader_allocate(Reader *reader, size_t count, size_t size); /* scratch; NULL after an error */
const char *reader_string(Reader *reader, Span span);
const char *reader_field(Reader *reader, Span message, int number);
bool reader_enter(Reader *reader, json_t *table, const char *name, int64_t number);

/* scope.c: values and their names. */
const Value *scope_placeholder(void);
Value *scope_add_value(Reader *reader, Graph *graph, const char *name, ValueKind kind);
void scope_bind(Scope *scope, const char *name, const Value *value);
const Value *scope_find(Scope *scope, const char *name); /* NULL for an input left out */
const Value *scope_constant(Scope *scope, const char *name, DType dtype, const Shape *shape,
                            const void *data);
/* A constant or a weight, by its size. Takes over the tensor's reference. */
const Value *scope_add_tensor(Scope *scope, const char *name, Tensor *tensor);

/* tensors.c. An unsupported type is noted, and gives DTYPE_NONE or false. */
DType tensors_dtype(Reader *reader, int64_t code);
bool tensors_read(Reader *reader, Span proto, Tensor *tensor);
/* An argument of one or many floats or integers, as FP32 or INT64, in scratch memory. */
bool tensors_from_argument(Reader *reader, const Argument *argument, Tensor *tensor);

/* external.c: sets the data, byte count and buffer of a tensor that is kept in another file. */
void external_read(Reader *reader, Span proto, Tensor *tensor);

/* graphs.c */
void graphs_read_initializers(Scope *scope, Span graph);
void graphs_read_nodes(Scope *scope, Span owner, int field);
void graphs_read_outputs(Scope *scope, Span graph);
/* Reads the node's subgraphs into `graphs`, by argument, and appends their captures to its inputs.
 */
void graphs_read_subgraphs(Draft *draft, const Op *op, const Graph **graphs);
/* Reads a subgraph of one input and one output into the scope's own graph. Returns its output. */
const Value *graphs_inline(Scope *outer, const Argument *subgraph, const Value *input);

/* functions.c */
int64_t functions_opset(Reader *reader, Span owner, int field);
void functions_index(Reader *reader, Span model);
bool functions_inline(Draft *draft, Span node); /* false when the node calls none */

/* nodes.c */
void nodes_read(Scope *scope, Span node);
void nodes_add_argument(Draft *draft, Span proto);
Argument *nodes_argument(const Draft *draft, const char *name); /* NULL when it is not given */
/* Removes an attribute from the draft. Its name is NULL if it was not given. */
Argument nodes_take(Draft *draft, const char *name, ArgumentType type);

/* emit.c: the registry's op that a domain has under a name; NULL when there is none. */
const Op *emit_find_op(const char *domain, const char *name);
void emit_draft(Draft *draft);
/* Adds a node that an upgrade needs. The lists in its settings must be static. */
const Value *emit_helper(Scope *scope, const char *op, Inputs inputs, const Setting *settings);
const Value *emit_integer(Draft *draft, int64_t number); /* a list of one */

#define HELPER(draft, op, ...) emit_helper((draft)->scope, op, INPUTS(__VA_ARGS__), NULL)
#define HELPER_WITH(draft, op, inputs, ...) \
    emit_helper((draft)->scope, op, inputs, SETTINGS(__VA_ARGS__))

/* argument.c. Type errors are worded by the first; the second does all but subgraphs. */
bool argument_expect(Reader *reader, const Argument *argument, ArgumentType type);
void argument_convert(Scope *scope, const AttributeSpec *spec, const Argument *argument,
                      Attribute *attribute);

/* spelled_out.c: emits an op that only files have. False when the draft is not one. */
bool spelled_out_emit(Draft *draft, const char *domain);

/* upgrades.c: emits the draft as the newest opset's ops. */
const char *upgrades_new_name(const char *op);
void upgrades_emit(Draft *draft);
