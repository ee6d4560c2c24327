/* A model: a graph that the server keeps, with its declared inputs and its weights. It never
 * changes once built, counters and instances aside, so a request in flight keeps the one that it
 * began with.
 */
#pragma once

#include <pthread.h>

#include "api/json/form.h"
#include "api/models/statistics.h"
#include "api/run/name_table.h"
#include "scheduler/run/job.h"

enum { AXIS_FREE = -1, MODEL_MAX_DEPTH = 8, MODEL_MAX_INSTANCES = 64 };

typedef struct Model Model;

/* What a model says of an input or an output. */
typedef struct Declaration {
    const char *name; /* NULL for an input that callers cannot give */
    DType dtype;      /* DTYPE_NONE for any */
    bool has_shape;
    Shape shape;                   /* a size may be AXIS_FREE */
    const char *const *axis_names; /* NULL, or by axis; free axes of one name have one size */
} Declaration;

/* An input with none of the three defaults must come with each request. */
typedef struct ModelInput {
    Declaration declared;
    StoredTensor *constant;
    const char *stored;       /* looked up at each run */
    const Document *document; /* holds `form`, a short form whose type only a run can tell */
    const TensorForm *form;   /* with `stored`: how a loop uses it */
    bool is_index;            /* it is `repeat.index` */
    unsigned free_axes;       /* a bit for each axis of the default that a feed may change */
} ModelInput;

typedef struct ModelOutput {
    Declaration declared;
    const char *store; /* these three as in JobOutput */
    bool persist;
    double ttl_s;
    bool last;
} ModelOutput;

/* A node that called a model. The origins of the model's nodes count from `first`. */
typedef struct ModelCall {
    struct ModelCall *next;
    Model *model; /* a reference */
    int node;
    int first;
} ModelCall;

/* What it points to is in its graph's region, its document, or a model that it calls. */
struct Model {
    atomic_int references;
    uint64_t serial; /* unique in the process */
    const char *name;
    int64_t version;
    bool is_shared; /* it comes from --models */
    size_t file_bytes;
    uint64_t fingerprint;   /* of an uploaded file, and of the models that it calls */
    uint64_t file_sequence; /* these two say which version in the store it is (saved.h) */
    uint64_t revision;

    struct OnnxModel *onnx; /* owns the graph; NULL for a stored graph */
    Tensor onnx_file;       /* a reference to its bytes */
    Graph *graph;
    ModelInput *inputs;     /* one for each of the graph's */
    ModelOutput *outputs;   /* likewise */
    NameTable input_names;  /* to positions */
    NameTable value_names;  /* to ids */
    NameTable weight_names; /* to positions among an ONNX file's initializers */
    int origin_count;       /* its nodes' origins are below this */
    ModelCall *calls;
    int depth; /* of its calls */
    bool has_seeds;
    Node **sites; /* the nodes whose first operand calibration measures */
    int site_count;

    Buffer *file; /* the text of `document` */
    Document document;
    json_t *parameters; /* the defaults; may be NULL */
    json_t *repeat;     /* likewise */

    Statistics statistics;
    pthread_mutex_t lock; /* guards `instances` */
    struct Instance *instances[MODEL_MAX_INSTANCES];
};

/* With one reference and no graph; NULL without memory. */
Model *model_create(void);
Model *model_retain(Model *model);
void model_release(Model *model); /* NULL is fine */
void model_release_calls(ModelCall *calls);

/* Takes over `graph`, whatever happens, and makes room for its inputs and outputs. */
Status model_set_graph(Model *model, Graph *graph, Error *error);

/* Once those are filled: builds the tables of names. */
Status model_index(Model *model, Error *error);

/* A bit for each axis that may have any size. */
unsigned declaration_free_axes(const Declaration *declared);

bool model_input_is_required(const ModelInput *input);

/* Finds an input's position. */
Status model_find_input(const Model *model, const char *name, int *position, Error *error);

/* Finds an output, or any other value that has a name. */
Status model_find_value(const Model *model, const char *name, const Value **value, Error *error);

/* Copies the model's nodes and constants to `graph`, adding `first_origin` to their origins.
 * `mapped` is by the id of a value of the model: it has the inputs, and gains the rest. The copies
 * have no names, and borrow attributes and data from the model. */
Status model_copy_nodes(const Model *model, Graph *graph, int first_origin, const Value **mapped,
                        Error *error);

/* The node that an origin belongs to, in a graph that made these calls. */
int model_calling_node(const ModelCall *calls, int origin);

/* Makes an error about "nodes[i]" name the model and the ONNX node that it arose in. `model` is the
 * one that ran, or NULL for a request's own graph, which made `calls`. */
void model_locate_error(const Model *model, const ModelCall *calls, Error *error);
