// How a hand-written kernel reports bad data: see kernels/core/fault.h.
#pragma once

#include "kernels/core/fault.h"

// Threads may race here, but each would store the same step and one of its bad values. The fence
// lets the host see the fault before the run's stamp, which then needs no fence of its own.
__device__ inline void raise_fault(FaultSlot slot, int64_t value) {
    if (slot.fault->step != 0)
        return;
    slot.fault->value = value;
    slot.fault->step = slot.step;
    __threadfence_system();
}
