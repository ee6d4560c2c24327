/* Forests on the CPU: the conductors, ranking and prediction. */
#include "kernels/ops/learn/forest/cpu/cpu.h"

#include "kernels/core/host.h"
#include "kernels/core/parallel.h"
#include "kernels/core/util.h"
#include "kernels/ops/learn/forest/cpu/sort.h"
#include "kernels/ops/select/select.h"

enum {
    RANKED_AT_ONCE = 1 << 19, /* elements for a thread, between checkpoints */
    WORTH_A_THREAD = 1 << 14, /* elements to rank, or walks */
    ROWS_OF_PIECE = 512,      /* go down each tree together, while it is in the cache */
};

int forest_cpu_workers(const Procedure *procedure, int64_t pieces, size_t bytes) {
    int64_t affordable = (int64_t)(procedure->device->memory_limit / 4 / max_size(bytes, 1));
    return (int)max_i64(1, min_i64(min_i64(pieces, affordable), host_core_count()));
}

typedef struct Ranker {
    const Table *table;
    const Ranking *ranking;
    OrderLayout layout;
    Keyed *items; /* twice the rows for each worker */
    int64_t first_column;
} Ranker;

static Status rank_column(void *context, int worker, int64_t item) {
    const Ranker *ranker = context;
    const Table *table = ranker->table;
    const Ranking *ranking = ranker->ranking;
    int64_t column = ranker->first_column + item;
    uint32_t rows = (uint32_t)table->rows;
    Keyed *items = ranker->items + 2 * table->rows * worker;
    for (uint32_t i = 0; i < rows; i++) {
        int64_t row = ranking->order ? ranking->order[i] : i;
        items[i] =
            (Keyed){order_key(&ranker->layout, table->data, row * table->columns + column), i};
    }
    const Keyed *sorted = keyed_sort(items, items + rows, rows);
    for (uint32_t i = 0, rank = 0; i < rows; i++) {
        bool is_new = i == 0 || sorted[i].key != sorted[i - 1].key;
        rank += i > 0 && is_new;
        Ranked ranked = {column, i, sorted[i].index, rank, is_new};
        ranking_store(ranking, table, &ranker->layout, ranked, sorted[i].key);
    }
    return STATUS_OK;
}

static Status rank_table(Procedure *procedure, const Table *table, const Ranking *ranking) {
    Ranker ranker = {table, ranking, order_of_type(table->dtype)};
    int64_t pieces = min_i64(table->columns, table->rows * table->columns / WORTH_A_THREAD);
    int workers = forest_cpu_workers(procedure, pieces, 2 * (size_t)table->rows * sizeof(Keyed));
    int64_t step = workers * divide_up(RANKED_AT_ONCE, table->rows);
    TRY(PROCEDURE_NEW(procedure, 2 * table->rows * workers, &ranker.items));
    for (; ranker.first_column < table->columns; ranker.first_column += step) {
        TRY(procedure_checkpoint(procedure, 0));
        int64_t columns = min_i64(step, table->columns - ranker.first_column);
        TRY(parallel_for(workers, columns, rank_column, &ranker));
    }
    return procedure_free(procedure, ranker.items);
}

static Status inspect(Procedure *procedure, const Forest *forest, Inspection *inspection) {
    (void)procedure;
    *inspection = (Inspection){0, FOREST_SOUND};
    for (uint64_t word = 0; word < forest->word_count; word++)
        inspection->checksum += forest_checksum_term(forest, word);
    for (uint64_t item = forest_item_count(&forest->header); item-- > 0;)
        if (!forest_item_is_sound(forest, item))
            inspection->first_flaw = item;
    return STATUS_OK;
}

typedef struct Poll {
    const Ballot *ballot;
    atomic_bool too_deep;
} Poll;

static Status vote_piece(void *context, int worker, int64_t piece) {
    (void)worker;
    Poll *poll = context;
    const Ballot *ballot = poll->ballot;
    uint32_t first = (uint32_t)piece * ROWS_OF_PIECE;
    uint32_t end = (uint32_t)min_i64(first + ROWS_OF_PIECE, ballot->rows);
    for (uint32_t tree = 0; tree < ballot->trees; tree++)
        for (uint32_t row = first; row < end; row++)
            if (!ballot_walk(ballot, tree, row))
                atomic_store(&poll->too_deep, true);
    for (uint32_t row = first; row < end; row++)
        ballot_count(ballot, row);
    return STATUS_OK;
}

static Status vote(Procedure *procedure, const Ballot *ballot) {
    Poll poll = {ballot};
    int workers = forest_cpu_workers(procedure, ballot->rows * ballot->trees / WORTH_A_THREAD, 0);
    TRY(parallel_for(workers, divide_up(ballot->rows, ROWS_OF_PIECE), vote_piece, &poll));
    *ballot->too_deep |= atomic_load(&poll.too_deep);
    return STATUS_OK;
}

static const ForestDevice cpu = {rank_table, forest_cpu_grow, inspect, vote};

FOREST_CONDUCTORS(DEVICE_CPU, cpu);
