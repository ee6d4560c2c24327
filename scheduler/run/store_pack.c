/* A pack: the file that holds the tensors of one commit. docs/tensors.md gives the layout:
 *
 *     header | a state byte for each tensor | the tensors' data | index
 *
 * Only the state bytes change after it is written, and one byte cannot tear. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "kernels/core/log.h"
#include "kernels/core/text.h"
#include "kernels/core/util.h"
#include "scheduler/run/store_internal.h"

#define MAGIC "TPSTORE"

enum { FORMAT_VERSION = 1, DATA_ALIGNMENT = 64, STATE_LIVE = 'L', STATE_DEAD = 'D' };

typedef struct Header {
    char magic[8];
    uint32_t version;
    uint32_t count;
    uint64_t index_offset;
    uint64_t index_checksum;
} Header;

/* In the index. `rank` sizes of 8 bytes follow, then the owner and the name, each with a NUL. */
typedef struct Entry {
    uint64_t offset;
    uint64_t bytes;
    uint64_t checksum;
    uint32_t dtype;
    uint32_t rank;
} Entry;

_Static_assert(sizeof(Header) == 32 && sizeof(Entry) == 32, "the format has no padding");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the format is little-endian");

PackName store_pack_name(uint64_t number, const char *suffix) {
    PackName name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 "%s", number, suffix);
    return name;
}

static int open_pack(const Store *store, uint64_t sequence, int flags) {
    return openat(store->directory, store_pack_name(sequence, PACK_SUFFIX).text, flags | O_CLOEXEC);
}

/* Returns 0 or an errno. */
static int write_at(int file, const void *data, size_t bytes, uint64_t offset) {
    for (size_t done = 0; done < bytes;) {
        ssize_t wrote =
            pwrite(file, (const char *)data + done, bytes - done, (off_t)(offset + done));
        if (wrote < 0 && errno != EINTR)
            return errno;
        done += wrote > 0 ? (size_t)wrote : 0;
    }
    return 0;
}

static Status damaged(const char *how, Error *error) {
    return FAIL(error, STATUS_INVALID_ARGUMENT, "%s", how);
}

static Status read_at(const Store *store, int file, void *data, size_t bytes, uint64_t offset,
                      Error *error) {
    for (size_t done = 0; done < bytes;) {
        ssize_t got = pread(file, (char *)data + done, bytes - done, (off_t)(offset + done));
        if (got == 0)
            return damaged("it is cut short", error);
        if (got < 0 && errno != EINTR)
            return store_disk_fail(store, "read from", errno, error);
        done += got > 0 ? (size_t)got : 0;
    }
    return STATUS_OK;
}

typedef struct Writer {
    Store *store;
    int file;
    uint64_t end;
    Text index;
} Writer;

static Status append(Writer *writer, const void *data, size_t bytes, Error *error) {
    int code = write_at(writer->file, data, bytes, writer->end);
    writer->end += bytes;
    return code ? store_disk_fail(writer->store, "write to", code, error) : STATUS_OK;
}

/* Data on a device passes through `staging`. */
static Status write_chunks(Writer *writer, const StoreItem *item, void *staging, uint64_t *checksum,
                           Error *error) {
    for (size_t done = 0; done < item->tensor.bytes; done += STORE_CHUNK_BYTES) {
        size_t bytes = min_size(item->tensor.bytes - done, STORE_CHUNK_BYTES);
        const void *chunk = (const char *)item->tensor.data + done;
        if (item->device) {
            TRY(device_transfer(item->device, staging, chunk, bytes, error));
            chunk = staging;
        }
        *checksum = XXH3_64bits_withSeed(chunk, bytes, *checksum);
        TRY(append(writer, chunk, bytes, error));
    }
    return STATUS_OK;
}

static Status write_tensor(Writer *writer, const StoreItem *item, StoredTensor *stored,
                           Error *error) {
    const StoredInfo *info = &stored->info;
    Place *place = &stored->place;
    place->offset = writer->end = align_up(writer->end, DATA_ALIGNMENT);
    Buffer *staging = NULL;
    if (item->device)
        TRY(buffer_create(min_size(info->bytes, STORE_CHUNK_BYTES), &staging, error));
    Status status =
        write_chunks(writer, item, staging ? buffer_data(staging) : NULL, &place->checksum, error);
    buffer_release(staging);

    Entry entry = {place->offset, info->bytes, place->checksum, info->dtype,
                   (uint32_t)info->shape.rank};
    text_append(&writer->index, &entry, sizeof entry);
    text_append(&writer->index, info->shape.dims, entry.rank * sizeof(int64_t));
    text_append(&writer->index, stored->owner, strlen(stored->owner) + 1);
    text_append(&writer->index, info->name, strlen(info->name) + 1);
    return status;
}

static Status write_head(Writer *writer, const Header *header, Error *error) {
    char *head = malloc(sizeof *header + header->count);
    if (!head)
        return FAIL_NO_MEMORY(error);
    memcpy(head, header, sizeof *header);
    memset(head + sizeof *header, STATE_LIVE, header->count);
    writer->end = 0;
    Status status = append(writer, head, sizeof *header + header->count, error);
    free(head);
    return status;
}

