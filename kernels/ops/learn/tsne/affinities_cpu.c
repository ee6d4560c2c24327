/* t-SNE's affinities on the CPU: exact nearest neighbours, calibrated, then made symmetric. */
#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/ops/learn/tsne/formulas.h"
#include "kernels/ops/learn/tsne/lanes.h"
#include "kernels/ops/learn/tsne/tsne.h"

enum { TILE_VECTORS = TSNE_TILE_ROWS / LANES };

typedef struct Search {
    TsneTiles tiles;
    int neighbours;
    TsneEdge *lists; /* [rows, neighbours]; during the search, heaps with the farthest on top */
} Search;

static void fill_tiles(const Table *table, const TsneTiles *tiles) {
    bool is_double = table->dtype == DTYPE_FP64;
    double largest = 0;
    for (int64_t row = 0; row < table->rows; row++)
        for (int64_t column = 0; column < table->columns; column++)
            largest = fmax(largest, fabs(tsne_centred(tiles, table->data, is_double, row, column)));
    for (int64_t at = 0; at < tiles->count * tiles->columns * TSNE_TILE_ROWS; at++)
        tiles->values[at] = tsne_tiled(tiles, table->data, is_double, largest, at);
}

static void replace_farthest(TsneEdge *heap, int count, TsneEdge edge) {
    int at = 0;
    for (int child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && heap[child + 1].value > heap[child].value;
        if (heap[child].value <= edge.value)
            break;
        heap[at] = heap[child];
    }
    heap[at] = edge;
}

/* The squared distances from a row to 16 rows of a tile. */
static void measure(const float *own, const Lanes *others, int64_t columns, Lanes distances[4]) {
    Lanes a = {0}, b = {0}, c = {0}, d = {0};
    for (int64_t i = 0; i < columns; i++, own += TSNE_TILE_ROWS, others += TILE_VECTORS) {
        a += (others[0] - *own) * (others[0] - *own);
        b += (others[1] - *own) * (others[1] - *own);
        c += (others[2] - *own) * (others[2] - *own);
        d += (others[3] - *own) * (others[3] - *own);
    }
    memcpy(distances, (Lanes[]){a, b, c, d}, 4 * sizeof a);
}

static void search_tile(const Search *search, int row, int tile) {
    const TsneTiles *tiles = &search->tiles;
    int64_t tile_size = tiles->columns * TSNE_TILE_ROWS;
    const float *own = tiles->values + row / TSNE_TILE_ROWS * tile_size + row % TSNE_TILE_ROWS;
    const Lanes *others = (const Lanes *)(tiles->values + tile * tile_size);
    Lanes distances[TILE_VECTORS];
    for (int i = 0; i < TILE_VECTORS; i += 4)
        measure(own, others + i, tiles->columns, distances + i);
    TsneEdge *heap = search->lists + (int64_t)row * search->neighbours;
    for (int i = 0; i < TSNE_TILE_ROWS; i++) {
        TsneEdge edge = {tile * TSNE_TILE_ROWS + i, distances[i / LANES][i % LANES]};
        if (edge.value < heap->value && edge.row != row)
            replace_farthest(heap, search->neighbours, edge);
    }
}

static Status find_neighbours(Procedure *procedure, const Search *search) {
    const TsneTiles *tiles = &search->tiles;
    for (int64_t i = 0; i < (int64_t)tiles->rows * search->neighbours; i++)
        search->lists[i] = (TsneEdge){0, INFINITY};
    double entropy = log(node_real(procedure->node, "perplexity"));
    for (int own = 0; own < tiles->count; own++) {
        int first = own * TSNE_TILE_ROWS, end = (int)min_i64(first + TSNE_TILE_ROWS, tiles->rows);
        for (int turn = 0; turn < tiles->count; turn++) {
            TRY(procedure_checkpoint(procedure, TSNE_SEARCH_SHARE * own / tiles->count));
            for (int row = first; row < end; row++)
                search_tile(search, row, tsne_tile_at_turn(own, turn, tiles->count));
        }
        for (int64_t row = first; row < end; row++)
            tsne_calibrate(search->lists + row * search->neighbours, search->neighbours, entropy,
                           0.5 / tiles->rows);
    }
    return STATUS_OK;
}

/* Files each affinity under both of its rows, and leaves offsets[row] at the end of that row's. */
static void scatter_edges(const Search *search, const TsneMap *map) {
    int64_t count = (int64_t)map->rows * search->neighbours;
    memset(map->offsets, 0, ((size_t)map->rows + 1) * sizeof *map->offsets);
    for (int64_t i = 0; i < count; i++)
        map->offsets[search->lists[i].row + 1]++;
    for (int row = 0; row < map->rows; row++)
        map->offsets[row + 1] += map->offsets[row] + search->neighbours;
    for (int64_t i = 0; i < count; i++) {
        TsneEdge edge = search->lists[i];
        int32_t row = (int32_t)(i / search->neighbours);
        map->edges[map->offsets[row]++] = edge;
        map->edges[map->offsets[edge.row]++] = (TsneEdge){row, edge.value};
    }
}

/* Adds up the two edges between mutual neighbours. `places` has room for an index a row. */
static void merge_edges(const TsneMap *map, int32_t *places) {
    memset(places, -1, (size_t)map->rows * sizeof *places);
    int32_t read = 0, written = 0;
    for (int row = 0; row < map->rows; row++) {
        int32_t end = map->offsets[row];
        map->offsets[row] = written;
        for (; read < end; read++) {
            TsneEdge edge = map->edges[read];
            if (places[edge.row] >= map->offsets[row]) {
                map->edges[places[edge.row]].value += edge.value;
            } else {
                places[edge.row] = written;
                map->edges[written++] = edge;
            }
        }
    }
    map->offsets[map->rows] = written;
}

Status tsne_relate_on_cpu(Procedure *procedure, const Table *table, TsneMap *map) {
    Search search = {.neighbours = (int)tsne_neighbour_count(procedure->node)};
    int64_t count = table->rows * search.neighbours;
    int32_t *places;
    TRY(tsne_allocate_tiles(procedure, table, &search.tiles));
    TRY(PROCEDURE_NEW(procedure, count, &search.lists));
    TRY(PROCEDURE_NEW(procedure, 2 * count, &map->edges));
    TRY(PROCEDURE_NEW(procedure, map->rows + 1, &map->offsets));
    TRY(PROCEDURE_NEW(procedure, map->rows, &places));
    fill_tiles(table, &search.tiles);
    TRY(find_neighbours(procedure, &search));
    scatter_edges(&search, map);
    merge_edges(map, places);
    TRY(procedure_free(procedure, places));
    TRY(procedure_free(procedure, search.lists));
    return procedure_free(procedure, search.tiles.values);
}
