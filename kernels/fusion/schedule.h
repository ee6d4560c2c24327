/* A Schedule: how a GPU's threads share out a Walk.
 *
 * A team of threads works on one row (in WALK_COLUMNS, on `width` neighbouring rows). At a time,
 * each thread holds `chunks` vectors of `width` elements, whose loads are in flight together. A row
 * that fits its team's registers is read once. A longer one is read again in each pass, and may be
 * split over blocks: the kernel then runs once for each pass, and hands on partial totals through
 * the workspace. */
#pragma once

#include "kernels/fusion/walk.h"

enum {
    SCHEDULE_BLOCK = 256,     /* threads, unless a row's team needs otherwise */
    SCHEDULE_MAX_TEAM = 1024, /* of WALK_ROWS */
};

typedef struct Schedule {
    Walk walk;
    /* These shape the source. */
    int width;
    int chunks;
    bool loops;
    bool long_indices;
    /* These shape only the launch. */
    int team;
    int teams;       /* in a block */
    int used_chunks; /* of WALK_POINTWISE: fewer spread a small tensor over more threads */
    int splits;
    int64_t blocks; /* for each split */
    size_t workspace_bytes;
} Schedule;

typedef struct Grid {
    unsigned blocks[2];
    unsigned threads[2];
} Grid;

void schedule_plan(const Walk *walk, int multiprocessors, Schedule *schedule);

int schedule_launch_count(const Schedule *schedule);
Grid schedule_grid(const Schedule *schedule, int launch);

/* The workspace that one reduction takes for its partial totals. */
size_t schedule_partials_bytes(const Schedule *schedule);

/* Whether an access moves a vector at once; if not, it has a stride between lanes, which may be 0.
 */
bool schedule_packs(const Schedule *schedule, int access);

/* Whether a load reads something new at every point, and so is worth starting early. */
bool schedule_streams(const Schedule *schedule, int access);
