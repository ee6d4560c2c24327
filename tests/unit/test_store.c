/* The store: snapshots, copies on devices, expiry, and agreement with a plain model. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"
#include "scheduler/run/devices.h"
#include "scheduler/run/store/store.h"
#include "tests/unit/test.h"

#define OWNER STORE_DEFAULT_OWNER

enum { ABSENT = -1 };

static Store *open_store(const char *directory) {
    Store *store;
    Error error;
    REQUIRE_OK(store_open(directory, &store, &error), error);
    return store;
}

static StoreItem scalar_item(const char *name, int64_t *value, bool persist) {
    return (StoreItem){name, {DTYPE_INT64, {0}, value, sizeof *value}, .persist = persist};
}

static void commit(Store *store, StoreItem item) {
    Error error;
    REQUIRE_OK(store_commit(store, OWNER, &item, 1, &error), error);
}

/* NULL when there is no such name. */
static StoredTensor *pin(Store *store, const char *name) {
    StoredTensor *stored;
    Error error;
    store_pin(store, OWNER, &name, 1, &stored, &error);
    return stored;
}

/* Releases the pin. */
static int64_t take_value(StoredTensor *stored) {
    Tensor tensor;
    Error error;
    if (!stored || stored_read(stored, &tensor, &error) != STATUS_OK)
        return ABSENT;
    int64_t value = dtype_load_integer(DTYPE_INT64, tensor.data, 0);
    tensor_release(&tensor);
    stored_release(stored);
    return value;
}

static int64_t value_on(Device *device, StoredTensor *stored) {
    void *address;
    int64_t value;
    Error error;
    REQUIRE_OK(stored_address(stored, device, &address, &error), error);
    REQUIRE_OK(device_transfer(device, &value, address, sizeof value, &error), error);
    return value;
}

static int count_files(const char *path) {
    DIR *directory = opendir(path);
    REQUIRE(directory);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(directory));)
        count += strstr(entry->d_name, ".pack") || strstr(entry->d_name, ".draft");
    closedir(directory);
    return count;
}

TEST(store, a_pin_keeps_a_replaced_version_and_its_file) {
    const char *directory = test_directory();
    Store *store = open_store(directory);
    commit(store, scalar_item("w", &(int64_t){1}, true));
    StoredTensor *old = pin(store, "w");
    commit(store, scalar_item("w", &(int64_t){2}, true));
    CU_ASSERT_EQUAL(count_files(directory), 2);
    CU_ASSERT_EQUAL(take_value(old), 1);
    store_sweep(store);
    CU_ASSERT_EQUAL(count_files(directory), 1);
    CU_ASSERT_EQUAL(take_value(pin(store, "w")), 2);
    store_close(store);
}

TEST(store, a_failed_commit_or_pin_does_nothing) {
    Store *store = open_store(test_directory());
    commit(store, scalar_item("a", &(int64_t){1}, false));
    int64_t two = 2;
    StoreItem items[] = {scalar_item("a", &two, true), scalar_item("bad\n", &two, true)};
    Error error;
    CU_ASSERT_EQUAL(store_commit(store, OWNER, items, 2, &error), STATUS_INVALID_ARGUMENT);
    StoredTensor *pinned[2];
    CU_ASSERT_EQUAL(store_pin(store, OWNER, (const char *[]){"a", "b"}, 2, pinned, &error),
                    STATUS_NOT_FOUND);
    CU_ASSERT(!pinned[0] && !pinned[1]);
    CU_ASSERT_EQUAL(take_value(pin(store, "a")), 1);
    store_close(store);
}

static StoreItem device_item(const char *name, int64_t value, Device *device) {
    Buffer *buffer;
    Error error;
    REQUIRE_OK(device_allocate(device, sizeof value, &buffer, &error), error);
    REQUIRE_OK(device_transfer(device, buffer_data(buffer), &value, sizeof value, &error), error);
    return (StoreItem){name, {DTYPE_INT64, {0}, buffer_data(buffer), sizeof value, buffer}, device};
}

TEST(store, eviction_spares_what_is_pinned_or_exists_nowhere_else) {
    DeviceList list;
    Error error;
    REQUIRE_OK(devices_open("cpu-sim,cpu-sim", &(DeviceSettings){0}, &list, &error), error);
    Device *home = list.devices[0], *other = list.devices[1];
    Store *store = open_store(test_directory());
    StoreItem item = device_item("result", 7, home);
    commit(store, item);
    tensor_release(&item.tensor);

    StoredTensor *stored = pin(store, "result");
    CU_ASSERT_EQUAL(value_on(other, stored), 7);
    store_evict(store, other, EVICT_UNPINNED);
    CU_ASSERT(buffer_pool_use(other->pool).in_use > 0);
    stored_release(stored);
    store_evict(store, other, EVICT_UNPINNED);
    store_evict(store, home, EVICT_UNPINNED);
    CU_ASSERT_EQUAL(buffer_pool_use(other->pool).in_use, 0);

    stored = pin(store, "result");
    CU_ASSERT_EQUAL(value_on(home, stored), 7);
    CU_ASSERT_EQUAL(value_on(other, stored), 7);
    stored_release(stored);
    REQUIRE_OK(store_delete(store, OWNER, "result", &error), error);
    CU_ASSERT_EQUAL(buffer_pool_use(home->pool).in_use, 0);
    store_close(store);
    devices_close(&list);
}

