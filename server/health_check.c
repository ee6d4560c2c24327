/* Asks for /v2/health/ready over a bare socket, and again with TLS if the answer is not HTTP. So it
 * needs none of the server's flags but --listen. The certificate is not checked: nothing secret is
 * sent, and it would name the service rather than this machine. */
#include "server/health_check.h"

#include <errno.h>
#include <gnutls/gnutls.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define REQUEST "GET /v2/health/ready HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
#define SUCCESS "HTTP/1.1 200"

enum { PATIENCE_S = 5 };

/* Fills `answer` with the start of the reply. Returns why there is none, or NULL. */
typedef const char *(*Asker)(int connection, char answer[sizeof SUCCESS]);

static const char *ask_plainly(int connection, char answer[sizeof SUCCESS]) {
    if (send(connection, REQUEST, strlen(REQUEST), MSG_NOSIGNAL) >= 0 &&
        recv(connection, answer, strlen(SUCCESS), MSG_WAITALL) >= 0)
        return NULL;
    return errno == ECONNRESET ? NULL : strerror(errno);
}

static ssize_t converse(gnutls_session_t session, char answer[sizeof SUCCESS]) {
    ssize_t code = gnutls_handshake(session);
    if (code >= 0)
        code = gnutls_record_send(session, REQUEST, strlen(REQUEST));
    return code < 0 ? code : gnutls_record_recv(session, answer, strlen(SUCCESS));
}

static const char *ask_with_tls(int connection, char answer[sizeof SUCCESS]) {
    gnutls_certificate_credentials_t credentials;
    ssize_t code = gnutls_certificate_allocate_credentials(&credentials);
    if (code < 0)
        return gnutls_strerror((int)code);
    gnutls_session_t session;
    code = gnutls_init(&session, GNUTLS_CLIENT | GNUTLS_NO_SIGNAL);
    if (code >= 0) {
        gnutls_set_default_priority(session);
        gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, credentials);
        gnutls_transport_set_int(session, connection);
        gnutls_handshake_set_timeout(session, PATIENCE_S * 1000);
        code = converse(session, answer);
        gnutls_deinit(session);
    }
    gnutls_certificate_free_credentials(credentials);
    return code < 0 ? gnutls_strerror((int)code) : NULL;
}

static Status probe(const Address *address, Asker ask, char answer[sizeof SUCCESS], Error *error) {
    int connection = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connection < 0)
        return FAIL(error, STATUS_UNAVAILABLE, "cannot make a socket: %s", strerror(errno));
    struct timeval patience = {.tv_sec = PATIENCE_S};
    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    memset(answer, 0, sizeof SUCCESS);
    bool connected = connect(connection, &address->any, address_size(address)) == 0;
    const char *reason = connected ? ask(connection, answer) : strerror(errno);
    close(connection);
    if (reason)
        return FAIL(error, STATUS_UNAVAILABLE, "no answer from %s: %s", address_text(address).text,
                    reason);
    return STATUS_OK;
}

Status health_check(const Address *address, Error *error) {
    Address inside = address_from_inside(address);
    char answer[sizeof SUCCESS];
    TRY(probe(&inside, ask_plainly, answer, error));
    if (strncmp(answer, "HTTP/", strlen("HTTP/")) != 0)
        TRY(probe(&inside, ask_with_tls, answer, error));
    if (strcmp(answer, SUCCESS) != 0)
        return FAIL(error, STATUS_UNAVAILABLE, "the server at %s is not ready: \"%s\"",
                    address_text(&inside).text, answer);
    return STATUS_OK;
}
