/* The store's directory, which any number of processes share. docs/storage.md has the formats.
 *
 * The packs alone say what is stored. Writers take turns under a lock on a file, and number their
 * changes in that order, so no clock matters. Each change is also noted in the feed, a small ring
 * that the other processes poll and replay; one that loses its place there reads all packs again.
 *
 *   write.c   commits and deletions
 *   follow.c  opening, keeping up with the others, and the turn to write
 *   scan.c    reading the whole directory; damaged files and abandoned drafts
 *   space.c   packs in memory, and freeing the space of dead versions
 *   locks.c   the locks between processes
 *   feed.c    the format of the feed
 *   pack.c    the format of a pack
 *   file.c    what both formats use */
#pragma once

#include "scheduler/run/store/internal.h"

/* The file that one commit wrote. It changes under disk_lock. */
struct Pack {
    uint64_t sequence; /* of two versions of a name, that in the later pack counts */
    LIST_ENTRY(Pack) link;
    int users;  /* versions that point here */
    int needed; /* versions whose data must stay */
    int claims; /* dead versions that this process has pinned */
    bool has_unmarked;
    int count;
    StoredTensor *versions[]; /* NULL once dead */
};

/* file.c. Those that return an int give 0 or an errno. */

/* How every file begins, in every version. The inverse tells a newer version from a damaged one. */
typedef struct Signature {
    char magic[8];
    uint16_t version;
    uint16_t inverse;
} Signature;

/* STATUS_INVALID_ARGUMENT: it is damaged. STATUS_UNSUPPORTED: its format is newer. */
Status store_check_signature(const Signature *found, const Signature *own, Error *error);

int store_write_at(int file, const void *data, size_t bytes, uint64_t offset);

/* ENODATA if the file ends first. */
int store_read_at(int file, void *data, size_t bytes, uint64_t offset);

/* Closes a file whose writing ended with `code`. A network file system can fail it only now. */
int store_close_written(int file, int code);

int store_make_directories(char *path);
uint64_t store_random(void);

/* Words a failed system call. A full disk is STATUS_OUT_OF_MEMORY. */
Status store_disk_fail(const Store *store, const char *action, int code, Error *error);

/* pack.c */

typedef struct PackName {
    char text[48];
} PackName;

#define PACK_SUFFIX ".pack"
#define PACK_DRAFT_SUFFIX ".draft"
#define PACK_DAMAGED_SUFFIX ".damaged"

PackName store_pack_name(uint64_t number, const char *suffix);

/* Writes and syncs the items that persist under the name `draft`, and sets their versions' places,
 * but for the pack. Leaves no file on failure. */
Status store_pack_write(Store *store, const char *draft, const StoreItem *items,
                        StoredTensor *const *versions, int count, Error *error);

/* Reads a pack's index, the dead included, for store_space_adopt or store_space_discard.
 * Fails as store_check_signature does, and with STATUS_NOT_FOUND when there is no such file. */
Status store_pack_load(Store *store, uint64_t sequence, Pack **pack, Error *error);

/* Reads a version's data into host memory, or into `device`'s, and checks it.
 * STATUS_INVALID_ARGUMENT: it is damaged. STATUS_NOT_FOUND: the file is gone. */
Status store_pack_read(const StoredTensor *stored, Device *device, void *target, Error *error);

/* Records durably that the versions which the pack has lost are dead. Returns 0 or an errno. */
int store_pack_mark_dead(const Store *store, const Pack *pack);

/* Gives back a dead version's blocks, where the file system can. */
void store_pack_free_space(const StoredTensor *stored);

/* feed.c */

typedef enum ChangeKind { CHANGE_NOTHING, CHANGE_COMMIT, CHANGE_DELETE } ChangeKind;

/* A commit's pack has the change's number. A deletion names a pack and an entry. */
typedef struct Change {
    uint64_t number;
    uint64_t pack;
    uint32_t entry;
    uint16_t kind;
    uint16_t is_done;
    uint64_t checksum;
} Change;

