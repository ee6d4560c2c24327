/* An op: all that is known of it, in one constant. Validation, /v1/ops, the passes and the test
 * harness read this declaration; nothing else lists ops.
 *
 * An op is a view (OP_VIEW), or expands into simpler ops, or a Candidate (candidate.h) or the
 * fusion pass implements it. The few that no plan can hold are host ops or procedures. */
#pragma once

#include "kernels/core/error.h"
#include "kernels/core/tensor.h"

typedef struct Op Op;
typedef struct Node Node;
typedef struct Value Value;
typedef struct Attribute Attribute;
typedef struct Builder Builder;
typedef struct Graph Graph;

enum PortFlag {
    PORT_OPTIONAL = 1 << 0,
    PORT_VARIADIC = 1 << 1, /* the last port, taken one or more times */
    /* Its data decides a shape. It is a constant by the time of `infer`, so it joins the plan's
     * key, and a request may give it among the attributes. */
    PORT_HOST = 1 << 2,
    PORT_LIKE_FIRST = 1 << 3, /* an untyped number here takes the first input's floating type */
    /* It holds sums of products of its group's type: BF16 if that is FP8, and INT32 if INT8. */
    PORT_SUMS = 1 << 4,
    PORT_SHAPE_ONLY = 1 << 5, /* its data is never read; the op expands into nodes without it */
    PORT_WIDE = 1 << 6,       /* an untyped number here is FP64, unless the graph forbids that */
};

typedef struct Port {
    const char *name;
    const char *aliases; /* space-separated, like "weight" */
    DTypeSet types;
    int group; /* ports of one non-zero group have one type */
    unsigned flags;
    /* An output takes its group's type, else the one in this ATTRIBUTE_DTYPE, else its only one. */
    const char *type_attribute;
} Port;

typedef enum AttributeKind {
    ATTRIBUTE_INT,
    ATTRIBUTE_FLAG,  /* an integer that is 0 or 1 */
    ATTRIBUTE_DTYPE, /* an integer that is a DType; a request may give the name */
    ATTRIBUTE_REAL,
    ATTRIBUTE_CHOICE,
    ATTRIBUTE_INTS,    /* one number arrives as a list of one; the default is an empty list */
    ATTRIBUTE_REALS,   /* likewise */
    ATTRIBUTE_CHOICES, /* likewise; its integers are positions among the choices */
    ATTRIBUTE_STRING,  /* free text; see node_string */
    ATTRIBUTE_WORDS,   /* a list of strings, which node_string gives with spaces between them */
    ATTRIBUTE_TENSOR,  /* a small tensor of numbers; a request may give one number */
    ATTRIBUTE_GRAPH,   /* a subgraph; only a model file can give one */
} AttributeKind;

typedef struct AttributeSpec {
    const char *name;
    const char *aliases;
    AttributeKind kind;
    bool required;
    int64_t integer; /* the default of the integer kinds */
    double real;
    const char *const *choices; /* NULL-terminated; the first is the default */
    const char *warning;        /* for the report when it is left out: PyTorch's default differs */
} AttributeSpec;

typedef struct ValueType {
    DType dtype;
    Shape shape;
} ValueType;

/* What a batching rule is told: which inputs have gained a leading axis of `count` requests. */
typedef struct Batching {
    int64_t count;
    const bool *has_axis; /* by input; at least one is true */
} Batching;

/* What a gradient rule is told, and what it answers. A gradient has its value's type and shape. */
typedef struct Backward {
    const Value *const *output_grads; /* by output; NULL stands for zero. At least one is set */
    const bool *wanted;        /* by input; at least one is true, and all those are floating */
    const Value **input_grads; /* by input, for the rule to set; NULL stands for zero */
} Backward;

enum OpFlag {
    OP_INTERNAL = 1 << 0,  /* only passes make it; requests cannot name it */
    OP_VIEW = 1 << 1,      /* its output is its first input's bytes, so it needs no step */
    OP_PRODUCT = 1 << 2,   /* the `precision` parameter applies to it */
    OP_EPILOGUE = 1 << 3,  /* it can take in what follows it: see kernels/ops/epilogue.h */
    OP_CONTROL = 1 << 4,   /* it has subgraphs, which the scheduler's driver runs */
    OP_PROCEDURE = 1 << 5, /* the driver runs it through a Conductor: see procedure.h */
    OP_RANDOM = 1 << 6,    /* it draws (draws.h), so it is never folded, merged or derived */
};

