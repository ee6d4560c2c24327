/* gzip and deflate, through zlib. */
#include "api/v2/compression.h"

#include <strings.h>
#define ZLIB_CONST
#include <zlib.h>

#include "kernels/core/util.h"

enum { GZIP_WRAPPER = 16, EITHER_WRAPPER = 32, MEMORY_LEVEL = 8 };

#define PIECE_BYTES GIB /* zlib counts in 32 bits */

/* Zeros deflate a thousandfold, so a few megabytes could take seconds, and gigabytes. */
#define FREELY_INFLATED_BYTES (128 * MIB)
enum { MOST_GROWTH = 100 };

const char *compression_name(Compression compression) {
    return compression == COMPRESSION_GZIP ? "gzip" : "deflate";
}

Compression compression_of_reply(const char *header) {
    if (header && strcasecmp(header, "gzip") == 0)
        return COMPRESSION_GZIP;
    return header && strcasecmp(header, "deflate") == 0 ? COMPRESSION_DEFLATE : COMPRESSION_NONE;
}

Status compression_of_request(const char *header, Compression *compression, Error *error) {
    *compression = compression_of_reply(header);
    if (*compression || !header || header[0] == '\0' || strcasecmp(header, "identity") == 0)
        return STATUS_OK;
    return FAIL(error, STATUS_UNSUPPORTED,
                "Content-Encoding \"%.40s\" is not supported; use gzip, deflate or none", header);
}

static bool grows_too_much(const z_stream *stream) {
    return stream->total_out > FREELY_INFLATED_BYTES + MOST_GROWTH * stream->total_in;
}

/* Inflates all of `data` into `target`, or with a NULL target only measures it. */
static Status inflate_all(z_stream *stream, const Bytef *data, size_t bytes, Bytef *target,
                          InflateLimit limit, size_t *inflated, Error *error) {
    Bytef discarded[16 * KIB];
    inflateReset(stream);
    stream->next_in = data;
    int code = Z_OK;
    while (code == Z_OK && stream->total_out <= limit.bytes &&
           (target || !grows_too_much(stream))) {
        stream->avail_in = (uInt)min_size(bytes - stream->total_in, PIECE_BYTES);
        stream->next_out = target ? target + stream->total_out : discarded;
        stream->avail_out = (uInt)min_size(limit.bytes + 1 - stream->total_out,
                                           target ? PIECE_BYTES : sizeof discarded);
        code = inflate(stream, Z_NO_FLUSH);
    }
    stream->next_out = NULL;
    *inflated = stream->total_out;
    if (code == Z_MEM_ERROR)
        return FAIL_NO_MEMORY(error);
    if (*inflated > limit.bytes)
        return FAIL(error, STATUS_TOO_LARGE,
                    "the body inflates to more than the %zu bytes that this server takes; send "
                    "less at once, or raise its %s",
                    limit.bytes, limit.flag);
    if (grows_too_much(stream))
        return FAIL(error, STATUS_TOO_LARGE,
                    "the body inflates to more than %zu MiB and %d times its own size; send it "
                    "uncompressed",
                    FREELY_INFLATED_BYTES / MIB, MOST_GROWTH);
    if (code != Z_STREAM_END || stream->total_in != bytes)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "the body is not one whole gzip or deflate stream, as its Content-Encoding "
                    "says: %s",
                    stream->msg ? stream->msg : "it is cut off, or more follows it");
    return STATUS_OK;
}

/* Measuring first means that a body which is too large takes no memory. */
static Status inflate_twice(z_stream *stream, Buffer **body, size_t *bytes, InflateLimit limit,
                            Error *error) {
    size_t size;
    TRY(inflate_all(stream, buffer_data(*body), *bytes, NULL, limit, &size, error));
    Buffer *buffer;
    TRY(buffer_create(size + 1, &buffer, error));
    Bytef *target = buffer_data(buffer);
    limit.bytes = size;
    Status status = inflate_all(stream, buffer_data(*body), *bytes, target, limit, &size, error);
    if (status != STATUS_OK) {
        buffer_release(buffer);
        return status;
    }
    target[size] = '\0';
    buffer_release(*body);
    *body = buffer;
    *bytes = size;
    return STATUS_OK;
}

Status compression_inflate(Buffer **body, size_t *bytes, InflateLimit limit, Error *error) {
    z_stream stream = {0};
    if (inflateInit2(&stream, MAX_WBITS + EITHER_WRAPPER) != Z_OK)
        return FAIL_NO_MEMORY(error);
    Status status = inflate_twice(&stream, body, bytes, limit, error);
    inflateEnd(&stream);
    return status;
}

static int deflate_part(z_stream *stream, const void *data, size_t bytes, size_t room, int flush) {
    size_t end = stream->total_in + bytes;
    stream->next_in = data;
    int code = Z_OK;
    while (code == Z_OK && (stream->total_in < end || flush == Z_FINISH)) {
        stream->avail_in = (uInt)min_size(end - stream->total_in, PIECE_BYTES);
        stream->avail_out = (uInt)min_size(room - stream->total_out, PIECE_BYTES);
        code = deflate(stream, flush);
    }
    return code;
}

static Status deflate_reply(z_stream *stream, Reply *reply, Error *error) {
    size_t bytes = reply->text.length;
    for (int i = 0; i < reply->tensor_count; i++)
        bytes += reply->tensors[i].bytes;
    size_t room = deflateBound(stream, bytes);
    TRY(buffer_create(room, &reply->compressed, error));
    stream->next_out = buffer_data(reply->compressed);
    int code = deflate_part(stream, reply->text.data, reply->text.length, room, Z_NO_FLUSH);
    for (int i = 0; code == Z_OK && i < reply->tensor_count; i++)
        code =
            deflate_part(stream, reply->tensors[i].data, reply->tensors[i].bytes, room, Z_NO_FLUSH);
    if (code == Z_OK)
        code = deflate_part(stream, NULL, 0, room, Z_FINISH);
    reply->compressed_bytes = stream->total_out;
    if (code != Z_STREAM_END)
        return FAIL(error, STATUS_INTERNAL, "zlib cannot compress the reply: %s", zError(code));
    return STATUS_OK;
}

Status compression_deflate(Reply *reply, Compression compression, Error *error) {
    z_stream stream = {0};
    int window = MAX_WBITS + (compression == COMPRESSION_GZIP ? GZIP_WRAPPER : 0);
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, window, MEMORY_LEVEL, Z_DEFAULT_STRATEGY) !=
        Z_OK)
        return FAIL_NO_MEMORY(error);
    reply->compression = compression;
    Status status = deflate_reply(&stream, reply, error);
    deflateEnd(&stream);
    return status;
}
