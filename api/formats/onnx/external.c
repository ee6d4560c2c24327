/* Tensors whose data is in a file beside the model. */
#include <string.h>

#include "api/formats/onnx/reader.h"

enum { MOST_DIGITS = 18 };

static bool stays_in_folder(const char *path) {
    if (!*path || *path == '/' || strchr(path, '\\'))
        return false;
    for (const char *part = path; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && strncmp(part, "..", 2) == 0)
            return false;
        part += length;
    }
    return true;
}

/* NULL when the key is absent. */
static const char *find_entry(Reader *reader, Span proto, const char *key) {
    for (Span entry; proto_next(&proto, TENSOR_EXTERNAL, &entry);)
        if (strcmp(reader_field(reader, entry, ENTRY_KEY), key) == 0)
            return reader_field(reader, entry, ENTRY_VALUE);
    return NULL;
}

static size_t read_size(Reader *reader, Span proto, const char *key, size_t fallback) {
    const char *text = find_entry(reader, proto, key);
    if (!text)
        return fallback;
    size_t digits = strspn(text, "0123456789");
    if (digits > 0 && digits <= MOST_DIGITS && !text[digits])
        return strtoull(text, NULL, 10);
    READER_INVALID(reader, "its %s is \"%.40s\", but must be a number of bytes", key, text);
    return 0;
}

/* The file's bytes, which the reader holds until it ends. NULL after an error. */
static const Tensor *open_file(Reader *reader, const char *path) {
    const json_t *known = json_object_get(reader->opened_by_path, path);
    if (known)
        return (const Tensor *)reader->opened.data + json_integer_value(known);
    Tensor file = {0};
    reader->status =
        reader->files->open(reader->files->context, path, &file.buffer, &file.bytes, reader->error);
    if (!reader_ok(reader))
        return NULL;
    size_t index = reader->opened.length / sizeof file;
    if (!reader_append(reader, &reader->opened, &file, sizeof file))
        tensor_release(&file);
    if (!reader_enter(reader, reader->opened_by_path, path, (int64_t)index))
        return NULL;
    return (const Tensor *)reader->opened.data + index;
}

void external_read(Reader *reader, Span proto, Tensor *tensor) {
    const char *path = find_entry(reader, proto, "location");
    size_t offset = read_size(reader, proto, "offset", 0);
    size_t length = read_size(reader, proto, "length", shape_bytes(&tensor->shape, tensor->dtype));
    if (!path || !stays_in_folder(path))
        READER_INVALID(reader,
                       "its external data is at \"%.80s\", but must be at a relative path within "
                       "the model's folder",
                       path ? path : "");
    else if (!reader->files)
        reader_fail(reader, STATUS_UNSUPPORTED,
                    "its data is in the external file \"%.80s\", which an upload cannot read; save "
                    "the model as one file, or serve its folder with --models",
                    path);
    const Tensor *file = path && reader_ok(reader) ? open_file(reader, path) : NULL;
    if (!file)
        return;
    if (offset > file->bytes || length > file->bytes - offset) {
        READER_INVALID(reader,
                       "it takes %zu bytes from offset %zu of \"%.80s\", which has only %zu",
                       length, offset, path, file->bytes);
        return;
    }
    tensor->data = (char *)buffer_data(file->buffer) + offset;
    tensor->bytes = length;
    tensor->buffer = buffer_retain(file->buffer);
}
