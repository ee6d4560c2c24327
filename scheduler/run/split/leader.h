/* Which of a job's inputs holds its rows. A request sends its weights like its data, so this goes
 * by how the graph reads them. A poor choice may be refused, but never changes a result. */
#pragma once

#include "scheduler/run/job.h"

/* Sets the input, or -1 if none has an axis, and the rows that it has in one run of the graph. */
Status leader_find(const Job *job, int *input, int64_t *rows, Error *error);
