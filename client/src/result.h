/* Builds a result from a reply as it arrives: first its JSON text, then any raw bytes. */
#pragma once

#include "client/src/message.h"

/* NULL when memory runs out. */
tp_result *result_create(ReplyKind kind);

/* Forgets what has come. */
void result_clear(tp_result *result);

void result_set_origin(tp_result *result, const Origin *origin);

tp_status result_append_text(tp_result *result, const char *data, size_t bytes, Failure *failure);

/* The first raw bytes end the text. They go straight to their tensors' own aligned memory. */
tp_status result_append_raw(tp_result *result, const char *data, size_t bytes, Failure *failure);

/* At the end of the reply: checks that it was whole. */
tp_status result_finish(tp_result *result, Failure *failure);

/* A member of a whole reply; 0 or "" if it has none such. */
const char *result_string(const tp_result *result, const char *key);
int64_t result_integer(const tp_result *result, const char *key);

/* For a job that has failed or was cancelled: fills `failure` with its error. */
tp_status result_explain_job(const tp_result *result, Failure *failure);
