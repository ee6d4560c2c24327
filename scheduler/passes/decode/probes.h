/* A graph's values at three lengths of the past, which show how each depends on the length. */
#pragma once

#include "scheduler/passes/decode/decoding.h"

/* The first step, the second, and the last. */
enum { PROBES = 3 };

/* A padded axis has this much room past the capacity: for a mask that runs ahead of the past, and a
 * last entry that is never in use. */
enum { SLACK = 8 };

typedef struct Probes {
    const DecodingRequest *request;
    const Target *target;
    Growth *inputs; /* the caller's; `cache` is not set here */
    int64_t lengths[PROBES];
    Graph *graphs[PROBES]; /* output i is the value whose id is i */
} Probes;

/* Along `axis` a value has `factor` times (length + `offset`) entries. */
typedef struct Stretch {
    int axis; /* or NO_AXIS */
    int64_t factor, offset;
} Stretch;

/* Sets the inputs' growth and the first probe. */
Status probes_open(Probes *probes, Error *error);

/* Sets the others. Lowers `*capacity` to the most at which the graph's shapes still fit. */
Status probes_reach(Probes *probes, int64_t *capacity, Error *error);
void probes_close(Probes *probes);

static inline const Value *probes_value(const Probes *probes, int probe, const Value *value) {
    return probes->graphs[probe]->outputs[value->id];
}

/* Whether the numbers, one for each probe, are `*base + *slope * length`. */
bool probes_fit_line(const Probes *probes, const int64_t *numbers, int64_t *base, int64_t *slope);

/* False when its shape changes in any other way. */
bool probes_stretch(const Probes *probes, const Value *value, Stretch *stretch);

/* The rows of the model's table of positions; 0 when it has none. */
int64_t probes_position_limit(const Probes *probes, Region *scratch);
