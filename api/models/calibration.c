/* Which nodes of a model are calibrated, and how their calibration is kept. */
#include "api/models/calibration.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"

enum { FORMAT_VERSION = 1, MOST_SITES = 4096 };

static bool is_layer(const Node *node) {
    static const char *const OPS[] = {"Conv", "Gemm", "Linear", "MatMul", NULL};
    for (const char *const *name = OPS; *name; name++)
        if (strcmp(node->op->name, *name) == 0)
            return true;
    return false;
}

Status calibration_find_sites(Model *model, Error *error) {
    Graph *graph = model->graph;
    bool *varies = REGION_NEW(&graph->region, bool, (size_t)graph->value_count);
    model->sites = REGION_NEW(&graph->region, Node *, (size_t)graph->node_count);
    if (!varies || !model->sites)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < graph->input_count; i++)
        varies[graph->inputs[i]->id] = model_input_is_required(&model->inputs[i]);
    for (int n = 0; n < graph->node_count; n++) {
        Node *node = graph->nodes[n];
        bool any = false;
        for (int i = 0; i < node->input_count; i++)
            any |= node->inputs[i] && varies[node->inputs[i]->id];
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i])
                varies[node->outputs[i]->id] = any;
        if (is_layer(node) && node->inputs[0] && varies[node->inputs[0]->id])
            model->sites[model->site_count++] = node;
    }
    return STATUS_OK;
}

static size_t bytes_for(int64_t count) {
    return sizeof(Calibration) + (size_t)count * sizeof(Activation);
}

Status calibration_create(const Model *model, Calibration **calibration, Error *error) {
    if (model->site_count == 0)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "\"%.80s\" has nothing to calibrate: no Conv, Gemm, Linear or MatMul has a "
                    "first operand that follows from a required input",
                    model->name);
    if (model->site_count > MOST_SITES)
        return FAIL(error, STATUS_TOO_LARGE,
                    "the model has %d products and convolutions to calibrate; the most is %d",
                    model->site_count, MOST_SITES);
    Calibration *made = *calibration = calloc(1, bytes_for(model->site_count));
    if (!made)
        return FAIL_NO_MEMORY(error);
    made->version = FORMAT_VERSION;
    made->fingerprint = model->fingerprint;
    made->count = model->site_count;
    return STATUS_OK;
}

/* `other` may be NULL. */
static void settle(Calibration *calibration, const Calibration *other, RangeMethod method) {
    calibration->calls += other ? other->calls : 0;
    for (int64_t i = 0; i < calibration->count; i++) {
        Activation *activation = &calibration->activations[i];
        if (other)
            histogram_merge(&activation->histogram, &other->activations[i].histogram);
        activation->range = histogram_range(&activation->histogram, method);
    }
}

Status calibration_apply(const Calibration *calibration, Model *model, Error *error) {
    for (int i = 0; i < model->site_count; i++)
        if (!node_set_range(model->graph, model->sites[i], calibration->activations[i].range))
            return FAIL_NO_MEMORY(error);
    return STATUS_OK;
}

static Status parse(const Tensor *file, const Model *model, Calibration **calibration,
                    Error *error) {
    Calibration head = {0};
    if (file->bytes > 0)
        memcpy(&head, file->data, min_size(file->bytes, sizeof head));
    if (head.version > FORMAT_VERSION)
        return FAIL(error, STATUS_UNSUPPORTED,
                    "its calibration's format is version %llu, and this server reads up to %d; "
                    "run a newer tensorpostd",
                    (unsigned long long)head.version, FORMAT_VERSION);
    if (file->bytes != bytes_for(model->site_count) || head.fingerprint != model->fingerprint ||
        head.count != model->site_count)
        return STATUS_OK;
    *calibration = malloc(file->bytes);
    if (!*calibration)
        return FAIL_NO_MEMORY(error);
    memcpy(*calibration, file->data, file->bytes);
    return STATUS_OK;
}

Status calibration_read(const Saved *saved, const Model *model, Calibration **calibration,
                        Error *error) {
    *calibration = NULL;
    Tensor file;
    TRY(stored_read(saved->calibration, &file, error));
    Status status = parse(&file, model, calibration, error);
    tensor_release(&file);
    return status;
}

Status calibration_accumulate(Store *store, const Saved *saved, const Model *model,
                              Calibration *calibration, RangeMethod method, Error *error) {
    size_t bytes = bytes_for(calibration->count);
    Calibration *earlier;
    TRY(calibration_read(saved, model, &earlier, error));
    Calibration *sum = malloc(bytes);
    if (sum)
        settle(memcpy(sum, calibration, bytes), earlier, method);
    free(earlier);
    if (!sum)
        return FAIL_NO_MEMORY(error);
    Tensor file = {DTYPE_UINT8, SHAPE((int64_t)bytes), sum, bytes};
    Status status = saved_put_calibration(store, saved, &file, error);
    if (status == STATUS_OK)
        memcpy(calibration, sum, bytes);
    free(sum);
    return status;
}
