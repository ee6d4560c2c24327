#include "api/uploads.h"

#include "api/metrics/counters.h"

Status uploads_take(Uploads *uploads, UploadShare *share, size_t bytes, Error *error) {
    if (bytes <= UPLOAD_COUNTED_BYTES || bytes <= share->bytes)
        return STATUS_OK;
    if (bytes > uploads->limit)
        return REFUSE(REFUSAL_BODY_SIZE, error, STATUS_TOO_LARGE,
                      "the body has at least %zu bytes, and this server has %zu for all uploads; "
                      "send less at once, or raise its --upload-memory",
                      bytes, uploads->limit);
    size_t more = bytes - share->bytes;
    size_t held = uploads->held;
    do {
        if (held + more > uploads->limit)
            return REFUSE(REFUSAL_UPLOAD_MEMORY, error, STATUS_BUSY,
                          "other uploads hold too much of the server's --upload-memory to leave "
                          "%zu bytes for this one; try again shortly",
                          bytes);
    } while (!atomic_compare_exchange_weak(&uploads->held, &held, held + more));
    *share = (UploadShare){uploads, bytes};
    return STATUS_OK;
}

void uploads_give_back(UploadShare *share) {
    if (share->bytes > 0)
        share->uploads->held -= share->bytes;
    *share = (UploadShare){0};
}
