/* If, Loop and Scan. The two loops differ only in what they feed their body and when they end. */
#include "kernels/ops/control/control.h"

#include <inttypes.h>
#include <string.h>

#include "kernels/core/util.h"
#include "scheduler/run/driver/repetition.h"
#include "scheduler/run/driver/segment.h"
#include "scheduler/run/driver/stack.h"

enum { MOST_DEPTH = 64 };

static Status enter_subgraph(Run *run, const Node *node) {
    if (run->depth == MOST_DEPTH)
        return FAIL(&run->job->error, STATUS_UNSUPPORTED, "subgraphs can nest at most %d deep",
                    MOST_DEPTH);
    if (run->depth++ == 0)
        run->account.outer = node->origin_count > 0 ? node : NULL;
    return STATUS_OK;
}

/* An error's field in a subgraph means nothing in the request, so it joins the message. */
static Status leave_subgraph(Run *run, const char *attribute, Status status) {
    Error *error = &run->job->error;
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
    const Graph *graph = node_attribute(node, branch)->graph;
    int count = graph->output_count;
    Datum *results = REGION_NEW(region, Datum, count);
    bool *keep_results = REGION_NEW(region, bool, count);
    if (!results || !keep_results)
        return FAIL_NO_MEMORY(error);
    int named = (int)min_i64(count, node->output_count);
    memcpy(keep_results, keep, (size_t)named);
    TRY(enter_subgraph(run, node));
    Status status =
        leave_subgraph(run, branch, frame_run(run, graph, inputs + 1, keep_results, results));
    for (int i = 0; i < named; i++)
        outputs[i] = datum_retain(&results[i]);
    datum_release_all(results, count);
    return status;
}

typedef struct Iteration {
    const Node *node;
    Error *error;
    ControlLayout layout;
    Repetition loop;
    StepInput *supplies;
    Retention *retentions;
    Stack *stacks; /* by scan output */
    size_t stacked_bytes;
} Iteration;

static Status set_scalar(Datum *datum, DType dtype, int64_t number, Error *error) {
    datum_release(datum);
    TRY(tensor_create(dtype, &(Shape){0}, &datum->tensor, error));
    dtype_store_integer(dtype, datum->tensor.data, 0, number);
    return STATUS_OK;
}

/* A Loop's condition is fed back like the carried values that follow it, unless the body only
 * passes it on. */
static Status begin_loop(Iteration *iteration) {
    Repetition *loop = &iteration->loop;
    Error *error = iteration->error;
    iteration->supplies[0].supply = SUPPLY_INDEX;
    bool condition_varies = loop->step->outputs[0] != loop->step->inputs[1];
    iteration->supplies[1] = (StepInput){condition_varies ? SUPPLY_FED : SUPPLY_FIXED, 0};
    if (iteration->node->inputs[0])
        TRY(read_scalar(&loop->inputs[0], DTYPE_INT64, "M", &loop->count, error));
    TRY(set_scalar(&loop->inputs[0], DTYPE_INT64, 0, error));
    if (!iteration->node->inputs[1])
        return set_scalar(&loop->inputs[1], DTYPE_BOOL, true, error);
    int64_t going;
    TRY(read_scalar(&loop->inputs[1], DTYPE_BOOL, "cond", &going, error));
    loop->until = condition_varies ? 0 : UNTIL_NEVER;
    loop->has_ended = !going;
    return STATUS_OK;
}

static Status stack_slices(const Tensor *whole, int axis, bool reversed, Tensor *rows,
                           Error *error) {
    Stack stack = {0};
    Status status = STATUS_OK;
    for (int64_t i = 0; status == STATUS_OK && i < whole->shape.dims[axis]; i++) {
        Tensor slice = {0};
        status = stack_slice(whole, axis, i, &slice, error);
        if (status == STATUS_OK)
            status = stack_push(&stack, &slice, error);
        tensor_release(&slice);
    }
    if (status == STATUS_OK)
        status = stack_finish(&stack, 0, reversed, rows, error);
    stack_destroy(&stack);
    return status;
}

