#include "scheduler/run/driver/decoder.h"

#include <inttypes.h>

#include "kernels/core/util.h"
#include "kernels/core/watch.h"

enum {
    MOST_TRIES = 2,      /* the shapes after the prompt, and after one more step */
    STEPS_ROUNDING = 32, /* so that loops of about one length share their rewriting */
};

#define MOST_DECIDING_BYTES KIB

typedef struct DecoderLoop {
    Repetition loop; /* first, so that its hook can find the rest */
    Region region;
    int tries;
    KnownDecoding *known;
} DecoderLoop;

static bool may_be_past(const Repetition *loop, int index) {
    const Tensor *input = &loop->inputs[index].tensor;
    const StepInput *supply = &loop->supplies[index];
    return supply->supply == SUPPLY_FED && supply->free_axes >> PAST_AXIS & 1 &&
           input->shape.rank == PAST_RANK && dtype_in(input->dtype, TYPES_FLOAT);
}

/* The tokens in the longest past that has grown; 0 if none has. */
static int64_t past_length(const Repetition *loop) {
    int64_t longest = 0;
    for (int i = 0; i < loop->step->input_count; i++) {
        int64_t length = may_be_past(loop, i) ? loop->inputs[i].tensor.shape.dims[PAST_AXIS] : 0;
        if (length > longest && length > loop->step->inputs[i]->shape.dims[PAST_AXIS])
            longest = length;
    }
    return longest;
}

static Status check_capacity(const Repetition *loop) {
    bool applies = loop->run->job->repeat->capacity == 0;
    for (int i = 0; !applies && i < loop->step->input_count; i++)
        applies = may_be_past(loop, i);
    return applies ? STATUS_OK
                   : INVALID(&loop->run->job->error, "repeat.capacity",
                             "`capacity` is that of a decoder's cache, but no feed is a model's "
                             "past, [batch, heads, length, size]; leave it out");
}

static Status refuse_more(int64_t capacity, bool model_limits, Error *error) {
    return INVALID(
        error, "repeat.count", "the cache is full: it holds %" PRId64 " tokens, %s", capacity,
        model_limits ? "the most that the model takes; lower `count`, or shorten the prompt"
                     : "the prompt included; lower `count`, or raise repeat.capacity");
}

static Status warn(const Repetition *loop, const char *reason) {
    Job *job = loop->run->job;
    Text text = {0};
    text_printf(&text,
                "the pasts have no cache of fixed capacity, so each step is planned anew: %s",
                reason);
    job->repeat->warning = text.failed ? NULL : region_string(&job->graph->region, text.data);
    text_destroy(&text);
    return job->repeat->warning ? STATUS_OK : FAIL_NO_MEMORY(&job->error);
}

/* Why the step cannot be one plan, with the data that decides its shapes known; NULL if it can. */
static const char *find_obstacle(const Repetition *loop, const bool *deciding) {
    const Graph *graph = loop->step;
    for (int n = 0; n < graph->node_count; n++) {
        const Op *op = graph->nodes[n]->op;
        if (op->evaluate || op->flags & (OP_CONTROL | OP_PROCEDURE))
            return "the step has control flow, or an op that runs on the host";
    }
    for (int i = 0; i < graph->input_count; i++) {
        const Tensor *input = &loop->inputs[i].tensor;
        if (deciding[graph->inputs[i]->id] &&
            (loop->supplies[i].supply != SUPPLY_FIXED || input->bytes > MOST_DECIDING_BYTES ||
             input->dtype == DTYPE_BYTES))
            return "an input that changes, or a large one, decides a shape";
    }
    return NULL;
}

static Status describe_input(DecoderLoop *decoder, int index, bool decides, DecodingInput *input,
                             const void **data) {
    const Repetition *loop = &decoder->loop;
    const StepInput *supply = &loop->supplies[index];
    const StoredTensor *stored = loop->inputs[index].stored;
    *input = (DecodingInput){
        .type = repetition_input_type(loop, index),
        .fed_by = supply->supply == SUPPLY_FED ? supply->output : NOT_FED,
        .varies = supply->supply != SUPPLY_FIXED,
        .is_rows = supply->supply == SUPPLY_ROWS,
        .is_own = stored && stored_info(stored)->is_constant,
    };
    if (!decides)
        return STATUS_OK;
    Error *error = &loop->run->job->error;
    Tensor tensor;
    TRY(datum_read(&loop->inputs[index], &tensor, error));
    *data = region_copy(&decoder->region, tensor.data, tensor.bytes);
    tensor_release(&tensor);
    return *data ? STATUS_OK : FAIL_NO_MEMORY(error);
}

static Status look_up(DecoderLoop *decoder, const bool *deciding) {
    const Repetition *loop = &decoder->loop;
    const Graph *graph = loop->step;
    Job *job = loop->run->job;
    DecodingInput *inputs = REGION_NEW(&decoder->region, DecodingInput, graph->input_count);
    const void **data = REGION_NEW(&decoder->region, const void *, graph->input_count);
    if (!inputs || !data)
        return FAIL_NO_MEMORY(&job->error);
    for (int i = 0; i < graph->input_count; i++)
        TRY(describe_input(decoder, i, deciding[graph->inputs[i]->id], &inputs[i], &data[i]));
    int64_t steps = min_i64(loop->count - loop->index, INT32_MAX);
    DecodingRequest request = {graph, inputs, data,
                               (int64_t)align_up((size_t)steps, STEPS_ROUNDING),
                               job->repeat->capacity};
    Target target = {run_device(loop->run), job->parameters.plan};
    decodings_release(decoder->known);
    watch_set(&(Watch){run_check_wanted, loop->run});
    Status status = decodings_find(loop->run->decodings, job->owner, &request, &target,
                                   &decoder->known, &job->error);
    watch_set(NULL);
    return status;
}

