#include "tests/unit/rig.h"

#include <stdlib.h>

#include "kernels/core/util.h"
#include "tests/unit/run_graph.h"
#include "tests/unit/test.h"

void rig_open(Rig *rig, SchedulerSettings settings, size_t memory_limit) {
    Error error;
    DeviceSettings device = {getenv("TEST_KERNEL_CACHE"), memory_limit};
    const char *name = test_gpu() ? "cuda:0" : "cpu-sim";
    REQUIRE_OK(devices_open(name, &device, &rig->devices, &error), error);
    REQUIRE_OK(store_open(test_directory(), &rig->store, &error), error);
    settings.devices = rig->devices.devices;
    settings.device_count = rig->devices.count;
    settings.store = rig->store;
    REQUIRE_OK(scheduler_create(&settings, &rig->scheduler, &error), error);
}

void rig_close(Rig *rig) {
    scheduler_destroy(rig->scheduler);
    store_close(rig->store);
    CU_ASSERT_EQUAL(buffer_pool_use(rig->devices.devices[0]->pool).in_use, 0);
    devices_close(&rig->devices);
}

void rig_store(Rig *rig, const char *name, Shape shape, const float *numbers) {
    Error error;
    StoreItem item = {.name = name, .persist = true};
    REQUIRE_OK(tensor_create(DTYPE_FP32, &shape, &item.tensor, &error), error);
    dtype_convert(DTYPE_FP32, item.tensor.data, DTYPE_FP32, numbers, shape_count(&shape));
    REQUIRE_OK(store_commit(rig->store, STORE_DEFAULT_OWNER, &item, 1, &error), error);
    tensor_release(&item.tensor);
}

Builder *draft_begin(Draft *draft) {
    *draft = (Draft){.job = job_create()};
    Job *job = draft->job;
    REQUIRE(job);
    draft->builder = (Builder){job->graph, test_cpu(), &job->parameters.plan, .error = &job->error};
    sem_init(&draft->done, 0, 0);
    return &draft->builder;
}

static const Value *add_input(Draft *draft, ValueKind kind, ValueType type, JobInput input) {
    Graph *graph = draft->job->graph;
    REQUIRE(graph->input_count < COUNT_OF(draft->inputs));
    draft->inputs[graph->input_count] = input;
    Value *value = graph_add_value(graph, "input", kind);
    REQUIRE(value && graph_add_input(graph, value));
    value->dtype = type.dtype;
    value->shape = type.shape;
    return value;
}

const Value *draft_input(Draft *draft, DType dtype, Shape shape, const void *data) {
    Tensor tensor = {dtype, shape, (void *)data, shape_bytes(&shape, dtype)};
    return add_input(draft, VALUE_REQUEST, (ValueType){dtype, shape}, (JobInput){tensor});
}

const Value *draft_stored(Draft *draft, Rig *rig, const char *name) {
    Error error;
    StoredTensor *stored;
    REQUIRE_OK(store_pin(rig->store, STORE_DEFAULT_OWNER, &name, 1, &stored, &error), error);
    const StoredInfo *info = stored_info(stored);
    return add_input(draft, VALUE_STORED, (ValueType){info->dtype, info->shape},
                     (JobInput){.stored = stored});
}

Job *draft_finish(Draft *draft, const Value *output) {
    Job *job = draft->job;
    REQUIRE_OK(draft->builder.status, job->error);
    REQUIRE(graph_add_output(job->graph, output));
    REQUIRE_OK(job_allocate_ports(job, &job->error), job->error);
    for (int i = 0; i < job->graph->input_count; i++)
        job->inputs[i] = draft->inputs[i];
    return job;
}

static void post_done(Job *job) {
    sem_post(job->context);
}

void draft_submit(Draft *draft, Rig *rig) {
    draft->job->done = post_done;
    draft->job->context = &draft->done;
    scheduler_submit(rig->scheduler, draft->job);
}

Status draft_wait(Draft *draft) {
    while (sem_wait(&draft->done) != 0)
        continue;
    return draft->job->status;
}

double draft_result(const Draft *draft, int64_t index) {
    const Tensor *tensor = &draft->job->outputs[0].tensor;
    return dtype_load(tensor->dtype, tensor->data, index);
}

static Job *draft_gate(Gate *gate) {
    rig_store(gate->rig, "gate", SHAPE(1), (float[]){1});
    Builder *b = draft_begin(&gate->draft);
    const Value *stored = draft_stored(&gate->draft, gate->rig, "gate");
    Job *job = draft_finish(&gate->draft, BUILD(b, "Identity", stored));
    job->parameters.priority = 1;
    return job;
}

void gate_close(Gate *gate, Rig *rig) {
    gate->rig = rig;
    /* With its plan built, and the first priority, it is ahead of every later job. */
    Job *job = draft_gate(gate);
    REQUIRE_OK(scheduler_run(rig->scheduler, job), job->error);
    job_destroy(job);
    draft_gate(gate);
    pthread_mutex_lock(&rig->devices.devices[0]->transfer_lock);
    draft_submit(&gate->draft, rig);
}

void gate_open(Gate *gate) {
    pthread_mutex_unlock(&gate->rig->devices.devices[0]->transfer_lock);
    CU_ASSERT_EQUAL(draft_wait(&gate->draft), STATUS_OK);
    job_destroy(gate->draft.job);
}
