/* The store's quotas, its limit on the disk, and its statistics. */
#include <string.h>

#include "kernels/core/util.h"
#include "scheduler/run/store/store.h"
#include "tests/unit/test.h"

enum { BLOCK = 4096, HELD = false, SAVED = true };

static Error error;

static Store *open_store(const char *directory) {
    Store *store;
    REQUIRE_OK(store_open(directory, &store, &error), error);
    return store;
}

static StoreItem item_of(const char *name, size_t bytes, bool persist) {
    static char zeros[8 * BLOCK];
    return (StoreItem){name, {DTYPE_UINT8, SHAPE((int64_t)bytes), zeros, bytes}, NULL, persist};
}

static bool fits(Store *store, const char *owner, const char *name, size_t bytes, bool persist) {
    StoreItem item = item_of(name, bytes, persist);
    Status status = store_commit(store, owner, &item, 1, &error);
    REQUIRE(status == STATUS_OK || status == STATUS_OUT_OF_MEMORY);
    return status == STATUS_OK;
}

static bool error_says(const char *words) {
    return strstr(error.message, words) != NULL;
}

TEST(store_limits, a_quota_on_disk_lets_an_owner_replace_and_delete) {
    Store *store = open_store(test_directory());
    REQUIRE_OK(store_set_quota(store, "ann", (StoreQuota){.disk_bytes = 12288}, &error), error);
    CU_ASSERT(fits(store, "ann", "a", 8192, SAVED) && fits(store, "ann", "b", 1, SAVED));
    CU_ASSERT(!fits(store, "ann", "c", 1, SAVED));
    CU_ASSERT(error_says("12288 bytes on disk, and would have 16384; its quota is 12288"));
    CU_ASSERT(fits(store, "bob", "c", 20000, SAVED) && fits(store, "ann", "c", 20000, HELD));

    REQUIRE_OK(store_set_quota(store, "ann", (StoreQuota){.disk_bytes = 8192}, &error), error);
    CU_ASSERT(fits(store, "ann", "a", 8192, SAVED) && !fits(store, "ann", "a", 8193, SAVED));
    StoreItem twice[] = {item_of("a", 1, SAVED), item_of("a", 1, SAVED), item_of("d", 8192, SAVED)};
    CU_ASSERT_EQUAL(store_commit(store, "ann", twice, 3, &error), STATUS_OUT_OF_MEMORY);
    REQUIRE_OK(store_delete(store, "ann", "a", &error), error);
    CU_ASSERT(fits(store, "ann", "d", BLOCK, SAVED));
    store_close(store);
}

TEST(store_limits, an_empty_tensor_takes_a_block_too) {
    Store *store = open_store(test_directory());
    store_set_disk_limit(store, 8192);
    CU_ASSERT(fits(store, "ann", "a", 0, SAVED) && fits(store, "ann", "b", 0, SAVED));
    CU_ASSERT(!fits(store, "ann", "c", 0, SAVED) && fits(store, "ann", "a", BLOCK, SAVED));
    store_close(store);
}

TEST(store_limits, results_and_names_have_quotas) {
    Store *store = open_store(test_directory());
    REQUIRE_OK(store_set_quota(store, NULL, (StoreQuota){.device_bytes = 100, .names = 3}, &error),
               error);
    CU_ASSERT(fits(store, "ann", "a", 60, HELD) && !fits(store, "ann", "b", 41, HELD));
    CU_ASSERT(error_says("60 bytes on devices, and would hold 101; its quota is 100"));
    CU_ASSERT(fits(store, "ann", "a", 100, HELD) && fits(store, "ann", "a", 500, SAVED));
    CU_ASSERT(fits(store, "ann", "b", 99, HELD) && fits(store, "ann", "c", 1, SAVED));
    CU_ASSERT(!fits(store, "ann", "d", 0, HELD) && error_says("the most is 3"));
    CU_ASSERT(fits(store, "ann", "c", 1, HELD) && fits(store, "bob", "d", 100, HELD));
    REQUIRE_OK(store_delete(store, "ann", "c", &error), error);
    CU_ASSERT(fits(store, "ann", "d", 1, HELD));
    store_close(store);
}

TEST(store_limits, the_disk_limit_counts_every_owner_across_a_restart) {
    const char *directory = test_directory();
    Store *store = open_store(directory);
    CU_ASSERT(fits(store, "ann", "a", 5000, SAVED) && fits(store, "bob", "a", 10, SAVED));
    store_close(store);
    store = open_store(directory);
    store_set_disk_limit(store, 16384);
    StoreStatistics statistics = store_statistics(store);
    CU_ASSERT(statistics.disk_used == 12288 && statistics.disk_free == BLOCK);
    CU_ASSERT(!fits(store, "cy", "a", 5000, SAVED) && error_says("limit is 16384"));
    CU_ASSERT(fits(store, "cy", "a", BLOCK, SAVED) && fits(store, "ann", "a", 8192, SAVED));
    CU_ASSERT_EQUAL(store_statistics(store).disk_free, 0);
    store_close(store);
}
