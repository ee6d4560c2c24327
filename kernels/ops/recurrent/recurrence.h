/* Recurrence: the internal op that runs the steps of an LSTM, a GRU or an RNN, forward or backward.
 * The products that involve all steps at once are Product nodes round it. */
#pragma once

#include "kernels/core/builder.h"
#include "kernels/core/candidate.h"
#include "kernels/ops/recurrent/recurrence_layout.h"

#define RECURRENT_ALGORITHMS CHOICES("persistent", "standard")

extern const Op recurrence_op;

/* Builds IN_GATES from X, which is [T, B, features], W, and a wide bias [D, G H] or NULL. */
const Value *recurrence_project(Builder *builder, const Recurrence *r, const Value *x,
                                const Value *w, const Value *bias);

/* Whether the products over all steps take the gates' gradients without narrowing them. */
bool recurrence_keeps_gradients_wide(const Recurrence *r, const PlanOptions *options);

/* Adds the node. Of the outputs, passes keep those that something reads. */
void recurrence_build(Builder *builder, const Recurrence *r,
                      const Value *const inputs[RECURRENCE_INPUTS],
                      const Value *outputs[RECURRENCE_OUTPUTS]);

/* For a batch rule: makes the requests more sequences along `axis`, and takes them apart again. */
const Value *recurrence_merge_requests(Builder *builder, const Node *node, const Batching *batching,
                                       int input, int axis);
const Value *recurrence_split_requests(Builder *builder, const Batching *batching,
                                       const Value *merged, Shape single, int axis);

static inline const Recurrence *recurrence_of(const Node *node) {
    return node->payload;
}

RecurrenceData recurrence_data(const Launch *launch);

/* STATUS_UNSUPPORTED unless the weights are so few that each sequence may well read them alone. */
Status recurrence_check_small(const Recurrence *r, Error *error);

/* For `prepare`: sets the kernel's precisions. `standard` hands the state to a product in the
 * weights' type; `persistent` narrows it only when the request insists on a precision. */
void recurrence_note_precision(const Problem *problem, bool persistent, Kernel *kernel);
