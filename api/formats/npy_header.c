/* The header of an .npy file: a magic string, a version, a length, and a Python literal like
 * {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), } */
#include "api/formats/npy_header.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "api/formats/npy.h"
#include "kernels/core/util.h"

enum { MAGIC_BYTES = sizeof NPY_MAGIC - 1, WORD_BYTES = 32, HEADER_ALIGNMENT = 64 };

static const char *const type_codes[DTYPE_END] = {
    [DTYPE_BOOL] = "b1",      [DTYPE_INT8] = "i1",        [DTYPE_INT16] = "i2",
    [DTYPE_INT32] = "i4",     [DTYPE_INT64] = "i8",       [DTYPE_UINT8] = "u1",
    [DTYPE_UINT16] = "u2",    [DTYPE_UINT32] = "u4",      [DTYPE_UINT64] = "u8",
    [DTYPE_FP16] = "f2",      [DTYPE_FP32] = "f4",        [DTYPE_FP64] = "f8",
    [DTYPE_COMPLEX64] = "c8", [DTYPE_COMPLEX128] = "c16",
};

typedef struct Scanner {
    const char *at;
    const char *end;
} Scanner;

static void skip_spaces(Scanner *scanner) {
    while (scanner->at < scanner->end && isspace((unsigned char)*scanner->at))
        scanner->at++;
}

static bool take(Scanner *scanner, const char *token) {
    skip_spaces(scanner);
    size_t length = strlen(token);
    if ((size_t)(scanner->end - scanner->at) < length || memcmp(scanner->at, token, length) != 0)
        return false;
    scanner->at += length;
    return true;
}

static bool take_string(Scanner *scanner, char word[WORD_BYTES]) {
    if (!take(scanner, "'") && !take(scanner, "\""))
        return false;
    const char *close = memchr(scanner->at, scanner->at[-1], (size_t)(scanner->end - scanner->at));
    if (!close || close - scanner->at >= WORD_BYTES)
        return false;
    snprintf(word, WORD_BYTES, "%.*s", (int)(close - scanner->at), scanner->at);
    scanner->at = close + 1;
    return true;
}

/* Stops at a number that is too large for any size, so that the caller's next token fails. */
static bool take_size(Scanner *scanner, int64_t *size) {
    skip_spaces(scanner);
    const char *start = scanner->at;
    for (*size = 0; scanner->at < scanner->end && isdigit((unsigned char)*scanner->at) &&
                    *size <= SHAPE_MAX_ELEMENTS;)
        *size = *size * 10 + (*scanner->at++ - '0');
    return scanner->at > start;
}

static Status malformed(const char *expected, Error *error) {
    return FAIL(error, STATUS_INVALID_ARGUMENT,
                "the .npy file's header is malformed: expected %s; write it with numpy.save",
                expected);
}

static Status take_shape(Scanner *scanner, Shape *shape, Error *error) {
    if (!take(scanner, "("))
        return malformed("a tuple for 'shape'", error);
    for (shape->rank = 0; !take(scanner, ")");) {
        if (shape->rank == SHAPE_MAX_RANK)
            return FAIL(error, STATUS_INVALID_ARGUMENT,
                        "the .npy array has more than %d axes; reshape it", SHAPE_MAX_RANK);
        if (!take_size(scanner, &shape->dims[shape->rank++]))
            return malformed("a size of 0 or more in 'shape'", error);
        take(scanner, "L"); /* Python 2 */
        if (!take(scanner, ",")) {
            if (!take(scanner, ")"))
                return malformed("a comma after a size in 'shape'", error);
            break;
        }
    }
    return shape_check(shape, error);
}

static Status refuse_type(const char *descr, char kind, Error *error) {
    if (kind == 'O')
        return FAIL(error, STATUS_UNSUPPORTED,
                    "the .npy file is an object array, which holds a pickle and is never loaded; "
                    "convert it first, with array.astype(\"float32\") or array.astype(str)");
    if (kind == 'V' || strcmp(descr + 1, "f1") == 0)
        return FAIL(error, STATUS_UNSUPPORTED,
                    "the .npy file's dtype \"%s\" does not say what its elements are; send BF16 "
                    "and FP8 tensors as .safetensors",
                    descr);
    return FAIL(error, STATUS_UNSUPPORTED,
                "the .npy file's dtype \"%s\" is not supported; convert the array to bool, an "
                "integer type, float16 to float64, complex64, complex128 or strings",
                descr);
}

