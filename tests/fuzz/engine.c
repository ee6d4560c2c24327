#include "tests/fuzz/engine.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/json_write.h"
#include "api/models/describe.h"
#include "api/tensor_json.h"
#include "kernels/core/util.h"
#include "scheduler/run/devices.h"
#include "scheduler/run/scheduler.h"
#include "tests/fuzz/fuzz.h"

#define OWNER STORE_DEFAULT_OWNER
#define DEVICE_BYTES (4 * MIB)
#define PATIENCE_NS 1000000000LL /* ends loops and fits, which may rightly go on for ever */

enum { MOST_SENT_BYTES = 1 << 16, FREE_SIZE = 2 };

static struct {
    char directory[PATH_MAX];
    DeviceList devices;
    Store *store;
    Registry *registry;
    Scheduler *scheduler;
    char header_length[24];
} engine;

static void store_tensor(const char *name, const char *json) {
    Error error;
    StoreItem item = {.name = name};
    PROMISE(tensor_json_read(json, strlen(json), &item.tensor, &error) == STATUS_OK);
    PROMISE(store_commit(engine.store, OWNER, &item, 1, &error) == STATUS_OK);
    tensor_release(&item.tensor);
}

/* No input may depend on what an earlier one stored. */
static void reset_tensors(void) {
    Error error;
    StoredTensor **pinned;
    int count;
    PROMISE(store_list(engine.store, OWNER, &pinned, &count, &error) == STATUS_OK);
    for (int i = 0; i < count; i++) {
        store_delete(engine.store, OWNER, stored_info(pinned[i])->name, &error);
        stored_release(pinned[i]);
    }
    free(pinned);
    store_tensor("x", "[[1, -2], [3, 4], [0.5, 0], [7, 8]]");
    store_tensor("w", "[[1, 2], [3, -4]]");
    store_tensor("b", "[0.5, -1]");
}

