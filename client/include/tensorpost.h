/* libtensorpost: the C client of a tensorpost server. It needs libcurl and jansson, and no CUDA.
 *
 * Ownership. What a call creates is freed by the matching _destroy, which accepts NULL. Strings and
 * shapes are copied. Tensor data is borrowed, as each call says.
 * Threads. A client with its calls, and a request, are each used by one thread at a time. A result
 * never changes, and outlives its client and its request.
 * Growth. Structs are only ever reached through pointers that the library hands out, so later
 * versions add members at their end: never make one, or rely on its size. tp_strings alone is
 * final. Enums gain values, and their _WIDTH value keeps them 32 bits wide in every language. */
#ifndef TENSORPOST_H
#define TENSORPOST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tp_client tp_client;   /* a server's address, and the connections kept to it */
typedef struct tp_request tp_request; /* an op or a graph, with inputs, outputs and parameters */
typedef struct tp_call tp_call;       /* a request in flight */
typedef struct tp_result tp_result;   /* a reply: tensors and a report */

/* The release of this header. tp_version gives that of the library, like "0.1.0". */
#define TP_VERSION_MAJOR 0
#define TP_VERSION_MINOR 1
#define TP_VERSION_PATCH 0
const char *tp_version(void);

/* ---- Errors ---- */

typedef enum tp_status {
    TP_OK = 0,
    TP_ERROR_ARGUMENT = 1,   /* the library refused the call, and sent nothing */
    TP_ERROR_MEMORY = 2,     /* this process is out of memory */
    TP_ERROR_CONNECTION = 3, /* the server was not reached, or the connection broke */
    TP_ERROR_TIMEOUT = 4,    /* one of the client's time limits passed */
    TP_ERROR_PROTOCOL = 5,   /* the reply is not a tensorpost server's */
    TP_ERROR_SERVER = 6,     /* the server answered with an error */
    TP_STOPPED = 7,          /* one of the caller's handlers ended the call */
    TP_STATUS_WIDTH = 0x7fffffff
} tp_status;

/* The strings are never NULL. */
typedef struct tp_error {
    tp_status status;
    int http_status;        /* 0 unless the server answered */
    const char *code;       /* the server's, like "not_found"; or the library's, like "refused" */
    const char *field;      /* the part of the request at fault, like "inputs.W" */
    const char *message;    /* what is wrong, and what would be right */
    const char *request_id; /* what the server's log calls the request */
    const char *replica;    /* the server that answered */
    int attempts;           /* how often the library tried */
    bool may_have_run;      /* the answer was lost, so the server may have done what was asked */
} tp_error;

/* Why the client's latest failing call failed. The client owns it, and the next failure replaces
 * it. For a NULL client it says that memory ran out. */
const tp_error *tp_last_error(const tp_client *client);

/* ---- Tensors ---- */

/* The numbers are ONNX's. */
typedef enum tp_datatype {
    TP_NO_DATATYPE = 0,
    TP_FP32 = 1,
    TP_UINT8 = 2,
    TP_INT8 = 3,
    TP_UINT16 = 4,
    TP_INT16 = 5,
    TP_INT32 = 6,
    TP_INT64 = 7,
    TP_BYTES = 8, /* each element is a 32-bit little-endian length, then that many bytes */
    TP_BOOL = 9,
    TP_FP16 = 10,
    TP_FP64 = 11,
    TP_UINT32 = 12,
    TP_UINT64 = 13,
    TP_COMPLEX64 = 14,
    TP_COMPLEX128 = 15,
    TP_BF16 = 16,
    TP_FP8E4M3 = 17,
    TP_FP8E5M2 = 19,
    TP_DATATYPE_WIDTH = 0x7fffffff
} tp_datatype;

/* A static name like "FP32"; NULL for a value that is no datatype. */
const char *tp_datatype_name(tp_datatype datatype);

/* By that name; TP_NO_DATATYPE for any other. */
tp_datatype tp_datatype_named(const char *name);

/* Bytes an element; 0 for TP_BYTES and for a value that is no datatype. */
size_t tp_datatype_size(tp_datatype datatype);

enum { TP_ALIGNMENT = 64 };

