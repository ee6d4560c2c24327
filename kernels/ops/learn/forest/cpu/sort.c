#include "kernels/ops/learn/forest/cpu/sort.h"

enum { FEW = 40, DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

static void insert_each(Keyed *items, uint32_t count) {
    for (uint32_t i = 1; i < count; i++) {
        Keyed item = items[i];
        uint32_t at = i;
        for (; at > 0 && items[at - 1].key > item.key; at--)
            items[at] = items[at - 1];
        items[at] = item;
    }
}

static void sort_by_digit(const Keyed *items, Keyed *sorted, uint32_t count, int shift) {
    uint32_t places[DIGITS] = {0};
    for (uint32_t i = 0; i < count; i++)
        places[(items[i].key >> shift) % DIGITS]++;
    for (uint32_t digit = 0, before = 0; digit < DIGITS; digit++) {
        uint32_t here = places[digit];
        places[digit] = before;
        before += here;
    }
    for (uint32_t i = 0; i < count; i++)
        sorted[places[(items[i].key >> shift) % DIGITS]++] = items[i];
}

Keyed *keyed_sort(Keyed *items, Keyed *spare, uint32_t count) {
    if (count <= FEW) {
        insert_each(items, count);
        return items;
    }
    uint64_t varying = 0;
    for (uint32_t i = 1; i < count; i++)
        varying |= items[i].key ^ items[0].key;
    for (int shift = 0; shift < 64; shift += DIGIT_BITS) {
        if ((varying >> shift) % DIGITS == 0)
            continue;
        Keyed *sorted = spare;
        sort_by_digit(items, sorted, count, shift);
        spare = items;
        items = sorted;
    }
    return items;
}
