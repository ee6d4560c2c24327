/* Runs a procedure (kernels/core/procedure.h): checks its node, brings its inputs to the device,
 * and turns its outputs into data that later segments can read. */
#include "kernels/core/procedure.h"
#include "kernels/core/util.h"
#include "scheduler/passes/typed_node.h"
#include "scheduler/run/driver/run.h"
#include "scheduler/run/job_state.h"
#include "scheduler/run/plan_entry.h"

typedef struct Conduct {
    Run *run;
    Region region;
    Node node;
    Procedure procedure;
    Tensor *described; /* by input: its type and shape, and host data for a PORT_HOST or BYTES */
    Buffer **held;     /* by input: its memory on the device */
    const void **addresses;
    Timing timing;
} Conduct;

static Status checkpoint(void *run, double progress) {
    return run_checkpoint(run, progress);
}

static Status allocate(void *run, size_t bytes, Buffer **buffer) {
    return run_allocate(run, bytes, buffer);
}

static Status describe_inputs(Conduct *conduct, const Node *node, const Datum *inputs) {
    for (int i = 0; i < node->input_count; i++) {
        const Tensor *input = &inputs[i].tensor;
        bool is_text = input->dtype == DTYPE_BYTES;
        if (node->inputs[i] && (is_text || op_port_at(node->op->inputs, i)->flags & PORT_HOST))
            TRY(datum_read(&inputs[i], &conduct->described[i], &conduct->run->job->error));
        else
            conduct->described[i] = (Tensor){input->dtype, input->shape};
    }
    return STATUS_OK;
}

static Status bring_input(Conduct *conduct, int index, const Datum *input) {
    Device *device = conduct->procedure.device;
    Error *error = conduct->procedure.error;
    Buffer **held = &conduct->held[index];
    void *address;
    if (input->stored) {
        TRY(stored_hold(input->stored, device, &address, held, error));
    } else {
        TRY(run_allocate(conduct->run, max_size(input->tensor.bytes, 1), held));
        address = buffer_data(*held);
        TRY(device_transfer(device, address, input->tensor.data, input->tensor.bytes, error));
    }
    conduct->addresses[index] = address;
    return STATUS_OK;
}

static Status take_output(Conduct *conduct, const Tensor *made, bool keep, Datum *output) {
    Device *device = conduct->procedure.device;
    Error *error = conduct->procedure.error;
    if (made->dtype == DTYPE_BYTES) { /* a conductor makes text on the host */
        output->tensor = tensor_retain(made);
        return STATUS_OK;
    }
    if (keep && made->bytes >= LEAST_STAYING_BYTES) {
        *output = (Datum){tensor_retain(made), .on_device = true};
        return store_add_temporary(conduct->run->store, made, device, &output->stored, error);
    }
    TRY(tensor_create(made->dtype, &made->shape, &output->tensor, error));
    return device_transfer(device, output->tensor.data, made->data, made->bytes, error);
}

static Status report_step(Conduct *conduct) {
    const Procedure *procedure = &conduct->procedure;
    const Node *node = &conduct->node;
    StepReport step = {
        .origin_count = node->origin_count,
        .origins = node->origins,
        .algorithm = procedure->algorithm,
        .provider = procedure->provider,
        .compute = procedure->compute,
        .accumulate = procedure->accumulate,
        .chosen_by = node->algorithm ? CHOSEN_BY_REQUEST : CHOSEN_BY_HEURISTIC,
        .count = 1,
    };
    Report report = {
        .device = procedure->device->name,
        .timing = conduct->timing,
        .step_count = 1,
        .steps = &step,
        .step_ns = &conduct->timing.compute,
        .summary_count = 1,
        .summary = &step,
        .batch_size = 1,
        /* Nothing of it is cached, but one that was split off leaves the word to its op's plan. */
        .plan_built = !(node->op->flags & OP_INTERNAL),
        .memory_bytes = procedure->peak_bytes,
    };
    return account_add_segment(&conduct->run->account, &report, procedure->error);
}

/* The time since `*since`, which moves on to now. */
static int64_t lap(int64_t *since) {
    int64_t started = *since;
    *since = clock_ns();
    return *since - started;
}

static Status run_checked(Conduct *conduct, const Datum *inputs, const bool *keep, Datum *outputs) {
    Procedure *procedure = &conduct->procedure;
    const Node *node = &conduct->node;
    const Conductor *conductor = conductor_find(node->op, procedure->device->kind);
    if (!conductor)
        return FAIL(procedure->error, STATUS_UNSUPPORTED, "it cannot run on %s",
                    procedure->device->name);
    int64_t since = clock_ns();
    TRY(stream_pool_take(conduct->run->streams, procedure->device, &procedure->stream,
                         procedure->error));
    conduct->timing.prepare = lap(&since);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->dtype != DTYPE_BYTES)
            TRY(bring_input(conduct, i, &inputs[i]));
    conduct->timing.upload = lap(&since);
    TRY(procedure_run(procedure, conductor));
    conduct->timing.compute = lap(&since);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            TRY(take_output(conduct, &procedure->outputs[i], keep[i], &outputs[i]));
    conduct->timing.download = lap(&since);
    return report_step(conduct);
}

static Status check_and_run(Conduct *conduct, const Node *node, const Datum *inputs,
                            const bool *keep, Datum *outputs) {
    TRY(describe_inputs(conduct, node, inputs));
    TRY(typed_node_make(node, conduct->described, &conduct->region, &conduct->node,
                        &conduct->run->job->error));
    return run_checked(conduct, inputs, keep, outputs);
}

Status conduct_run(Run *run, const Node *node, const Datum *inputs, const bool *keep,
                   Datum *outputs) {
    Conduct conduct = {run};
    conduct.described = REGION_NEW(&conduct.region, Tensor, node->input_count);
    conduct.held = REGION_NEW(&conduct.region, Buffer *, node->input_count);
    conduct.addresses = REGION_NEW(&conduct.region, const void *, node->input_count);
    conduct.procedure = (Procedure){
        .node = &conduct.node,
        .device = run_device(run),
        .options = &run->job->parameters.plan,
        .inputs = conduct.addresses,
        .error = &run->job->error,
        .draws = run->job->draws,
        .checkpoint = checkpoint,
        .allocate = allocate,
        .context = run,
        .outputs = REGION_NEW(&conduct.region, Tensor, node->output_count),
    };
    bool ready =
        conduct.described && conduct.held && conduct.addresses && conduct.procedure.outputs;
    Status status = ready ? check_and_run(&conduct, node, inputs, keep, outputs)
                          : FAIL_NO_MEMORY(&run->job->error);
    stream_pool_give(run->streams, conduct.procedure.stream);
    for (int i = 0; ready && i < node->input_count; i++) {
        tensor_release(&conduct.described[i]);
        buffer_release(conduct.held[i]);
    }
    for (int i = 0; ready && i < node->output_count; i++)
        tensor_release(&conduct.procedure.outputs[i]);
    region_destroy(&conduct.region);
    return status;
}
