/* What processes tell each other by locking bytes of the empty file `locks`. A process's locks end
 * with it, so nothing here needs a clock to tell the dead from the slow.
 *
 * Every lock is one byte, at an even offset: neighbours would merge, and an NFS server may refuse
 * to unlock a part of a range. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "kernels/core/util.h"
#include "scheduler/run/store/disk.h"

/* Each has 2^59 locks. */
typedef enum Area { AREA_TURN, AREA_WRITERS, AREA_POSITIONS, AREA_CLAIMS } Area;

enum { TURN_NOW, TURN_NEXT };
enum { FIRST_PAUSE_US = 100, LONGEST_PAUSE_US = 2000, WRITER_DRAWS = 8 };

static struct flock range_of(short type, Area area, uint64_t first, uint64_t count) {
    return (struct flock){.l_type = type,
                          .l_whence = SEEK_SET,
                          .l_start = (off_t)(((uint64_t)area << 60) + 2 * first),
                          .l_len = (off_t)(2 * count - 1)};
}

/* Returns 0, EAGAIN when another process is in the way, or another errno. */
static int set_lock(const Store *store, short type, Area area, uint64_t index) {
    struct flock range = range_of(type, area, index, 1);
    if (fcntl(store->locks, F_OFD_SETLK, &range) == 0)
        return 0;
    return errno == EACCES || errno == EINTR ? EAGAIN : errno;
}

static bool another_holds(const Store *store, Area area, uint64_t first, uint64_t count) {
    struct flock range = range_of(F_WRLCK, area, first, count);
    return fcntl(store->locks, F_OFD_GETLK, &range) != 0 || range.l_type != F_UNLCK;
}

Status store_locks_open(Store *store, Error *error) {
    store->locks = openat(store->directory, "locks", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (store->locks < 0)
        return store_disk_fail(store, "create a file in", errno, error);
    int code = EAGAIN;
    for (int i = 0; code == EAGAIN && i < WRITER_DRAWS; i++) {
        store->writer = (uint32_t)store_random();
        code = set_lock(store, F_WRLCK, AREA_WRITERS, store->writer);
    }
    return code == 0 ? STATUS_OK : store_disk_fail(store, "lock a file in", code, error);
}

bool store_locks_writer_lives(const Store *store, uint32_t writer) {
    return writer == store->writer || another_holds(store, AREA_WRITERS, writer, 1);
}

/* It polls, since the call that waits has no deadline. */
static int await_lock(const Store *store, uint64_t index, int64_t deadline_ns) {
    int code;
    int64_t pause_us = FIRST_PAUSE_US;
    while ((code = set_lock(store, F_WRLCK, AREA_TURN, index)) == EAGAIN &&
           clock_ns() < deadline_ns) {
        usleep((useconds_t)pause_us);
        pause_us = min_i64(2 * pause_us, LONGEST_PAUSE_US);
    }
    return code;
}

/* Whoever is next holds TURN_NEXT, or a busy process would take turn after turn. */
Status store_locks_take_turn(const Store *store, int64_t deadline_ns, Error *error) {
    int code = await_lock(store, TURN_NEXT, deadline_ns);
    if (code == 0) {
        code = await_lock(store, TURN_NOW, deadline_ns);
        set_lock(store, F_UNLCK, AREA_TURN, TURN_NEXT);
    }
    if (code == EAGAIN)
        return FAIL(error, STATUS_UNAVAILABLE,
                    "another replica is keeping %s locked, so nothing was changed; try again",
                    store->path);
    return code == 0 ? STATUS_OK : store_disk_fail(store, "lock a file in", code, error);
}

void store_locks_end_turn(const Store *store) {
    set_lock(store, F_UNLCK, AREA_TURN, TURN_NOW);
}

void store_locks_advance(Store *store, uint64_t position) {
    store->position = position;
    if (set_lock(store, F_RDLCK, AREA_POSITIONS, position) != 0)
        return; /* the earlier one keeps at least as much */
    if (store->shown_position != position)
        set_lock(store, F_UNLCK, AREA_POSITIONS, store->shown_position);
    store->shown_position = position;
}

bool store_locks_any_behind(const Store *store, uint64_t position) {
    return position > 0 && another_holds(store, AREA_POSITIONS, 0, position);
}

void store_locks_claim(const Store *store, const Pack *pack, bool holds) {
    set_lock(store, holds ? F_RDLCK : F_UNLCK, AREA_CLAIMS, pack->sequence);
}

bool store_locks_any_claim(const Store *store, const Pack *pack) {
    return another_holds(store, AREA_CLAIMS, pack->sequence, 1);
}