typedef struct tp_tensor {
    const char *name;
    tp_datatype datatype; /* in a listing, TP_NO_DATATYPE for one that is newer than the library */
    size_t rank;
    const int64_t *shape;
    size_t count;       /* of elements */
    size_t bytes;       /* of its elements, here or on the server */
    const void *data;   /* row-major, aligned to TP_ALIGNMENT; NULL if it stayed on the server */
    const char *stored; /* the name under which a run stored it, or NULL */
    bool persistent;    /* in a listing: it is on the server's disk */
} tp_tensor;

#ifndef __cplusplus
/* Stands for a `rank` and a `shape` argument: TP_SHAPE(2, 3). A scalar is `0, NULL`. */
#define TP_SHAPE(...) \
    sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t), ((const int64_t[]){__VA_ARGS__})
/* The same for the `count` and `values` of a list of integers. */
#define TP_INTS(...) TP_SHAPE(__VA_ARGS__)
/* A list of names that ends with NULL: TP_NAMES("x", "w"). */
#define TP_NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
#endif

/* ---- Clients ---- */

/* `url` is like "http://127.0.0.1:8000". Given NULL, it takes $TENSORPOST_URL or else that address,
 * and the key in $TENSORPOST_API_KEY. Nothing connects until the first call. It returns NULL only
 * when memory runs out, and calls on a NULL client fail with TP_ERROR_MEMORY. */
tp_client *tp_client_create(const char *url);

/* Also cancels and frees the calls that nobody has waited for. */
void tp_client_destroy(tp_client *client);

/* The key is printable ASCII without spaces. NULL sends none. */
tp_status tp_client_set_api_key(tp_client *client, const char *key);

/* Limits for each later call: to connect (10 s at first, and for 0), and in all, retries included
 * (0: none). */
tp_status tp_client_set_timeouts(tp_client *client, long connect_ms, long total_ms);

/* The PEM certificates that an https server's must lead to. It starts as $TENSORPOST_CA_FILE. NULL
 * means the system's. */
tp_status tp_client_set_ca_file(tp_client *client, const char *path);

/* A call that is safe to repeat is tried again up to `retries` times (6 at first; 0 for never). The
 * pause starts at `first_pause_ms` (50), and doubles up to `longest_pause_ms` (2000). Up to half of
 * it is left out at random, and the server's Retry-After is added. */
tp_status tp_client_set_retries(tp_client *client, int retries, long first_pause_ms,
                                long longest_pause_ms);

/* Asks a load balancer for that replica on every call. With NULL, as at first, the client asks for
 * one only where it holds a job or a result that this client left there. */
tp_status tp_client_set_replica(tp_client *client, const char *replica);

/* The replica that answered the latest call to end, or "". The next call replaces it. */
const char *tp_last_replica(const tp_client *client);

typedef struct tp_progress {
    uint64_t sent, to_send;        /* bytes of the request's body */
    uint64_t received, to_receive; /* of the reply's, whose size is 0 while it is not known */
    int attempt;                   /* from 1 */
    long pause_ms;                 /* until the next attempt; 0 during one */
    void *call_context;            /* what tp_submit was given, or NULL */
} tp_progress;

/* Is told of each call in flight as its bytes move, and at least ten times a second while the
 * client waits. It must not call the client. False ends the call with TP_STOPPED. */
typedef bool (*tp_progress_handler)(void *context, const tp_progress *progress);

/* NULL removes the handler. */
tp_status tp_client_set_progress(tp_client *client, tp_progress_handler handler, void *context);

/* ---- Building a request ----
 *
 * These calls return nothing: the first mistake sticks to the request, and running it reports that.
 * A request is NULL only when memory ran out, which is reported in the same way. */

tp_request *tp_request_op(const char *op);
tp_request *tp_request_graph(void);
tp_request *tp_request_model(const char *model); /* a stored graph or ONNX model */
void tp_request_destroy(tp_request *request);

/* A label that the reply echoes. */
void tp_request_id(tp_request *request, const char *id);

/* Whether a run whose answer is lost may be sent again. Left alone, it may unless it stores,
 * updates or trains, or is a stored graph, which might. */
void tp_request_repeatable(tp_request *request, bool repeatable);

/* Adds the members of a JSON object, as the route takes it: "nodes", "repeat" and so on. Those of
 * "inputs", "attributes", "parameters" and "repeat" join the ones that are set; others replace
 * them. In all calls that take JSON, numbers keep their digits, and NaN and Infinity may be bare.
 */
void tp_request_json(tp_request *request, const char *json);

