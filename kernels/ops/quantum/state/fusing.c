/* Fusing. A gate joins the latest *run* of gates on its target, if it commutes with all in between.
 * A run becomes one fused gate, or several in a row where its selectors differ. */
#include "kernels/core/util.h"
#include "kernels/ops/quantum/state/schedule.h"

/* One thread multiplies a fused gate's factors. */
enum { MOST_FACTORS = 32 };

/* Runs count from 1, and 0 is none. */
typedef struct Fusing {
    uint64_t qubits;                     /* that can be targets */
    FusedGate runs[GROUP_MAX_GATES + 1]; /* the target, controls and latest selector of each */
    int count;
    int targeted[STATE_MAX_QUBITS]; /* by qubit: the latest run with that target */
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

static bool selectors_agree(const FusedGate *a, const FusedGate *b) {
    return a->selector == NO_QUBIT || b->selector == NO_QUBIT || a->selector == b->selector;
}

/* Returns the run that it should join, or 0. */
static int find_run(const Fusing *fusing, const Gate *gate, uint64_t home) {
    FusedGate alone = orient(gate, home);
    int index = fusing->targeted[alone.target];
    const FusedGate *run = &fusing->runs[index];
    if (index == 0 || (gate->moves && fusing->used[alone.target] != index) ||
        run->controls != alone.controls || run->values != alone.values)
        return 0;
    uint64_t others = gate->reads & ~home;
    for (uint64_t rest = others; rest; rest &= rest - 1)
        if (fusing->targeted[__builtin_ctzll(rest)] > index)
            return 0;
    /* Another selector is still cheap if it is not in a register: see RegisterGate.links. */
    return selectors_agree(run, &alone) || !(others & fusing->qubits) ? index : 0;
}

/* Of the gate's homes, the one that a later gate moves first, and so may join it on. */
static uint64_t choose_home(const Gate *gate, const Gate *end, uint64_t homes) {
    for (gate++; gate < end && mask_count(homes) > 1; gate++)
        if (gate->moves & homes)
            return gate->moves;
    return mask_lowest(homes);
}

/* Returns the run that takes it. */
static int place(Fusing *fusing, const Gate *gate, const Gate *end) {
    uint64_t home = 0;
    int index = 0;
    for (uint64_t homes = gate->homes & fusing->qubits; homes && !index; homes &= homes - 1) {
        home = mask_lowest(homes);
        index = find_run(fusing, gate, home);
    }
    if (!index)
        home = choose_home(gate, end, gate->homes & fusing->qubits);
    FusedGate alone = orient(gate, home);
    if (!index || alone.selector != NO_QUBIT) {
        index = index ? index : ++fusing->count;
        fusing->runs[index] = alone;
    }
    fusing->targeted[alone.target] = index;
    for (uint64_t rest = gate->moves | gate->reads; rest; rest &= rest - 1) {
        int *used = &fusing->used[__builtin_ctzll(rest)];
        *used = (int)max_i64(*used, index);
    }
    return index;
}

/* Adds a gate of a run to `fused`, which is first appended and begun anew if that cannot take it.
 */
static void add_factor(Schedule *schedule, FusedGate *fused, const Gate *gate) {
    FusedGate alone = orient(gate, mask_of(fused->target));
    if (fused->factor_count > 0 &&
        (fused->factor_count == MOST_FACTORS || !selectors_agree(fused, &alone))) {
        LIST_ADD(&schedule->gates, *fused);
        fused->factor_count = 0;
    }
    if (fused->factor_count == 0) {
        *fused = alone;
        fused->first_factor = LIST_COUNT(Factor, &schedule->factors);
    }
    if (alone.selector != NO_QUBIT)
        fused->selector = alone.selector;
    fused->factor_count++;
    fused->varies |= factor_varies(gate->factor);
    Factor factor = gate->factor;
    factor.turned = gate->target != fused->target;
    LIST_ADD(&schedule->factors, factor);
}

void schedule_fuse(Schedule *schedule, const Gate *gates, int count, uint64_t qubits) {
    Fusing fusing = {qubits};
    int runs[GROUP_MAX_GATES];
    for (int i = 0; i < count; i++)
        runs[i] = place(&fusing, &gates[i], gates + count);
    for (int index = 1; index <= fusing.count; index++) {
        FusedGate fused = {.target = fusing.runs[index].target};
        for (int i = 0; i < count; i++)
            if (runs[i] == index)
                add_factor(schedule, &fused, &gates[i]);
        LIST_ADD(&schedule->gates, fused);
    }
}
