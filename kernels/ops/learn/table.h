/* What the learning ops share: the table X of rows by columns, its checks, and `random_state`.
 * Functions that take a Procedure work on its device, whichever kind that is. */
#pragma once

#include "kernels/core/team.h"
#include "kernels/core/typing.h"
#include "kernels/ops/learn/table_layout.h"

#define TABLE_TYPES (TYPES_NUMBER | TYPE(BOOL))
#define TABLE_RESULT_TYPES (TYPE(FP32) | TYPE(FP64))

/* An output of a fit. Since none is required, a request that names none gets them all, and a node
 * may leave any out. */
#define FIT_OUTPUT(name, port_types) \
    { (name), .types = (port_types), .flags = PORT_OPTIONAL }

/* One of those in X's result type. */
#define FIT_RESULT(name) \
    { (name), .types = TABLE_RESULT_TYPES, .flags = PORT_OPTIONAL | PORT_RESULT_OF_FIRST }

/* An input beside X, of any type; numbers that come with none take X's result type. */
#define FITTED_INPUT(name) \
    { (name), .types = TABLE_TYPES, .flags = PORT_RESULT_OF_FIRST }

#define RANDOM_STATE_ATTRIBUTE \
    { "random_state", "seed", ATTRIBUTE_INT }

/* The checks below are for an op's `infer`. */

/* The input is [rows, columns], with at least one column and `least_rows` rows. Both fit an int. */
Status table_check(const Node *node, int port, int64_t least_rows, Error *error);

/* The input is [rows] or [rows, targets], with the rows of the node's first input. */
Status table_check_targets(const Node *node, int port, Error *error);

/* The input has a rank in [least_rank, most_rank], and the first input's columns as its last axis.
 */
Status table_check_fitted(const Node *node, int port, int least_rank, int most_rank, Error *error);

/* A real attribute is finite and not negative. */
Status table_check_amount(const Node *node, const char *name, Error *error);

/* An integer attribute lies in [least, most]. */
Status table_check_range(const Node *node, const char *name, int64_t least, int64_t most,
                         Error *error);

/* `random_state` lies in scikit-learn's range. */
Status table_check_seed(const Node *node, Error *error);

/* `random_state`, or a fresh seed when that is left out. */
uint32_t table_seed(const Node *node);

/* An input of rank 2, or of rank 1 as a single column. A team's member gets its own rows. */
Table table_of(const Procedure *procedure, int port);

/* Whether the table is such a member's rows, so that what is summed over it is only a term. */
bool table_is_shared(const Procedure *procedure, const Table *table);

/* Its rows, and those of the other members. */
int64_t table_all_rows(const Procedure *procedure, const Table *table);

/* At most `most` rows, from `first` on. */
Table table_rows(const Table *table, int64_t first, int64_t most);

/* One row of an FP32 or FP64 table in the host's memory, less `origin`. */
void table_read_row(const Table *table, int64_t row, const double *origin, double *target);

/* Makes the table FP32 or FP64, through a copy in scratch memory unless it is so already. */
Status table_convert(Procedure *procedure, Table *table, DType dtype);

/* Makes an output of type FP32, FP64 or INT64 from as many elements of `source`, on the device.
 * Does nothing if nobody wants it. */
Status table_output(Procedure *procedure, int port, DType dtype, const Shape *shape,
                    DType source_dtype, const void *source);

/* Refuses the first infinity, or NaN unless those are allowed, by its row and column. Waits. */
Status table_check_finite(Procedure *procedure, const Table *table, bool allow_nan);

/* Words that refusal, for the element at `index` of an input. */
Status table_refuse_element(const char *name, int64_t columns, int64_t index, bool is_nan,
                            Error *error);
