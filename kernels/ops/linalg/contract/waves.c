/* Gives each stroke the earliest level that its operands allow, places the temporaries by the
 * levels in which they live, and cuts the levels into waves. */
#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/ops/linalg/contract/draft.h"

/* Strokes come depth first, which keeps few temporaries alive. So once those that ran early have
 * made `spare_bytes`, the rest wait for them. */
static void assign_levels(DraftStroke *strokes, int count, Temporary *temporaries,
                          size_t spare_bytes) {
    int lowest = 0, highest = -1;
    size_t made = 0;
    for (int i = 0; i < count; i++) {
        DraftStroke *stroke = &strokes[i];
        const int *used = stroke->temporaries;
        size_t bytes = used[ROLE_C] >= 0 ? temporaries[used[ROLE_C]].bytes : 0;
        made += bytes;
        if ((i > 0 && stroke->stage != strokes[i - 1].stage) || made >= spare_bytes) {
            lowest = highest + 1;
            made = bytes;
        }
        stroke->number = i;
        stroke->level = lowest;
        for (int role = ROLE_A; role < ROLE_C; role++)
            if (used[role] >= 0 && temporaries[used[role]].first_level >= stroke->level)
                stroke->level = temporaries[used[role]].first_level + 1;
        highest = (int)max_i64(highest, stroke->level);
        if (used[ROLE_C] >= 0)
            temporaries[used[ROLE_C]].first_level = temporaries[used[ROLE_C]].last_level =
                stroke->level;
        for (int role = ROLE_A; role < ROLE_C; role++)
            if (used[role] >= 0 && temporaries[used[role]].last_level < stroke->level)
                temporaries[used[role]].last_level = stroke->level;
    }
}

static bool runs_alone(const DraftStroke *drafted) {
    return drafted->matrices.m > 0 || drafted->stroke.tile_size > 0;
}

/* Within a level those that run alone come last, so that the others make one wave. */
static int compare_strokes(const void *first, const void *second) {
    const DraftStroke *a = first, *b = second;
    if (a->level != b->level)
        return a->level - b->level;
    int alone = runs_alone(a) - runs_alone(b);
    return alone ? alone : a->number - b->number;
}

typedef struct Gap {
    size_t start, end;
} Gap;

/* The free parts of the workspace, in order. The last has no end. */
typedef struct Gaps {
    Gap *list;
    size_t count;
    size_t peak;
} Gaps;

static void remove_gap(Gaps *gaps, size_t at) {
    memmove(&gaps->list[at], &gaps->list[at + 1], (--gaps->count - at) * sizeof(Gap));
}

static void occupy(Gaps *gaps, Temporary *temporary) {
    size_t at = 0;
    while (gaps->list[at].end - gaps->list[at].start < temporary->bytes)
        at++;
    Gap *gap = &gaps->list[at];
    temporary->offset = gap->start;
    gap->start += temporary->bytes;
    gaps->peak = max_size(gaps->peak, gap->start);
    if (gap->start == gap->end)
        remove_gap(gaps, at);
}

static void vacate(Gaps *gaps, const Temporary *temporary) {
    Gap freed = {temporary->offset, temporary->offset + temporary->bytes}, *list = gaps->list;
    size_t at = 0;
    for (size_t end = gaps->count - 1; at < end;) {
        size_t middle = (at + end) / 2;
        if (list[middle].start < freed.start)
            at = middle + 1;
        else
            end = middle;
    }
    if (list[at].start == freed.end) {
        list[at].start = freed.start;
    } else {
        memmove(&list[at + 1], &list[at], (gaps->count++ - at) * sizeof(Gap));
        list[at] = freed;
    }
    if (at > 0 && list[at - 1].end == freed.start) {
        list[at - 1].end = list[at].end;
        remove_gap(gaps, at);
    }
}

static void place_level(const DraftStroke *strokes, int count, Temporary *temporaries, Gaps *gaps) {
    for (int i = 0; i < count; i++)
        if (strokes[i].temporaries[ROLE_C] >= 0)
            occupy(gaps, &temporaries[strokes[i].temporaries[ROLE_C]]);
    for (int i = 0; i < count * ROLE_COUNT; i++) {
        int used = strokes[i / ROLE_COUNT].temporaries[i % ROLE_COUNT];
        if (used >= 0 && temporaries[used].last_level == strokes[0].level) {
            vacate(gaps, &temporaries[used]);
            temporaries[used].last_level = -1;
        }
    }
}

