/* Compiling with NVRTC, and its cache on disk. None of this needs a GPU. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernels/cuda/nvrtc_cubin.h"
#include "tests/unit/test.h"

static const char source[] = "extern \"C\" __global__ void clear(int *x) { *x = 0; }";

typedef struct Path {
    char text[512];
} Path;

static Path path_of(const char *folder, CacheKey key) {
    Path path;
    snprintf(path.text, sizeof path.text, "%s/kernels/%016llx%016llx.entry", folder,
             (unsigned long long)key.halves[0], (unsigned long long)key.halves[1]);
    return path;
}

static bool is_cached(const char *folder, CacheKey key) {
    Text cubin = {0};
    bool found = disk_cache_read(folder, NVRTC_SHELF, key, &cubin);
    text_destroy(&cubin);
    return found;
}

static void check_gives(const char *folder, const char *start) {
    Text cubin = {0};
    Error error;
    REQUIRE_OK(nvrtc_cubin(folder, source, 90, &cubin, &error), error);
    CU_ASSERT(cubin.length >= strlen(start) && memcmp(cubin.data, start, strlen(start)) == 0);
    text_destroy(&cubin);
}

static void plant(const char *folder, CacheKey key, size_t limit) {
    char code[1000] = "planted";
    disk_cache_write(folder, NVRTC_SHELF, key, &(Text){code, sizeof code}, limit);
}

TEST(nvrtc, a_cached_kernel_is_not_compiled_again) {
    const char *folder = test_directory();
    plant(folder, nvrtc_key(source, 90), SIZE_MAX);
    check_gives(folder, "planted");
    CU_ASSERT_FALSE(is_cached(folder, nvrtc_key(source, 80)));
    CU_ASSERT_FALSE(is_cached(folder, nvrtc_key(source + 1, 90)));
}

TEST(nvrtc, a_damaged_file_is_rebuilt) {
    const char *folder = test_directory();
    CacheKey key = nvrtc_key(source, 90);
    Path path = path_of(folder, key);
    static const off_t places[] = {0, 7, 8, 24, 31, 32, 40, 1039};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        plant(folder, key, SIZE_MAX);
        int file = open(path.text, O_RDWR);
        char byte = 0;
        REQUIRE(file >= 0 && pread(file, &byte, 1, places[i]) == 1);
        byte ^= 1;
        REQUIRE(pwrite(file, &byte, 1, places[i]) == 1 && close(file) == 0);
        CU_ASSERT_FALSE(is_cached(folder, key));

        plant(folder, key, SIZE_MAX);
        REQUIRE(truncate(path.text, places[i]) == 0);
        CU_ASSERT_FALSE(is_cached(folder, key));
    }
    check_gives(folder, "\177ELF");
    CU_ASSERT(is_cached(folder, key));
}

TEST(nvrtc, a_full_cache_drops_what_was_used_longest_ago) {
    const char *folder = test_directory();
    const size_t room_for_three = 3500;
    for (uint64_t i = 0; i < 3; i++) {
        CacheKey key = {{i}};
        plant(folder, key, room_for_three);
        struct timespec times[2] = {{(time_t)i + 1}, {(time_t)i + 1}};
        REQUIRE(utimensat(AT_FDCWD, path_of(folder, key).text, times, 0) == 0);
    }
    CU_ASSERT(is_cached(folder, (CacheKey){{0}}));
    plant(folder, (CacheKey){{3}}, room_for_three);
    for (uint64_t i = 0; i < 4; i++)
        CU_ASSERT_EQUAL(is_cached(folder, (CacheKey){{i}}), i != 1);
}

TEST(nvrtc, it_compiles_when_the_cache_cannot_be_written) {
    Path missing;
    snprintf(missing.text, sizeof missing.text, "%s/no/such/folder", test_directory());
    check_gives(missing.text, "\177ELF");
}

TEST(nvrtc, an_error_carries_the_compilers_words) {
    Text cubin = {0};
    Error error;
    CU_ASSERT_EQUAL(nvrtc_compile("int x = misspelt;", 90, &cubin, &error), STATUS_INTERNAL);
    CU_ASSERT_PTR_NOT_NULL(strstr(error.message, "misspelt"));
    text_destroy(&cubin);
}