struct Op {
    const char *name;
    const char *aliases; /* space-separated; one that ends like "2d" sets node->spatial_rank */
    const char *summary; /* one sentence */
    const char *example; /* a JSON body for POST /v1/ops/{name} */
    unsigned flags;
    /* Each list ends with an entry that has no name. Use PORTS and ATTRIBUTES. */
    const Port *inputs;
    const Port *outputs;
    const AttributeSpec *attributes; /* may be NULL */
    const char *const *algorithms;   /* those that a request may force; may be NULL */
    const void *traits;              /* for the op's family, or the fusion pass */

    /* Checks shapes and attributes, and sets the shape of each of node->output_count outputs.
     * Required inputs are present, types are checked, and outputs[].dtype is set; node->outputs
     * is not filled yet. Errors name fields like "inputs.W" and "attributes.axis". */
    Status (*infer)(const Node *node, ValueType *outputs, Error *error);

    /* In the two rules below, node->inputs are values of the graph being built, and node->outputs
     * those of the old one, which say what is wanted, and in which shape for one request. A rule
     * sets results[i] for each wanted output. */

    /* Rewrites the node as simpler ones, which are expanded in turn. False keeps the node. */
    bool (*expand)(Builder *builder, const Node *node, const Value **results);

    /* Computes the node for many requests at once; every result has the leading axis. Only ops
     * that outlive expansion need it. False, or no rule, makes the requests run alone. */
    bool (*batch)(Builder *builder, const Node *node, const Batching *batching,
                  const Value **results);

    /* Builds the gradients of the wanted inputs. Here node->inputs and node->outputs are both
     * values of the graph being built, so the rule may use the forward results; those that nothing
     * reads are never computed. An op with no rule is differentiated through its expansion. */
    void (*gradient)(Builder *builder, const Node *node, const Backward *backward);

    /* Makes this a host op: one whose output shapes depend on its data, or too rare to have
     * kernels. It runs between the segments of a plan, off the device's threads, and the report
     * says so. `inputs` follow the node's ports, aligned, with DTYPE_NONE where one is left out,
     * and BYTES as text. Types are checked, and so are shapes if the op has an `infer`. `outputs`
     * starts zeroed; it creates those that node->outputs wants, and the caller releases them even
     * on failure. */
    Status (*evaluate)(const Node *node, const Tensor *inputs, Tensor *outputs, Error *error);

    /* Words the Fault (candidate.h) that the node's kernel raised with `value`. */
    Status (*explain_fault)(const Node *node, int64_t value, Error *error);

    /* Whether a request for this op alone, with no `outputs`, gets that one. May be NULL. */
    bool (*returns_by_default)(const Node *node, int output);

    /* For an op that is planned, but has outputs whose shapes depend on data. It is given a node of
     * a request's graph that nothing reads yet, and moves such outputs to a procedure that it
     * appends. False when memory is short. May be NULL. */
    bool (*split)(Graph *graph, Node *node);
};

#define PORTS(...) ((const Port[]){__VA_ARGS__, {0}})
#define ATTRIBUTES(...) ((const AttributeSpec[]){__VA_ARGS__, {0}})
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Enters `op`, a const Op, in the registry, which the linker gathers. */
#define OP_REGISTER(op) \
    __attribute__((used, section("tensorpost_ops"))) static const Op *const registered_##op = &(op)

/* Every op, internal ones too, in order of name. */
int op_count(void);
const Op *op_at(int index);

/* By its exact name, internal ops included; NULL when there is none. */
const Op *op_named(const char *name);

/* By a name as a user types it. STATUS_NOT_FOUND suggests the nearest. */
Status op_find(const char *typed, const Op **op, int *spatial_rank, Error *error);

int op_port_count(const Port *ports);
int op_attribute_count(const Op *op);

/* The position of an attribute, by its exact name; -1 when the op has none so named. */
int op_attribute_index(const Op *op, const char *name);

/* The same for an input. */
int op_input_index(const Op *op, const char *name);

/* The port at a position, the variadic one standing for all after it; NULL past the end. */
const Port *op_port_at(const Port *ports, int position);

/* The type that a port has when its group has `dtype`. */
DType op_port_type(const Port *port, DType dtype);

/* The op's own copy of an algorithm's name, or NULL when it has no such algorithm. */
const char *op_algorithm(const Op *op, const char *name);

/* An `infer` for ops whose outputs all have the first input's shape. */
Status op_infer_same(const Node *node, ValueType *outputs, Error *error);