/* `data` is borrowed, and read by each run: it must be valid, and left alone, from tp_run or
 * tp_submit until that run ends. Every tp_input call replaces an earlier input of the same name.
 * An op's inputs may instead all go by position, named "0", "1" and so on in rising order, which is
 * how one like Concat gets several. */
void tp_input(tp_request *request, const char *name, tp_datatype datatype, size_t rank,
              const int64_t *shape, const void *data, size_t bytes);

/* Points an input from tp_input at other data of the same size, borrowed likewise. */
void tp_input_data(tp_request *request, const char *name, const void *data);

/* The tensor that the server keeps as `stored`. */
void tp_input_stored(tp_request *request, const char *name, const char *stored);

/* A scalar, in whichever type the graph requires of it. */
void tp_input_number(tp_request *request, const char *name, double value);

/* An input in any of its JSON forms, like "[[1, 2]]". */
void tp_input_json(tp_request *request, const char *name, const char *json);

/* Appends a node to a graph. The lists end with NULL; "" skips an optional input. */
void tp_node(tp_request *request, const char *op, const char *const *inputs,
             const char *const *outputs);

/* Appends a node that calls a stored model. Each list pairs the model's ports with the graph's
 * values: TP_NAMES("pixels", "x", "mask", "m"). */
void tp_node_model(tp_request *request, const char *model, const char *const *inputs,
                   const char *const *outputs);

/* Forces the algorithm of the latest node. */
void tp_node_algorithm(tp_request *request, const char *algorithm);

/* For the latest tp_node_model: reads the model's weights from the stored tensors "FOLDER/NAME";
 * and trains them there, with "Adam", "Adagrad" or "Momentum". */
void tp_node_weights(tp_request *request, const char *folder);
void tp_node_train(tp_request *request, const char *optimiser, double rate);

/* Adds the members of a JSON object to the latest node. Those of "train" join the ones set. */
void tp_node_json(tp_request *request, const char *json);

/* Attributes of the request's op, or of the graph's latest node. */
void tp_attribute_int(tp_request *request, const char *name, int64_t value);
void tp_attribute_float(tp_request *request, const char *name, double value);
void tp_attribute_string(tp_request *request, const char *name, const char *value);
void tp_attribute_ints(tp_request *request, const char *name, size_t count, const int64_t *values);
void tp_attribute_floats(tp_request *request, const char *name, size_t count, const double *values);
void tp_attribute_strings(tp_request *request, const char *name, const char *const *values);
void tp_attribute_json(tp_request *request, const char *name, const char *json);

/* Asks for a value. With no outputs named, the server returns the op's, or the graph's last. */
void tp_output(tp_request *request, const char *name);

/* Keeps a value on the server as `stored`, instead of returning it. */
void tp_output_store(tp_request *request, const char *name, const char *stored);

/* For the latest stored output: delete it after `seconds`; or also write it to disk. */
void tp_output_ttl(tp_request *request, double seconds);
void tp_output_persist(tp_request *request);

/* Parameters such as "precision", "timeout_ms", "batching" and "devices". */
void tp_parameter_bool(tp_request *request, const char *name, bool value);
void tp_parameter_int(tp_request *request, const char *name, int64_t value);
void tp_parameter_string(tp_request *request, const char *name, const char *value);
void tp_parameter_ints(tp_request *request, const char *name, size_t count, const int64_t *values);

/* ---- Loops ---- */

/* Runs the graph up to `count` times on the device. Returned outputs gain a leading axis of steps.
 */
void tp_repeat(tp_request *request, int64_t count);

/* After each step the input takes that value, which may also be "repeat.index". */
void tp_repeat_feed(tp_request *request, const char *input, const char *value);

/* Ends the loop after the step in which that BOOL value is all true. */
void tp_repeat_until(tp_request *request, const char *value);

/* An input that starts as the tensor `stored` and is fed by `value`, which replaces it at the end.
 */
void tp_input_update(tp_request *request, const char *name, const char *stored, const char *value);

/* For that input: also writes its last value to disk. */
void tp_input_persist(tp_request *request, const char *name);

/* An input that takes the next `rows` rows of the tensor `stored` at each step, wrapping round. */
void tp_input_batch(tp_request *request, const char *name, const char *stored, int64_t rows);

/* Asks for a value of the last step alone. */
void tp_output_last(tp_request *request, const char *name);

