/* An entry is CACHE_DIR/SHELF/KEY.entry: a Header and then the content.
 * A file appears whole, by a rename. It is not synced, since a torn one fails its checksum. */
#include "kernels/core/disk_cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "kernels/core/log.h"
#include "kernels/core/util.h"

#define MAX_CONTENT_BYTES (64 * MIB)

typedef struct Header {
    char magic[8]; /* ends with the format's version */
    CacheKey key;
    uint64_t bytes;
    uint64_t checksum;
} Header;

typedef struct Path {
    char text[PATH_MAX];
} Path;

typedef struct Entry {
    struct timespec used;
    size_t bytes;
    char name[NAME_MAX + 1];
} Entry;

CacheKey disk_cache_key(const void *bytes, size_t length, uint64_t seed) {
    XXH128_hash_t hash = XXH3_128bits_withSeed(bytes, length, seed);
    return (CacheKey){{hash.high64, hash.low64}};
}

static Header header_of(CacheKey key, const char *data, size_t bytes) {
    return (Header){{'T', 'P', 'C', 'A', 'C', 'H', 'E', '1'}, key, bytes, XXH3_64bits(data, bytes)};
}

static bool entry_path(Path *path, const char *cache_dir, const char *shelf, CacheKey key,
                       const char *ending) {
    int length =
        snprintf(path->text, sizeof path->text, "%s/%s/%016llx%016llx.%s", cache_dir, shelf,
                 (unsigned long long)key.halves[0], (unsigned long long)key.halves[1], ending);
    return length > 0 && (size_t)length < sizeof path->text;
}

static bool read_entry(FILE *file, CacheKey key, Text *content) {
    Header found;
    if (fread(&found, sizeof found, 1, file) != 1 || found.bytes > MAX_CONTENT_BYTES)
        return false;
    char *data = text_reserve(content, found.bytes);
    if (!data || fread(data, 1, found.bytes, file) != found.bytes)
        return false;
    content->length = found.bytes;
    Header expected = header_of(key, data, found.bytes);
    return memcmp(&found, &expected, sizeof found) == 0;
}

bool disk_cache_read(const char *cache_dir, const char *shelf, CacheKey key, Text *content) {
    Path path;
    FILE *file = entry_path(&path, cache_dir, shelf, key, "entry") ? fopen(path.text, "rbe") : NULL;
    if (!file)
        return false;
    bool whole = read_entry(file, key, content);
    if (whole)
        futimens(fileno(file), NULL); /* marks it as used */
    else
        text_destroy(content);
    fclose(file);
    return whole;
}

static int compare_use(const void *a, const void *b) {
    struct timespec x = ((const Entry *)a)->used, y = ((const Entry *)b)->used;
    if (x.tv_sec != y.tv_sec)
        return x.tv_sec < y.tv_sec ? -1 : 1;
    return (x.tv_nsec > y.tv_nsec) - (x.tv_nsec < y.tv_nsec);
}

/* Appends an Entry for each file, and returns their total size. */
static size_t list_entries(DIR *folder, Text *entries) {
    size_t total = 0;
    for (const struct dirent *item = readdir(folder); item; item = readdir(folder)) {
        struct stat status;
        if (fstatat(dirfd(folder), item->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(status.st_mode))
            continue;
        Entry entry = {status.st_mtim, (size_t)status.st_size};
        snprintf(entry.name, sizeof entry.name, "%s", item->d_name);
        text_append(entries, &entry, sizeof entry);
        total += entry.bytes;
    }
    return total;
}

static void trim(const char *path, size_t limit) {
    DIR *folder = opendir(path);
    if (!folder)
        return;
    Text list = {0};
    size_t total = list_entries(folder, &list);
    Entry *entries = (Entry *)list.data;
    size_t count = list.length / sizeof(Entry);
    if (total > limit && count > 0)
        qsort(entries, count, sizeof *entries, compare_use);
    for (size_t i = 0; i < count && total > limit; i++) {
        unlinkat(dirfd(folder), entries[i].name, 0);
        total -= entries[i].bytes;
    }
    text_destroy(&list);
    closedir(folder);
}

static bool write_entry(const char *cache_dir, const char *shelf, CacheKey key,
                        const Text *content) {
    Path draft, final;
    if (!entry_path(&draft, cache_dir, shelf, key, "XXXXXX") ||
        !entry_path(&final, cache_dir, shelf, key, "entry"))
        return false;
    int file = mkostemp(draft.text, O_CLOEXEC);
    if (file < 0)
        return false;
    Header header = header_of(key, content->data, content->length);
    bool written = write(file, &header, sizeof header) == (ssize_t)sizeof header &&
                   write(file, content->data, content->length) == (ssize_t)content->length;
    if (close(file) == 0 && written && rename(draft.text, final.text) == 0)
        return true;
    unlink(draft.text);
    return false;
}

void disk_cache_write(const char *cache_dir, const char *shelf, CacheKey key, const Text *content,
                      size_t limit) {
    static atomic_bool warned;
    Path folder;
    snprintf(folder.text, sizeof folder.text, "%s/%s", cache_dir, shelf);
    mkdir(cache_dir, 0700);
    mkdir(folder.text, 0700);
    if (write_entry(cache_dir, shelf, key, content))
        trim(folder.text, limit);
    else if (!atomic_exchange(&warned, true))
        log_warning("cannot write to %s (%s), so what belongs there is made again after a restart",
                    folder.text, strerror(errno));
}
