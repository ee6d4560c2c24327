#include "scheduler/passes/origins.h"

#include <stdlib.h>

static int compare_origins(const void *a, const void *b) {
    return origin_rank(a) - origin_rank(b);
}

void origins_unite(Builder *builder, Node *merged, const Node *const *members, int member_count) {
    size_t count = 0;
    for (int m = 0; m < member_count; m++)
        count += (size_t)members[m]->origin_count;
    Origin *origins = REGION_NEW(&builder->graph->region, Origin, count);
    if (!builder_has(builder, origins))
        return;
    Origin *next = origins;
    for (int m = 0; m < member_count; m++)
        for (int i = 0; i < members[m]->origin_count; i++)
            *next++ = members[m]->origins[i];
    qsort(origins, count, sizeof *origins, compare_origins);
    merged->origins = origins;
    merged->origin_count = 0;
    for (size_t i = 0; i < count; i++)
        if (i == 0 || origin_rank(&origins[i]) != origin_rank(&origins[merged->origin_count - 1]))
            origins[merged->origin_count++] = origins[i];
}
