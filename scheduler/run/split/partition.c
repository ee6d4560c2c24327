#include "scheduler/run/split/partition.h"

#include <string.h>

#include "kernels/core/util.h"
#include "scheduler/run/plan_key.h"

#define MOST_KEPT_BYTES (16 * MIB)

static void destroy(Keyed *keyed) {
    Partition *partition = (Partition *)keyed;
    for (int i = 0; i < DEVICES_MAX; i++)
        graph_destroy(partition->shards[i].graph);
}

static void write_key(Text *key, const PartitionRequest *request) {
    const PlanOptions *options = &request->target.options;
    const int64_t settings[] = {
        request->total,  request->devices, (intptr_t)request->target.device, options->precision,
        options->strict, options->fusion,  (int64_t)options->workspace_limit};
    text_append(key, request->owner, strlen(request->owner) + 1);
    text_append(key, settings, sizeof settings);
    plan_key_add_graph(key, request->graph);
    for (int i = 0; i < request->graph->input_count; i++) {
        const int64_t facts[] = {request->rows[i].axis, request->rows[i].groups,
                                 request->given[i].axis};
        text_append(key, facts, sizeof facts);
        if (request->data[i])
            text_append(key, request->data[i], value_bytes(request->graph->inputs[i]));
    }
}

static Status fill(Partition *partition, const PartitionRequest *request, Proof *proof,
                   Error *error) {
    TRY(proof_find(request->graph, request->rows, request->data, request->total, &request->target,
                   proof, error));
    for (int i = 0; i < request->devices; i++)
        TRY(shard_build(proof, request->given, share_of(request->total, request->devices, i),
                        &request->target, &partition->shards[i], error));
    const Graph *whole = proof->graph;
    Region *region = &partition->shards[0].graph->region;
    partition->outputs = REGION_NEW(region, Rows, whole->output_count);
    if (!partition->outputs)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < whole->output_count; i++)
        partition->outputs[i] = proof->facts[whole->outputs[i]->id].rows;
    return STATUS_OK;
}

Status partition_find(Recents *recents, const PartitionRequest *request, Partition **partition,
                      Error *error) {
    Text key = {0};
    write_key(&key, request);
    *partition = (Partition *)recents_find(recents, &key);
    if (*partition) {
        text_destroy(&key);
        return STATUS_OK;
    }
    Partition *made = (Partition *)keyed_create(sizeof *made, &key, destroy);
    if (!made)
        return FAIL_NO_MEMORY(error);
    Proof proof;
    Status status = fill(made, request, &proof, error);
    proof_destroy(&proof);
    if (status != STATUS_OK) {
        keyed_release(&made->keyed);
        return status;
    }
    if (key.length + made->shards[0].graph->region.bytes <= MOST_KEPT_BYTES)
        recents_keep(recents, &made->keyed);
    *partition = made;
    return STATUS_OK;
}
