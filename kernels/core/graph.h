/* The graph: values, and nodes in an order in which they can run. One thread builds it; after that
 * it never changes, and a pass makes a new one (builder.h). All that it points to lives in its
 * region, or is static.
 *
 * In a request's graph only inputs have types and shapes. In a graph that a Builder made, every
 * value has both. */
#pragma once

#include "kernels/core/op.h"
#include "kernels/core/region.h"
#include "kernels/core/shape.h"

enum { GRAPH_MAX_NODES = 20000 };

typedef enum ValueKind {
    VALUE_REQUEST,  /* an input whose data comes with each request */
    VALUE_STORED,   /* an input that the server holds */
    VALUE_CONSTANT, /* known when the plan is built */
    VALUE_COMPUTED,
} ValueKind;

struct Value {
    int id;           /* its index in graph->values, for side tables */
    const char *name; /* the user's; NULL for values that passes add */
    ValueKind kind;
    DType dtype;
    Shape shape;
    const void *constant; /* aligned host data of a VALUE_CONSTANT */
    const Node *producer; /* of a VALUE_COMPUTED */
};

typedef struct AttributeTensor {
    DType dtype;
    Shape shape;
    int64_t data[]; /* the elements, of `dtype` */
} AttributeTensor;

/* Which of the fields counts follows from the declaration's kind. */
struct Attribute {
    bool given; /* false: it holds the declared default */
    union {
        int64_t integer;
        const Graph *graph; /* owned by the model, and copied and compared by address */
    };
    double real;
    const char *choice; /* one of the declaration's own strings */
    int count;
    union { /* each fills `count` 8-byte words, so all are copied and compared as integers */
        const int64_t *integers;
        const double *reals;
        const char *string;            /* NULL unless given */
        const AttributeTensor *tensor; /* likewise */
    };
};

/* A node of the request, which errors and the report name. */
typedef struct Origin {
    int index;
    const Op *op;
    bool backward; /* the work is for that node's gradient */
    /* Set when the node's algorithm is an expansion, whose steps are all reported by this name. */
    const char *algorithm;
    bool forced; /* the request asked for that algorithm */
    /* Of a calibrated product or convolution: the absolute value at which its first operand
     * saturates in 8 bits. Else 0. */
    double range;
    /* Of a contraction: the operations that its order takes, over that many slices. Else 0. */
    double cost;
    int slices;
} Origin;

/* Orders origins, and tells them apart: a node's backward work follows its forward work. */
static inline int origin_rank(const Origin *origin) {
    return 2 * origin->index + origin->backward;
}

struct Node {
    int id; /* its index in graph->nodes */
    const Op *op;
    /* At least one entry for each declared port. An input left out, or an output that is not
     * wanted, is NULL. */
    int input_count;
    int output_count;
    const Value **inputs;
    const Value **outputs;
    Attribute *attributes; /* one for each that the op declares, in its order */
    const char *algorithm; /* one of op->algorithms when the request forces it, else NULL */
    int spatial_rank;      /* 2 when the op was spelt like "conv2d"; else 0 */
    const void *payload;   /* an internal op's own data, copied with the node: no pointers */
    size_t payload_bytes;
    int origin_count; /* the request's nodes that this one computes, in part or whole */
    const Origin *origins;
};

struct Graph {
    Region region;
    int value_count, node_count, input_count, output_count;
    Value **values;
    Node **nodes;
    const Value **inputs; /* passes keep the order of inputs and of outputs */
    const Value **outputs;
    /* In a subgraph, the last so many inputs stand for values of outer scopes. They are also the
     * last inputs of the node that holds it, and every subgraph of one node has the same. The
     * inputs of a subgraph have no types or shapes until it is run. */
    int capture_count;
};

/* Those that return a pointer give NULL when memory is short, and those that return bool, false. */
Graph *graph_create(void);
void graph_destroy(Graph *graph);

/* A value with no type yet. The name is copied, and may be NULL. */
Value *graph_add_value(Graph *graph, const char *name, ValueKind kind);
bool graph_add_input(Graph *graph, const Value *value);
bool graph_add_output(Graph *graph, const Value *value);

/* Appends a node that is its own origin, with default attributes and every port NULL. The counts
 * are raised to the number of declared ports. */
Node *graph_add_node(Graph *graph, const Op *op, int input_count, int output_count);

/* Adds the value that `node` writes at output `index`. */
Value *graph_add_result(Graph *graph, Node *node, int index, const char *name);

/* Attributes by their declared names, which the op must have. */
const Attribute *node_attribute(const Node *node, const char *name);
int64_t node_int(const Node *node, const char *name);
double node_real(const Node *node, const char *name);
bool node_chose(const Node *node, const char *name, const char *choice);
const char *node_string(const Node *node, const char *name); /* "" unless given */

/* These give an attribute its value, copied into the graph's region. False when memory is short. */
bool attribute_set_string(Graph *graph, Attribute *attribute, const char *bytes, size_t length);
bool attribute_set_tensor(Graph *graph, Attribute *attribute, const Tensor *tensor);

/* `marks` is by value id. */
bool node_has_marked_output(const Node *node, const bool *marks);

/* Marks the graph's outputs, and every value that they are made from. */
void graph_mark_needed(const Graph *graph, bool *needed);

/* The first of the node's origins that has an algorithm; NULL when none has. */
const Origin *node_algorithm_origin(const Node *node);

/* The calibrated range that one of the node's origins has; 0 when none has. */
double node_range(const Node *node);

/* Gives every origin of the node that range. False when memory is short. */
bool node_set_range(Graph *graph, Node *node, double range);

/* Reads the integers of a PORT_HOST input; none when it is left out. Refuses more than
 * SHAPE_MAX_RANK of them, or a rank above 1. */
Status node_host_integers(const Node *node, int input, int64_t integers[SHAPE_MAX_RANK], int *count,
                          Error *error);

/* Says in an error which of the request's nodes it is about: the message gains the op's name, and a
 * field like "inputs.W" becomes "nodes[2].inputs.W". */
void node_locate_error(const Node *node, Error *error);

static inline size_t value_bytes(const Value *value) {
    return shape_bytes(&value->shape, value->dtype);
}

/* The value that owns this one's memory. */
static inline const Value *value_behind_views(const Value *value) {
    while (value->producer && value->producer->op->flags & OP_VIEW)
        value = value->producer->inputs[0];
    return value;
}
