#include "kernels/ops/learn/forest/storage.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"

/* Offsets in bytes. */
typedef struct Sections {
    size_t nodes, votes, starts, labels, end;
} Sections;

static Sections sections_of(const ForestHeader *header) {
    Sections at = {sizeof *header};
    at.votes = at.nodes + header->nodes * sizeof(ForestNode);
    at.starts = at.votes + header->votes * sizeof(Vote);
    at.labels = at.starts + (header->trees + (size_t)1) * sizeof(TreeStart);
    at.end = at.labels + align_up(header->label_bytes, sizeof(uint64_t));
    return at;
}

static Forest forest_at(const void *data, const ForestHeader *header) {
    Sections at = sections_of(header);
    const char *bytes = data;
    return (Forest){
        .header = *header,
        .words = data,
        .word_count = at.end / sizeof(uint64_t),
        .nodes = (const ForestNode *)(bytes + at.nodes),
        .votes = (const Vote *)(bytes + at.votes),
        .starts = (const TreeStart *)(bytes + at.starts),
        .labels = bytes + at.labels,
    };
}

static Status count_items(const Harvest *harvest, ForestHeader *header, Error *error) {
    size_t nodes = 0, votes = 0;
    for (uint32_t tree = 0; tree < header->trees; tree++) {
        nodes += harvest->sizes[tree].node;
        votes += harvest->sizes[tree].vote;
    }
    if (max_size(nodes, votes) > UINT32_MAX)
        return FAIL(error, STATUS_TOO_LARGE,
                    "the forest has %zu nodes and %zu votes, but may have %" PRIu32
                    " of each; lower n_estimators or max_depth",
                    nodes, votes, UINT32_MAX);
    header->nodes = (uint32_t)nodes;
    header->votes = (uint32_t)votes;
    return STATUS_OK;
}

static Status write_groves(Procedure *procedure, const Harvest *harvest, const ForestHeader *header,
                           char *bytes) {
    const Backend *backend = procedure->device->backend;
    Sections at = sections_of(header);
    for (uint32_t tree = 0; tree < header->trees; tree++) {
        const Grove *grove = &harvest->groves[tree];
        size_t node_bytes = grove->node_count * sizeof(ForestNode);
        size_t vote_bytes = grove->vote_count * sizeof(Vote);
        if (node_bytes > 0)
            TRY(backend->copy(procedure->stream, bytes + at.nodes, grove->nodes, node_bytes,
                              procedure->error));
        if (vote_bytes > 0)
            TRY(backend->copy(procedure->stream, bytes + at.votes, grove->votes, vote_bytes,
                              procedure->error));
        at.nodes += node_bytes;
        at.votes += vote_bytes;
    }
    return STATUS_OK;
}

/* The starts of the trees, and zeros where the labels will go. */
static Status write_starts(Procedure *procedure, const Harvest *harvest, const ForestHeader *header,
                           char *bytes) {
    Sections at = sections_of(header);
    TreeStart *starts = calloc(at.end - at.starts, 1);
    if (!starts)
        return FAIL_NO_MEMORY(procedure->error);
    for (uint32_t tree = 0; tree < header->trees; tree++) {
        TreeStart size = harvest->sizes[tree];
        starts[tree + 1] =
            (TreeStart){starts[tree].node + size.node, starts[tree].vote + size.vote};
    }
    Status status = procedure_copy(procedure, bytes + at.starts, starts, at.end - at.starts);
    free(starts);
    return status;
}

Status forest_write(Procedure *procedure, const ForestDevice *device, int port, ForestHeader header,
                    const Harvest *harvest, const void *labels) {
    memcpy(header.magic, FOREST_MAGIC, sizeof header.magic);
    header.version = FOREST_VERSION;
    header.depth = harvest->depth;
    TRY(count_items(harvest, &header, procedure->error));
    Sections at = sections_of(&header);
    char *bytes;
    TRY(procedure_output(procedure, port, DTYPE_UINT8, &SHAPE((int64_t)at.end), (void **)&bytes));
    TRY(write_groves(procedure, harvest, &header, bytes));
    TRY(write_starts(procedure, harvest, &header, bytes));
    if (header.label_bytes > 0)
        TRY(procedure_copy(procedure, bytes + at.labels, labels, header.label_bytes));
    TRY(procedure_copy(procedure, bytes, &header, sizeof header));

    Forest forest = forest_at(bytes, &header);
    Inspection inspection;
    TRY(device->inspect(procedure, &forest, &inspection));
    if (inspection.first_flaw != FOREST_SOUND)
        return FAIL(procedure->error, STATUS_INTERNAL, "it grew a forest with a flaw");
    header.checksum = inspection.checksum;
    return procedure_copy(procedure, bytes, &header, sizeof header);
}

