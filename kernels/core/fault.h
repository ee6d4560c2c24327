/* How a kernel reports bad data, such as an index out of range, without trapping: if `step` is 0,
 * it stores the offending value and its Launch's `step`, and goes on with something harmless. */
#pragma once

#include <stdint.h>

typedef struct Fault {
    int64_t step;
    int64_t value;
} Fault;

/* What a kernel needs to raise one: its Launch's `fault` and `step`. */
typedef struct FaultSlot {
    Fault *fault;
    int64_t step;
} FaultSlot;
