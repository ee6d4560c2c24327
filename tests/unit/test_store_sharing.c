/* Several stores on one directory. Most tests stop their pollers, and say who looks when. */
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/core/util.h"
#include "scheduler/run/store/disk.h"
#include "tests/unit/test.h"

#define OWNER STORE_DEFAULT_OWNER

/* A value fills whole blocks, so that freeing its space early would show. */
enum { ABSENT = -1, UNREADABLE = -2, ELEMENTS = 1536, MOST_ITEMS = 4 };

static Store *open_replica(const char *directory) {
    Store *store;
    Error error;
    REQUIRE_OK(store_open(directory, &store, &error), error);
    ticker_stop(store->poller);
    store->poller = NULL;
    return store;
}

static StoreItem item_of(const char *name, int64_t value, int64_t data[ELEMENTS]) {
    for (int i = 0; i < ELEMENTS; i++)
        data[i] = value;
    Tensor tensor = {DTYPE_INT64, SHAPE(ELEMENTS), data, ELEMENTS * sizeof *data};
    return (StoreItem){name, tensor, .persist = true};
}

static void put_all(Store *store, const char *const *names, int count, int64_t value) {
    int64_t data[ELEMENTS];
    StoreItem items[MOST_ITEMS];
    for (int i = 0; i < count; i++)
        items[i] = item_of(names[i], value, data);
    Error error;
    REQUIRE_OK(store_commit(store, OWNER, items, count, &error), error);
}

static void put(Store *store, const char *name, int64_t value) {
    put_all(store, &name, 1, value);
}

static bool drop(Store *store, const char *name) {
    return store_delete(store, OWNER, name, &(Error){0}) == STATUS_OK;
}

static StoredTensor *pin(Store *store, const char *name) {
    StoredTensor *stored;
    store_pin(store, OWNER, &name, 1, &stored, &(Error){0});
    return stored;
}

/* Releases the pin. */
static int64_t take_value(StoredTensor *stored) {
    if (!stored)
        return ABSENT;
    Tensor tensor = {0};
    bool is_read = stored_read(stored, &tensor, &(Error){0}) == STATUS_OK;
    int64_t value = is_read ? ((const int64_t *)tensor.data)[ELEMENTS / 2] : UNREADABLE;
    tensor_release(&tensor);
    stored_release(stored);
    return value;
}

static int64_t look_at(Store *store, const char *name) {
    store_look(store);
    return take_value(pin(store, name));
}

