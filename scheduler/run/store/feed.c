/* The feed: the file `changes`, a ring of the latest changes. Change N is in slot N % SLOT_COUNT.
 *
 * It has one size for life, so a deletion needs no room on the disk. It is never synced, since it
 * can always be made anew. It is opened for each access, because that is when NFS sends what one
 * machine wrote and checks what another has cached. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "kernels/core/log.h"
#include "scheduler/run/store/disk.h"

#define FILE_NAME "changes"

/* A feed that is wholly lost goes on this much later, past any number that a process remembers. */
#define SKIP_AFTER_LOSS ((uint64_t)1 << 20)

enum { FORMAT_VERSION = 1, SLOT_COUNT = 1024 };

static const Signature SIGNATURE = {"TPFEED", FORMAT_VERSION, UINT16_MAX - FORMAT_VERSION};

typedef struct Feed {
    Signature signature;
    char unused[12];
    uint64_t generation;
    Change slots[SLOT_COUNT];
} Feed;

_Static_assert(sizeof(Change) == 32 && offsetof(Feed, slots) == 32, "the format has no padding");

static uint64_t checksum_of(const Change *change, uint64_t generation) {
    return XXH3_64bits_withSeed(change, offsetof(Change, checksum), generation);
}

static uint64_t offset_of(uint64_t number) {
    return offsetof(Feed, slots) + number % SLOT_COUNT * sizeof(Change);
}

/* These two return 0 or an errno. */
static int read_part(const Store *store, void *data, size_t bytes, uint64_t offset) {
    int file = openat(store->directory, FILE_NAME, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return errno;
    int code = store_read_at(file, data, bytes, offset);
    close(file);
    return code;
}

static int write_part(const Store *store, const void *data, size_t bytes, uint64_t offset) {
    int file = openat(store->directory, FILE_NAME, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return file < 0 ? errno : store_close_written(file, store_write_at(file, data, bytes, offset));
}

FeedState store_feed_next(const Store *store, Change *change) {
    uint64_t number = store->position + 1;
    *change = (Change){0};
    if (read_part(store, change, sizeof *change, offset_of(number)) != 0 ||
        change->checksum != checksum_of(change, store->generation) || change->number > number)
        return FEED_LOST;
    if (change->number < number)
        return FEED_IDLE;
    return change->is_done ? FEED_DONE : FEED_BEGUN;
}

int store_feed_write(const Store *store, Change change) {
    change.checksum = checksum_of(&change, store->generation);
    return write_part(store, &change, sizeof change, offset_of(change.number));
}

Status store_feed_reset(const Store *store, FeedEnd *end, Error *error) {
    Feed *feed = calloc(1, sizeof *feed);
    if (!feed)
        return FAIL_NO_MEMORY(error);
    feed->signature = SIGNATURE;
    feed->generation = end->generation = store_random();
    Change nothing = {.number = end->position, .kind = CHANGE_NOTHING, .is_done = true};
    nothing.checksum = checksum_of(&nothing, feed->generation);
    for (int i = 0; i < SLOT_COUNT; i++)
        feed->slots[i] = nothing;
    int code = write_part(store, feed, sizeof *feed, 0);
    free(feed);
    return code == 0 ? STATUS_OK : store_disk_fail(store, "write to", code, error);
}

/* Returns how many slots are sound, and sets `last` to the latest of them. */
static int find_last(const Feed *feed, Change *last) {
    int sound = 0;
    for (const Change *slot = feed->slots; slot < feed->slots + SLOT_COUNT; slot++) {
        if (slot->checksum != checksum_of(slot, feed->generation))
            continue;
        if (sound++ == 0 || slot->number > last->number)
            *last = *slot;
    }
    return sound;
}

/* `feed` is zeroed memory. */
static Status find_end(const Store *store, Feed *feed, uint64_t least, FeedEnd *end, Error *error) {
    int code = read_part(store, feed, sizeof *feed, 0);
    if (code != 0 && code != ENOENT && code != ENODATA)
        return store_disk_fail(store, "read from", code, error);
    Status status = store_check_signature(&feed->signature, &SIGNATURE, error);
    if (status == STATUS_UNSUPPORTED) {
        error_prefix(error, "%s/" FILE_NAME ": ", store->path);
        return status;
    }
    Change last = {0};
    int sound = find_last(feed, &last);
    bool is_whole = status == STATUS_OK && sound == SLOT_COUNT;
    *end = (FeedEnd){feed->generation, last.number > least ? last.number : least};
    if (is_whole && last.is_done && last.number >= least)
        return STATUS_OK;
    if (sound == 0 && least > 0)
        end->position += SKIP_AFTER_LOSS;
    TRY(store_feed_reset(store, end, error));
    if (!is_whole && code != ENOENT)
        log_warning("%s/" FILE_NAME " is damaged. It is made anew, and nothing is lost",
                    store->path);
    return STATUS_OK;
}

Status store_feed_find_end(const Store *store, uint64_t least, FeedEnd *end, Error *error) {
    Feed *feed = calloc(1, sizeof *feed);
    Status status = feed ? find_end(store, feed, least, end, error) : FAIL_NO_MEMORY(error);
    free(feed);
    return status;
}
