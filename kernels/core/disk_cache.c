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
#define MAGIC "TPCACHE1"

/* Each entry takes a block of the disk however small it is, and each write lists them all. */
enum { MOST_ENTRIES = 8192 };

/* A draft that is older belongs to a process that died. Clocks need not agree closely. */
enum { LONGEST_WRITE_S = 3600 };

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
    return (Header){MAGIC, key, bytes, XXH3_64bits(data, bytes)};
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

/* Appends an Entry for each entry, and returns their total size. Removes abandoned drafts. */
static size_t list_entries(DIR *folder, Text *entries) {
    size_t total = 0;
    for (const struct dirent *item = readdir(folder); item; item = readdir(folder)) {
        struct stat status;
        if (fstatat(dirfd(folder), item->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(status.st_mode))
            continue;
        if (!strstr(item->d_name, ".entry")) {
            if (time(NULL) - status.st_mtime > LONGEST_WRITE_S)
                unlinkat(dirfd(folder), item->d_name, 0);
            continue;
        }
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
    if (count > 0 && (total > limit || count > MOST_ENTRIES))
        qsort(entries, count, sizeof *entries, compare_use);
    for (size_t i = 0; i < count && (total > limit || count - i > MOST_ENTRIES); i++) {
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

static bool has_newer_entry(const char *cache_dir, const char *shelf, CacheKey key) {
    static atomic_bool warned;
    Path path;
    FILE *file = entry_path(&path, cache_dir, shelf, key, "entry") ? fopen(path.text, "rbe") : NULL;
    if (!file)
        return false;
    char magic[sizeof MAGIC - 1];
    size_t last = sizeof magic - 1;
    bool is_newer = fread(magic, sizeof magic, 1, file) == 1 && memcmp(magic, MAGIC, last) == 0 &&
                    magic[last] > MAGIC[last] && magic[last] <= '9';
    fclose(file);
    if (is_newer && !atomic_exchange(&warned, true))
        log_warning("%s is from a newer tensorpostd, so it is not used, and left alone", path.text);
    return is_newer;
}

void disk_cache_write(const char *cache_dir, const char *shelf, CacheKey key, const Text *content,
                      size_t limit) {
    static atomic_bool warned;
    if (has_newer_entry(cache_dir, shelf, key))
        return;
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