static bool stacks_what_grows(const Repetition *loop, const Decoding *decoding) {
    for (int i = 0; i < loop->step->output_count; i++)
        if (decoding->outputs[i].axis != NO_AXIS &&
            (loop->retentions[i] == RETAIN_EACH || i == loop->until))
            return true;
    return false;
}

/* Ends the loop as it was written, if the rest of it can run with caches. */
static Status try_caches(Repetition *loop) {
    DecoderLoop *decoder = (DecoderLoop *)loop;
    Job *job = loop->run->job;
    int64_t length = past_length(loop), capacity = job->repeat->capacity;
    if (capacity > 0 && length >= capacity) /* also where the pasts get no cache */
        return refuse_more(capacity, false, &job->error);
    if (decoder->tries == MOST_TRIES || length == 0)
        return STATUS_OK;
    decoder->tries++;
    bool *deciding = REGION_NEW(&decoder->region, bool, loop->step->value_count);
    if (!deciding)
        return FAIL_NO_MEMORY(&job->error);
    pass_mark_deciding(loop->step, deciding);
    const char *obstacle = find_obstacle(loop, deciding);
    if (obstacle)
        return warn(loop, obstacle);
    TRY(look_up(decoder, deciding));
    if (!decoder->known->decoding.graph)
        return warn(loop, decoder->known->refusal.message);
    if (stacks_what_grows(loop, &decoder->known->decoding))
        return warn(loop, "a value that grows is wanted at every step");
    job->repeat->warning = NULL;
    loop->reshaped = NULL;
    loop->has_ended = true;
    return STATUS_OK;
}

/* Sets the lists of `cached`, a copy of `loop`, and moves the inputs over. */
static Status switch_step(Repetition *loop, const Decoding *decoding, Region *region,
                          Repetition *cached) {
    int inputs = loop->step->input_count, outputs = loop->step->output_count;
    StepInput *supplies = REGION_NEW(region, StepInput, inputs + 1);
    Retention *retentions = REGION_NEW(region, Retention, outputs + 1);
    cached->inputs = REGION_NEW(region, Datum, inputs + 1);
    cached->results = REGION_NEW(region, Datum, outputs + 1);
    Error *error = &loop->run->job->error;
    if (!supplies || !retentions || !cached->inputs || !cached->results)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < inputs; i++) {
        supplies[i] = decoding->inputs[i].cache == NOT_FED ? loop->supplies[i] : (StepInput){0};
        cached->inputs[i] = loop->inputs[i];
        loop->inputs[i] = (Datum){0};
    }
    for (int i = 0; i < outputs; i++)
        retentions[i] = decoding->outputs[i].cache == NOT_FED ? loop->retentions[i] : RETAIN_NONE;
    supplies[inputs] = (StepInput){SUPPLY_FED, outputs};
    cached->step = decoding->graph;
    cached->supplies = supplies;
    cached->retentions = retentions;
    Tensor *length = &cached->inputs[inputs].tensor;
    TRY(tensor_create(DTYPE_INT64, &(Shape){0}, length, error));
    dtype_store_integer(DTYPE_INT64, length->data, 0, decoding->length);
    return decoder_pad(loop->run, decoding, cached->inputs);
}

static Status hand_over(Repetition *loop, const Decoding *decoding, const Repetition *cached,
                        int64_t last_length) {
    for (int i = 0; i < loop->step->output_count; i++) {
        const Growth *growth = &decoding->outputs[i];
        if (loop->retentions[i] != RETAIN_LAST)
            continue;
        loop->results[i] = datum_retain(growth->cache == NOT_FED ? &cached->results[i]
                                                                 : &cached->inputs[growth->cache]);
        if (growth->axis != NO_AXIS)
            TRY(decoder_trim(loop->run, growth, last_length, &loop->results[i]));
    }
    return STATUS_OK;
}

static Status run_with_caches(Repetition *loop, const Decoding *decoding, Region *region,
                              Repetition *cached) {
    Error *error = &loop->run->job->error;
    int64_t first = loop->index, room = decoding->capacity - decoding->length;
    if (room <= 0)
        return refuse_more(decoding->capacity, decoding->model_limits, error);
    TRY(switch_step(loop, decoding, region, cached));
    cached->count = first + min_i64(loop->count - first, room);
    Status status = repetition_run(cached);
    loop->index = cached->index;
    TRY(status);
    if (loop->index < loop->count && !cached->met_until)
        return refuse_more(decoding->capacity, decoding->model_limits, error);
    return hand_over(loop, decoding, cached, decoding->length + loop->index - first - 1);
}

Status decoder_run(Repetition *loop) {
    TRY(check_capacity(loop));
    DecoderLoop decoder = {*loop};
    decoder.loop.reshaped = try_caches;
    Status status = repetition_run(&decoder.loop);
    loop->index = decoder.loop.index;
    if (status == STATUS_OK && !decoder.loop.reshaped) {
        Repetition cached = *loop;
        cached.inputs = cached.results = NULL;
        status = run_with_caches(loop, &decoder.known->decoding, &decoder.region, &cached);
        datum_release_all(cached.inputs, loop->step->input_count + 1);
        datum_release_all(cached.results, loop->step->output_count + 1);
    }
    decodings_release(decoder.known);
    region_destroy(&decoder.region);
    return status;
}
