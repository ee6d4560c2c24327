/* Tells the formats of a tensor file apart by their content. */
#pragma once

#include <stddef.h>

#include "kernels/core/error.h"

typedef enum Format { FORMAT_JSON, FORMAT_NPY, FORMAT_SAFETENSORS } Format;

/* Refuses what people often send by mistake, saying what it is. What it does not know is JSON. */
Status format_detect(const char *data, size_t bytes, Format *format, Error *error);

/* Refuses a file that is not ONNX, saying what it is where that is known. */
Status format_refuse_as_model(const char *data, size_t bytes, Error *error);
