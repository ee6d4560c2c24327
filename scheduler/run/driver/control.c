/* If, Loop and Scan. The two loops differ only in what they feed their body and when they end. */
#include "kernels/ops/control/control.h"

#include <inttypes.h>
#include <string.h>

#include "kernels/core/util.h"
#include "scheduler/run/driver/segment.h"
#include "scheduler/run/driver/stack.h"
#include "scheduler/run/job_state.h"

enum { MOST_DEPTH = 64 };

/* Of all the scan outputs of one loop. It is also at most a quarter of the device's memory. */
#define MOST_STACKED_BYTES (2 * GIB)

/* An error's field in a subgraph means nothing in the request, so it joins the message. */
static Status run_subgraph(Run *run, const Node *node, const char *attribute, const Datum *inputs,
                           const bool *keep, Datum *outputs) {
    Error *error = &run->job->error;
    if (run->depth == MOST_DEPTH)
        return FAIL(error, STATUS_UNSUPPORTED, "subgraphs can nest at most %d deep", MOST_DEPTH);
    if (run->depth++ == 0)
        run->account.outer = node->origin_count > 0 ? node : NULL;
    Status status = frame_run(run, node_attribute(node, attribute)->graph, inputs, keep, outputs);
    if (--run->depth == 0)
        run->account.outer = NULL;
    if (status != STATUS_OK && strncmp(error->field, "nodes", strlen("nodes")) == 0) {
        error_prefix(error, "at %s.%s, ", attribute, error->field);
        error->field[0] = '\0';
    }
    return status;
}

static Status read_scalar(const Datum *datum, DType dtype, const char *name, int64_t *number,
                          Error *error) {
    const Tensor *type = &datum->tensor;
    if (type->dtype != dtype || shape_count(&type->shape) != 1)
        return FAIL(error, STATUS_INVALID_ARGUMENT, "%s is %s %s, but must be one %s", name,
                    dtype_name(type->dtype), shape_text(&type->shape).text, dtype_name(dtype));
    Tensor tensor;
    TRY(datum_read(datum, &tensor, error));
    *number = dtype_load_integer(dtype, tensor.data, 0);
    tensor_release(&tensor);
    return STATUS_OK;
}

static Status run_if(Run *run, const Node *node, const Datum *inputs, const bool *keep,
                     Datum *outputs, Region *region) {
    Error *error = &run->job->error;
    int64_t condition;
    TRY(read_scalar(&inputs[0], DTYPE_BOOL, "cond", &condition, error));
    const char *branch = condition ? "then_branch" : "else_branch";
    int count = node_attribute(node, branch)->graph->output_count;
    Datum *results = REGION_NEW(region, Datum, count);
    bool *keep_results = REGION_NEW(region, bool, count);
    if (!results || !keep_results)
        return FAIL_NO_MEMORY(error);
    int named = (int)min_i64(count, node->output_count);
    memcpy(keep_results, keep, (size_t)named);
    Status status = run_subgraph(run, node, branch, inputs + 1, keep_results, results);
    for (int i = 0; i < named; i++)
        outputs[i] = datum_retain(&results[i]);
    datum_release_all(results, count);
    return status;
}

typedef struct Iteration {
    Run *run;
    const Node *node;
    Error *error;
    ControlLayout layout;
    Datum *inputs, *results; /* the body's */
    bool *keep;              /* by result */
    Tensor *scanned;         /* by scan input */
    int *axes;               /* likewise */
    Stack *stacks;           /* by scan output */
    size_t stacked_bytes;
    int64_t index, trips;
    bool conditional; /* the body's first result can end the loop */
    int64_t going;
} Iteration;

static Status set_scalar(Datum *datum, DType dtype, int64_t number, Error *error) {
    datum_release(datum);
    TRY(tensor_create(dtype, &(Shape){0}, &datum->tensor, error));
    dtype_store_integer(dtype, datum->tensor.data, 0, number);
    return STATUS_OK;
}

