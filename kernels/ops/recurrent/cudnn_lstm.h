/* A whole LSTM layer as one step of cuDNN's, where its persistent kernel is the fastest way. */
#pragma once

#include "kernels/ops/recurrent/layer.h"

/* Takes the layer's inputs and gives its outputs, with steps before sequences in both. False, with
 * nothing built, when cuDNN is not to run it. */
#ifdef TENSORPOST_CUDA
bool cudnn_lstm_build(Builder *builder, const Recurrence *r, const Value *const *layer,
                      const Value **results);
#else
#define cudnn_lstm_build(builder, r, layer, results) false
#endif
