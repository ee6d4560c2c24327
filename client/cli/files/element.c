/* Numbers and strings, in each notation. */
#include "client/cli/files/element.h"

#include <math.h>
#include <string.h>

#include "api/formats/chars.h"
#include "client/cli/process.h"
#include "client/cli/terminal.h"
#include "kernels/core/dtype.h"
#include "kernels/core/utf8.h"

enum { BRIEF_STRING_BYTES = 200 };

bool elements_are_real(const tp_tensor *tensor) {
    return dtype_in((DType)tensor->datatype, TYPES_REAL);
}

double element_value(const tp_tensor *tensor, size_t index) {
    return dtype_load((DType)tensor->datatype, tensor->data, (int64_t)index);
}

static void write_real(Text *text, double value, bool is_wide, Notation notation) {
    char digits[CHARS_MAX];
    const char *quote = notation == NOTATION_JSON ? "\"" : "";
    if (isnan(value))
        text_printf(text, "%sNaN%s", quote, quote);
    else if (isinf(value))
        text_printf(text, "%s%s%s%s", quote, value < 0 ? "-" : "", *quote ? "Infinity" : "inf",
                    quote);
    else if (notation == NOTATION_BRIEF)
        text_printf(text, "%.6g", value);
    else if (value == 0 && signbit(value))
        text_add(text, "-0.0"); /* most readers take -0 for the integer */
    else if (is_wide)
        text_append(text, digits, (size_t)(chars_print_double(digits, value) - digits));
    else
        text_append(text, digits, (size_t)(chars_print_float(digits, (float)value) - digits));
}

static void write_complex(Text *text, const tp_tensor *tensor, size_t index, Notation notation) {
    bool is_wide = tensor->datatype == TP_COMPLEX128;
    DType part = is_wide ? DTYPE_FP64 : DTYPE_FP32;
    double imaginary = dtype_load(part, tensor->data, 2 * (int64_t)index + 1);
    write_real(text, dtype_load(part, tensor->data, 2 * (int64_t)index), is_wide, notation);
    if (notation == NOTATION_JSON)
        text_add(text, ",");
    else if (!signbit(imaginary) || isnan(imaginary))
        text_add(text, "+");
    write_real(text, imaginary, is_wide, notation);
    text_add(text, notation == NOTATION_JSON ? "" : "j");
}

void write_json_string(Text *text, const char *bytes, size_t length) {
    text_add(text, "\"");
    for (size_t at = 0; at < length;) {
        uint32_t code;
        int size = utf8_decode(bytes + at, length - at, &code);
        code = size ? code : 0xfffd;
        at += size ? (size_t)size : 1;
        if (code > 0xffff)
            text_printf(text, "\\u%04x\\u%04x", 0xd7c0 + (code >> 10), 0xdc00 + (code & 0x3ff));
        else if (code < ' ' || code > '~')
            text_printf(text, "\\u%04x", code);
        else
            text_printf(text, "%s%c", code == '"' || code == '\\' ? "\\" : "", (int)code);
    }
    text_add(text, "\"");
}

/* Leaves the cursor at that string's length, which is checked against the tensor's size. */
static uint32_t seek_string(Elements *elements, size_t index) {
    const tp_tensor *tensor = elements->tensor;
    if (index < elements->index)
        *elements = (Elements){tensor};
    for (uint32_t length = 0;; elements->index++, elements->offset += sizeof length + length) {
        size_t left = tensor->bytes - elements->offset;
        if (left >= sizeof length)
            memcpy(&length, (const char *)tensor->data + elements->offset, sizeof length);
        if (left < sizeof length || length > left - sizeof length)
            quit(EXIT_UNREACHABLE, "the strings of \"%s\" in the reply are cut short",
                 tensor->name);
        if (elements->index == index)
            return length;
    }
}

static void write_string(Text *text, Elements *elements, size_t index, Notation notation) {
    uint32_t length = seek_string(elements, index);
    const char *bytes = (const char *)elements->tensor->data + elements->offset + sizeof length;
    if (notation == NOTATION_JSON) {
        write_json_string(text, bytes, length);
        return;
    }
    bool is_cut = notation == NOTATION_BRIEF && length > BRIEF_STRING_BYTES;
    text_add(text, "\"");
    if (notation != NOTATION_CSV)
        terminal_escape(text, bytes, is_cut ? BRIEF_STRING_BYTES : length);
    for (uint32_t i = 0; notation == NOTATION_CSV && i < length; i++)
        text_append(text, bytes[i] == '"' ? "\"\"" : bytes + i, bytes[i] == '"' ? 2 : 1);
    text_add(text, is_cut ? "...\"" : "\"");
}

void element_write(Text *text, Elements *elements, size_t index, Notation notation) {
    const tp_tensor *tensor = elements->tensor;
    DType dtype = (DType)tensor->datatype;
    if (dtype == DTYPE_BYTES) {
        write_string(text, elements, index, notation);
    } else if (dtype_in(dtype, TYPES_COMPLEX)) {
        write_complex(text, tensor, index, notation);
    } else if (dtype == DTYPE_BOOL) {
        text_add(text, element_value(tensor, index) != 0 ? "true" : "false");
    } else if (dtype_in(dtype, TYPES_INTEGER)) {
        char digits[CHARS_MAX];
        int64_t value = dtype_load_integer(dtype, tensor->data, (int64_t)index);
        char *end = dtype == DTYPE_UINT64 ? chars_print_unsigned(digits, (uint64_t)value)
                                          : chars_print_signed(digits, value);
        text_append(text, digits, (size_t)(end - digits));
    } else {
        write_real(text, element_value(tensor, index), dtype == DTYPE_FP64, notation);
    }
}

void write_shape(Text *text, const tp_tensor *tensor, const char *separator) {
    text_add(text, "[");
    for (size_t axis = 0; axis < tensor->rank; axis++)
        text_printf(text, "%s%lld", axis ? separator : "", (long long)tensor->shape[axis]);
    text_add(text, "]");
}
