#include "api/uploads.h"

#include "api/bounded_count.h"
#include "api/metrics/counters.h"

size_t uploads_most(const UploadShare *share) {
    return max_size(min_size(share->uploads->limit, share->key_limit), UPLOAD_COUNTED_BYTES);
}

static Status check_size(const UploadShare *share, size_t bytes, Error *error) {
    if (bytes > share->uploads->limit)
        return REFUSE(REFUSAL_BODY_SIZE, error, STATUS_TOO_LARGE,
                      "the body has at least %zu bytes, and this server has %zu for all uploads; "
                      "send less at once, or raise its --upload-memory",
                      bytes, share->uploads->limit);
    if (bytes > share->key_limit)
        return REFUSE(REFUSAL_BODY_SIZE, error, STATUS_TOO_LARGE,
                      "the body has at least %zu bytes, and this key has %zu for its uploads; "
                      "send less at once, or raise its quota (--key-uploads)",
                      bytes, share->key_limit);
    return STATUS_OK;
}

Status uploads_take(UploadShare *share, size_t bytes, Error *error) {
    if (bytes <= UPLOAD_COUNTED_BYTES || bytes <= share->bytes)
        return STATUS_OK;
    TRY(check_size(share, bytes, error));
    size_t more = bytes - share->bytes;
    if (!add_within(share->key_held, more, share->key_limit))
        return REFUSE(REFUSAL_KEY_UPLOADS, error, STATUS_BUSY,
                      "this key's other uploads hold too much of its quota of %zu bytes to leave "
                      "%zu for this one; wait for one to end",
                      share->key_limit, bytes);
    if (!add_within(&share->uploads->held, more, share->uploads->limit)) {
        *share->key_held -= more;
        return REFUSE(REFUSAL_UPLOAD_MEMORY, error, STATUS_BUSY,
                      "other uploads hold too much of the server's --upload-memory to leave "
                      "%zu bytes for this one; try again shortly",
                      bytes);
    }
    share->bytes = bytes;
    return STATUS_OK;
}

void uploads_give_back(UploadShare *share) {
    if (share->bytes == 0)
        return;
    share->uploads->held -= share->bytes;
    *share->key_held -= share->bytes;
    share->bytes = 0;
}
