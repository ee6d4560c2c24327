/* Keeping the table in step with the directory: at the start, by a poll of the feed, and before
 * each write. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "kernels/core/log.h"
#include "kernels/core/util.h"
#include "scheduler/run/store/disk.h"

#define MILLISECOND_NS INT64_C(1000000)
#define SECOND_NS (1000 * MILLISECOND_NS)

#define POLL_NS (100 * MILLISECOND_NS)
#define REST_AFTER_FAILURE_NS (2 * SECOND_NS)

/* How long each waits for the turn. */
#define LOOK_PATIENCE_NS SECOND_NS
#define WRITE_PATIENCE_NS (30 * SECOND_NS)
#define START_PATIENCE_NS (120 * SECOND_NS)

void store_follow_announce(Store *store, Change change) {
    store_locks_advance(store, change.number);
    change.is_done = true;
    int code = store_feed_write(store, change);
    if (code != 0) /* they will take it for the work of a process that died, and finish it */
        log_warning("cannot tell other replicas of a change in %s: %s", store->path,
                    strerror(code));
}

static void remove_version(Store *store, StoredTensor *stored) {
    StoredTensor *removed = NULL;
    pthread_mutex_lock(&store->lock);
    store_table_remove(&store->table, stored->owner, stored->info.name, &removed);
    pthread_mutex_unlock(&store->lock);
    store_space_retire(store, removed, false);
}

int store_follow_delete(Store *store, StoredTensor *stored) {
    Pack *pack = stored->place.pack;
    pack->versions[stored->place.entry] = NULL;
    int code = store_pack_mark_dead(store, pack);
    if (code == 0)
        remove_version(store, stored);
    else
        pack->versions[stored->place.entry] = stored;
    return code;
}

static Status replay_commit(Store *store, const Change *change, Error *error) {
    if (!change->is_done && fsync(store->directory) != 0)
        return store_disk_fail(store, "write to", errno, error);
    Pack *pack;
    TRY(store_pack_load(store, change->number, &pack, error));
    /* Later changes may have marked these. They take effect in their turn, each as a whole. */
    for (int i = 0; change->is_done && i < pack->count; i++)
        pack->versions[i]->place.dead = false;
    StoredTensor *removed = NULL;
    pthread_mutex_lock(&store->lock);
    store_space_publish(store, pack, &removed);
    pthread_mutex_unlock(&store->lock);
    store_space_retire(store, removed, !change->is_done);
    return STATUS_OK;
}

static void replay_delete(Store *store, Change *change) {
    StoredTensor *stored = store_space_find(store, change->pack, change->entry);
    if (stored && change->is_done)
        remove_version(store, stored);
    else if (stored && store_follow_delete(store, stored) != 0)
        change->kind = CHANGE_NOTHING;
}

/* A change that is not done is finished here, or given up if its pack never came.
 * STATUS_NOT_FOUND and STATUS_INVALID_ARGUMENT: the pack is missing or damaged. */
static Status replay_change(Store *store, Change change, Error *error) {
    Status status = change.kind == CHANGE_COMMIT ? replay_commit(store, &change, error) : STATUS_OK;
    if (status == STATUS_NOT_FOUND && !change.is_done)
        change.kind = CHANGE_NOTHING;
    else
        TRY(status);
    if (change.kind == CHANGE_DELETE)
        replay_delete(store, &change);
    if (change.is_done)
        store_locks_advance(store, change.number);
    else
        store_follow_announce(store, change);
    return STATUS_OK;
}

/* Under disk_lock. Sets `state` to what it stopped at. Outside a turn it stops after so many
 * changes, at FEED_DONE, since busy writers could keep it here for ever. */
static Status replay(Store *store, bool has_turn, FeedState *state, Error *error) {
    enum { MOST_AT_ONCE = 4096 };
    for (int i = 0; has_turn || i < MOST_AT_ONCE; i++) {
        Change change;
        *state = store_feed_next(store, &change);
        if (*state != FEED_DONE && (*state != FEED_BEGUN || !has_turn))
            break;
        Status status = replay_change(store, change, error);
        if (status == STATUS_NOT_FOUND || status == STATUS_INVALID_ARGUMENT) {
            *state = FEED_LOST;
            break;
        }
        TRY(status);
    }
    return STATUS_OK;
}

/* In a turn. Whatever happens, the caller destroys the listing's sequences. */
static Status survey(Store *store, Listing *listing, FeedEnd *end, Error *error) {
    TRY(store_scan_list(store, listing, error));
    uint64_t position = store->position;
    return store_feed_find_end(store, listing->last > position ? listing->last : position, end,
                               error);
}

static void move_to(Store *store, FeedEnd end) {
    store->generation = end.generation;
    store_locks_advance(store, end.position);
}

static Status read_all_again(Store *store, Error *error) {
    Listing listing;
    FeedEnd end;
    Status status = survey(store, &listing, &end, error);
    if (status == STATUS_OK)
        status = store_scan_load(store, &listing, error);
    if (status == STATUS_OK)
        move_to(store, end);
    text_destroy(&listing.sequences);
    return status;
}

