#include "server/eager.h"

#include <poll.h>
#include <sched.h>

#include "kernels/core/util.h"

enum { SOON_NS = 150000, BRIEF_JOB_NS = 500000, YIELD_EVERY_NS = 20000 };

/* Smaller pieces mean a slow sender, whose next is too far off to wait for. */
#define BRISK_PIECE_BYTES (16 * KIB)

static _Thread_local int64_t replied_ns;
static _Thread_local int64_t awake_until_ns; /* 0 once it has passed */
static _Thread_local int64_t yielded_ns;
static _Thread_local int64_t last_job_ns;

bool eager_follows_closely(int64_t arrived_ns) {
    return arrived_ns - replied_ns < SOON_NS;
}

void eager_note_reply(bool expect_more) {
    replied_ns = clock_ns();
    awake_until_ns = expect_more ? replied_ns + SOON_NS : 0;
}

void eager_note_body(size_t bytes) {
    if (bytes >= BRISK_PIECE_BYTES)
        awake_until_ns = clock_ns() + SOON_NS;
}

bool eager_expects_more(void) {
    if (awake_until_ns != 0 && clock_ns() >= awake_until_ns)
        awake_until_ns = 0;
    return awake_until_ns != 0;
}

void eager_await_request(int socket) {
    struct pollfd event = {socket, POLLIN};
    while (eager_expects_more() && poll(&event, 1, 0) == 0)
        continue;
}

void eager_note_job(int64_t took_ns) {
    last_job_ns = took_ns;
}

bool eager_expects_brief_job(void) {
    return last_job_ns < BRIEF_JOB_NS;
}

/* The job's runner may be waiting for this very core. */
bool eager_keeps_polling(int64_t submitted_ns) {
    int64_t now_ns = clock_ns();
    if (now_ns - max_i64(yielded_ns, replied_ns) > YIELD_EVERY_NS) {
        sched_yield();
        yielded_ns = clock_ns();
    }
    return now_ns - submitted_ns < BRIEF_JOB_NS;
}