static Status begin_loop(Iteration *loop, const Datum *inputs) {
    loop->conditional = loop->node->inputs[1] != NULL;
    if (loop->node->inputs[0])
        TRY(read_scalar(&inputs[0], DTYPE_INT64, "M", &loop->trips, loop->error));
    if (loop->conditional)
        return read_scalar(&inputs[1], DTYPE_BOOL, "cond", &loop->going, loop->error);
    return set_scalar(&loop->inputs[1], DTYPE_BOOL, true, loop->error);
}

static Status begin_scan(Iteration *loop, const Datum *inputs) {
    for (int i = 0; i < loop->layout.scan_inputs; i++) {
        const Datum *input = &inputs[loop->layout.carried + i];
        const Shape *shape = &input->tensor.shape;
        TRY(shape_axis(control_setting(loop->node, "scan_input_axes", i), shape->rank,
                       "attributes.scan_input_axes", &loop->axes[i], loop->error));
        int64_t length = shape->dims[loop->axes[i]];
        if (i > 0 && length != loop->trips)
            return INVALID(loop->error, "inputs",
                           "scan input %d has %" PRId64 " entries and the first has %" PRId64
                           ", but all must have as many",
                           i, length, loop->trips);
        loop->trips = length;
        TRY(datum_read(input, &loop->scanned[i], loop->error));
    }
    return STATUS_OK;
}

/* Sets those of the body's inputs that the last iteration did not. */
static Status feed(Iteration *loop) {
    if (loop->node->op == &op_loop)
        return set_scalar(&loop->inputs[0], DTYPE_INT64, loop->index, loop->error);
    for (int i = 0; i < loop->layout.scan_inputs; i++) {
        bool reversed = control_setting(loop->node, "scan_input_directions", i);
        Datum *slice = &loop->inputs[loop->layout.carried + i];
        datum_release(slice);
        TRY(stack_slice(&loop->scanned[i], loop->axes[i],
                        reversed ? loop->trips - 1 - loop->index : loop->index, &slice->tensor,
                        loop->error));
    }
    return STATUS_OK;
}

static Status stack_result(Iteration *loop, Stack *stack, const Datum *result) {
    size_t most = min_size(MOST_STACKED_BYTES, run_device(loop->run)->memory_limit / 4);
    loop->stacked_bytes += result->tensor.bytes;
    if (loop->stacked_bytes > most)
        return FAIL(loop->error, STATUS_OUT_OF_MEMORY,
                    "its scan outputs have outgrown %zu bytes; run fewer iterations at once", most);
    Tensor entry;
    TRY(datum_read(result, &entry, loop->error));
    Status status = stack_push(stack, &entry, loop->error);
    tensor_release(&entry);
    return status;
}

/* The node's place for the body's scan output `index`, if it is wanted; else -1. */
static int scan_port(const Iteration *loop, int index) {
    int port = loop->layout.carried + index;
    return port < loop->node->output_count && loop->node->outputs[port] ? port : -1;
}

static Status iterate(Iteration *loop) {
    const ControlLayout *layout = &loop->layout;
    TRY(job_check_wanted(loop->run->job));
    if (atomic_load(loop->run->interrupted))
        return FAIL(loop->error, STATUS_UNAVAILABLE, "the server is stopping");
    TRY(feed(loop));
    TRY(run_subgraph(loop->run, loop->node, "body", loop->inputs, loop->keep, loop->results));
    if (loop->conditional)
        TRY(read_scalar(&loop->results[0], DTYPE_BOOL, "the body's condition", &loop->going,
                        loop->error));
    int fed_back = layout->first_result + layout->carried;
    for (int i = 0; i < layout->scan_outputs; i++)
        if (scan_port(loop, i) >= 0)
            TRY(stack_result(loop, &loop->stacks[i], &loop->results[fed_back + i]));
    /* A Loop's condition is fed back like the carried values that follow it. */
    Datum *targets = loop->inputs + layout->first_input - layout->first_result;
    for (int i = 0; i < fed_back; i++) {
        datum_release(&targets[i]);
        targets[i] = datum_retain(&loop->results[i]);
    }
    datum_release_all(loop->results, layout->body->output_count);
    return STATUS_OK;
}

/* With no iteration to show them, the types of the scan outputs come from the body's shape rules.
 */
