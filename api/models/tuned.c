#include "api/models/tuned.h"

#include <stdlib.h>
#include <string.h>

#include "api/formats/onnx.h"
#include "api/json/field.h"
#include "scheduler/run/store/shared.h"

static bool has_folder(const Tuned *tuned) {
    size_t length = strlen(tuned->folder);
    for (int i = 0; i < tuned->count; i++) {
        const char *name = stored_info(tuned->pinned[i])->name;
        if (strncmp(name, tuned->folder, length) == 0 && name[length] == '/')
            return true;
    }
    return false;
}

static int compare_name(const void *name, const void *entry) {
    return strcmp(name, stored_info(*(StoredTensor *const *)entry)->name);
}

static StoredTensor *look_up(const Tuned *tuned, const char *full) {
    StoredTensor **entry = tuned->count == 0
                               ? NULL
                               : bsearch(full, (void *)tuned->pinned, (size_t)tuned->count,
                                         sizeof(void *), compare_name);
    return entry ? *entry : NULL;
}

/* An exporter writes a weight that equals another as an Identity of it. The folder's tensor of that
 * name would be passed over. */
static Status check_ties(const Tuned *tuned, const Graph *graph, Region *scratch, Error *error) {
    const Op *identity = op_named("Identity");
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = graph->nodes[i];
        if (node->op != identity || !node->outputs[0] || !node->outputs[0]->name)
            continue;
        const char *full;
        TRY(tuned_name(tuned, "", node->outputs[0]->name, scratch, &full, error));
        if (look_up(tuned, full))
            return INVALID(error, "weights",
                           "\"@%.200s\" cannot be used, since the file has that weight only as a "
                           "copy of another; export it with keep_initializers_as_inputs=True",
                           full);
    }
    return STATUS_OK;
}

Status tuned_open(Store *store, const char *owner, const json_t *weights, const Model *model,
                  Tuned *tuned, Error *error) {
    *tuned = (Tuned){0};
    const char *text = json_string_value(weights);
    if (!text || text[0] != '@' || store_check_name(text + 1, error) != STATUS_OK)
        return FIELD_WRONG(weights, "weights",
                           "the folder of stored tensors that holds them, like \"@tuned\"", error);
    if (!model->onnx)
        return FAIL_AT(error, STATUS_UNSUPPORTED, "weights",
                       "\"%.80s\" is a stored graph, which takes its weights as `inputs`; "
                       "`weights` is for ONNX models",
                       model->name);
    tuned->folder = text + 1;
    TRY(store_list(store, owner, &tuned->pinned, &tuned->count, error));
    if (!has_folder(tuned)) {
        tuned_close(tuned);
        store_look(store); /* another replica may have just stored it */
        tuned->folder = text + 1;
        TRY(store_list(store, owner, &tuned->pinned, &tuned->count, error));
    }
    Region scratch = {0};
    Status status = check_ties(tuned, model->graph, &scratch, error);
    region_destroy(&scratch);
    return status;
}

void tuned_close(Tuned *tuned) {
    for (int i = 0; tuned->pinned && i < tuned->count; i++)
        stored_release(tuned->pinned[i]);
    free((void *)tuned->pinned);
    *tuned = (Tuned){0};
}

Status tuned_name(const Tuned *tuned, const char *part, const char *name, Region *region,
                  const char **full, Error *error) {
    Text text = {0};
    text_printf(&text, "%s/%s%s", tuned->folder, part, name);
    *full = text.failed ? NULL : region_string(region, text_string(&text));
    text_destroy(&text);
    return *full ? STATUS_OK : FAIL_NO_MEMORY(error);
}

Status tuned_find(const Tuned *tuned, const char *full, const ValueType *type, StoredTensor **found,
                  Error *error) {
    *found = look_up(tuned, full);
    const StoredInfo *info = *found ? stored_info(*found) : NULL;
    if (!info || (info->dtype == type->dtype && shape_equal(&info->shape, &type->shape)))
        return STATUS_OK;
    return INVALID(error, "weights",
                   "\"@%.200s\" is %s %s, but the model needs %s %s; use another folder for each "
                   "model",
                   full, dtype_name(info->dtype), shape_text(&info->shape).text,
                   dtype_name(type->dtype), shape_text(&type->shape).text);
}

Status tuned_fail_empty(const Tuned *tuned, const Model *model, Error *error) {
    return FAIL_AT(
        error, STATUS_NOT_FOUND, "weights",
        "no tensor is stored as \"%.200s/NAME\" for a weight NAME of \"%.80s\"; train it "
        "first, or check the folder's name",
        tuned->folder, model->name);
}

static Status overwrite(StoredTensor *stored, const OnnxInitializer *weight, const Model *model,
                        Tensor *file, Error *error) {
    if (!weight->in_file)
        return FAIL_AT(error, STATUS_UNSUPPORTED, "model",
                       "the file holds \"%.80s\" as external data or as separate numbers, so it "
                       "cannot be replaced; save the model with raw data, in one file",
                       weight->name);
    Tensor data;
    TRY(stored_read(stored, &data, error));
    memcpy((char *)file->data + (weight->in_file - (const char *)model->onnx_file.data), data.data,
           data.bytes);
    tensor_release(&data);
    return STATUS_OK;
}

static Status overwrite_all(const Tuned *tuned, const Model *model, Region *scratch, Tensor *file,
                            Error *error) {
    bool any = false;
    for (int i = 0; i < model->onnx->initializer_count; i++) {
        const OnnxInitializer *weight = &model->onnx->initializers[i];
        const char *full;
        StoredTensor *stored;
        TRY(tuned_name(tuned, "", weight->name, scratch, &full, error));
        TRY(tuned_find(tuned, full, &weight->type, &stored, error));
        if (stored && shape_count(&weight->type.shape) > 0)
            TRY(overwrite(stored, weight, model, file, error));
        any |= stored != NULL;
    }
    return any ? STATUS_OK : tuned_fail_empty(tuned, model, error);
}

Status tuned_write_file(const Tuned *tuned, const Model *model, Tensor *file, Error *error) {
    TRY(tensor_copy(&model->onnx_file, file, error));
    Region scratch = {0};
    Status status = overwrite_all(tuned, model, &scratch, file, error);
    region_destroy(&scratch);
    if (status != STATUS_OK)
        tensor_release(file);
    return status;
}
