/* A file becomes a model, whether it was just uploaded, is saved in the store, or is in --models.
 */
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "api/formats/onnx.h"
#include "api/models/check.h"
#include "api/models/from_onnx.h"
#include "api/models/registry_internal.h"
#include "api/run.h"

/* The ONNX reader is best at saying what any other file is. */
static bool is_json(const Tensor *file) {
    static const char LEADING[] = " \t\r\n\0\xEF\xBB\xBF\xFE\xFF"; /* marks of byte order too */
    const char *text = file->data;
    size_t at = 0;
    while (at < file->bytes && memchr(LEADING, text[at], sizeof LEADING - 1))
        at++;
    return at < file->bytes && text[at] == '{' && !onnx_recognise(file->data, file->bytes);
}

static Status build_graph(Registry *registry, const char *owner, const Lineage *lineage,
                          const Tensor *file, Model *model, Error *error) {
    TRY(buffer_create(file->bytes + 1, &model->file, error));
    char *text = memcpy(buffer_data(model->file), file->data, file->bytes);
    text[file->bytes] = '\0';
    RunSource source = {.body = text,
                        .body_bytes = file->bytes,
                        .store = registry->settings.store,
                        .registry = registry,
                        .lineage = lineage,
                        .owner = owner,
                        .device_count = registry->settings.device_count};
    TRY(run_define(&source, model, error));
    for (int i = 0; i < model->graph->input_count; i++)
        if (model->inputs[i].document == &model->document)
            return STATUS_OK;
    buffer_release(model->file); /* all of its data is parsed */
    model->file = NULL;
    return STATUS_OK;
}

static Status complete(Model *model, const char *name, Error *error) {
    model->name = region_string(&model->graph->region, name);
    if (!model->name)
        return FAIL_NO_MEMORY(error);
    for (const ModelCall *call = model->calls; call; call = call->next)
        model->fingerprint =
            XXH3_64bits_withSeed(&call->model->fingerprint, sizeof(uint64_t), model->fingerprint);
    TRY(model_index(model, error));
    return calibration_find_sites(model, error);
}

/* Hands over a model whose graph was built with `status`, or releases it. */
static Status finish(Model *built, Status status, const char *name, Model **model, Error *error) {
    if (status == STATUS_OK)
        status = complete(built, name, error);
    if (status == STATUS_OK)
        *model = built;
    else
        model_release(built);
    return status;
}

/* A saved model is not checked again, so that one which an older server took still opens. */
static Status build_file(Registry *registry, const char *owner, const Lineage *lineage,
                         const Tensor *file, bool is_new, Model **model, Error *error) {
    Model *built = model_create();
    if (!built)
        return FAIL_NO_MEMORY(error);
    built->version = 1;
    built->file_bytes = file->bytes;
    built->fingerprint = XXH3_64bits(file->data, file->bytes);
    Status status = is_json(file)
                        ? build_graph(registry, owner, lineage, file, built, error)
                        : from_onnx_build(built, registry->settings.store, file, NULL, error);
    if (status == STATUS_OK && is_new)
        status = check_model(built, error);
    return finish(built, status, lineage->name, model, error);
}

Status build_uploaded(Registry *registry, const char *owner, const Lineage *lineage,
                      const Tensor *file, Model **model, Error *error) {
    return build_file(registry, owner, lineage, file, true, model, error);
}

static Status restore_ranges(const Saved *saved, Model *model, Error *error) {
    Calibration *calibration;
    TRY(calibration_read(saved, model, &calibration, error));
    Status status = calibration ? calibration_apply(calibration, model, error) : STATUS_OK;
    free(calibration);
    return status;
}

static Status build_pinned(Registry *registry, const char *owner, const Lineage *lineage,
                           const Saved *saved, Model **model, Error *error) {
    Tensor file;
    TRY(stored_read(saved->file, &file, error));
    Model *built;
    Status status = build_file(registry, owner, lineage, &file, false, &built, error);
    tensor_release(&file);
    TRY(status);
    built->file_sequence = stored_sequence(saved->file);
    built->revision = stored_sequence(saved->calibration);
    status = restore_ranges(saved, built, error);
    if (status == STATUS_OK)
        *model = built;
    else
        model_release(built);
    return status;
}

Status build_saved(Registry *registry, const char *owner, const Lineage *lineage, Model **model,
                   Error *error) {
    Saved saved;
    Status status = saved_pin(registry->settings.store, owner, lineage->name, &saved, error);
    if (status == STATUS_NOT_FOUND)
        return registry_fail_missing(registry, owner, lineage->name, error);
    TRY(status);
    status = build_pinned(registry, owner, lineage, &saved, model, error);
    saved_release(&saved);
    return status;
}

Status build_shared(Registry *registry, const ModelFile *file, Model **model, Error *error) {
    Model *built = model_create();
    if (!built)
        return FAIL_NO_MEMORY(error);
    Tensor bytes = {0};
    Status status = directory_read(file->path, &bytes, error);
    if (status == STATUS_OK)
        status = from_onnx_build(built, registry->settings.store, &bytes, file->folder, error);
    if (status == STATUS_OK)
        status = check_model(built, error);
    built->version = file->version;
    built->file_bytes = bytes.bytes;
    built->is_shared = true;
    tensor_release(&bytes);
    return finish(built, status, file->name, model, error);
}
