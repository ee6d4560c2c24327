/* What the parts of run_decode share. Their errors' fields are relative to what they read, and the
 * strings that they keep are the document's, unless they go into the Job. */
#pragma once

#include "api/json/field.h"
#include "api/json/form.h"
#include "api/run/node_form.h"
#include "api/run/request.h"
#include "api/v2/dialect.h"

/* An input of the graph whose data is not loaded yet. */
typedef struct PendingInput {
    struct PendingInput *next;
    Value *value;
    const char *label; /* its name for an error's field; NULL when `position` serves */
    size_t position;
    TensorForm form;
    Tensor ready; /* has data when the input was given among attributes; `form` is then unused */
    bool is_seed;
    bool is_default;          /* a model supplies it, by `form` or `constant` */
    const Document *document; /* that of such a form; NULL for the request's */
    StoredTensor *constant;
    Declaration *declared; /* set when a stored graph only declares it */
    /* In a loop. */
    bool is_index;
    const Value *fed_by;
    const char
        *feed_field; /* where the request asks for that; in the graph's region. May be NULL */
    const char *update_store; /* the name under which the last feed is stored; may be NULL */
} PendingInput;

typedef struct Training Training; /* training.h */

/* An entry of `outputs`. */
typedef struct WantedOutput {
    const char *name;
    const Value *value; /* found by the route */
    const char *store;
    bool persist;
    double ttl_s;
    bool binary;
    bool last;
    bool is_hidden; /* a loop needs it, and the reply does not show it */
} WantedOutput;

typedef struct FreeValue FreeValue;

/* A model's `repeat`, overlaid by the request's. */
typedef struct RepeatForm {
    bool given;
    int64_t count;
    int64_t capacity;
    json_t *feed;
    const char *until;
    bool streams;
    const Value *condition; /* what `until` names */
    const Value *index;     /* NULL until something reads it */
    FreeValue *free_values;
} RepeatForm;

/* How a route finds an input, or any value, by the name that a request uses. */
typedef struct Scope {
    Status (*find)(void *context, const char *name, bool is_input, const Value **value);
    void *context;
} Scope;

typedef struct Decoder {
    const RunSource *source;
    RunRequest *request;
    Graph *graph;
    Document document;
    Dialect dialect; /* of a request to /v2 */
    size_t json_bytes;
    Span raw;              /* the bytes after the JSON */
    Region scratch;        /* freed when decoding ends */
    const char *algorithm; /* forced by `parameters`; NULL for none */
    bool algorithm_fits;   /* some node has it */
    bool binary_outputs;
    PendingInput *first_input, *last_input; /* in the order of the graph's inputs */
    int output_count;
    WantedOutput *outputs; /* NULL until the request or the route has chosen them */
    const Value *seeds;    /* the end of the chain of Seed nodes; NULL without a seed */
    RepeatForm repeat;
    bool defines;        /* the body is a graph to store */
    int next_origin;     /* for the nodes of the next model that is called */
    size_t called_bytes; /* what the calls so far have brought into the graph */
    Error *error;
} Decoder;

/* op_route.c: the graph of POST /v1/ops/{op}. */
bool op_route_is_list(const char *name, const void *op); /* a Layout's `is_list` */
Status op_route_build(Decoder *decoder, const Op *op, int spatial_rank, json_t *inputs,
                      json_t *attributes);

/* Makes the node's output wanted, if it is not yet. */
Status op_route_add_result(Decoder *decoder, Node *node, int position);

/* op_gradients.c. Raises `count`, of the node's outputs, to cover every one that is seeded. */
Status op_gradients_count_outputs(Decoder *decoder, const Op *op, json_t *inputs, int *count);

/* The gradient called `name`, like "X.grad". */
Status op_gradients_find(Decoder *decoder, Node *node, const char *name, const Value **gradient);

/* Adds the seeds, and the gradients that `outputs` lists. */
Status op_gradients_connect(Decoder *decoder, Node *node);

/* graph_route.c: the graph of POST /v1/run. */
Status graph_route_build(Decoder *decoder, json_t *inputs, json_t *nodes);

/* model_route.c: all that follows the envelope of a request to run a model. */
Status model_route_decode(Decoder *decoder, json_t *inputs);

/* model_call.c. Adds the request's node `index`, which calls a model. `operands` and `results`
 * follow the form's lists. `training` is set if the node has `train`. */
Status model_call_add(Decoder *decoder, const NodeForm *form, int index,
                      const Value *const *operands, const Value **results, Training **training);

/* Adds an input for each of the model's that is NULL in `bound`, or refuses one that is required.
 */
Status model_call_add_defaults(Decoder *decoder, const Model *model, const Value **bound,
                               bool keeps_names);

