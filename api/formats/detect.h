/* Tells the formats of a body apart by their content, and knows what people send by mistake. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "kernels/core/error.h"

typedef enum Format { FORMAT_JSON, FORMAT_NPY, FORMAT_SAFETENSORS } Format;

/* What a route takes. */
typedef enum WantedFile {
    WANTED_REQUEST,
    WANTED_TENSORS,
    WANTED_TABLE,
    WANTED_MODEL,
    WANTED_COUNT,
} WantedFile;

/* Mistakes that share a remedy, for a caller that words its own. */
typedef enum MistakeKind {
    MISTAKE_OTHER,
    MISTAKE_TENSORS,
    MISTAKE_JSON,
    MISTAKE_MODEL,
    MISTAKE_CHECKPOINT,
    MISTAKE_TABLE, /* in another format than CSV */
    MISTAKE_PICTURE,
    MISTAKE_ENCODED, /* as Content-Encoding could say */
    MISTAKE_CIRCUIT,
    MISTAKE_WRAPPED, /* what a slip with an HTTP client makes of the data */
    MISTAKE_KIND_COUNT,
} MistakeKind;

typedef struct Diagnosis {
    MistakeKind kind;
    const char *what;   /* follows "the file is" */
    const char *advice; /* for a client of the routes */
} Diagnosis;

/* Whether the data is known to be something else than what is wanted. */
bool format_diagnose(const char *data, size_t bytes, WantedFile wanted, Diagnosis *diagnosis);

/* Refuses a body that is known to be something else, saying what it is and what to do. For any
 * other it returns STATUS_OK, and leaves the error alone. */
Status format_refuse_mistake(const char *data, size_t bytes, WantedFile wanted, Error *error);

/* For a file of tensors: refuses mistakes. What it does not know is JSON. */
Status format_detect(const char *data, size_t bytes, Format *format, Error *error);

/* Refuses a file that is not ONNX, saying what it is where that is known. */
Status format_refuse_as_model(const char *data, size_t bytes, Error *error);