static Status take_type(Scanner *scanner, NpyHeader *header, Error *error) {
    if (take(scanner, "["))
        return FAIL(error, STATUS_UNSUPPORTED,
                    "the .npy file is a structured array; save each field as an array of its own");
    char descr[WORD_BYTES];
    if (!take_string(scanner, descr) || descr[0] == '\0')
        return malformed("a string for 'descr'", error);
    header->big_endian = descr[0] == '>';
    const char *code = strchr("<>|=", descr[0]) ? descr + 1 : descr;
    for (int dtype = 0; dtype < DTYPE_END; dtype++) {
        if (type_codes[dtype] && strcmp(code, type_codes[dtype]) == 0) {
            header->dtype = (DType)dtype;
            header->item_bytes = dtype_size(header->dtype);
            return STATUS_OK;
        }
    }
    if (code[0] != 'U' && code[0] != 'S')
        return refuse_type(descr, code[0], error);
    Scanner digits = {code + 1, code + strlen(code)};
    int64_t length;
    if (!take_size(&digits, &length) || digits.at != digits.end || length == 0 ||
        length > INT32_MAX / 4)
        return malformed("a string length of 1 or more in 'descr'", error);
    header->dtype = DTYPE_BYTES;
    header->unicode = code[0] == 'U';
    header->item_bytes = (size_t)length * (header->unicode ? 4 : 1);
    return STATUS_OK;
}

static Status take_dictionary(Scanner *scanner, NpyHeader *header, Error *error) {
    *header = (NpyHeader){.shape.rank = -1};
    bool has_order = false;
    if (!take(scanner, "{"))
        return malformed("a dictionary", error);
    for (char key[WORD_BYTES]; !take(scanner, "}"); take(scanner, ",")) {
        if (!take_string(scanner, key) || !take(scanner, ":"))
            return malformed("a key and a colon", error);
        if (strcmp(key, "descr") == 0 && header->dtype == DTYPE_NONE) {
            TRY(take_type(scanner, header, error));
        } else if (strcmp(key, "shape") == 0 && header->shape.rank < 0) {
            TRY(take_shape(scanner, &header->shape, error));
        } else if (strcmp(key, "fortran_order") == 0 && !has_order) {
            header->fortran_order = take(scanner, "True");
            has_order = header->fortran_order || take(scanner, "False");
            if (!has_order)
                return malformed("True or False for 'fortran_order'", error);
        } else {
            return malformed("only 'descr', 'fortran_order' and 'shape', once each", error);
        }
    }
    if (header->dtype == DTYPE_NONE || header->shape.rank < 0 || !has_order)
        return malformed("all of 'descr', 'fortran_order' and 'shape'", error);
    return STATUS_OK;
}

static Status cut_short(Error *error) {
    return FAIL(error, STATUS_INVALID_ARGUMENT,
                "the .npy file is cut short within its header; with curl, send it with "
                "--data-binary or -T, not -d");
}

Status npy_header_read(const char *data, size_t bytes, NpyHeader *header, size_t *data_offset,
                       Error *error) {
    if (bytes < MAGIC_BYTES + 2 + sizeof(uint32_t))
        return cut_short(error);
    if (memcmp(data, NPY_MAGIC, MAGIC_BYTES) != 0)
        return malformed("NumPy's magic string", error);
    int version = (unsigned char)data[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return FAIL(error, STATUS_UNSUPPORTED,
                    "the .npy file has format version %d; versions 1 to 3 are read", version);
    size_t length_bytes = version == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
    size_t start = MAGIC_BYTES + 2 + length_bytes;
    uint32_t length = 0;
    memcpy(&length, data + MAGIC_BYTES + 2, length_bytes);
    if (length > bytes - start)
        return cut_short(error);
    *data_offset = start + length;
    return take_dictionary(&(Scanner){data + start, data + *data_offset}, header, error);
}

Status npy_header_write(const NpyHeader *header, Text *text, Error *error) {
    const char *code = type_codes[header->dtype];
    if (!code && header->dtype != DTYPE_BYTES)
        return FAIL(error, STATUS_UNSUPPORTED, "NumPy has no type for %s",
                    dtype_name(header->dtype));
    size_t start = text->length;
    text_append(text, NPY_MAGIC "\1\0\0\0", MAGIC_BYTES + 4);
    size_t dictionary = text->length;
    if (code)
        text_printf(text, "{'descr': '%c%s'", header->item_bytes == 1 ? '|' : '<', code);
    else if (header->unicode)
        text_printf(text, "{'descr': '<U%zu'", header->item_bytes / 4);
    else
        text_printf(text, "{'descr': '|S%zu'", header->item_bytes);
    text_add(text, ", 'fortran_order': False, 'shape': (");
    for (int i = 0; i < header->shape.rank; i++)
        text_printf(text, "%" PRId64 ", ", header->shape.dims[i]);
    text_add(text, "), }");
    size_t used = text->length - start + 1;
    text_printf(text, "%*s\n", (int)(align_up(used, HEADER_ALIGNMENT) - used), "");
    if (text->failed)
        return FAIL_NO_MEMORY(error);
    uint16_t length = (uint16_t)(text->length - dictionary);
    memcpy(text->data + dictionary - sizeof length, &length, sizeof length);
    return STATUS_OK;
}
