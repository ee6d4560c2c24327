/* Reads HTTP replies that state their length, and checks them. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "tests/bench/load/load.h"

enum { FIRST_CAPACITY = 64 << 10, SHOWN_BYTES = 1000 };

static void reserve(Reply *reply, size_t bytes) {
    if (bytes <= reply->capacity)
        return;
    reply->data = realloc(reply->data, bytes + 1);
    if (!reply->data)
        load_fail("no memory for a reply of %zu bytes", bytes);
    reply->capacity = bytes;
}

static size_t header_number(const char *headers, const char *name) {
    const char *found = strcasestr(headers, name);
    return found ? strtoull(found + strlen(name), NULL, 10) : 0;
}

static void read_headers(Reply *reply) {
    char *end = strstr(reply->data, "\r\n\r\n");
    if (!end)
        return;
    *end = '\0';
    reply->body_bytes = header_number(reply->data, "\r\nContent-Length:");
    reply->json_bytes = header_number(reply->data, "\r\nInference-Header-Content-Length:");
    *end = '\r';
    reply->header_bytes = (size_t)(end - reply->data) + 4;
    reserve(reply, reply->header_bytes + reply->body_bytes);
}

bool reply_receive(Reply *reply, int socket) {
    reserve(reply, FIRST_CAPACITY);
    ssize_t bytes = recv(socket, reply->data + reply->received, reply->capacity - reply->received,
                         MSG_DONTWAIT);
    if (bytes < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (bytes <= 0)
        load_fail("the connection ended: %s", bytes < 0 ? strerror(errno) : "the server closed it");
    reply->received += (size_t)bytes;
    reply->data[reply->received] = '\0';
    if (reply->header_bytes == 0)
        read_headers(reply);
    return reply->header_bytes > 0 && reply->received >= reply->header_bytes + reply->body_bytes;
}

bool reply_is_overload(const Reply *reply) {
    return strncmp(reply->data, "HTTP/1.1 429", 12) == 0;
}

void reply_check(const Reply *reply, const Exchange *exchange, double tolerance) {
    if (strncmp(reply->data, "HTTP/1.1 200", 12) != 0)
        load_fail("the server refused: %.*s", SHOWN_BYTES, reply->data);
    size_t raw_bytes = reply->body_bytes - reply->json_bytes;
    if (exchange->expected_bytes > 0 && raw_bytes != exchange->expected_bytes)
        load_fail("%zu raw bytes came, not %zu: %.*s", raw_bytes, exchange->expected_bytes,
                  SHOWN_BYTES, reply->data);

    const char *values = reply->data + reply->header_bytes + reply->json_bytes;
    for (size_t i = 0; i < exchange->expected_bytes / sizeof(float); i++) {
        float value, expected = exchange->expected[i];
        memcpy(&value, values + i * sizeof value, sizeof value);
        if (!(fabsf(value - expected) <= (float)tolerance * (1 + fabsf(expected))))
            load_fail("a wrong answer: element %zu is %.9g, not %.9g", i, value, expected);
    }
}