/* Makes a scan input's entries its rows, in the order in which they are taken. If it has none, it
 * becomes an entry of zeros, which shows the body its type. */
static Status arrange(Datum *input, int axis, bool reversed, Error *error) {
    bool is_empty = input->tensor.shape.dims[axis] == 0;
    if (axis == 0 && !reversed && !is_empty)
        return STATUS_OK;
    TRY(datum_bring_to_host(input, error));
    Tensor rows;
    TRY(is_empty ? stack_slice(&input->tensor, axis, 0, &rows, error)
                 : stack_slices(&input->tensor, axis, reversed, &rows, error));
    datum_release(input);
    input->tensor = rows;
    return STATUS_OK;
}

static Status begin_scan(Iteration *iteration) {
    Repetition *loop = &iteration->loop;
    const Node *node = iteration->node;
    for (int i = 0; i < iteration->layout.scan_inputs; i++) {
        int port = iteration->layout.carried + i;
        const Shape *shape = &loop->inputs[port].tensor.shape;
        int axis;
        TRY(shape_axis(control_setting(node, "scan_input_axes", i), shape->rank,
                       "attributes.scan_input_axes", &axis, iteration->error));
        if (i > 0 && shape->dims[axis] != loop->count)
            return INVALID(iteration->error, "inputs",
                           "scan input %d has %" PRId64 " entries and the first has %" PRId64
                           ", but all must have as many",
                           i, shape->dims[axis], loop->count);
        loop->count = shape->dims[axis];
        iteration->supplies[port].supply = SUPPLY_ROWS;
        TRY(arrange(&loop->inputs[port], axis, control_setting(node, "scan_input_directions", i),
                    iteration->error));
    }
    return STATUS_OK;
}

static bool is_wanted(const Node *node, int port) {
    return port < node->output_count && node->outputs[port];
}

static void connect_results(Iteration *iteration) {
    const ControlLayout *layout = &iteration->layout;
    for (int port = 0; port < layout->carried + layout->scan_outputs; port++) {
        int result = layout->first_result + port;
        if (port < layout->carried)
            iteration->supplies[layout->first_input + port] = (StepInput){SUPPLY_FED, result};
        if (is_wanted(iteration->node, port))
            iteration->retentions[result] = port < layout->carried ? RETAIN_LAST : RETAIN_EACH;
    }
}

static Status stack_results(Repetition *loop, const Tensor *results) {
    Iteration *iteration = loop->context;
    const ControlLayout *layout = &iteration->layout;
    size_t most = stack_limit(run_device(loop->run));
    for (int i = 0; i < layout->scan_outputs; i++) {
        int result = layout->first_result + layout->carried + i;
        if (loop->retentions[result] != RETAIN_EACH)
            continue;
        iteration->stacked_bytes += results[result].bytes;
        if (iteration->stacked_bytes > most)
            return FAIL(iteration->error, STATUS_OUT_OF_MEMORY,
                        "its scan outputs have outgrown %zu bytes; run fewer iterations at once",
                        most);
        TRY(stack_push(&iteration->stacks[i], &results[result], iteration->error));
    }
    return STATUS_OK;
}

/* With no iteration to show them, the types of the scan outputs come from the body's shape rules.
 */
static Status type_empty_stacks(Iteration *iteration, Region *region) {
    const ControlLayout *layout = &iteration->layout;
    bool wanted = false;
    for (int i = 0; i < layout->scan_outputs; i++)
        wanted |= is_wanted(iteration->node, layout->carried + i);
    if (!wanted)
        return STATUS_OK;
    ValueType *types = REGION_NEW(region, ValueType, layout->body->output_count);
    if (!types)
        return FAIL_NO_MEMORY(iteration->error);
    for (int i = 0; i < layout->body->input_count; i++)
        if (iteration->loop.inputs[i].spread)
            TRY(datum_bring_to_host(&iteration->loop.inputs[i], iteration->error));
    Status status = segment_infer(iteration->loop.run, layout->body, iteration->loop.inputs, types);
    if (status != STATUS_OK) {
        error_prefix(iteration->error, "with no iteration, its scan outputs' types are unknown: ");
        iteration->error->field[0] = '\0';
        return status;
    }
    for (int i = 0; i < layout->scan_outputs; i++)
        iteration->stacks[i].type = types[layout->first_result + layout->carried + i];
    return STATUS_OK;
}