/* NULL when it is refused. */
static Model *put_model(const char *name, const char *data, size_t bytes) {
    Error error;
    Tensor borrowed = {DTYPE_UINT8, SHAPE((int64_t)bytes), (void *)data, bytes};
    Tensor file;
    PROMISE(tensor_copy(&borrowed, &file, &error) == STATUS_OK);
    Model *model;
    Status status = registry_put(engine.registry, OWNER, name, &file, &model, &error);
    tensor_release(&file);
    return fuzz_accepted(status, &error) ? model : NULL;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_directory(void) {
    nftw(engine.directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void open_engine(void) {
    static const char NET[] =
        "{\"inputs\": {\"x\": {\"datatype\": \"FP32\", \"shape\": [-1, 2]}, \"w\": \"@w\"},"
        " \"nodes\": [{\"op\": \"Linear\", \"inputs\": [\"x\", \"w\"], \"outputs\": [\"y\"]}]}";
    if (engine.scheduler)
        return;
    const char *temporary = getenv("TMPDIR");
    snprintf(engine.directory, PATH_MAX, "%s/tensorpost-XXXXXX", temporary ? temporary : "/tmp");
    PROMISE(mkdtemp(engine.directory) && atexit(remove_directory) == 0);
    Error error;
    DeviceSettings device = {.memory_limit = DEVICE_BYTES};
    PROMISE(devices_open("cpu", &device, &engine.devices, &error) == STATUS_OK);
    PROMISE(store_open(engine.directory, &engine.store, &error) == STATUS_OK);
    RegistrySettings registry = {.store = engine.store, .device_count = 1};
    PROMISE(registry_open(&registry, &engine.registry, &error) == STATUS_OK);
    SchedulerSettings scheduler = {.devices = engine.devices.devices,
                                   .device_count = 1,
                                   .store = engine.store,
                                   .lanes = 1,
                                   .plan_limit = 8};
    PROMISE(scheduler_create(&scheduler, &engine.scheduler, &error) == STATUS_OK);
    reset_tensors();
    Model *net = put_model("net", NET, strlen(NET));
    PROMISE(net);
    model_release(net);
}

RunSource engine_source(char *body, size_t bytes) {
    open_engine();
    size_t json_bytes = strlen(body);
    bool has_raw = json_bytes < bytes;
    if (has_raw)
        memmove(body + json_bytes, body + json_bytes + 1, bytes - json_bytes);
    snprintf(engine.header_length, sizeof engine.header_length, "%zu", json_bytes);
    return (RunSource){.body = body,
                       .body_bytes = bytes - has_raw,
                       .header_length = has_raw ? engine.header_length : NULL,
                       .store = engine.store,
                       .registry = engine.registry,
                       .owner = OWNER,
                       .device_count = 1,
                       .arrived_ns = clock_ns(),
                       .received_ns = clock_ns()};
}

static void check_reply(Reply *reply) {
    fuzz_require_json(&reply->text);
    reply_destroy(reply);
}

static void run_decoded(RunRequest *request) {
    Job *job = run_job(request);
    job->parameters.deadline_ns = clock_ns() + PATIENCE_NS;
    if (!fuzz_accepted(scheduler_run(engine.scheduler, job), &job->error) ||
        run_reply_text_bytes(request) <= MOST_SENT_BYTES) {
        Reply reply = {0};
        run_encode(request, &reply);
        check_reply(&reply);
    }
    bool stores = false;
    for (int i = 0; i < job->graph->output_count; i++)
        stores |= job->outputs[i].store != NULL;
    if (stores)
        reset_tensors();
}

void engine_run(const RunSource *source) {
    Error error;
    RunRequest *request;
    if (!fuzz_accepted(run_decode(source, &request, &error), &error)) {
        Reply reply = {0};
        reply_error(&reply, &error);
        check_reply(&reply);
        return;
    }
    if (!run_streams(request))
        run_decoded(request);
    run_destroy(request);
}

/* A tensor of ones, or of one 1 where the declared shape is too large to send. */
static void write_input(Text *text, const Declaration *declared) {
    Shape shape = declared->has_shape ? declared->shape : SHAPE(FREE_SIZE);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = shape.dims[axis] < 0 ? FREE_SIZE : shape.dims[axis];
    Error error;
    if (shape_check(&shape, &error) != STATUS_OK || shape_count(&shape) > MOST_SENT_BYTES / 16)
        shape = (Shape){0};
    DType dtype = declared->dtype == DTYPE_NONE ? DTYPE_FP32 : declared->dtype;
    const char *one = dtype == DTYPE_BYTES ? "\"1\"" : dtype_in(dtype, TYPES_COMPLEX) ? "1,0" : "1";
    text_add(text, "{");
    tensor_json_write_head(text, declared->name, dtype, &shape);
    text_add(text, ",\"data\":[");
    for (int i = 0; i < shape_count(&shape); i++) {
        json_write_separator(text, i);
        text_add(text, one);
    }
    text_add(text, "]}");
}

static void run_model(Model *model) {
    Text body = {0};
    text_add(&body, "{\"inputs\":[");
    for (int i = 0, written = 0; i < model->graph->input_count; i++) {
        if (!model_input_is_required(&model->inputs[i]) || !model->inputs[i].declared.name)
            continue;
        json_write_separator(&body, written++);
        write_input(&body, &model->inputs[i].declared);
    }
    text_add(&body, "]}");
    PROMISE(!body.failed);
    RunSource source = engine_source(body.data, body.length);
    source.model = model;
    engine_run(&source);
    text_destroy(&body);
}

void engine_try_model(const char *data, size_t bytes) {
    open_engine();
    Model *model = bytes > 0 ? put_model("tried", data, bytes) : NULL;
    if (!model)
        return;
    Text description = {0};
    text_add(&description, "{");
    describe_model(&description, model);
    text_add(&description, "}");
    fuzz_require_json(&description);
    text_destroy(&description);
    run_model(model);
    model_release(model);
    Error error;
    PROMISE(registry_delete(engine.registry, OWNER, "tried", &error) == STATUS_OK);
}
