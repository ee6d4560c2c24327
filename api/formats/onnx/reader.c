/* The reader's errors, scratch memory and tables. */
#include "api/formats/onnx/reader.h"

#include <stdio.h>
#include <string.h>

enum { MOST_NOTED = 256 };

bool reader_ok(const Reader *reader) {
    return reader->status == STATUS_OK;
}

void reader_fail(Reader *reader, Status status, const char *format, ...) {
    if (!reader_ok(reader))
        return;
    reader->status = status;
    va_list arguments;
    va_start(arguments, format);
    error_vformat(reader->error, status, format, arguments);
    va_end(arguments);
}

void reader_lacks(Reader *reader, const char *format, ...) {
    if (json_object_size(reader->unsupported) == MOST_NOTED)
        return;
    Error words;
    va_list arguments;
    va_start(arguments, format);
    error_vformat(&words, STATUS_UNSUPPORTED, format, arguments);
    va_end(arguments);
    reader_enter(reader, reader->unsupported, words.message, 0);
}

bool reader_has(Reader *reader, const void *allocation) {
    if (!allocation && reader_ok(reader))
        reader->status = FAIL_NO_MEMORY(reader->error);
    return allocation && reader_ok(reader);
}

bool reader_spend(Reader *reader, size_t bytes) {
    if (bytes <= reader->allowance)
        reader->allowance -= bytes;
    else
        reader_fail(reader, STATUS_TOO_LARGE,
                    "the model grows to many times its size as its functions are inlined; export "
                    "it without functions");
    return reader_ok(reader);
}

bool reader_append(Reader *reader, Text *array, const void *entry, size_t bytes) {
    if (!reader_ok(reader))
        return false;
    text_append(array, entry, bytes);
    return reader_has(reader, array->failed ? NULL : array);
}

void *reader_allocate(Reader *reader, size_t count, size_t size) {
    void *memory = reader_ok(reader) ? region_allocate(&reader->scratch, count, size) : NULL;
    return reader_has(reader, memory) ? memory : NULL;
}

const char *reader_string(Reader *reader, Span span) {
    char *string = span.length > 0 ? reader_allocate(reader, span.length + 1, 1) : NULL;
    return string ? memcpy(string, span.at, span.length) : "";
}

const char *reader_field(Reader *reader, Span message, int number) {
    return reader_string(reader, proto_bytes(message, number));
}

bool reader_enter(Reader *reader, json_t *table, const char *name, int64_t number) {
    bool entered = json_object_set_new_nocheck(table, name, json_integer(number)) == 0;
    return reader_has(reader, entered ? table : NULL);
}