static void place(const DraftStroke *strokes, int count, Temporary *temporaries, Gaps *gaps) {
    gaps->list[gaps->count++] = (Gap){0, SIZE_MAX};
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && strokes[end].level == strokes[first].level)
            end++;
        place_level(strokes + first, end - first, temporaries, gaps);
    }
}

static int32_t enter_buffer(Wave *wave, int buffer) {
    for (int i = 0; i < wave->buffer_count; i++)
        if (wave->buffers[i] == buffer)
            return i;
    wave->buffers[wave->buffer_count] = buffer;
    return wave->buffer_count++;
}

static void enter_stroke(const Draft *draft, const DraftStroke *drafted, Wave *wave,
                         Stroke *stroke) {
    const Temporary *temporaries = DRAFTED(draft, temporaries, Temporary);
    *stroke = drafted->stroke;
    for (int role = 0; role < ROLE_COUNT; role++) {
        if (drafted->temporaries[role] >= 0)
            stroke->offsets[role] = (int64_t)(temporaries[drafted->temporaries[role]].offset /
                                              dtype_size(draft->assignment->dtype));
        if (stroke->buffers[role] != NO_BUFFER)
            stroke->buffers[role] = enter_buffer(wave, stroke->buffers[role]);
    }
    stroke->first_block = wave->blocks;
    wave->blocks += STROKE_BLOCKS(stroke) * stroke->parts;
    wave->wide |= drafted->wide;
    wave->matrices = drafted->matrices;
    wave->stroke_count++;
}

static Wave fill_wave(const Draft *draft, const DraftStroke *strokes, int first,
                      Contraction *contraction) {
    Wave wave = {first};
    int next = first;
    do {
        enter_stroke(draft, &strokes[next], &wave, &contraction->strokes[next]);
        next++;
    } while (next < contraction->stroke_count && strokes[next].level == strokes[first].level &&
             !runs_alone(&strokes[next]) && wave.buffer_count + ROLE_COUNT <= WAVE_BUFFERS);
    return wave;
}

static bool cut_waves(const Draft *draft, const DraftStroke *strokes, Contraction *contraction) {
    Text waves = {0}, stages = {0};
    Stage stage = {0};
    for (int first = 0; first < contraction->stroke_count;) {
        if (first == 0 || strokes[first].stage != strokes[first - 1].stage)
            stage = (Stage){contraction->wave_count, 0, strokes[first].slices};
        Wave wave = fill_wave(draft, strokes, first, contraction);
        text_append(&waves, &wave, sizeof wave);
        contraction->wave_count++;
        contraction->launches += (double)stage.slices;
        stage.wave_count++;
        first += wave.stroke_count;
        if (first == contraction->stroke_count ||
            strokes[first].stage != strokes[first - 1].stage) {
            text_append(&stages, &stage, sizeof stage);
            contraction->stage_count++;
        }
    }
    contraction->waves = (Wave *)(void *)waves.data;
    contraction->stages = (Stage *)(void *)stages.data;
    return !waves.failed && !stages.failed;
}

Status draft_schedule(Draft *draft, size_t spare_bytes, Contraction *contraction, Error *error) {
    int count = DRAFTED_COUNT(draft, strokes, DraftStroke);
    Temporary *temporaries = DRAFTED(draft, temporaries, Temporary);
    DraftStroke *strokes = malloc(draft->strokes.length + 1);
    Gaps gaps = {calloc((size_t)DRAFTED_COUNT(draft, temporaries, Temporary) + 2, sizeof(Gap))};
    contraction->strokes = calloc((size_t)count + 1, sizeof(Stroke));
    contraction->stroke_count = count;
    bool fine = strokes && gaps.list && contraction->strokes;
    if (fine && count > 0) {
        memcpy(strokes, draft->strokes.data, draft->strokes.length);
        assign_levels(strokes, count, temporaries, spare_bytes);
        qsort(strokes, (size_t)count, sizeof *strokes, compare_strokes);
        place(strokes, count, temporaries, &gaps);
        contraction->workspace_bytes = gaps.peak;
        fine = cut_waves(draft, strokes, contraction);
    }
    free(strokes);
    free(gaps.list);
    return fine ? STATUS_OK : FAIL_NO_MEMORY(error);
}
