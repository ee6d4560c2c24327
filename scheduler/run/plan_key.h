/* The key of a job's plan: everything that planning reads, as bytes. Jobs with equal keys share a
 * plan, and may share a batch. Keys are compared whole, so a hash's collision does no harm. */
#pragma once

#include "scheduler/run/job.h"

/* Sets job->state's key and hash. `deciding` is from pass_mark_deciding. */
Status plan_key_write(Job *job, const bool *deciding, Error *error);

/* Appends the part of a key that stands for a graph and the types of its inputs. */
void plan_key_add_graph(Text *key, const Graph *graph);
