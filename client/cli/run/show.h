/* Results, for people to read. */
#pragma once

#include "client/cli/files/write.h"

/* `files` says where each was written, if it was. `result` may be NULL, here and below. */
void show_tensors(Tensors tensors, const char *const *files, const tp_result *result);

void show_step(int64_t step, const tp_result *outputs);

void show_report(const tp_result *result, bool after_gap);
void show_warnings(const tp_result *result);

/* The forms that suit some results better than an array. Each is false if it does not apply. */
bool show_counts(const tp_tensor *outcomes, const tp_tensor *counts);
bool show_state(const tp_tensor *state);
bool show_top(const tp_tensor *tensor);
