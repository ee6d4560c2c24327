/* The fuzz targets. Each takes any bytes, and ends the process when the product breaks a promise.
 * libfuzzer.c hands them to libFuzzer, and replay.c runs them on files in an ordinary build. */
#pragma once

#include <stddef.h>

#include "kernels/core/error.h"
#include "kernels/core/text.h"

/* The data is followed by a NUL, as a body is, and the target may change it. */
typedef void (*FuzzTarget)(char *data, size_t bytes);

void fuzz_request(char *data, size_t bytes);
void fuzz_npy(char *data, size_t bytes);
void fuzz_safetensors(char *data, size_t bytes);
void fuzz_onnx(char *data, size_t bytes);
void fuzz_csv(char *data, size_t bytes);
void fuzz_qasm(char *data, size_t bytes);
void fuzz_forest(char *data, size_t bytes);
void fuzz_fusion(char *data, size_t bytes);

/* Ends the process, listing the names, when there is none of that name. `name` may be NULL. */
FuzzTarget fuzz_find(const char *name);

/* Runs the target on a copy of exactly that size, so that a sanitizer sees any read past it. */
void fuzz_run(FuzzTarget target, const void *data, size_t bytes);

/* For targets. */

_Noreturn void fuzz_fail(const char *file, int line, const char *message);
#define PROMISE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

/* Whether the call succeeded. A refusal must have a message, and must not be an internal error. */
bool fuzz_accepted(Status status, const Error *error);

void fuzz_require_json(const Text *text);

/* Cuts the first line off, and returns it. */
char *fuzz_take_line(char **data, size_t *bytes);
