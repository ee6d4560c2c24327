/* A small body is gathered, so that it leaves in one write with the headers. A large one is read
 * from the caller's memory as the socket takes it. */
#include "client/src/body.h"

#include <stdlib.h>
#include <string.h>

enum { GATHER_BYTES = 64 << 10, UPLOAD_BUFFER_BYTES = 512 << 10 };

static char *copy_piece(char *target, Piece piece) {
    if (piece.bytes > 0)
        memcpy(target, piece.data, piece.bytes);
    return target + piece.bytes;
}

bool body_create(Body *body, const Message *message) {
    *body = (Body){.bytes = message->head.bytes};
    for (size_t i = 0; i < message->piece_count; i++)
        body->bytes += message->pieces[i].bytes;
    bool gather = body->bytes <= GATHER_BYTES;
    size_t copied = gather ? body->bytes : message->head.bytes;
    body->piece_count = gather ? 1 : 1 + message->piece_count;
    body->pieces = malloc(body->piece_count * sizeof(Piece) + copied);
    if (!body->pieces)
        return false;

    char *copy = (char *)(body->pieces + body->piece_count);
    body->pieces[0] = (Piece){copy, copied};
    copy = copy_piece(copy, message->head);
    for (size_t i = 0; i < message->piece_count; i++) {
        if (gather)
            copy = copy_piece(copy, message->pieces[i]);
        else
            body->pieces[i + 1] = message->pieces[i];
    }
    return true;
}

static size_t read_body(char *target, size_t size, size_t count, void *context) {
    Body *body = context;
    size_t room = size * count;
    while (room > 0 && body->piece < body->piece_count) {
        Piece piece = body->pieces[body->piece];
        size_t left = piece.bytes - body->offset;
        if (left == 0) {
            body->piece++;
            body->offset = 0;
            continue;
        }
        Piece part = {(const char *)piece.data + body->offset, left < room ? left : room};
        target = copy_piece(target, part);
        body->offset += part.bytes;
        room -= part.bytes;
    }
    return size * count - room;
}

void body_rewind(Body *body) {
    body->piece = body->offset = 0;
}

/* libcurl starts over when a kept connection turns out to have been closed. */
static int seek_body(void *context, curl_off_t offset, int origin) {
    if (offset != 0 || origin != SEEK_SET)
        return CURL_SEEKFUNC_CANTSEEK;
    body_rewind(context);
    return CURL_SEEKFUNC_OK;
}

CURLcode body_attach(Body *body, CURL *curl) {
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, NULL);
    if (body->piece_count == 0)
        return curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body->bytes);
    if (body->piece_count == 1)
        return curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body->pieces[0].data);
    curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)UPLOAD_BUFFER_BYTES);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, read_body);
    curl_easy_setopt(curl, CURLOPT_READDATA, body);
    curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, seek_body);
    curl_easy_setopt(curl, CURLOPT_SEEKDATA, body);
    return curl_easy_setopt(curl, CURLOPT_POST, 1L);
}

void body_destroy(Body *body) {
    free(body->pieces);
    *body = (Body){0};
}
