#include "api/run/templates.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "api/tensor_binary.h"
#include "kernels/core/util.h"

/* A request must miss so often, with no other in its slot meanwhile. So JSON that holds new data
 * each time makes no template, and displaces none that is in use. */
enum { SLOTS = 256, MISSES_TO_EARN = 3 };

#define LONGEST_JSON (16 * KIB)
#define LARGEST_TEMPLATE (4 * MIB)
#define MOST_BYTES (16 * MIB)

typedef struct TemplateSlot {
    Template *template;
    uint64_t missed_hash;
    int misses;
} TemplateSlot;

struct Templates {
    size_t bytes;
    TemplateSlot slots[SLOTS];
};

Templates *templates_create(void) {
    return calloc(1, sizeof(Templates));
}

static void empty_slot(Templates *templates, TemplateSlot *slot) {
    if (slot->template)
        templates->bytes -= template_bytes(slot->template);
    template_release(slot->template);
    *slot = (TemplateSlot){0};
}

static void empty_all(Templates *templates) {
    for (int i = 0; i < SLOTS; i++)
        empty_slot(templates, &templates->slots[i]);
}

void templates_destroy(Templates *templates) {
    if (templates)
        empty_all(templates);
    free(templates);
}

static uint64_t hash_source(const RunSource *source, size_t json_bytes) {
    uint64_t seed = 2 * (source->model ? source->model->serial : 0) + source->is_v2;
    seed = XXH3_64bits_withSeed(source->owner, strlen(source->owner), seed);
    if (source->op)
        seed = XXH3_64bits_withSeed(source->op, strlen(source->op), seed);
    return XXH3_64bits(source->body, json_bytes) ^ seed;
}

RunRequest *templates_recall(const RunSource *source, TemplatePlace *place) {
    *place = (TemplatePlace){0};
    size_t json_bytes;
    Error error;
    if (!source->templates || source->calibrates ||
        tensor_binary_measure_json(source->header_length, source->body_bytes, &json_bytes,
                                   &error) != STATUS_OK ||
        json_bytes > LONGEST_JSON)
        return NULL;
    place->hash = hash_source(source, json_bytes);
    TemplateSlot *slot = place->slot = &source->templates->slots[place->hash % SLOTS];
    if (!slot->template || !template_matches(slot->template, source, json_bytes))
        return NULL;
    RunRequest *request = template_fill(slot->template, source);
    if (request)
        slot->misses = 0;
    return request;
}

bool templates_note_miss(TemplatePlace place) {
    TemplateSlot *slot = place.slot;
    if (!slot)
        return false;
    if (slot->missed_hash != place.hash)
        slot->misses = 0;
    slot->missed_hash = place.hash;
    /* The count stays past its goal if no template comes of it, so none is tried again. */
    slot->misses += slot->misses <= MISSES_TO_EARN;
    return slot->misses == MISSES_TO_EARN;
}

void templates_keep(Templates *templates, TemplatePlace place, Template *template) {
    size_t bytes = template_bytes(template);
    if (bytes > LARGEST_TEMPLATE) {
        template_release(template);
        return;
    }
    empty_slot(templates, place.slot);
    if (templates->bytes + bytes > MOST_BYTES)
        empty_all(templates);
    place.slot->template = template;
    templates->bytes += bytes;
}
