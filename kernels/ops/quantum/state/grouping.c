#include "kernels/ops/quantum/state/grouping.h"

#include "kernels/core/util.h"

/* Counts the gates that can run, and with `positions` lists them. */
static int scan(const Queue *queue, uint64_t qubits, int *positions) {
    uint64_t moved = 0, read = 0; /* by the gates that have to wait */
    int end = (int)min_i64(queue->count, queue->window);
    int count = 0;
    for (int i = 0; i < end && count < GROUP_MAX_GATES && qubits & ~moved; i++) {
        const Gate *gate = &queue->gates[i];
        if (gate->homes & qubits && !(gate->moves & (moved | read)) && !(gate->reads & moved)) {
            if (positions)
                positions[count] = i;
            count++;
        } else {
            moved |= gate->moves;
            read |= gate->reads;
        }
    }
    return count;
}

int grouping_count(const Queue *queue, uint64_t qubits) {
    return scan(queue, qubits, NULL);
}

static uint64_t open_qubits(const Search *search, uint64_t chosen) {
    uint64_t open = mask_count(chosen) < search->size ? search->allowed & ~chosen : 0;
    bool spent = mask_count(chosen & search->costly) >= search->costly_size;
    return spent ? open & ~search->costly : open;
}

/* Adds the qubit that gains most, for as long as one gains anything. */
uint64_t grouping_choose(const Queue *queue, const Search *search) {
    uint64_t chosen = search->required;
    if (mask_count(chosen | search->allowed) <= search->size && !search->costly)
        return chosen | search->allowed;
    int count = grouping_count(queue, chosen);
    for (;;) {
        uint64_t best = 0;
        for (uint64_t open = open_qubits(search, chosen); open; open &= open - 1) {
            int tried = grouping_count(queue, chosen | mask_lowest(open));
            if (tried > count) {
                count = tried;
                best = mask_lowest(open);
            }
        }
        if (!best)
            return chosen;
        chosen |= best;
    }
}

int grouping_take(Queue *queue, uint64_t qubits, Gate taken[GROUP_MAX_GATES]) {
    int positions[GROUP_MAX_GATES];
    int count = scan(queue, qubits, positions);
    if (count == 0)
        return 0;
    /* The gates that were passed over close up towards the back. */
    int left = count;
    for (int from = positions[count - 1], to = from; from >= 0; from--) {
        if (left > 0 && positions[left - 1] == from)
            taken[--left] = queue->gates[from];
        else
            queue->gates[to--] = queue->gates[from];
    }
    queue->gates += count;
    queue->count -= count;
    return count;
}
