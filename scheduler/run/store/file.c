/* Small steps on files that the store's formats share. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernels/core/util.h"
#include "scheduler/run/store/disk.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the formats are little-endian");

Status store_check_signature(const Signature *found, const Signature *own, Error *error) {
    if (memcmp(found->magic, own->magic, sizeof own->magic) != 0 || found->version == 0 ||
        (found->version ^ found->inverse) != UINT16_MAX)
        return FAIL(error, STATUS_INVALID_ARGUMENT, "it does not begin as it should");
    if (found->version > own->version)
        return FAIL(error, STATUS_UNSUPPORTED,
                    "its format is version %d, and this server reads up to %d; run a newer "
                    "tensorpostd, or choose another --data-dir",
                    found->version, own->version);
    return STATUS_OK;
}

int store_write_at(int file, const void *data, size_t bytes, uint64_t offset) {
    for (size_t done = 0; done < bytes;) {
        ssize_t wrote =
            pwrite(file, (const char *)data + done, bytes - done, (off_t)(offset + done));
        if (wrote < 0 && errno != EINTR)
            return errno;
        done += wrote > 0 ? (size_t)wrote : 0;
    }
    return 0;
}

int store_read_at(int file, void *data, size_t bytes, uint64_t offset) {
    for (size_t done = 0; done < bytes;) {
        ssize_t got = pread(file, (char *)data + done, bytes - done, (off_t)(offset + done));
        if (got == 0)
            return ENODATA;
        if (got < 0 && errno != EINTR)
            return errno;
        done += got > 0 ? (size_t)got : 0;
    }
    return 0;
}

int store_close_written(int file, int code) {
    return close(file) != 0 && code == 0 ? errno : code;
}

/* Makes a new directory's own name durable. */
static int sync_parent(const char *path) {
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%s/..", path);
    int directory = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return errno;
    int code = fsync(directory) == 0 ? 0 : errno;
    close(directory);
    return code;
}

int store_make_directories(char *path) {
    for (char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        char kept = *end;
        *end = '\0';
        int code = mkdir(path, 0700) == 0 ? sync_parent(path) : errno;
        *end = kept;
        if (code != 0 && code != EEXIST)
            return code;
    }
    return 0;
}

uint64_t store_random(void) {
    uint64_t number;
    return getrandom(&number, sizeof number, GRND_NONBLOCK) < 0 ? (uint64_t)clock_ns() : number;
}

Status store_disk_fail(const Store *store, const char *action, int code, Error *error) {
    if (code == ENOSPC || code == EDQUOT || code == EFBIG)
        return FAIL(error, STATUS_OUT_OF_MEMORY,
                    "the server's disk is full (%s), so nothing was changed; delete stored "
                    "tensors, or give --data-dir more room",
                    strerror(code));
    return FAIL(error, STATUS_INTERNAL, "cannot %s %s: %s", action, store->path, strerror(code));
}
