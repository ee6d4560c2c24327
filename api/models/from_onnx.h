/* An ONNX file becomes a model. */
#pragma once

#include "api/models/model.h"

/* Fills a new model, whose weights are views of `file`. `folder` holds the external data that the
 * file may name; NULL refuses any. */
Status from_onnx_build(Model *model, Store *store, const Tensor *file, const char *folder,
                       Error *error);
