/* The list of targets, and the checks that they share. */
#include "tests/fuzz/fuzz.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"

static const struct {
    const char *name;
    FuzzTarget target;
} targets[] = {
    {"request", fuzz_request}, {"npy", fuzz_npy},       {"safetensors", fuzz_safetensors},
    {"onnx", fuzz_onnx},       {"csv", fuzz_csv},       {"qasm", fuzz_qasm},
    {"forest", fuzz_forest},   {"fusion", fuzz_fusion},
};

FuzzTarget fuzz_find(const char *name) {
    for (int i = 0; name && i < COUNT_OF(targets); i++)
        if (strcmp(name, targets[i].name) == 0)
            return targets[i].target;
    fputs("name one of the fuzzers:", stderr);
    for (int i = 0; i < COUNT_OF(targets); i++)
        fprintf(stderr, " %s", targets[i].name);
    fputs("\n", stderr);
    exit(EXIT_FAILURE);
}

void fuzz_run(FuzzTarget target, const void *data, size_t bytes) {
    char *copy = malloc(bytes + 1);
    PROMISE(copy);
    if (bytes > 0)
        memcpy(copy, data, bytes);
    copy[bytes] = '\0';
    target(copy, bytes);
    free(copy);
}

void fuzz_fail(const char *file, int line, const char *message) {
    fprintf(stderr, "%s:%d: broken promise: %s\n", file, line, message);
    abort();
}

bool fuzz_accepted(Status status, const Error *error) {
    if (status == STATUS_OK)
        return true;
    if (status == STATUS_INTERNAL)
        fuzz_fail(__FILE__, __LINE__, error->message);
    PROMISE(error->status == status);
    PROMISE(error->message[0] != '\0');
    return false;
}

void fuzz_require_json(const Text *text) {
    json_error_t failure;
    size_t flags = JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL;
    json_t *parsed = json_loadb(text_string(text), text->length, flags, &failure);
    if (!parsed)
        fuzz_fail(__FILE__, __LINE__, failure.text);
    json_decref(parsed);
}

char *fuzz_take_line(char **data, size_t *bytes) {
    char *line = *data;
    size_t length = strcspn(line, "\n");
    line[length] = '\0';
    size_t taken = min_size(length + 1, *bytes);
    *data += taken;
    *bytes -= taken;
    return line;
}
