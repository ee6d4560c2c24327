/* How a kernel reports bad data, such as an index out of range, without trapping: it raises a
 * fault, and goes on with something harmless. For C and CUDA C++. */
#pragma once

#include <stdint.h>

#ifdef __CUDACC__
#define FAULT_INLINE static inline __host__ __device__
#else
#define FAULT_INLINE static inline
#endif

/* A run's first: the Launch's `step`, or 0 while there is none, and the offending value. */
typedef struct Fault {
    int64_t step;
    int64_t value;
} Fault;

/* What a kernel needs to raise one: its Launch's `fault` and `step`. */
typedef struct FaultSlot {
    Fault *fault;
    int64_t step;
} FaultSlot;

/* Threads may race here, but each would store the same step and one of its bad values. */
FAULT_INLINE void raise_fault(FaultSlot slot, int64_t value) {
    if (slot.fault->step != 0)
        return;
    slot.fault->value = value;
    slot.fault->step = slot.step;
#ifdef __CUDA_ARCH__
    __threadfence_system(); /* the host must see it before the run's stamp, which may not fence */
#endif
}