TEST(store, expiry_frees_a_result_and_uncovers_the_saved_version) {
    DeviceList list;
    Error error;
    REQUIRE_OK(devices_open("cpu", &(DeviceSettings){0}, &list, &error), error);
    Store *store = open_store(test_directory());
    commit(store, scalar_item("w", &(int64_t){1}, true));
    StoreItem brief = device_item("w", 2, list.devices[0]);
    brief.ttl_s = 1e-12;
    commit(store, brief);
    tensor_release(&brief.tensor);
    StoreItem lasting = scalar_item("lasting", &(int64_t){3}, false);
    lasting.ttl_s = 1e6;
    commit(store, lasting);

    CU_ASSERT_EQUAL(take_value(pin(store, "w")), 1);
    store_expire(store);
    CU_ASSERT_EQUAL(buffer_pool_use(list.devices[0]->pool).in_use, 0);
    CU_ASSERT_EQUAL(take_value(pin(store, "w")), 1);
    CU_ASSERT_EQUAL(take_value(pin(store, "lasting")), 3);
    store_close(store);
    devices_close(&list);
}

enum { MODEL_NAMES = 150, MODEL_STEPS = 120, MOST_ITEMS = 12 };

typedef struct ModelEntry {
    char name[16];
    int64_t saved;
    int64_t current;
} ModelEntry;

static void commit_some(Store *store, ModelEntry *model, uint64_t *random) {
    int count = (int)test_random_between(random, 1, MOST_ITEMS);
    StoreItem items[MOST_ITEMS];
    int64_t values[MOST_ITEMS];
    for (int i = 0; i < count; i++) {
        ModelEntry *entry = &model[test_random_between(random, 0, MODEL_NAMES - 1)];
        entry->current = values[i] = test_random_between(random, 0, 1 << 30);
        items[i] = scalar_item(entry->name, &values[i], test_random_between(random, 0, 1));
        if (items[i].persist)
            entry->saved = entry->current;
    }
    Error error;
    REQUIRE_OK(store_commit(store, OWNER, items, count, &error), error);
}

static void delete_entry(Store *store, ModelEntry *entry) {
    Error error;
    CU_ASSERT_EQUAL(store_delete(store, OWNER, entry->name, &error),
                    entry->current == ABSENT ? STATUS_NOT_FOUND : STATUS_OK);
    entry->current = entry->saved = ABSENT;
}

TEST(store, agrees_with_a_model_across_restarts) {
    const char *directory = test_directory();
    Store *store = open_store(directory);
    ModelEntry model[MODEL_NAMES];
    for (int i = 0; i < MODEL_NAMES; i++) {
        model[i] = (ModelEntry){.saved = ABSENT, .current = ABSENT};
        snprintf(model[i].name, sizeof model[i].name, "t%d", i);
    }
    uint64_t random = 1;
    for (int step = 1; step <= MODEL_STEPS; step++) {
        commit_some(store, model, &random);
        delete_entry(store, &model[test_random_between(&random, 0, MODEL_NAMES - 1)]);
        bool restarts = step % 30 == 0;
        if (restarts) {
            store_close(store);
            store = open_store(directory);
        }
        for (ModelEntry *entry = model; entry < model + MODEL_NAMES; entry++) {
            entry->current = restarts ? entry->saved : entry->current;
            REQUIRE(take_value(pin(store, entry->name)) == entry->current);
        }
    }
    for (int i = 0; i < MODEL_NAMES; i++)
        delete_entry(store, &model[i]);
    CU_ASSERT_EQUAL(count_files(directory), 0);
    store_close(store);
}

enum { RACING_THREADS = 4, RACING_ROUNDS = 200 };

/* Returns non-NULL if it fails, or sees half of a commit. */
static void *write_and_read_pairs(void *store) {
    static atomic_int last_value;
    for (int round = 0; round < RACING_ROUNDS; round++) {
        int64_t value = ++last_value;
        bool persist = round % 20 == 0;
        StoreItem pair[] = {scalar_item("a", &value, persist), scalar_item("b", &value, persist)};
        StoredTensor *pinned[2];
        Error error;
        if (store_commit(store, OWNER, pair, 2, &error) != STATUS_OK ||
            store_pin(store, OWNER, (const char *[]){"a", "b"}, 2, pinned, &error) != STATUS_OK)
            return store;
        int64_t a = take_value(pinned[0]);
        if (take_value(pinned[1]) != a || a == ABSENT)
            return store;
    }
    return NULL;
}

TEST(store, readers_see_whole_commits) {
    Store *store = open_store(test_directory());
    pthread_t threads[RACING_THREADS];
    for (int i = 0; i < COUNT_OF(threads); i++)
        REQUIRE(pthread_create(&threads[i], NULL, write_and_read_pairs, store) == 0);
    for (int i = 0; i < COUNT_OF(threads); i++) {
        void *failed;
        pthread_join(threads[i], &failed);
        CU_ASSERT_PTR_NULL(failed);
    }
    store_close(store);
}
