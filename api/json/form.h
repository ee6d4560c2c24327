/* The forms in which a body gives a tensor. Reading one does not parse its data, since the type may
 * depend on the rest of the request. */
#pragma once

#include "api/json/document.h"
#include "kernels/core/tensor.h"

typedef enum FormKind { FORM_DATA, FORM_BINARY, FORM_STORED } FormKind;

/* Its strings and outline are the document's. */
typedef struct TensorForm {
    FormKind kind;
    const char *name; /* NULL when it has none */
    DType dtype;      /* DTYPE_NONE when it does not say */
    bool has_shape;
    Shape shape;
    Span data;              /* of FORM_DATA */
    const Outline *outline; /* of that data; may be NULL */
    size_t binary_bytes;    /* of FORM_BINARY, which has a type and a shape */
    const char *stored;     /* of FORM_STORED, without the @ */
    /* Of FORM_STORED in a loop, else 0. */
    const char *update; /* the value that feeds it, and that replaces it in the store */
    bool persist;       /* and on the disk */
    int64_t batch;      /* rows at each step */
} TensorForm;

Status form_read(const Document *document, json_t *value, TensorForm *form, Error *error);

/* Reads the document as a FORM_BINARY whose binary_data_size, if left out, is `bytes`. */
Status form_read_head(const Document *document, size_t bytes, TensorForm *form, Error *error);

/* Parses a FORM_DATA as `dtype`. */
Status form_parse(const Document *document, const TensorForm *form, DType dtype, Tensor *tensor,
                  Error *error);
