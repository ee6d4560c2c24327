/* An instance: a model's graph for certain input shapes and outputs. Requests that agree on those
 * share one, so that they cost no time in the number of nodes. Thread-safe. */
#pragma once

#include "api/models/model.h"

typedef struct Instance {
    atomic_int references;
    Graph *graph;
    SharedGraph shared;
} Instance;

typedef struct InstanceForm {
    const Graph *inputs;   /* a graph that has only inputs, with their types and shapes */
    const Value **bound;   /* by input of the model: one of those */
    const Value **outputs; /* values of the model */
    int output_count;
} InstanceForm;

/* Finds or makes the instance. It borrows from the model, and after that can only be released. */
Status instance_acquire(Model *model, const InstanceForm *form, Instance **instance, Error *error);
void instance_release(Instance *instance); /* NULL is fine */

/* Gives the job, whose graph was the form's `inputs`, the instance's values and nodes. */
void instance_lend(const Instance *instance, Job *job);
