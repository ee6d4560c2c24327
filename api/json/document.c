/* Reading a JSON body: its encoding, the scan, then jansson on the envelope. */
#include "api/json/document.h"

#include <string.h>

#include "api/formats/detect.h"
#include "api/json/encoding.h"

static Status explain_failure(const Document *document, const json_error_t *failure, Error *error) {
    if (failure->text[0] == '\0' || json_error_code(failure) == json_error_out_of_memory)
        return FAIL_NO_MEMORY(error);
    /* jansson's position is just past the fault. */
    size_t offset = failure->position > 0 ? (size_t)failure->position - 1 : 0;
    const char *at = scan_original(&document->scan, document->text, offset);
    const char *advice = "";
    if (json_error_code(failure) == json_error_duplicate_key)
        advice = "; a key may not be given twice";
    else if (json_error_code(failure) == json_error_invalid_utf8)
        advice = "; send JSON in UTF-8";
    else if (strstr(failure->text, "newline") || strstr(failure->text, "control character"))
        advice = "; within a string, write a line end as \\n and a tab as \\t";
    else if (strstr(failure->text, "invalid escape"))
        advice = "; within a string, write a backslash twice";
    else if (json_error_code(failure) == json_error_null_character)
        return SYNTAX_FAIL(document->text, at, error, "only BYTES data may hold \\u0000");
    return SYNTAX_FAIL(document->text, at, error, "%s%s", failure->text, advice);
}

static Status scan_document(const Layout *layout, Document *document, Error *error) {
    TRY(encoding_to_utf8(&document->text, &document->converted, error));
    return scan_body(document->text, layout, &document->scan, error);
}

Status document_read(Span body, const Layout *layout, Document *document, Error *error) {
    *document = (Document){.text = body};
    Status status = scan_document(layout, document, error);
    if (status == STATUS_INVALID_ARGUMENT) {
        /* Where it is known what the body is instead, that says more. */
        WantedFile wanted = layout->is_tensor ? WANTED_TENSORS : WANTED_REQUEST;
        format_refuse_mistake(body.start, (size_t)(body.end - body.start), wanted, error);
        error->status = status;
    }
    TRY(status);
    json_error_t failure;
    document->envelope = envelope_parse(&document->scan.envelope, &failure);
    if (!document->envelope)
        return explain_failure(document, &failure, error);
    document->root = envelope_root(document->envelope);
    return STATUS_OK;
}

const Cut *document_data(const Document *document, const json_t *value) {
    if (!json_is_integer(value) || (size_t)json_integer_value(value) >= document->scan.cut_count)
        return NULL;
    return &document->scan.cuts[json_integer_value(value)];
}

void document_destroy(Document *document) {
    envelope_release(document->envelope);
    scan_destroy(&document->scan);
    text_destroy(&document->converted);
    *document = (Document){0};
}