typedef enum FeedState {
    FEED_IDLE,  /* there is no such change yet */
    FEED_BEGUN, /* its writer is at work, or has died */
    FEED_DONE,
    FEED_LOST, /* it is overwritten or unreadable, or the feed has been made anew */
} FeedState;

typedef struct FeedEnd {
    uint64_t generation; /* differs each time that the feed is made anew */
    uint64_t position;   /* the number of the last change */
} FeedEnd;

/* Reads the change after the store's position. */
FeedState store_feed_next(const Store *store, Change *change);

/* The rest need the lock for writing. */

/* Returns 0 or an errno. */
int store_feed_write(const Store *store, Change change);

/* Makes the feed anew if it is missing, damaged, unfinished or behind the position `least`. */
Status store_feed_find_end(const Store *store, uint64_t least, FeedEnd *end, Error *error);

/* Makes the feed anew at end->position, so that every other process reads the packs again. */
Status store_feed_reset(const Store *store, FeedEnd *end, Error *error);

/* locks.c. What cannot be found out counts as held by another process. */

/* Opens the file of locks, and chooses the store's `writer`. */
Status store_locks_open(Store *store, Error *error);
bool store_locks_writer_lives(const Store *store, uint32_t writer);

/* Under write_lock. STATUS_UNAVAILABLE once clock_ns() is past the deadline. */
Status store_locks_take_turn(const Store *store, int64_t deadline_ns, Error *error);
void store_locks_end_turn(const Store *store);

/* Under disk_lock. Sets the store's position, and shows it to the others. */
void store_locks_advance(Store *store, uint64_t position);
bool store_locks_any_behind(const Store *store, uint64_t position);

/* A claim says that this process still reads a dead version in the pack. */
void store_locks_claim(const Store *store, const Pack *pack, bool holds);
bool store_locks_any_claim(const Store *store, const Pack *pack);

/* space.c */

/* With room for its versions; NULL without memory. */
Pack *store_space_create_pack(int count);

/* Frees a pack that was not adopted, and its versions. NULL is fine. */
void store_space_discard(Pack *pack);

/* The rest under disk_lock. */

/* Gives the pack to its versions, the last of which frees it. */
void store_space_adopt(Store *store, Pack *pack);

/* Under the lock too. Adopts a loaded pack, and enters its versions in the table. */
void store_space_publish(Store *store, Pack *pack, StoredTensor **removed);

/* The live version at that place, or NULL. */
StoredTensor *store_space_find(const Store *store, uint64_t sequence, uint32_t entry);

/* Releases versions that have left the table. With `marks`, records on disk that they are dead. */
void store_space_retire(Store *store, StoredTensor *removed, bool marks);

/* Frees the memory of all released versions, and leaves the disk alone. */
void store_space_close(Store *store);

/* scan.c */

typedef struct Listing {
    Text sequences;    /* of the packs, as uint64_t, in order */
    uint64_t last;     /* the highest number that a pack or a damaged file has */
    int damaged_count; /* of files */
} Listing;

/* Also removes the drafts of processes that have died. The caller destroys `sequences`. */
Status store_scan_list(Store *store, Listing *listing, Error *error);

/* Under disk_lock. Brings the table in step with the listed packs, all at once, and sets aside
 * those that are damaged. Changes nothing unless all are of a format that this server reads. */
Status store_scan_load(Store *store, const Listing *listing, Error *error);

/* As store_pack_read, but it deals with a damaged file, and words the error for a user. */
Status store_scan_read(const StoredTensor *stored, Device *device, void *target, Error *error);

/* follow.c */

/* Creates the directory, publishes what it holds, and starts to follow it. */
Status store_follow_open(Store *store, Error *error);
void store_follow_close(Store *store);

/* Between these two no process changes the directory, the table is up to date, and the caller has
 * disk_lock. */
Status store_follow_begin_turn(Store *store, Error *error);
void store_follow_end_turn(Store *store);

/* In a turn. Advances past a change that is made, and lets the others replay it. */
void store_follow_announce(Store *store, Change change);

/* In a turn. Records that a live version is gone, and removes its name. Returns 0 or an errno. */
int store_follow_delete(Store *store, StoredTensor *stored);