static Status write_contents(Writer *writer, const StoreItem *items, StoredTensor *const *versions,
                             int count, Error *error) {
    Header header = {.magic = MAGIC, .version = FORMAT_VERSION};
    for (int i = 0; i < count; i++) {
        if (items[i].persist)
            versions[i]->place.entry = (int)header.count++;
    }
    writer->end = sizeof header + header.count;
    for (int i = 0; i < count; i++) {
        if (items[i].persist)
            TRY(write_tensor(writer, &items[i], versions[i], error));
    }
    const Text *index = &writer->index;
    if (index->failed)
        return FAIL_NO_MEMORY(error);
    header.index_offset = writer->end;
    header.index_checksum = XXH3_64bits_withSeed(index->data, index->length, header.count);
    TRY(append(writer, index->data, index->length, error));
    TRY(write_head(writer, &header, error));
    if (fsync(writer->file) != 0)
        return store_disk_fail(writer->store, "write to", errno, error);
    return STATUS_OK;
}

Status store_pack_write(Store *store, const char *draft, const StoreItem *items,
                        StoredTensor *const *versions, int count, Error *error) {
    int file = openat(store->directory, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0)
        return store_disk_fail(store, "create a file in", errno, error);
    Writer writer = {.store = store, .file = file};
    Status status = write_contents(&writer, items, versions, count, error);
    text_destroy(&writer.index);
    close(file);
    if (status != STATUS_OK)
        unlinkat(store->directory, draft, 0);
    return status;
}

/* What is left of an index. */
typedef struct Cursor {
    const char *at;
    size_t left;
} Cursor;

static bool take_bytes(Cursor *cursor, void *target, size_t bytes) {
    if (bytes > cursor->left)
        return false;
    memcpy(target, cursor->at, bytes);
    *cursor = (Cursor){cursor->at + bytes, cursor->left - bytes};
    return true;
}

static bool take_string(Cursor *cursor, const char **string) {
    size_t bytes = strnlen(cursor->at, cursor->left) + 1;
    if (bytes > cursor->left)
        return false;
    *string = cursor->at;
    *cursor = (Cursor){cursor->at + bytes, cursor->left - bytes};
    return true;
}

static Status take_entry(Store *store, Cursor *cursor, StoredTensor **stored, Error *error) {
    Entry entry;
    StoredInfo info = {.persistent = true};
    const char *owner;
    if (!take_bytes(cursor, &entry, sizeof entry) || entry.rank > SHAPE_MAX_RANK ||
        !take_bytes(cursor, info.shape.dims, entry.rank * sizeof(int64_t)) ||
        !take_string(cursor, &owner) || !take_string(cursor, &info.name))
        return damaged("its index is malformed", error);
    info.shape.rank = (int)entry.rank;
    info.dtype = (DType)entry.dtype;
    info.bytes = entry.bytes;
    if (!dtype_in(info.dtype, TYPES_ALL) || shape_check(&info.shape, error) != STATUS_OK ||
        (info.dtype != DTYPE_BYTES && info.bytes != shape_bytes(&info.shape, info.dtype)))
        return damaged("its index describes an impossible tensor", error);
    *stored = stored_create_named(store, owner, &info);
    if (!*stored)
        return FAIL_NO_MEMORY(error);
    (*stored)->place = (Place){.offset = entry.offset, .checksum = entry.checksum};
    return STATUS_OK;
}

/* `memory` has room for the state bytes and then the index. */
static Status load_entries(Store *store, int file, const Header *header, char *memory,
                           size_t index_bytes, StoredTensor **list, Error *error) {
    char *index = memory + header->count;
    TRY(read_at(store, file, memory, header->count, sizeof *header, error));
    TRY(read_at(store, file, index, index_bytes, header->index_offset, error));
    if (XXH3_64bits_withSeed(index, index_bytes, header->count) != header->index_checksum)
        return damaged("its index fails its checksum", error);
    Cursor cursor = {index, index_bytes};
    for (int i = 0; i < (int)header->count; i++) {
        if (memory[i] != STATE_LIVE && memory[i] != STATE_DEAD)
            return damaged("a tensor in it is neither live nor dead", error);
        TRY(take_entry(store, &cursor, list, error));
        (*list)->place.entry = i;
        (*list)->place.dead = memory[i] == STATE_DEAD;
        list = &(*list)->next;
    }
    return STATUS_OK;
}

