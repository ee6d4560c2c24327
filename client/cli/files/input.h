/* What a word of the command line stands for: a value, a stored tensor, or what a file holds. These
 * quit on a failure, and all that they return is owned by the process. */
#pragma once

#include <jansson.h>

#include "client/cli/files/read.h"
#include "kernels/core/tensor.h"

typedef enum InputKind { INPUT_TENSOR, INPUT_JSON, INPUT_STORED } InputKind;

typedef struct Input {
    InputKind kind;
    const char *key; /* its name in a file of several, or NULL */
    Tensor tensor;
    const char *text; /* the JSON, or the stored name */
} Input;

typedef struct Inputs {
    int count;
    Input *items;
    Tensor labels; /* of a table, by --label; DTYPE_NONE if there are none */
} Inputs;

/* What is known of the place that an input goes to. */
typedef struct Demand {
    DType dtype;     /* or DTYPE_NONE */
    Shape shape;     /* of rank 0 if it is not known; -1 is a free size */
    bool is_encoded; /* it takes a picture's file */
} Demand;

typedef enum FileKind {
    FILE_JSON,
    FILE_NPY,
    FILE_SAFETENSORS,
    FILE_TABLE,
    FILE_PICTURE,
    FILE_CIRCUIT
} FileKind;

/* By its content, and by its name where that leaves doubt. */
FileKind file_kind(File file);

/* Refuses a file that is known to be something else than a model. */
void file_check_model(File file);

/* "-0.5" for "-.5", which JSON does not allow. */
const char *with_leading_zero(const char *word);

/* Whether the word is a value or @stored, and no file's name. */
bool input_is_inline(const char *word);

Inputs input_read(const char *word, const Demand *wanted);

/* Parses JSON as the client does: see client/src/verbatim.h. `name` is for messages. */
json_t *input_parse(const char *text, const char *name);

/* The text of what input_parse gave, or of a part of that. */
const char *input_dump(const json_t *value);

/* One tensor in JSON. Its name becomes the key. */
Input input_of_json(json_t *value);

/* Whether the JSON is the body of a run, and so no tensor. */
bool input_is_request(const json_t *value);

/* The option --datatype, else `otherwise`. */
DType input_datatype(DType otherwise);

/* With a `column`, that alone. */
Inputs table_read(File file, const char *column, const Demand *wanted);

/* The options of tables as keys and values in turn, ending with NULL. */
const char *const *table_options(void);

Tensor picture_read(File file, const Demand *wanted);
