/* An ONNX file becomes a model: its initializers turn into the store's constants. */
#include "api/models/from_onnx.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/formats/onnx.h"
#include "api/models/registry_internal.h"

static bool lies_within(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || length == 1);
}

static Status open_external(void *folder, const char *name, Buffer **buffer, size_t *bytes,
                            Error *error) {
    char joined[PATH_MAX];
    char path[PATH_MAX];
    char root[PATH_MAX];
    if (snprintf(joined, sizeof joined, "%s/%s", (const char *)folder, name) >= PATH_MAX ||
        !realpath(joined, path) || !realpath(folder, root) || !lies_within(path, root))
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "its external data, \"%.200s\", is not a file in the model's own folder", name);
    Tensor file;
    TRY(directory_read(path, &file, error));
    *buffer = file.buffer;
    *bytes = file.bytes;
    return STATUS_OK;
}

static Declaration declare(const OnnxPort *port) {
    return (Declaration){port->name, port->dtype, port->has_shape, port->shape, port->axis_names};
}

static Status take_ports(Model *model, const OnnxModel *onnx, Store *store, Error *error) {
    for (int i = 0; i < onnx->input_count; i++) {
        const OnnxPort *port = &onnx->inputs[i];
        model->inputs[i].declared = declare(port);
        model->inputs[i].free_axes = declaration_free_axes(&model->inputs[i].declared);
        if (port->fallback.dtype != DTYPE_NONE)
            TRY(store_add_constant(store, &port->fallback, &model->inputs[i].constant, error));
    }
    for (int i = 0; i < onnx->weight_count; i++)
        TRY(store_add_constant(store, &onnx->weights[i],
                               &model->inputs[onnx->input_count + i].constant, error));
    for (int i = 0; i < onnx->output_count; i++)
        model->outputs[i].declared = declare(&onnx->outputs[i]);
    return STATUS_OK;
}

Status from_onnx_build(Model *model, Store *store, const Tensor *file, const char *folder,
                       Error *error) {
    OnnxFiles files = {open_external, (void *)folder};
    OnnxModel *onnx;
    TRY(onnx_read(file->buffer, file->data, file->bytes, folder ? &files : NULL, &onnx, error));
    model->onnx = onnx;
    model->onnx_file = tensor_retain(file);
    TRY(model_set_graph(model, onnx->graph, error));
    return take_ports(model, onnx, store, error);
}