static Status load_file(Store *store, int file, StoredTensor **list, Error *error) {
    Header header;
    TRY(read_at(store, file, &header, sizeof header, 0, error));
    if (memcmp(header.magic, MAGIC, sizeof header.magic) != 0 || header.version == 0)
        return damaged("it does not begin like a pack", error);
    if (header.version > FORMAT_VERSION)
        return FAIL(error, STATUS_UNSUPPORTED,
                    "its format is version %u, and this server reads up to %d; run a newer "
                    "tensorpostd, or choose another --data-dir",
                    header.version, FORMAT_VERSION);
    off_t size = lseek(file, 0, SEEK_END);
    if (size < 0 || header.index_offset >= (uint64_t)size)
        return damaged("it is cut short", error);
    size_t index_bytes = (uint64_t)size - header.index_offset;
    size_t longest_entry = sizeof(Entry) + sizeof(Shape) + 2 * (size_t)STORE_MAX_NAME_BYTES;
    if (header.count > INT_MAX || header.count > index_bytes / sizeof(Entry) ||
        index_bytes > header.count * longest_entry)
        return damaged("its header does not fit its size", error);
    char *memory = malloc(header.count + index_bytes);
    if (!memory)
        return FAIL_NO_MEMORY(error);
    Status status = load_entries(store, file, &header, memory, index_bytes, list, error);
    free(memory);
    return status;
}

Status store_pack_load(Store *store, uint64_t sequence, StoredTensor **list, Error *error) {
    *list = NULL;
    int file = open_pack(store, sequence, O_RDONLY);
    if (file < 0)
        return store_disk_fail(store, "open a file in", errno, error);
    Status status = load_file(store, file, list, error);
    close(file);
    if (status != STATUS_OK) {
        stored_release_list(*list);
        *list = NULL;
    }
    return status;
}

static Status read_chunks(const StoredTensor *stored, int file, Device *device, void *staging,
                          char *target, Error *error) {
    uint64_t checksum = 0;
    for (size_t done = 0; done < stored->info.bytes; done += STORE_CHUNK_BYTES) {
        size_t bytes = min_size(stored->info.bytes - done, STORE_CHUNK_BYTES);
        void *chunk = device ? staging : target + done;
        TRY(read_at(stored->store, file, chunk, bytes, stored->place.offset + done, error));
        checksum = XXH3_64bits_withSeed(chunk, bytes, checksum);
        if (device)
            TRY(device_transfer(device, target + done, chunk, bytes, error));
    }
    if (checksum != stored->place.checksum)
        return damaged("a tensor's data fails its checksum", error);
    return STATUS_OK;
}

/* The pack's other tensors may be sound, so it stays in use, and gains a second name that keeps it
 * whole for the operator. */
static Status report_damage(const StoredTensor *stored, Error *error) {
    Store *store = stored->store;
    PackName name = store_pack_name(stored->place.pack->sequence, PACK_SUFFIX);
    PackName aside = store_pack_name(stored->place.pack->sequence, PACK_DAMAGED_SUFFIX);
    if (linkat(store->directory, name.text, store->directory, aside.text, 0) == 0) {
        store->damaged_files++;
        log_error("%s/%s is damaged: %s (\"%s\"). It is set aside as %s", store->path, name.text,
                  error->message, stored->info.name, aside.text);
    } else if (errno != EEXIST)
        log_error("%s/%s is damaged: %s", store->path, name.text, error->message);
    return FAIL(error, STATUS_INTERNAL,
                "the stored tensor \"%s\" is damaged on the server's disk; PUT it again",
                stored->info.name);
}

Status store_pack_read(const StoredTensor *stored, Device *device, void *target, Error *error) {
    int file = open_pack(stored->store, stored->place.pack->sequence, O_RDONLY);
    if (file < 0)
        return store_disk_fail(stored->store, "open a file in", errno, error);
    Buffer *staging = NULL;
    Status status = STATUS_OK;
    if (device)
        status = buffer_create(min_size(stored->info.bytes, STORE_CHUNK_BYTES), &staging, error);
    if (status == STATUS_OK)
        status =
            read_chunks(stored, file, device, staging ? buffer_data(staging) : NULL, target, error);
    buffer_release(staging);
    close(file);
    return status == STATUS_INVALID_ARGUMENT ? report_damage(stored, error) : status;
}

int store_pack_mark_dead(const StoredTensor *stored) {
    int file = open_pack(stored->store, stored->place.pack->sequence, O_WRONLY);
    if (file < 0)
        return errno == ENOENT ? 0 : errno;
    const char state = STATE_DEAD;
    int code = write_at(file, &state, 1, sizeof(Header) + (size_t)stored->place.entry);
    close(file);
    return code;
}

int store_pack_sync(const Store *store, const Pack *pack) {
    int file = open_pack(store, pack->sequence, O_WRONLY);
    if (file < 0)
        return errno == ENOENT ? 0 : errno;
    int code = fdatasync(file) == 0 ? 0 : errno;
    close(file);
    return code;
}

void store_pack_free_space(const StoredTensor *stored) {
    int file = open_pack(stored->store, stored->place.pack->sequence, O_WRONLY);
    if (file < 0)
        return;
    struct stat facts;
    bool set_aside = fstat(file, &facts) != 0 || facts.st_nlink > 1;
    if (!set_aside)
        fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)stored->place.offset,
                  (off_t)stored->info.bytes);
    close(file);
}
