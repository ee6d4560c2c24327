#include "scheduler/run/driver/decodings.h"

#include <string.h>

#include "kernels/core/util.h"
#include "kernels/core/watch.h"
#include "scheduler/run/plan_key.h"

/* The key holds the graph's constants, so it also measures the entry. */
#define MOST_KEY_BYTES (2 * MIB)

static void destroy(Keyed *keyed) {
    graph_destroy(((KnownDecoding *)keyed)->decoding.graph);
}

void decodings_release(KnownDecoding *known) {
    keyed_release((Keyed *)known);
}

static void write_key(Text *key, const char *owner, const DecodingRequest *request,
                      const Target *target) {
    const PlanOptions *options = &target->options;
    const int64_t settings[] = {target->device->kind, options->precision, options->strict,
                                request->steps, request->capacity};
    text_append(key, owner, strlen(owner) + 1);
    text_append(key, settings, sizeof settings);
    plan_key_add_graph(key, request->graph);
    for (int i = 0; i < request->graph->input_count; i++) {
        const DecodingInput *input = &request->inputs[i];
        const Shape *shape = &input->type.shape;
        const int32_t facts[] = {input->type.dtype, shape->rank,    input->fed_by,
                                 input->varies,     input->is_rows, input->is_own};
        text_append(key, facts, sizeof facts);
        text_append(key, shape->dims, (size_t)shape->rank * sizeof *shape->dims);
        if (request->data[i])
            text_append(key, request->data[i], shape_bytes(shape, input->type.dtype));
    }
}

Status decodings_find(Recents *decodings, const char *owner, const DecodingRequest *request,
                      const Target *target, KnownDecoding **known, Error *error) {
    Text key = {0};
    write_key(&key, owner, request, target);
    *known = (KnownDecoding *)recents_find(decodings, &key);
    if (*known) {
        text_destroy(&key);
        return STATUS_OK;
    }
    KnownDecoding *made = (KnownDecoding *)keyed_create(sizeof *made, &key, destroy);
    if (!made)
        return FAIL_NO_MEMORY(error);
    Status status = pass_decoding(request, target, &made->decoding, &made->refusal);
    if (status == STATUS_OUT_OF_MEMORY)
        *error = made->refusal;
    else /* a refusal is remembered, but a pass that was cut short says nothing about the graph */
        status = watch_check(error);
    if (status != STATUS_OK) {
        decodings_release(made);
        return status;
    }
    if (key.length <= MOST_KEY_BYTES)
        recents_keep(decodings, &made->keyed);
    *known = made;
    return STATUS_OK;
}
