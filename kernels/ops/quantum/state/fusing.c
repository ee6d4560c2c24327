/* Fusing: a gate joins the latest fused gate on its target, if it commutes with all in between. */
#include "kernels/core/util.h"
#include "kernels/ops/quantum/state/schedule.h"

/* One thread multiplies a fused gate's factors. */
enum { MOST_FACTORS = 32 };

/* Fused gates count from 1 here, and 0 is none. */
typedef struct Fusing {
    FusedGate fused[GROUP_MAX_GATES + 1];
    int count;
    int targeted[STATE_MAX_QUBITS]; /* by qubit: the latest with that target */
    int used[STATE_MAX_QUBITS];     /* the latest that has it in any role */
} Fusing;

/* The gate alone, with one of its homes as the target. */
static FusedGate orient(const Gate *gate, uint64_t home) {
    uint64_t others = gate->reads & ~home;
    FusedGate alone = {.target = (int8_t)__builtin_ctzll(home), .selector = NO_QUBIT};
    if (mask_count(others) == 1) {
        alone.selector = (int8_t)__builtin_ctzll(others);
    } else {
        alone.controls = others;
        alone.values = gate->values;
    }
    return alone;
}

/* Returns the fused gate that it can join, or 0. */
static int find_host(const Fusing *fusing, const Gate *gate, uint64_t home) {
    FusedGate alone = orient(gate, home);
    int index = fusing->targeted[alone.target];
    const FusedGate *host = &fusing->fused[index];
    if (index == 0 || host->factor_count == MOST_FACTORS ||
        (gate->moves && fusing->used[alone.target] != index))
        return 0;
    for (uint64_t others = gate->reads & ~home; others; others &= others - 1)
        if (fusing->targeted[__builtin_ctzll(others)] > index)
            return 0;
    bool same_selector = host->selector == NO_QUBIT || alone.selector == NO_QUBIT ||
                         host->selector == alone.selector;
    bool same_controls = host->controls == alone.controls && host->values == alone.values;
    return same_selector && same_controls ? index : 0;
}

/* Of the gate's homes, the one that a later gate moves first, and so may join it on. */
static uint64_t choose_home(const Gate *gate, const Gate *end, uint64_t homes) {
    for (gate++; gate < end && mask_count(homes) > 1; gate++)
        if (gate->moves & homes)
            return gate->moves;
    return mask_lowest(homes);
}

/* Returns the fused gate that takes it. */
static int place(Fusing *fusing, const Gate *gate, const Gate *end, uint64_t qubits) {
    uint64_t home = 0;
    int index = 0;
    for (uint64_t homes = gate->homes & qubits; homes && !index; homes &= homes - 1) {
        home = mask_lowest(homes);
        index = find_host(fusing, gate, home);
    }
    if (!index) {
        home = choose_home(gate, end, gate->homes & qubits);
        index = ++fusing->count;
        fusing->fused[index] = orient(gate, home);
    }
    FusedGate *host = &fusing->fused[index];
    if (host->selector == NO_QUBIT)
        host->selector = orient(gate, home).selector;
    host->factor_count++;
    host->varies |= factor_varies(gate->factor);
    fusing->targeted[host->target] = index;
    for (uint64_t rest = gate->moves | gate->reads; rest; rest &= rest - 1) {
        int *used = &fusing->used[__builtin_ctzll(rest)];
        *used = (int)max_i64(*used, index);
    }
    return index;
}

void schedule_fuse(Schedule *schedule, const Gate *gates, int count, uint64_t qubits) {
    Fusing fusing = {0};
    int hosts[GROUP_MAX_GATES];
    for (int i = 0; i < count; i++)
        hosts[i] = place(&fusing, &gates[i], gates + count, qubits);
    for (int index = 1; index <= fusing.count; index++) {
        FusedGate *fused = &fusing.fused[index];
        fused->first_factor = LIST_COUNT(Factor, &schedule->factors);
        LIST_ADD(&schedule->gates, *fused);
        for (int i = 0; i < count; i++) {
            if (hosts[i] != index)
                continue;
            Factor factor = gates[i].factor;
            factor.turned = gates[i].target != fused->target;
            LIST_ADD(&schedule->factors, factor);
        }
    }
}
