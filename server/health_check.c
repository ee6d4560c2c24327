/* Asks for /v2/health/ready over a bare socket. */
#include "server/health_check.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define REQUEST "GET /v2/health/ready HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
#define SUCCESS "HTTP/1.1 200"

enum { PATIENCE_S = 5 };

static Status probe(int connection, const Address *address, Error *error) {
    struct timeval patience = {.tv_sec = PATIENCE_S};
    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    char answer[sizeof SUCCESS] = "";
    if (connect(connection, &address->any, address_size(address)) != 0 ||
        send(connection, REQUEST, strlen(REQUEST), MSG_NOSIGNAL) < 0 ||
        recv(connection, answer, strlen(SUCCESS), MSG_WAITALL) < 0) {
        const char *reason = strerror(errno);
        return FAIL(error, STATUS_UNAVAILABLE, "no answer from %s: %s", address_text(address).text,
                    reason);
    }
    if (strcmp(answer, SUCCESS) != 0)
        return FAIL(error, STATUS_UNAVAILABLE, "the server at %s is not ready: \"%s\"",
                    address_text(address).text, answer);
    return STATUS_OK;
}

Status health_check(const Address *address, Error *error) {
    Address inside = address_from_inside(address);
    int connection = socket(inside.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connection < 0)
        return FAIL(error, STATUS_UNAVAILABLE, "cannot make a socket: %s", strerror(errno));
    Status status = probe(connection, &inside, error);
    close(connection);
    return status;
}