static bool labels_fit(const ForestHeader *header) {
    DType dtype = header->dtype < DTYPE_END ? (DType)header->dtype : DTYPE_NONE;
    if (header->classes == 0)
        return dtype_in(dtype, TABLE_RESULT_TYPES) && header->label_bytes == 0;
    return dtype == DTYPE_BYTES || (dtype_in(dtype, TABLE_TYPES) &&
                                    header->label_bytes == header->classes * dtype_size(dtype));
}

static Status check_header(const ForestHeader *header, size_t size, Error *error) {
    if (memcmp(header->magic, FOREST_MAGIC, sizeof header->magic) != 0)
        return INVALID(error, "inputs.forest",
                       "this is no forest, which begins with the bytes \"" FOREST_MAGIC
                       "\"; pass the output `forest` of DecisionTreeFit or RandomForestFit");
    if (size < sizeof *header)
        return FOREST_DAMAGED(error, "it ends after %zu bytes, within its header", size);
    if (header->version != FOREST_VERSION)
        return FAIL_AT(error, STATUS_UNSUPPORTED, "inputs.forest",
                       "the forest is of version %" PRIu32
                       ", but this server reads version %d; fit it again",
                       header->version, FOREST_VERSION);
    if (header->features < 1 || header->features > FOREST_MOST_FEATURES || header->trees < 1 ||
        header->trees > FOREST_MOST_TREES || header->classes > FOREST_MOST_CLASSES ||
        header->depth > FOREST_MOST_DEPTH)
        return FOREST_DAMAGED(error,
                              "its header gives %" PRIu32 " features, %" PRIu32 " classes, %" PRIu32
                              " trees and a depth of %" PRIu32 ", which cannot all be",
                              header->features, header->classes, header->trees, header->depth);
    if (!labels_fit(header))
        return FOREST_DAMAGED(error,
                              "%" PRIu32 " labels of type %" PRIu32 " are not %" PRIu64 " bytes",
                              header->classes, header->dtype, header->label_bytes);
    if (header->label_bytes > size || sections_of(header).end != size)
        return FOREST_DAMAGED(error, "it has %zu bytes, but its header describes %zu", size,
                              sections_of(header).end);
    return STATUS_OK;
}

static Status refuse_item(const ForestHeader *header, uint64_t item, Error *error) {
    if (item < header->trees)
        return FOREST_DAMAGED(error, "tree %" PRIu64 " starts or ends out of place", item);
    item -= header->trees;
    if (item < header->nodes)
        return FOREST_DAMAGED(
            error, "node %" PRIu64 " names a feature, child or vote that is not there", item);
    return FOREST_DAMAGED(error, "vote %" PRIu64 " is for no class", item - header->nodes);
}

static Status check_booleans(Procedure *procedure, const Forest *forest) {
    uint8_t labels[2] = {0};
    uint32_t classes = forest->header.classes;
    TRY(procedure_copy(procedure, labels, forest->labels, min_size(classes, sizeof labels)));
    if (classes > sizeof labels || (labels[0] | labels[1]) > 1)
        return FOREST_DAMAGED(procedure->error, "its %" PRIu32 " labels are not false and true",
                              classes);
    return STATUS_OK;
}

Status forest_open(Procedure *procedure, const ForestDevice *device, int port, Forest *forest) {
    size_t size = value_bytes(procedure->node->inputs[port]);
    ForestHeader header = {0};
    if (size > 0)
        TRY(procedure_copy(procedure, &header, procedure->inputs[port],
                           min_size(size, sizeof header)));
    TRY(check_header(&header, size, procedure->error));
    *forest = forest_at(procedure->inputs[port], &header);
    Inspection inspection;
    TRY(device->inspect(procedure, forest, &inspection));
    if (inspection.checksum != header.checksum)
        return FOREST_DAMAGED(procedure->error, "its %zu bytes do not match their checksum", size);
    if (inspection.first_flaw != FOREST_SOUND)
        return refuse_item(&header, inspection.first_flaw, procedure->error);
    return header.dtype == DTYPE_BOOL ? check_booleans(procedure, forest) : STATUS_OK;
}
