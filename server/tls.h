/* The server's certificate, which can be replaced while connections use it. Thread-safe. */
#pragma once

#include <gnutls/gnutls.h>
#include <time.h>

#include "kernels/core/error.h"

typedef struct Tls Tls;
typedef struct Certificate Certificate;

#define TLS_PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

/* Reads a chain and its private key, in PEM. The paths outlive the Tls. */
Status tls_create(const char *chain_path, const char *key_path, Tls **created, Error *error);
void tls_destroy(Tls *tls); /* NULL is fine */

/* Reads the files again, for the connections that come later. A failure changes nothing. */
Status tls_reload(Tls *tls, Error *error);

time_t tls_expiry(Tls *tls);

/* Gives the certificate to a session that has not begun. Release it when the session has ended. */
Certificate *tls_equip(Tls *tls, gnutls_session_t session);
void certificate_release(Certificate *certificate); /* NULL is fine */
