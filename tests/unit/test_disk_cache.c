/* The disk cache among other processes: their drafts, their newer entries, and its bound. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "kernels/core/disk_cache.h"
#include "tests/unit/test.h"

#define ENTRY_OF_KEY_1 "00000000000000010000000000000000.entry"

static void write_key(const char *cache, uint64_t number, size_t limit) {
    char content[] = "content";
    disk_cache_write(cache, ".", (CacheKey){{number}}, &(Text){content, sizeof content}, limit);
}

static bool has_key(const char *cache, uint64_t number) {
    Text content = {0};
    bool found = disk_cache_read(cache, ".", (CacheKey){{number}}, &content);
    text_destroy(&content);
    return found;
}

static void plant(int folder, const char *name, const char *content, time_t age_s) {
    int file = openat(folder, name, O_WRONLY | O_CREAT, 0600);
    struct timespec times[2] = {{time(NULL) - age_s}, {time(NULL) - age_s}};
    REQUIRE(file >= 0 && write(file, content, strlen(content)) >= 0 && futimens(file, times) == 0);
    close(file);
}

static bool exists(int folder, const char *name) {
    return faccessat(folder, name, F_OK, 0) == 0;
}

TEST(disk_cache, it_removes_only_drafts_that_are_abandoned) {
    const char *cache = test_directory();
    int folder = open(cache, O_RDONLY);
    plant(folder, "01.recent", "half", 60);
    plant(folder, "02.former", "half", 86400);
    write_key(cache, 1, 1);
    CU_ASSERT(exists(folder, "01.recent") && !exists(folder, "02.former") && !has_key(cache, 1));
    close(folder);
}

TEST(disk_cache, it_leaves_a_newer_format_alone) {
    const char *cache = test_directory();
    int folder = open(cache, O_RDONLY);
    plant(folder, ENTRY_OF_KEY_1, "TPCACHE2", 0);
    write_key(cache, 1, SIZE_MAX);
    CU_ASSERT_FALSE(has_key(cache, 1));
    plant(folder, ENTRY_OF_KEY_1, "TPCACHE?", 0);
    write_key(cache, 1, SIZE_MAX);
    CU_ASSERT(has_key(cache, 1));
    close(folder);
}

TEST(disk_cache, small_entries_are_bounded_in_number) {
    const char *cache = test_directory();
    int folder = open(cache, O_RDONLY);
    plant(folder, "oldest.entry", "", 1000);
    plant(folder, "later.entry", "", 100);
    for (int i = 2; i < 8192; i++) {
        char name[32];
        snprintf(name, sizeof name, "%d.entry", i);
        REQUIRE(linkat(folder, "later.entry", folder, name, 0) == 0);
    }
    write_key(cache, 1, SIZE_MAX);
    CU_ASSERT(!exists(folder, "oldest.entry") && exists(folder, "later.entry") &&
              has_key(cache, 1));
    close(folder);
}