/* ---- Running ----
 *
 * Wherever a call takes `tp_result **result`, the caller destroys what it gets, a failure sets it
 * to NULL, and NULL may be passed to discard the reply. */

/* Sends the request and waits. The request can be run again, as it is or changed. */
tp_status tp_run(tp_client *client, tp_request *request, tp_result **result);

/* Starts a run. The request may be changed or destroyed at once; its input data stays borrowed.
 * All of a client's calls make progress while it is inside any call that waits. The call is freed
 * by tp_wait or tp_cancel. `call` may be NULL if tp_wait_any is to find it. */
tp_status tp_submit(tp_client *client, tp_request *request, void *context, tp_call **call);

/* Waits for the call to end, and frees it. */
tp_status tp_wait(tp_call *call, tp_result **result);

/* Finds a call that has ended, well or badly, for tp_wait to collect at once. TP_ERROR_TIMEOUT if
 * none does within `timeout_ms` (negative: no limit); TP_ERROR_ARGUMENT if there are no calls. */
tp_status tp_wait_any(tp_client *client, long timeout_ms, tp_call **call);

/* What tp_submit was given. */
void *tp_call_context(const tp_call *call);

/* Abandons the call and frees it. The server may have run it already. */
void tp_cancel(tp_call *call);

/* Is lent each step's outputs, and must not call the client. False cancels the loop. */
typedef bool (*tp_step_handler)(void *context, int64_t step, const tp_result *outputs);

/* Runs a loop, and calls `on_step` as each step ends. The result has the outputs that are `last` or
 * stored, and the report. An error after the first step has the http_status 200. */
tp_status tp_stream(tp_client *client, tp_request *request, tp_step_handler on_step, void *context,
                    tp_result **result);

/* ---- Jobs ----
 *
 * A job runs at the server with no connection open. Any client with the same key can follow it. */

enum { TP_JOB_ID_BYTES = 64 };

typedef enum tp_job_state {
    TP_JOB_QUEUED = 0,
    TP_JOB_RUNNING = 1,
    TP_JOB_SUCCEEDED = 2,
    TP_JOB_FAILED = 3,
    TP_JOB_CANCELLED = 4,
    TP_JOB_STATE_WIDTH = 0x7fffffff
} tp_job_state;

typedef struct tp_job {
    const char *id;
    tp_job_state state;
    double progress; /* from 0 to 1 */
} tp_job;

/* Returns once the server has the request, whose data is then no longer borrowed. */
tp_status tp_job_start(tp_client *client, tp_request *request, char id[TP_JOB_ID_BYTES]);

/* Asks once. tp_result_job tells how the job stands; once it has succeeded, the result also has its
 * outputs and report. */
tp_status tp_job_poll(tp_client *client, const char *id, tp_result **result);

/* Polls until the job ends, and then answers as tp_run would have. After `timeout_ms` (negative: no
 * limit) it gives TP_ERROR_TIMEOUT, and the job goes on. */
tp_status tp_job_wait(tp_client *client, const char *id, long timeout_ms, tp_result **result);

/* Stops a job that has not ended. Of one that has, the server forgets the result. */
tp_status tp_job_cancel(tp_client *client, const char *id);

/* The result has the key's jobs, the oldest first, as JSON; tp_result_names gives their ids. */
tp_status tp_list_jobs(tp_client *client, tp_result **result);

/* ---- What the server keeps ----
 *
 * Data is borrowed until the call returns. Names are any UTF-8 text. */

tp_status tp_put_tensor(tp_client *client, const char *name, tp_datatype datatype, size_t rank,
                        const int64_t *shape, const void *data, size_t bytes);

/* A .npy, .safetensors or JSON tensor file, from memory or by path. The result lists, without data,
 * what was stored: each tensor of a .safetensors file becomes "NAME/KEY". */
tp_status tp_put_bytes(tp_client *client, const char *name, const void *file, size_t bytes,
                       tp_result **result);
tp_status tp_put_file(tp_client *client, const char *name, const char *path, tp_result **result);

/* A CSV file. `options` is NULL, or keys and values in turn: TP_NAMES("label", "price"). The result
 * lists what was stored, and its JSON says under "table" what each column was taken for. */
tp_status tp_put_csv(tp_client *client, const char *name, const char *path,
                     const char *const *options, tp_result **result);
tp_status tp_put_csv_bytes(tp_client *client, const char *name, const void *file, size_t bytes,
                           const char *const *options, tp_result **result);

