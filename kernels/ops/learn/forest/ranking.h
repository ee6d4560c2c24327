/* Ranking a table's columns, as both back ends see it. */
#pragma once

#include "kernels/ops/learn/forest/rules.h"
#include "kernels/ops/select/select_layout.h"

/* Where the results go, on the device. Equal elements share a rank, and none is skipped. */
typedef struct Ranking {
    const uint32_t *order; /* in which the rows are taken; NULL for the table's own */
    uint32_t *ranks;       /* [columns, rows] */
    /* For a single column, if not NULL: its rows in ascending order, which `ranks` then follows,
     * and the element of each rank. */
    uint32_t *sorted_rows;
    void *distinct;
} Ranking;

/* An element of a sorted column. */
typedef struct Ranked {
    int64_t column;
    uint32_t position, row, rank;
    bool is_first; /* of its rank */
} Ranked;

/* `key` is the element's order_key. */
FOREST_INLINE void ranking_store(const Ranking *ranking, const Table *table,
                                 const OrderLayout *layout, Ranked ranked, uint64_t key) {
    if (!ranking->sorted_rows) {
        bool is_nan = key == UINT64_MAX >> (64 - layout->bits);
        ranking->ranks[ranked.column * table->rows + ranked.row] =
            is_nan ? RANK_MISSING : ranked.rank;
        return;
    }
    ranking->sorted_rows[ranked.position] = ranked.row;
    ranking->ranks[ranked.position] = ranked.rank;
    if (ranked.is_first)
        forest_copy_element(layout->bits / 8, ranking->distinct, ranked.rank, table->data,
                            ranked.row);
}
