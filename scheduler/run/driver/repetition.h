/* A loop as the driver runs it, for `repeat` and for ONNX's Loop and Scan alike.
 *
 * A step that is one plan runs in stints (stint.h), which stay on the device: one for each step
 * while the feeds change shape, and then one for all the rest. Any other step, and one that is
 * split over devices, is a pass through the graph's segments. */
#pragma once

#include "scheduler/run/driver/run.h"

typedef struct Repetition Repetition;

struct Repetition {
    Run *run;
    const Graph *step;
    const StepInput *supplies;   /* by input */
    const Retention *retentions; /* by output */
    /* The caller owns the data in these two, and releases it whatever happens. */
    Datum *inputs;  /* for the next step; of SUPPLY_ROWS, the whole tensor */
    Datum *results; /* by output: the last step's, where that is RETAIN_LAST. It starts zeroed */
    int until;      /* an output, or UNTIL_NEVER */
    /* By ONNX's rules: the loop ends when that one BOOL is false, feeds may have any type and
     * shape, and the report counts every iteration. */
    bool is_onnx;
    int64_t count;
    int64_t index; /* of the next step; after a failure, of the one that failed */
    bool has_ended;
    bool met_until;
    uint64_t first_draw; /* Draws.step at index 0 */

    /* Is lent the RETAIN_EACH outputs of the step `index`, on the host and by output. */
    Status (*record)(Repetition *loop, const Tensor *outputs);
    /* May be NULL. It is called before a step whose inputs have changed shape, and may replace the
     * graph and the lists, as long as the retained outputs keep their positions. */
    Status (*reshaped)(Repetition *loop);
    void *context; /* for those two */
};

/* Runs the steps from `index` on. */
Status repetition_run(Repetition *loop);

/* What the step is given for an input. */
ValueType repetition_input_type(const Repetition *loop, int input);

/* For SUPPLY_ROWS: the row with which the next step starts. */
int64_t repetition_first_row(const Repetition *loop, int input);

/* run_checkpoint, with the share of the steps that are done. */
Status repetition_checkpoint(Repetition *loop);
