/* What an LSTM, GRU or RNN node says: its ports and attributes, read and checked. */
#pragma once

#include "kernels/core/builder.h"
#include "kernels/ops/recurrent/recurrence_layout.h"

/* GRU and RNN lack the last two inputs and the last output. */
enum { LAYER_X, LAYER_W, LAYER_R, LAYER_B, LAYER_LENGTHS, LAYER_H, LAYER_C, LAYER_P, LAYER_INPUTS };
enum { LAYER_Y, LAYER_Y_H, LAYER_Y_C, LAYER_OUTPUTS };

/* The choices of `activations`, in the order of CellFunctionKind. */
extern const char *const layer_function_names[];

/* The op's `traits` point to its CellKind. Sets all of `r` but its two types. */
Status layer_read(const Node *node, Recurrence *r, Error *error);

Status layer_infer(const Node *node, ValueType *outputs, Error *error);