/* In a turn. */
static Status catch_up(Store *store, Error *error) {
    FeedState state;
    TRY(replay(store, true, &state, error));
    if (state == FEED_LOST)
        TRY(read_all_again(store, error));
    if (!store->must_reset_feed)
        return STATUS_OK;
    FeedEnd end = {.position = store->position};
    TRY(store_feed_reset(store, &end, error));
    move_to(store, end);
    store->must_reset_feed = false;
    return STATUS_OK;
}

static Status take_turn(Store *store, int64_t deadline_ns, Error *error) {
    pthread_mutex_lock(&store->write_lock);
    Status status = store_locks_take_turn(store, deadline_ns, error);
    if (status == STATUS_OK)
        pthread_mutex_lock(&store->disk_lock);
    else
        pthread_mutex_unlock(&store->write_lock);
    return status;
}

void store_follow_end_turn(Store *store) {
    pthread_mutex_unlock(&store->disk_lock);
    store_locks_end_turn(store);
    pthread_mutex_unlock(&store->write_lock);
}

static Status catch_up_in_turn(Store *store, int64_t patience_ns, Error *error) {
    TRY(take_turn(store, clock_ns() + patience_ns, error));
    Status status = catch_up(store, error);
    store_follow_end_turn(store);
    return status;
}

Status store_follow_begin_turn(Store *store, Error *error) {
    store->writes++;
    Status status = take_turn(store, clock_ns() + WRITE_PATIENCE_NS, error);
    store->writes--;
    TRY(status);
    status = catch_up(store, error);
    if (status != STATUS_OK)
        store_follow_end_turn(store);
    if (status == STATUS_UNSUPPORTED) /* the request is not at fault */
        status = error->status = STATUS_UNAVAILABLE;
    return status;
}

/* Takes the turn only where the feed is not enough, and no write that waits for it will do that. */
static Status follow(Store *store, Error *error) {
    FeedState state;
    pthread_mutex_lock(&store->disk_lock);
    Status status = replay(store, false, &state, error);
    pthread_mutex_unlock(&store->disk_lock);
    TRY(status);
    if (state == FEED_IDLE || state == FEED_DONE || store->writes > 0)
        return STATUS_OK;
    status = catch_up_in_turn(store, state == FEED_LOST ? LOOK_PATIENCE_NS : 0, error);
    return status == STATUS_UNAVAILABLE ? STATUS_OK : status;
}

void store_look(Store *store) {
    FeedState state = store_feed_next(store, &(Change){0});
    if ((state == FEED_DONE || state == FEED_LOST) && !store->is_failing)
        follow(store, &(Error){0});
}

/* The larger the directory, the longer it rests, so that it costs next to nothing. */
static void remove_abandoned_drafts(Store *store) {
    Listing listing;
    store_scan_list(store, &listing, &(Error){0});
    int64_t packs = (int64_t)(listing.sequences.length / sizeof(uint64_t));
    store->next_listing_ns = clock_ns() + SECOND_NS + packs * MILLISECOND_NS;
    text_destroy(&listing.sequences);
}

static void poll_directory(void *context) {
    Store *store = context;
    if (clock_ns() >= store->next_follow_ns) {
        Error error;
        bool fails = follow(store, &error) != STATUS_OK;
        if (fails && !store->is_failing)
            log_error("this replica cannot follow the others' changes: %s", error.message);
        if (!fails && store->is_failing)
            log_info("this replica follows the others' changes again");
        store->is_failing = fails;
        store->next_follow_ns = fails ? clock_ns() + REST_AFTER_FAILURE_NS : 0;
    }
    store_sweep(store);
    if (clock_ns() >= store->next_listing_ns)
        remove_abandoned_drafts(store);
}

/* The packs are read between two turns, so that the others can write meanwhile. */
static Status load(Store *store, Listing *listing, Error *error) {
    FeedEnd end;
    TRY(take_turn(store, clock_ns() + START_PATIENCE_NS, error));
    Status status = survey(store, listing, &end, error);
    if (status == STATUS_OK)
        move_to(store, end);
    store_follow_end_turn(store);
    TRY(status);
    store->damaged_files = (uint64_t)listing->damaged_count;
    TRY(store_scan_load(store, listing, error));
    return catch_up_in_turn(store, START_PATIENCE_NS, error);
}

Status store_follow_open(Store *store, Error *error) {
    int code = store_make_directories(store->path);
    if (code != 0)
        return store_disk_fail(store, "create", code, error);
    store->directory = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->directory < 0)
        return store_disk_fail(store, "open", errno, error);
    TRY(store_locks_open(store, error));
    Listing listing = {0};
    Status status = load(store, &listing, error);
    text_destroy(&listing.sequences);
    TRY(status);
    store_sweep(store);
    store->next_listing_ns = clock_ns() + SECOND_NS;
    return ticker_start(POLL_NS, poll_directory, store, &store->poller, error);
}

void store_follow_close(Store *store) {
    if (!store->poller)
        return;
    ticker_stop(store->poller);
    store_sweep(store);
}