/* The result holds that one tensor. */
tp_status tp_get_tensor(tp_client *client, const char *name, tp_result **result);

/* The result lists every stored tensor, without data. */
tp_status tp_list_tensors(tp_client *client, tp_result **result);

tp_status tp_delete_tensor(tp_client *client, const char *name);

/* An ONNX file or a JSON graph, from memory or by path. The result's JSON describes the model. */
tp_status tp_put_model(tp_client *client, const char *name, const void *file, size_t bytes,
                       tp_result **result);
tp_status tp_put_model_file(tp_client *client, const char *name, const char *path,
                            tp_result **result);

/* Keeps a copy of the ONNX model `base`, with the weights that were trained in `folder`. */
tp_status tp_put_tuned_model(tp_client *client, const char *name, const char *base,
                             const char *folder, tp_result **result);

/* Its description as JSON; or its ONNX file, for tp_result_file. */
tp_status tp_get_model(tp_client *client, const char *name, tp_result **result);
tp_status tp_export_model(tp_client *client, const char *name, tp_result **result);

tp_status tp_delete_model(tp_client *client, const char *name);

/* Fixes a model's scales for "int8" and "fp8". `samples` is from tp_request_model, with inputs. The
 * method is "minmax" (also for NULL), "percentile" or "entropy". The result is JSON. */
tp_status tp_calibrate(tp_client *client, tp_request *samples, const char *method,
                       tp_result **result);

/* These results are JSON, and tp_result_names gives the names in a list. */
tp_status tp_list_models(tp_client *client, tp_result **result);
tp_status tp_list_devices(tp_client *client, tp_result **result);
tp_status tp_list_ops(tp_client *client, tp_result **result);
tp_status tp_get_op(tp_client *client, const char *op, tp_result **result);

/* Any route that answers in JSON, like "/v1/devices"; read it with tp_result_json. */
tp_status tp_get_json(tp_client *client, const char *path, tp_result **result);

/* ---- Results ----
 *
 * All that these return belongs to the result. */

typedef struct tp_strings {
    size_t count;
    const char *const *items;
} tp_strings;

/* One step that ran or, among a report's algorithms, `count` steps that are alike. */
typedef struct tp_step {
    tp_strings ops;
    const char *algorithm;
    const char *provider;
    const char *precision;
    const char *chosen_by;
    int count;
    double time_us; /* when the parameter "report" is "profile" */
} tp_step;

/* How a request ran. A string that the server left out is "", and such a time is negative. */
typedef struct tp_report {
    const char *device;
    double receive_us, decode_us, queue_us, prepare_us;
    double upload_us, compute_us, download_us, total_us;
    const char *precision_requested;
    tp_strings precision_compute;
    tp_strings precision_accumulate;
    size_t algorithm_count;
    const tp_step *const *algorithms;
    size_t step_count;
    const tp_step *const *steps; /* NULL unless the parameter "report" is "steps" or "profile" */
    int batch_size;
    const char *plan;       /* "built" or "cached" */
    const char *cuda_graph; /* "captured", "replayed", "updated" or "none" */
    uint64_t memory_bytes;
    tp_strings warnings;
} tp_report;

size_t tp_result_count(const tp_result *result);

/* By position or by name; NULL if there is none such. */
const tp_tensor *tp_result_tensor(const tp_result *result, size_t index);
const tp_tensor *tp_result_find(const tp_result *result, const char *name);

/* NULL if the reply has none. */
const tp_report *tp_result_report(const tp_result *result);
const char *tp_result_id(const tp_result *result);
const tp_job *tp_result_job(const tp_result *result);

/* What the server's log calls the request, and which replica answered; "" if it did not say. */
const char *tp_result_request_id(const tp_result *result);
const char *tp_result_replica(const tp_result *result);

/* The names in a list of models, devices, ops or jobs. Empty for any other reply. */
tp_strings tp_result_names(const tp_result *result);

/* The file from tp_export_model; NULL for any other reply. */
const void *tp_result_file(const tp_result *result, size_t *bytes);

/* How many steps a loop ran; 0 for any other reply. */
int64_t tp_result_steps(const tp_result *result);

/* The reply's JSON text, for what the structs do not hold. */
const char *tp_result_json(const tp_result *result);

void tp_result_destroy(tp_result *result);

#ifdef __cplusplus
}
#endif

#endif