static int count_files(const char *directory, const char *suffix) {
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/*%s", directory, suffix);
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    int count = (int)found.gl_pathc;
    globfree(&found);
    return count;
}

static void overwrite(const Store *store, const char *name, const char *bytes, uint64_t offset) {
    int file = openat(store->directory, name, O_WRONLY | O_CREAT, 0600);
    REQUIRE(file >= 0 && store_write_at(file, bytes, strlen(bytes), offset) == 0);
    close(file);
}

TEST(store_sharing, space_waits_for_a_replica_that_lags_or_pins) {
    const char *directory = test_directory();
    Store *a = open_replica(directory), *b = open_replica(directory);
    put_all(a, (const char *[]){"w", "v"}, 2, 1);
    StoredTensor *pinned = pin(b, "v");
    put(a, "w", 2);
    CU_ASSERT(drop(a, "v"));
    CU_ASSERT_EQUAL(take_value(pin(b, "w")), 1);
    CU_ASSERT_EQUAL(look_at(b, "w"), 2);
    store_sweep(b);
    store_sweep(a);
    store_close(open_replica(directory));
    CU_ASSERT_EQUAL(take_value(pinned), 1);
    CU_ASSERT_EQUAL(count_files(directory, PACK_SUFFIX), 2);
    store_close(b);
    store_sweep(a);
    CU_ASSERT_EQUAL(count_files(directory, PACK_SUFFIX), 1);
    store_close(a);
}

TEST(store_sharing, a_replica_that_lost_its_locks_asks_for_a_retry) {
    const char *directory = test_directory();
    Store *a = open_replica(directory), *b = open_replica(directory);
    put_all(a, (const char *[]){"w", "v"}, 2, 1);
    StoredTensor *pinned = pin(b, "w");
    REQUIRE(fcntl(b->locks, F_OFD_SETLK, &(struct flock){F_UNLCK}) == 0);
    put_all(a, (const char *[]){"w", "v"}, 2, 2);
    CU_ASSERT_EQUAL(stored_read(pinned, &(Tensor){0}, &(Error){0}), STATUS_UNAVAILABLE);
    stored_release(pinned);
    CU_ASSERT(take_value(pin(b, "w")) == 2 && count_files(directory, PACK_DAMAGED_SUFFIX) == 0);
    store_close(a);
    store_close(b);
}

TEST(store_sharing, only_a_dead_replicas_drafts_are_removed) {
    const char *directory = test_directory();
    Store *a = open_replica(directory);
    overwrite(a, store_pack_name((uint64_t)a->writer << 32, PACK_DRAFT_SUFFIX).text, "half", 0);
    store_close(open_replica(directory));
    CU_ASSERT_EQUAL(count_files(directory, PACK_DRAFT_SUFFIX), 1);
    store_close(a);
    store_close(open_replica(directory));
    CU_ASSERT_EQUAL(count_files(directory, PACK_DRAFT_SUFFIX), 0);
}

TEST(store_sharing, a_result_outlives_another_replicas_earlier_write) {
    const char *directory = test_directory();
    Store *a = open_replica(directory), *b = open_replica(directory);
    put(a, "w", 1);
    int64_t data[ELEMENTS];
    StoreItem result = item_of("w", 2, data);
    result.persist = false;
    Error error;
    REQUIRE_OK(store_commit(b, OWNER, &result, 1, &error), error);
    CU_ASSERT(look_at(b, "w") == 2 && look_at(a, "w") == 1);
    CU_ASSERT(drop(a, "w") && look_at(b, "w") == ABSENT);
    store_close(a);
    store_close(b);
}

TEST(store_sharing, a_commit_can_insist_on_the_version_that_it_read) {
    const char *directory = test_directory();
    Store *a = open_replica(directory), *b = open_replica(directory);
    put(a, "w", 1);
    StoredTensor *read = pin(b, "w");
    put(a, "w", 2);
    int64_t data[ELEMENTS];
    StoreItem item = item_of("w", 3, data);
    Error error;
    CU_ASSERT_EQUAL(store_commit_if(b, read, OWNER, &item, 1, &(uint64_t){0}, &error),
                    STATUS_CONFLICT);
    CU_ASSERT_EQUAL(store_delete_version(b, read, &error), STATUS_CONFLICT);
    stored_release(read);
    CU_ASSERT(look_at(a, "w") == 2 && count_files(directory, PACK_DRAFT_SUFFIX) == 0);
    store_close(a);
    store_close(b);
}

/* Leaves the directory as a writer does that dies after the rename, or just before it. */
static void die_in_a_commit(const char *directory, const char *name, int64_t value, bool renames) {
    Store *store = open_replica(directory);
    int64_t data[ELEMENTS];
    StoreItem item = item_of(name, value, data);
    StoredInfo info = {name, DTYPE_INT64, item.tensor.shape, item.tensor.bytes, true};
    StoredTensor *version = stored_create(store, OWNER, &info);
    Change change = {store->position + 1, .kind = CHANGE_COMMIT};
    PackName file = store_pack_name(change.number, renames ? PACK_SUFFIX : PACK_DRAFT_SUFFIX);
    Error error;
    REQUIRE(version && store_feed_write(store, change) == 0);
    REQUIRE_OK(store_pack_write(store, file.text, &item, &version, 1, &error), error);
    stored_release(version);
    store_close(store);
}

TEST(store_sharing, a_dead_writers_commit_is_finished_or_given_up) {
    for (int renames = 0; renames <= 1; renames++) {
        const char *directory = test_directory();
        Store *a = open_replica(directory), *b = open_replica(directory);
        put_all(a, (const char *[]){"w", "v"}, 2, 1);
        die_in_a_commit(directory, "w", 2, renames);
        put(a, "other", 3);
        CU_ASSERT(look_at(a, "w") == 1 + renames && look_at(b, "w") == 1 + renames);
        CU_ASSERT(drop(b, "w"));
        store_close(a);
        store_close(b);
        a = open_replica(directory);
        CU_ASSERT(look_at(a, "w") == ABSENT && look_at(a, "v") == 1);
        store_close(a);
    }
}

TEST(store_sharing, a_damaged_replacement_does_not_leave_the_old_version) {
    const char *directory = test_directory();
    Store *a = open_replica(directory), *b = open_replica(directory);
    put(a, "w", 1);
    CU_ASSERT_EQUAL(look_at(b, "w"), 1);
    put(a, "w", 2);
    overwrite(a, store_pack_name(a->position, PACK_SUFFIX).text, "junk", 0);
    CU_ASSERT(look_at(b, "w") == ABSENT && look_at(a, "w") == ABSENT);
    CU_ASSERT_EQUAL(store_statistics(b).damaged_files, 1);
    store_close(a);
    store_close(b);
}

enum { REPLICAS = 3, NAMES = 6, STEPS = 300, PINS = 4, MORE_THAN_THE_FEED_HOLDS = 1030 };

static const char *const NAME_LIST[NAMES] = {"a", "b", "c", "d", "e", "f"};

typedef struct Replica {
    Store *store;
    int seen; /* it must show this state or a later one */
    StoredTensor *pins[PINS];
    int64_t pinned_values[PINS];
} Replica;

/* The model is every state that the directory has had. */
typedef struct World {
    const char *directory;
    uint64_t random;
    Replica replicas[REPLICAS];
    int64_t states[STEPS + 1][NAMES];
    int latest;
} World;

static int draw(World *world, int count) {
    return (int)test_random_between(&world->random, 0, count - 1);
}

static int64_t *next_state(World *world, Replica *writer) {
    writer->seen = ++world->latest;
    return memcpy(world->states[world->latest], world->states[world->latest - 1],
                  sizeof world->states[0]);
}

static void put_some(World *world, Replica *replica) {
    int64_t *state = next_state(world, replica);
    const char *names[MOST_ITEMS];
    int count = 1 + draw(world, MOST_ITEMS);
    for (int i = 0; i < count; i++) {
        int name = draw(world, NAMES);
        names[i] = NAME_LIST[name];
        state[name] = world->latest;
    }
    put_all(replica->store, names, count, world->latest);
}

static void drop_one(World *world, Replica *replica) {
    int64_t *state = next_state(world, replica);
    int name = draw(world, NAMES);
    REQUIRE(drop(replica->store, NAME_LIST[name]) == (state[name] != ABSENT));
    state[name] = ABSENT;
}

static void end_pin(Replica *replica, int slot) {
    REQUIRE(!replica->pins[slot] ||
            take_value(replica->pins[slot]) == replica->pinned_values[slot]);
    replica->pins[slot] = NULL;
}

/* Its snapshot must be one whole state, and never an earlier one than before. Keeps one pin. */
static void check_snapshot(World *world, Replica *replica) {
    StoredTensor **list;
    int count;
    Error error;
    REQUIRE_OK(store_list(replica->store, OWNER, &list, &count, &error), error);
    int slot = draw(world, PINS), kept = draw(world, 4 * NAMES);
    int64_t shown[NAMES] = {ABSENT, ABSENT, ABSENT, ABSENT, ABSENT, ABSENT};
    for (int i = 0; i < count; i++) {
        int name = stored_info(list[i])->name[0] - 'a';
        if (i == kept) {
            end_pin(replica, slot);
            replica->pins[slot] = stored_retain(list[i]);
        }
        shown[name] = take_value(list[i]);
        if (i == kept)
            replica->pinned_values[slot] = shown[name];
    }
    free((void *)list);
    while (memcmp(shown, world->states[replica->seen], sizeof shown) != 0)
        REQUIRE(++replica->seen <= world->latest);
}

static void close_replica(Replica *replica) {
    for (int slot = 0; slot < PINS; slot++)
        end_pin(replica, slot);
    store_close(replica->store);
}

static void overrun_the_feed(Store *store) {
    Error error;
    REQUIRE_OK(store_follow_begin_turn(store, &error), error);
    for (int i = 0; i < MORE_THAN_THE_FEED_HOLDS; i++)
        store_follow_announce(store, (Change){store->position + 1});
    store_follow_end_turn(store);
}

static void take_step(World *world, Replica *replica) {
    int chance = draw(world, 100);
    if (chance < 30) {
        put_some(world, replica);
    } else if (chance < 45) {
        drop_one(world, replica);
    } else if (chance < 60) {
        store_look(replica->store);
        replica->seen = world->latest;
    } else if (chance < 90) {
        store_sweep(replica->store);
    } else if (chance < 94) {
        close_replica(replica);
        *replica = (Replica){open_replica(world->directory), world->latest};
    } else if (chance < 97) {
        overrun_the_feed(replica->store);
    } else if (chance < 99) {
        overwrite(replica->store, "changes", "junk", 8 * (uint64_t)draw(world, 8));
    } else {
        unlinkat(replica->store->directory, "changes", 0);
    }
}

TEST(store_sharing, replicas_agree_with_a_model) {
    const char *seed = getenv("TEST_STORE_SEED");
    World world = {test_directory(), seed ? strtoull(seed, NULL, 10) : 1};
    for (int name = 0; name < NAMES; name++)
        world.states[0][name] = ABSENT;
    for (int i = 0; i < REPLICAS; i++)
        world.replicas[i].store = open_replica(world.directory);
    for (int step = 0; step < STEPS; step++) {
        take_step(&world, &world.replicas[draw(&world, REPLICAS)]);
        for (int i = 0; i < REPLICAS; i++)
            check_snapshot(&world, &world.replicas[i]);
    }
    for (int i = 0; i < REPLICAS; i++)
        close_replica(&world.replicas[i]);
    Store *last = open_replica(world.directory);
    for (int name = 0; name < NAMES; name++) {
        CU_ASSERT_EQUAL(look_at(last, NAME_LIST[name]), world.states[world.latest][name]);
        drop(last, NAME_LIST[name]);
    }
    CU_ASSERT_EQUAL(count_files(world.directory, PACK_SUFFIX), 0);
    store_close(last);
}

enum { RACING_ROUNDS = 25 };

/* Returns non-NULL if it sees half of a commit, or one that is older than its own. */
static void *write_and_read_pairs(void *store) {
    static const char *const PAIR[] = {"a", "b"};
    static atomic_int last_value;
    for (int round = 0; round < RACING_ROUNDS; round++) {
        int64_t data[ELEMENTS], value = ++last_value;
        StoreItem items[] = {item_of("a", value, data), item_of("b", value, data)};
        StoredTensor *pinned[2];
        uint64_t sequence;
        Error error;
        if (store_commit_if(store, NULL, OWNER, items, 2, &sequence, &error) != STATUS_OK)
            return store;
        store_look(store);
        if (store_pin(store, OWNER, PAIR, 2, pinned, &error) != STATUS_OK)
            return store;
        bool is_older = stored_sequence(pinned[0]) < sequence;
        int64_t a = take_value(pinned[0]);
        if (take_value(pinned[1]) != a || a < 0 || is_older)
            return store;
    }
    return NULL;
}

TEST(store_sharing, threads_and_pollers_race_to_one_winner) {
    const char *directory = test_directory();
    Store *stores[2];
    pthread_t threads[4];
    Error error;
    for (int i = 0; i < COUNT_OF(stores); i++)
        REQUIRE_OK(store_open(directory, &stores[i], &error), error);
    for (int i = 0; i < COUNT_OF(threads); i++)
        REQUIRE(pthread_create(&threads[i], NULL, write_and_read_pairs, stores[i % 2]) == 0);
    for (int i = 0; i < COUNT_OF(threads); i++) {
        void *failed;
        pthread_join(threads[i], &failed);
        CU_ASSERT_PTR_NULL(failed);
    }
    CU_ASSERT_EQUAL(look_at(stores[0], "a"), look_at(stores[1], "b"));
    store_close(stores[0]);
    store_close(stores[1]);
}
