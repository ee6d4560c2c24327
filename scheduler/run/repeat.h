/* How a job's graph runs again and again: where each input comes from at each step, and what is
 * kept of each output. The values that feeds and `until` name are outputs too. */
#pragma once

#include "kernels/core/tensor.h"

struct Job;

enum { UNTIL_NEVER = -1 };

typedef enum Supply {
    SUPPLY_FIXED,
    SUPPLY_FED,   /* after the first step, an output of the step before */
    SUPPLY_ROWS,  /* the next rows of its tensor, wrapping round */
    SUPPLY_INDEX, /* the step's number, an INT64 scalar */
} Supply;

typedef struct StepInput {
    Supply supply;
    int output;         /* that feeds it */
    unsigned free_axes; /* a bit for each axis whose size a feed may change */
    int64_t rows;       /* at each step; 0 takes one, without its axis */
    const char *field;  /* where the request asks for this, for errors */
} StepInput;

typedef enum Retention { RETAIN_NONE, RETAIN_EACH, RETAIN_LAST } Retention;

typedef struct Repeat {
    int64_t count;
    int64_t capacity;   /* of a decoder's cache, in tokens; 0 leaves it to the model */
    StepInput *inputs;  /* one for each of the graph's */
    Retention *outputs; /* likewise; a stored output is RETAIN_LAST */
    int until;          /* an output, or UNTIL_NEVER */
    /* If set, it is given the RETAIN_EACH outputs of each step, by output, and they are not
     * stacked. It runs on the driver's thread; its failure, in job->error, ends the loop. */
    Status (*emit)(struct Job *job, int64_t step, const Tensor *outputs);
    /* With it: whether another step may be given. If not, it has first waited a moment. */
    bool (*await_room)(struct Job *job);
    int64_t steps;       /* set by the driver: how many ran */
    const char *warning; /* likewise, for the report; may be NULL */
} Repeat;