static Status type_empty_stacks(Iteration *loop, Region *region) {
    const ControlLayout *layout = &loop->layout;
    bool wanted = false;
    for (int i = 0; i < layout->scan_outputs; i++)
        wanted |= scan_port(loop, i) >= 0;
    if (!wanted)
        return STATUS_OK;
    ValueType *types = REGION_NEW(region, ValueType, layout->body->output_count);
    if (!types)
        return FAIL_NO_MEMORY(loop->error);
    TRY(feed(loop));
    Status status = segment_infer(loop->run, layout->body, loop->inputs, types);
    if (status != STATUS_OK) {
        error_prefix(loop->error, "with no iteration, its scan outputs' types are unknown: ");
        loop->error->field[0] = '\0';
        return status;
    }
    for (int i = 0; i < layout->scan_outputs; i++)
        loop->stacks[i].type = types[layout->first_result + layout->carried + i];
    return STATUS_OK;
}

static Status finish(Iteration *loop, Datum *outputs) {
    const Node *node = loop->node;
    for (int i = 0; i < loop->layout.carried && i < node->output_count; i++)
        outputs[i] = datum_retain(&loop->inputs[loop->layout.first_input + i]);
    for (int i = 0; i < loop->layout.scan_outputs; i++)
        if (scan_port(loop, i) >= 0)
            TRY(stack_finish(&loop->stacks[i], control_setting(node, "scan_output_axes", i),
                             control_setting(node, "scan_output_directions", i),
                             &outputs[scan_port(loop, i)].tensor, loop->error));
    return STATUS_OK;
}

static Status run_iterations(Iteration *loop, const Datum *inputs, Datum *outputs, Region *region) {
    const ControlLayout *layout = &loop->layout;
    for (int i = 0; i < layout->body->input_count; i++)
        loop->inputs[i] = datum_retain(&inputs[i]);
    for (int i = 0; i < layout->carried; i++)
        loop->keep[layout->first_result + i] = true;
    TRY(loop->node->op == &op_loop ? begin_loop(loop, inputs) : begin_scan(loop, inputs));
    for (; loop->index < loop->trips && loop->going; loop->index++) {
        Status status = iterate(loop);
        if (status != STATUS_OK) {
            error_prefix(loop->error, "in iteration %" PRId64 ", ", loop->index);
            return status;
        }
    }
    if (loop->index == 0)
        TRY(type_empty_stacks(loop, region));
    return finish(loop, outputs);
}

static Status run_loop(Run *run, const Node *node, const Datum *inputs, Datum *outputs,
                       Region *region) {
    ControlLayout layout = control_layout(node);
    Iteration loop = {
        .run = run,
        .node = node,
        .error = &run->job->error,
        .layout = layout,
        .inputs = REGION_NEW(region, Datum, layout.body->input_count),
        .results = REGION_NEW(region, Datum, layout.body->output_count),
        .keep = REGION_NEW(region, bool, layout.body->output_count),
        .scanned = REGION_NEW(region, Tensor, layout.scan_inputs),
        .axes = REGION_NEW(region, int, layout.scan_inputs),
        .stacks = REGION_NEW(region, Stack, layout.scan_outputs),
        .trips = INT64_MAX,
        .going = true,
    };
    if (!loop.inputs || !loop.results || !loop.keep || !loop.scanned || !loop.axes || !loop.stacks)
        return FAIL_NO_MEMORY(loop.error);
    Status status = run_iterations(&loop, inputs, outputs, region);
    datum_release_all(loop.inputs, layout.body->input_count);
    datum_release_all(loop.results, layout.body->output_count);
    for (int i = 0; i < layout.scan_inputs; i++)
        tensor_release(&loop.scanned[i]);
    for (int i = 0; i < layout.scan_outputs; i++)
        stack_destroy(&loop.stacks[i]);
    return status;
}

Status control_run(Run *run, const Node *node, const Datum *inputs, const bool *keep,
                   Datum *outputs) {
    TRY(control_check(node, &run->job->error));
    Region region = {0};
    Status status = node->op == &op_if ? run_if(run, node, inputs, keep, outputs, &region)
                                       : run_loop(run, node, inputs, outputs, &region);
    region_destroy(&region);
    return status;
}