/* Then adds its nodes. `mapped` leads from the ids of the model's values to the request's. */
Status model_call_copy(Decoder *decoder, const Model *model, const Value *const *bound,
                       int first_origin, const Value ***mapped);

/* definition.c: a graph to store. Whatever happens, the model may have taken the job's graph. */
Status definition_decode(Decoder *decoder, json_t *inputs, json_t *nodes, Model *model);
bool definition_is_declaration(json_t *tensor);
Status definition_declare(Decoder *decoder, json_t *tensor, PendingInput *input);

/* parameters.c. Leaves alone those that the object does not have. */
Status parameters_read(Decoder *decoder, json_t *object);
bool parameters_has(const char *name);

/* Gives the node its own `forced` algorithm, or else the request's, if its op has that. */
Status algorithm_apply(Decoder *decoder, Node *node, const char *forced);

/* Once the graph is whole: refuses a request's algorithm that no node has. */
Status algorithm_check(Decoder *decoder);

/* attributes.c. The node's inputs are set already. */
Status attributes_read(Decoder *decoder, Node *node, json_t *attributes);

/* The index of the port with that name or alias; -1 when there is none. */
int ports_find(const Port *ports, const char *name);

/* inputs.c. Reads a tensor's form and adds it to the graph's inputs. `key` is its key in an object,
 * else NULL; the form's own name is the label if there is none. The value has no name yet. */
Status inputs_add(Decoder *decoder, json_t *tensor, const char *key, size_t position,
                  PendingInput **input);

/* Adds each of an object's or a list's tensors, and has `bind` give it its place in the graph. */
typedef Status (*InputBinder)(void *context, PendingInput *input);
Status inputs_add_all(Decoder *decoder, json_t *inputs, InputBinder bind, void *context);

/* Adds an input whose data is in the graph's region. */
Status inputs_add_ready(Decoder *decoder, const char *name, const Tensor *tensor,
                        const Value **value);

/* Adds an input with a model's default. */
Status inputs_add_default(Decoder *decoder, const ModelInput *source, PendingInput **input);

/* Parses the data of an input that has its type, and is not stored. */
Status inputs_read_data(Decoder *decoder, const PendingInput *input, Tensor *tensor);

/* Puts the input's path in front of the error's field, and returns `status`. */
Status inputs_blame(const PendingInput *input, Status status, Error *error);

/* Once the graph has all its inputs: pins the stored ones, and gives each a type. */
Status inputs_settle(Decoder *decoder);

/* The last part of that. */
Status inputs_settle_types(Decoder *decoder);

/* Then parses their data. */
Status inputs_load(Decoder *decoder);

/* gradients.c. Whether the name, which may be NULL, is "V.grad" for some V. */
bool gradients_is_name(const char *name);

/* The V of such a name, in scratch memory. */
Status gradients_stem(Decoder *decoder, const char *name, char **stem);

/* Starts the gradient at `value`. All seeds come before the first gradients_ask. */
Status gradients_seed(Decoder *decoder, const Value *value, PendingInput *seed);
Status gradients_ask(Decoder *decoder, const Value *value, const char *name,
                     const Value **gradient);

/* The outputs of a request that has a seed and lists none. The inputs have their types. */
Status gradients_choose_outputs(Decoder *decoder);

/* outputs.c. Reads the `outputs` list, leaving each `value` for the route to find. */
Status outputs_read(Decoder *decoder, json_t *outputs);

/* For a request that lists none: makes room for `most`, which outputs_add_default then adds. */
Status outputs_reserve(Decoder *decoder, size_t most);
void outputs_add_default(Decoder *decoder, const Value *value);

Status outputs_check_repeats(Decoder *decoder);

/* Makes them the graph's outputs, and allocates the job's ports. */
Status outputs_attach(Decoder *decoder);

/* repeat.c. Leaves alone what the object, which may be NULL, does not have. */
Status repeat_read(Decoder *decoder, json_t *object);

/* Whether the job will be a loop, if only of one step. The inputs are known. */
bool repeat_is_wanted(const Decoder *decoder);

/* The value `repeat.index`, which is an input: so only before inputs_settle. */
bool repeat_is_index(const char *name);
Status repeat_index(Decoder *decoder, const Value **value);

/* Says that a model takes `value`, which may be NULL, for an input with these free axes. */
Status repeat_note_free_axes(Decoder *decoder, const Value *value, unsigned axes);

/* By value id; NULL without memory. What leads to a model's free axis through other nodes may
 * change along any axis. */
unsigned *repeat_find_free_axes(Decoder *decoder);

/* Once the nodes are in the graph: finds what feeds, updates and `until` name. */
Status repeat_connect(Decoder *decoder, const Scope *scope);

/* For outputs_attach: adds the hidden outputs, and gives the job its Repeat. */
Status repeat_attach(Decoder *decoder);
