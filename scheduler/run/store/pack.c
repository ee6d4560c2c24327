/* A pack: the file that holds the tensors of one commit. docs/storage.md gives the layout:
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

#include "kernels/core/text.h"
#include "kernels/core/util.h"
#include "scheduler/run/store/disk.h"

enum { FORMAT_VERSION = 1, DATA_ALIGNMENT = 64 };

/* They differ in six bits, so that a flipped one neither revives nor deletes. */
enum { STATE_LIVE = 'L', STATE_DEAD = '#' };

static const Signature SIGNATURE = {"TPSTORE", FORMAT_VERSION, UINT16_MAX - FORMAT_VERSION};

typedef struct Header {
    Signature signature;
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

PackName store_pack_name(uint64_t number, const char *suffix) {
    PackName name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 "%s", number, suffix);
    return name;
}

static int open_pack(const Store *store, uint64_t sequence, int flags) {
    return openat(store->directory, store_pack_name(sequence, PACK_SUFFIX).text, flags | O_CLOEXEC);
}

static Status damaged(const char *how, Error *error) {
    return FAIL(error, STATUS_INVALID_ARGUMENT, "%s", how);
}

/* NFS says ESTALE of a file that another machine has removed. */
static bool is_gone(int code) {
    return code == ENOENT || code == ESTALE;
}

static Status fail_reading(const Store *store, int code, Error *error) {
    if (code == ENODATA)
        return damaged("it is cut short", error);
    if (is_gone(code))
        return FAIL(error, STATUS_NOT_FOUND, "it is missing");
    return store_disk_fail(store, "read from", code, error);
}

static Status read_at(const Store *store, int file, void *data, size_t bytes, uint64_t offset,
                      Error *error) {
    int code = store_read_at(file, data, bytes, offset);
    return code == 0 ? STATUS_OK : fail_reading(store, code, error);
}

typedef struct Writer {
    Store *store;
    int file;
    uint64_t end;
    Text index;
} Writer;

static Status append(Writer *writer, const void *data, size_t bytes, Error *error) {
    int code = store_write_at(writer->file, data, bytes, writer->end);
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
    Header header = {SIGNATURE};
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
                           size_t index_bytes, Pack *pack, Error *error) {
    char *index = memory + header->count;
    TRY(read_at(store, file, memory, header->count, sizeof *header, error));
    TRY(read_at(store, file, index, index_bytes, header->index_offset, error));
    if (XXH3_64bits_withSeed(index, index_bytes, header->count) != header->index_checksum)
        return damaged("its index fails its checksum", error);
    Cursor cursor = {index, index_bytes};
    for (int i = 0; i < (int)header->count; i++) {
        if (memory[i] != STATE_LIVE && memory[i] != STATE_DEAD)
            return damaged("a tensor in it is neither live nor dead", error);
        TRY(take_entry(store, &cursor, &pack->versions[i], error));
        pack->versions[i]->place.entry = i;
        pack->versions[i]->place.dead = memory[i] == STATE_DEAD;
    }
    return STATUS_OK;
}

static Status load_file(Store *store, int file, uint64_t sequence, Pack **pack, Error *error) {
    Header header;
    TRY(read_at(store, file, &header.signature, sizeof header.signature, 0, error));
    TRY(store_check_signature(&header.signature, &SIGNATURE, error));
    TRY(read_at(store, file, &header, sizeof header, 0, error));
    off_t size = lseek(file, 0, SEEK_END);
    if (size < 0)
        return fail_reading(store, errno, error);
    if (header.index_offset >= (uint64_t)size)
        return damaged("it is cut short", error);
    size_t index_bytes = (uint64_t)size - header.index_offset;
    size_t longest_entry = sizeof(Entry) + sizeof(Shape) + 2 * (size_t)STORE_MAX_NAME_BYTES;
    if (header.count == 0 || header.count > INT_MAX || header.count > index_bytes / sizeof(Entry) ||
        index_bytes > header.count * longest_entry)
        return damaged("its header does not fit its size", error);
    char *memory = malloc(header.count + index_bytes);
    *pack = store_space_create_pack((int)header.count);
    if (*pack)
        (*pack)->sequence = sequence;
    Status status = memory && *pack
                        ? load_entries(store, file, &header, memory, index_bytes, *pack, error)
                        : FAIL_NO_MEMORY(error);
    free(memory);
    return status;
}

Status store_pack_load(Store *store, uint64_t sequence, Pack **pack, Error *error) {
    Pack *loaded = NULL;
    int file = open_pack(store, sequence, O_RDONLY);
    Status status = file < 0 ? fail_reading(store, errno, error)
                             : load_file(store, file, sequence, &loaded, error);
    if (file >= 0)
        close(file);
    if (status == STATUS_OK) {
        *pack = loaded;
        return STATUS_OK;
    }
    store_space_discard(loaded);
    if (status != STATUS_INVALID_ARGUMENT)
        error_prefix(error, "%s/%s: ", store->path, store_pack_name(sequence, PACK_SUFFIX).text);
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

Status store_pack_read(const StoredTensor *stored, Device *device, void *target, Error *error) {
    int file = open_pack(stored->store, stored->place.pack->sequence, O_RDONLY);
    if (file < 0)
        return fail_reading(stored->store, errno, error);
    Buffer *staging = NULL;
    Status status = STATUS_OK;
    if (device)
        status = buffer_create(min_size(stored->info.bytes, STORE_CHUNK_BYTES), &staging, error);
    if (status == STATUS_OK)
        status =
            read_chunks(stored, file, device, staging ? buffer_data(staging) : NULL, target, error);
    buffer_release(staging);
    close(file);
    return status;
}

/* It writes no other state, since another process may know of more deaths. */
int store_pack_mark_dead(const Store *store, const Pack *pack) {
    int file = open_pack(store, pack->sequence, O_WRONLY);
    if (file < 0)
        return is_gone(errno) ? 0 : errno;
    char states[1024];
    memset(states, STATE_DEAD, sizeof states);
    int code = 0;
    for (int first = 0, run; code == 0 && first < pack->count; first += run ? run : 1) {
        run = 0;
        while (run < COUNT_OF(states) && first + run < pack->count && !pack->versions[first + run])
            run++;
        code = store_write_at(file, states, (size_t)run, sizeof(Header) + (size_t)first);
    }
    if (code == 0 && fdatasync(file) != 0)
        code = errno;
    return store_close_written(file, code);
}

static bool punch(int file, uint64_t offset, size_t bytes) {
    int mode = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
    return fallocate(file, mode, (off_t)offset, (off_t)bytes) == 0;
}

/* Punching a part of a block only zeroes that part. A hole reads as zeros, so a block that has
 * nothing else can go, whoever shares it. */
static void punch_block_if_zero(int file, uint64_t within) {
    static const char ZEROS[STORE_BLOCK_BYTES];
    char block[STORE_BLOCK_BYTES];
    uint64_t offset = within - within % sizeof block;
    if (store_read_at(file, block, sizeof block, offset) == 0 &&
        memcmp(block, ZEROS, sizeof block) == 0)
        punch(file, offset, sizeof block);
}

void store_pack_free_space(const StoredTensor *stored) {
    int file = open_pack(stored->store, stored->place.pack->sequence, O_RDWR);
    if (file < 0)
        return;
    struct stat facts;
    bool set_aside = fstat(file, &facts) != 0 || facts.st_nlink > 1;
    if (!set_aside && punch(file, stored->place.offset, stored->info.bytes)) {
        punch_block_if_zero(file, stored->place.offset);
        punch_block_if_zero(file, stored->place.offset + stored->info.bytes - 1);
    }
    close(file);
}
