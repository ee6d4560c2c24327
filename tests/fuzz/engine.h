/* The server without HTTP, for targets that plan and run what they have read. Its device is the CPU
 * with so little memory that no run takes long. It holds the tensors "x", "w" and "b", and the
 * model "net". */
#pragma once

#include "api/run.h"

/* A source for this body, to which the caller adds the op or the model. A NUL within the body ends
 * its JSON, and raw tensors follow that; the body is moved to close the gap. */
RunSource engine_source(char *body, size_t bytes);

/* Decodes the request, runs it, and checks its reply. */
void engine_run(const RunSource *source);

/* Stores an ONNX file or a graph as a model, runs it on inputs that it declares, and deletes it. */
void engine_try_model(const char *data, size_t bytes);
