/* Reads an ONNX file of any opset into a graph of the registry's ops. */
#pragma once

#include "kernels/core/graph.h"

/* Larger initializers are weights. */
enum { ONNX_CONSTANT_BYTES = 1024 };

/* An input or output as the file declares it. */
typedef struct OnnxPort {
    const char *name;
    DType dtype;    /* DTYPE_NONE only for an output whose type is not declared */
    bool has_shape; /* false: any rank */
    Shape shape;    /* -1 is a free axis */
    const char *axis_names[SHAPE_MAX_RANK]; /* of free axes; NULL where there is none */
    Tensor fallback; /* the default of an optional input; its dtype is DTYPE_NONE for others */
} OnnxPort;

/* An initializer of the main graph. */
typedef struct OnnxInitializer {
    const char *name;
    const Value *value; /* a weight, a constant, or the input whose default it is */
    ValueType type;
    const char
        *in_file; /* its elements, if the model's own file holds them as they are in memory */
} OnnxInitializer;

/* graph->inputs holds the `input_count` inputs (VALUE_REQUEST, typed, their shapes unset), then the
 * `weight_count` weights (VALUE_STORED, with types and shapes). Small initializers are
 * VALUE_CONSTANT values that are not inputs. graph->outputs follows `outputs`; an output may be any
 * kind of value, under another name. Nodes are in an order in which they can run. */
typedef struct OnnxModel {
    Graph *graph;
    int64_t opset; /* of the default domain */
    int input_count, output_count, weight_count;
    OnnxPort *inputs;
    OnnxPort *outputs;
    Tensor *weights; /* each holds a reference to the file's bytes, or to its converted copy */
    int initializer_count;
    OnnxInitializer *initializers;
    int subgraph_count;
    Graph **subgraphs; /* those that attributes point to */
    /* By node, up to `named_count`: the name of the file's node that it came from, or of that one's
     * first output. May be NULL. */
    const char **node_names;
    int named_count;
} OnnxModel;

/* Where a model's external data comes from. */
typedef struct OnnxFiles {
    /* Gives a reference to a whole file, once for each distinct `path`. The path is relative, and
     * has no ".." part; the callback must not follow a link out of the model's folder. */
    Status (*open)(void *context, const char *path, Buffer **buffer, size_t *bytes, Error *error);
    void *context;
} OnnxFiles;

/* Whether the bytes start as an ONNX file does, and as JSON never does. */
bool onnx_recognise(const void *data, size_t bytes);

/* `data` lies within `buffer`, of which weights take references; with a NULL buffer they borrow.
 * With NULL `files`, a model that has external data is refused. Look-alikes, such as a Git LFS
 * pointer, are refused as what they are. */
Status onnx_read(Buffer *buffer, const void *data, size_t bytes, const OnnxFiles *files,
                 OnnxModel **model, Error *error);

void onnx_destroy(OnnxModel *model); /* NULL is fine */