static Status finish(Iteration *iteration, Datum *outputs) {
    const Node *node = iteration->node;
    const ControlLayout *layout = &iteration->layout;
    const Repetition *loop = &iteration->loop;
    const Datum *carried =
        loop->index > 0 ? loop->results + layout->first_result : loop->inputs + layout->first_input;
    for (int i = 0; i < layout->carried && i < node->output_count; i++)
        outputs[i] = datum_retain(&carried[i]);
    for (int i = 0; i < layout->scan_outputs; i++)
        if (is_wanted(node, layout->carried + i))
            TRY(stack_finish(&iteration->stacks[i], control_setting(node, "scan_output_axes", i),
                             control_setting(node, "scan_output_directions", i),
                             &outputs[layout->carried + i].tensor, iteration->error));
    return STATUS_OK;
}

static Status iterate(Iteration *iteration, const Datum *inputs, Datum *outputs, Region *region) {
    Repetition *loop = &iteration->loop;
    for (int i = 0; i < loop->step->input_count; i++)
        loop->inputs[i] = datum_retain(&inputs[i]);
    connect_results(iteration);
    TRY(iteration->node->op == &op_loop ? begin_loop(iteration) : begin_scan(iteration));
    TRY(enter_subgraph(loop->run, iteration->node));
    Status status = leave_subgraph(loop->run, "body", repetition_run(loop));
    if (status != STATUS_OK) {
        error_prefix(iteration->error, "in iteration %" PRId64 ", ", loop->index);
        return status;
    }
    if (loop->index == 0)
        TRY(type_empty_stacks(iteration, region));
    return finish(iteration, outputs);
}

static Status run_loop(Run *run, const Node *node, const Datum *inputs, Datum *outputs,
                       Region *region) {
    ControlLayout layout = control_layout(node);
    const Graph *body = layout.body;
    Iteration iteration = {
        .node = node,
        .error = &run->job->error,
        .layout = layout,
        .supplies = REGION_NEW(region, StepInput, body->input_count),
        .retentions = REGION_NEW(region, Retention, body->output_count),
        .stacks = REGION_NEW(region, Stack, layout.scan_outputs),
    };
    Repetition *loop = &iteration.loop;
    *loop = (Repetition){
        .run = run,
        .step = body,
        .supplies = iteration.supplies,
        .retentions = iteration.retentions,
        .inputs = REGION_NEW(region, Datum, body->input_count),
        .results = REGION_NEW(region, Datum, body->output_count),
        .until = UNTIL_NEVER,
        .is_onnx = true,
        .count = INT64_MAX,
        .first_draw = run->job->draws.step,
        .record = stack_results,
        .context = &iteration,
    };
    if (!loop->supplies || !loop->retentions || !loop->inputs || !loop->results ||
        !iteration.stacks)
        return FAIL_NO_MEMORY(iteration.error);
    Status status = iterate(&iteration, inputs, outputs, region);
    datum_release_all(loop->inputs, body->input_count);
    datum_release_all(loop->results, body->output_count);
    for (int i = 0; i < layout.scan_outputs; i++)
        stack_destroy(&iteration.stacks[i]);
    return status;
}

Status control_run(Run *run, const Node *node, const Datum *inputs, const bool *keep,
                   Datum *outputs) {
    TRY(control_check(node, &run->job->error));
    /* A subgraph numbers its nodes from 0 again, so its draws also follow from this node's place.
     */
    Draws *draws = &run->job->draws;
    uint64_t outer_step = draws->step;
    draws->step = draw_mix(draw_mix(outer_step) + draw_seed(node).bits);
    Region region = {0};
    Status status = node->op == &op_if ? run_if(run, node, inputs, keep, outputs, &region)
                                       : run_loop(run, node, inputs, outputs, &region);
    region_destroy(&region);
    draws->step = outer_step;
    return status;
}
