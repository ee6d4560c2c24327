/* The driver runs the jobs that one plan cannot: those that repeat, or have a host op, a procedure,
 * control flow, or a shape that depends on the device's data. A thread takes a job from start to
 * end, and submits each segment of its graph to the scheduler as a job of its own.
 *
 *   driver.c   the queue and the threads, and a job's results
 *   cut.c      which nodes go in which segment
 *   frame.c    one pass through a graph or subgraph
 *   segment.c  a segment as a job
 *   control.c  If, Loop and Scan, with stack.c for their scan inputs and outputs
 *   conduct.c  a procedure, on a stream from streams.c
 *   repeat.c   a job that repeats
 *   repetition.c  the loop that those share, with step_plan.c and stint*.c for its fast path
 *   decoder*.c  such a loop whose pasts grow, with decodings.c to remember its rewritten step
 *   recents.c  what those and split jobs (../split/split.h) remember
 *   datum.c    a value's data between segments
 *   account.c  the report */
#pragma once

#include "scheduler/run/scheduler.h"

typedef struct Driver Driver;

/* Threads start as they are needed. NULL when memory is short. */
Driver *driver_create(Scheduler *scheduler, const SchedulerSettings *settings);

/* Interrupts loops, and finishes the other jobs first. NULL is fine. */
void driver_destroy(Driver *driver);

/* For a prepared job that is `segmented`, and whose `placement` is set. */
void driver_submit(Driver *driver, Job *job);

/* How many of a device's jobs wait for a thread. */
int driver_count_queued(Driver *driver, int device);

/* Fails the queued jobs that are cancelled or late, without waiting for a thread. */
void driver_drop_unwanted(Driver *driver);

/* From now on, every loop fails before its next iteration. */
void driver_interrupt(Driver *driver);
