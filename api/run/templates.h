/* One thread's templates, in a table that the hash of a request's JSON leads into. */
#pragma once

#include "api/run/template.h"

/* Where a source belongs in its table. */
typedef struct TemplatePlace {
    struct TemplateSlot *slot; /* NULL if it belongs in none */
    uint64_t hash;
} TemplatePlace;

/* The request that a template gives for the source, or NULL. */
RunRequest *templates_recall(const RunSource *source, TemplatePlace *place);

/* After a miss: true if the request has come often enough to earn its place. */
bool templates_note_miss(TemplatePlace place);

/* Takes the reference. */
void templates_keep(Templates *templates, TemplatePlace place, Template *template);
