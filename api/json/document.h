/* A JSON body: a tree for its envelope, and the text of its tensors' data, still to be parsed. */
#pragma once

#include "api/json/envelope.h"
#include "api/json/scan.h"

typedef struct Document {
    json_t *root; /* read-only. Where a tensor's data stood it holds an integer */
    Span text;    /* the body in UTF-8 */
    Text converted;
    Scan scan;
    Envelope *envelope;
} Document;

/* Borrows the body. Whatever happens, document_destroy must follow. */
Status document_read(Span body, const Layout *layout, Document *document, Error *error);

/* For a value that stands where a tensor or its `data` does: its cut, if it is data. */
const Cut *document_data(const Document *document, const json_t *value);

void document_destroy(Document *document);
