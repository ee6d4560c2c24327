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
    const Seat *seat;
    Region region;
    Node node;
    Procedure procedure;
    Tensor *described; /* by input: its type and shape, and host data for a PORT_HOST or BYTES */
    Buffer **held;     /* by input: its memory on the device */
    const void **addresses;
    Timing timing;
} Conduct;

static bool is_first(const Conduct *conduct) {
    return !conduct->seat->member || conduct->seat->member->rank == 0;
}

/* The first member watches over the job, and the others follow it. */
static Status checkpoint(void *context, double progress) {
    const Conduct *conduct = context;
    const Seat *seat = conduct->seat;
    if (seat->member)
        TRY(team_check(seat->member->team, seat->error));
    Status status = is_first(conduct) ? run_checkpoint(conduct->run, progress) : STATUS_OK;
    if (status != STATUS_OK && seat->member)
        *seat->error = conduct->run->job->error;
    return status;
}

static Status allocate(void *context, size_t bytes, Buffer **buffer) {
    const Conduct *conduct = context;
    const Seat *seat = conduct->seat;
    return store_allocate(conduct->run->store, seat->device, bytes, buffer, seat->error);
}

static Status describe_inputs(Conduct *conduct, const Node *node, const Datum *inputs) {
    for (int i = 0; i < node->input_count; i++) {
        const Tensor *input = &inputs[i].tensor;
        bool is_text = input->dtype == DTYPE_BYTES;
        if (node->inputs[i] && (is_text || op_port_at(node->op->inputs, i)->flags & PORT_HOST))
            TRY(datum_read(&inputs[i], &conduct->described[i], conduct->seat->error));
        else
            conduct->described[i] = (Tensor){input->dtype, input->shape};
    }
    return STATUS_OK;
}

/* Copies the member's rows out of a whole tensor on the device, since they must be aligned. */
static Status cut_rows(Conduct *conduct, int index, const Tensor *input) {
    const Member *member = conduct->seat->member;
    if (is_first(conduct) || !(member->row_inputs >> index & 1) ||
        input->shape.dims[0] == member->rows)
        return STATUS_OK;
    size_t row_bytes = input->bytes / (size_t)input->shape.dims[0];
    size_t bytes = (size_t)member->rows * row_bytes;
    const char *rows = (const char *)conduct->addresses[index] + member->first_row * row_bytes;
    Buffer *own;
    TRY(allocate(conduct, max_size(bytes, 1), &own));
    Status status =
        device_transfer(conduct->seat->device, buffer_data(own), rows, bytes, conduct->seat->error);
    buffer_release(conduct->held[index]);
    conduct->held[index] = own;
    conduct->addresses[index] = buffer_data(own);
    return status;
}

static Status bring_input(Conduct *conduct, int index, const Datum *input) {
    Device *device = conduct->procedure.device;
    Error *error = conduct->procedure.error;
    Buffer **held = &conduct->held[index];
    void *address;
    if (input->stored) {
        TRY(stored_hold(input->stored, device, &address, held, error));
    } else {
        TRY(allocate(conduct, max_size(input->tensor.bytes, 1), held));
        address = buffer_data(*held);
        TRY(device_transfer(device, address, input->tensor.data, input->tensor.bytes, error));
    }
    conduct->addresses[index] = address;
    return cut_rows(conduct, index, &input->tensor);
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

static Status run_checked(Conduct *conduct, const bool *keep, Datum *outputs) {
    Procedure *procedure = &conduct->procedure;
    const Node *node = &conduct->node;
    const Conductor *conductor = conductor_find(node->op, procedure->device->kind);
    if (!conductor)
        return FAIL(procedure->error, STATUS_UNSUPPORTED, "it cannot run on %s",
                    procedure->device->name);
    TRY(run_check_device(procedure->device, procedure->error));
    int64_t since = clock_ns();
    TRY(stream_pool_take(conduct->run->streams, procedure->device, &procedure->stream,
                         procedure->error));
    conduct->timing.prepare = lap(&since);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->dtype != DTYPE_BYTES)
            TRY(bring_input(conduct, i, &conduct->seat->inputs[i]));
    conduct->timing.upload = lap(&since);
    TRY(procedure_run(procedure, conductor));
    TRY(team_finish(procedure));
    conduct->timing.compute = lap(&since);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            TRY(take_output(conduct, &procedure->outputs[i], keep[i], &outputs[i]));
    conduct->timing.download = lap(&since);
    return is_first(conduct) ? report_step(conduct) : STATUS_OK;
}

static Status check_and_run(Conduct *conduct, const Node *node, const Datum *inputs,
                            const bool *keep, Datum *outputs) {
    TRY(describe_inputs(conduct, node, inputs));
    TRY(typed_node_make(node, conduct->described, &conduct->region, &conduct->node,
                        conduct->seat->error));
    for (int i = 0; !is_first(conduct) && i < node->output_count; i++)
        if (!(conduct->seat->member->row_outputs >> i & 1))
            conduct->node.outputs[i] = NULL;
    return run_checked(conduct, keep, outputs);
}

Status conduct_seated(Run *run, const Seat *seat, const Node *node, const Datum *inputs,
                      const bool *keep, Datum *outputs) {
    Conduct conduct = {run, seat};
    conduct.described = REGION_NEW(&conduct.region, Tensor, node->input_count);
    conduct.held = REGION_NEW(&conduct.region, Buffer *, node->input_count);
    conduct.addresses = REGION_NEW(&conduct.region, const void *, node->input_count);
    conduct.procedure = (Procedure){
        .node = &conduct.node,
        .device = seat->device,
        .options = &run->job->parameters.plan,
        .inputs = conduct.addresses,
        .error = seat->error,
        .draws = run->job->draws,
        .member = seat->member,
        .checkpoint = checkpoint,
        .allocate = allocate,
        .context = &conduct,
        .outputs = REGION_NEW(&conduct.region, Tensor, node->output_count),
    };
    bool ready =
        conduct.described && conduct.held && conduct.addresses && conduct.procedure.outputs;
    Status status =
        ready ? check_and_run(&conduct, node, inputs, keep, outputs) : FAIL_NO_MEMORY(seat->error);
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

Status conduct_run(Run *run, const Node *node, const Datum *inputs, const bool *keep,
                   Datum *outputs) {
    Seat seat = {run_device(run), &run->job->error, NULL, inputs};
    return conduct_seated(run, &seat, node, inputs, keep, outputs);
}
