#include "server/tls.h"

#include <errno.h>
#include <gnutls/x509.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/core/log.h"

struct Certificate {
    atomic_int references;
    gnutls_certificate_credentials_t credentials;
    time_t expiry;
};

struct Tls {
    const char *chain_path;
    const char *key_path;
    pthread_mutex_t lock;
    Certificate *current;
};

static void destroy(Certificate *certificate) {
    if (certificate->credentials)
        gnutls_certificate_free_credentials(certificate->credentials);
    free(certificate);
}

void certificate_release(Certificate *certificate) {
    if (certificate && --certificate->references == 0)
        destroy(certificate);
}

static time_t read_expiry(gnutls_certificate_credentials_t credentials) {
    gnutls_datum_t encoded;
    gnutls_x509_crt_t leaf;
    if (gnutls_certificate_get_crt_raw(credentials, 0, 0, &encoded) < 0 ||
        gnutls_x509_crt_init(&leaf) < 0)
        return 0;
    bool parsed = gnutls_x509_crt_import(leaf, &encoded, GNUTLS_X509_FMT_DER) >= 0;
    time_t expiry = parsed ? gnutls_x509_crt_get_expiration_time(leaf) : 0;
    gnutls_x509_crt_deinit(leaf);
    return expiry;
}

/* The path is not shown, since a key may have been given in its place. */
static Status check_readable(const char *flag, const char *path, Error *error) {
    if (access(path, R_OK) == 0)
        return STATUS_OK;
    return FAIL(error, STATUS_INVALID_ARGUMENT, "cannot read the file that %s names: %s", flag,
                strerror(errno));
}

static Status read_files(const Tls *tls, Certificate *certificate, Error *error) {
    TRY(check_readable("--tls-cert", tls->chain_path, error));
    TRY(check_readable("--tls-key", tls->key_path, error));
    if (gnutls_certificate_allocate_credentials(&certificate->credentials) < 0)
        return FAIL_NO_MEMORY(error);
    int code = gnutls_certificate_set_x509_key_file(certificate->credentials, tls->chain_path,
                                                    tls->key_path, GNUTLS_X509_FMT_PEM);
    if (code < 0)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "--tls-cert %s and --tls-key %s must be a certificate and its unencrypted "
                    "private key, in PEM: %s",
                    tls->chain_path, tls->key_path, gnutls_strerror(code));
    certificate->expiry = read_expiry(certificate->credentials);
    if (certificate->expiry < time(NULL))
        log_warning("the certificate in %s has expired", tls->chain_path);
    return STATUS_OK;
}

Status tls_reload(Tls *tls, Error *error) {
    Certificate *certificate = calloc(1, sizeof *certificate);
    if (!certificate)
        return FAIL_NO_MEMORY(error);
    certificate->references = 1;
    Status status = read_files(tls, certificate, error);
    if (status != STATUS_OK) {
        destroy(certificate);
        return status;
    }
    pthread_mutex_lock(&tls->lock);
    Certificate *old = tls->current;
    tls->current = certificate;
    pthread_mutex_unlock(&tls->lock);
    certificate_release(old);
    return STATUS_OK;
}

Status tls_create(const char *chain_path, const char *key_path, Tls **created, Error *error) {
    Tls *tls = malloc(sizeof *tls);
    if (!tls)
        return FAIL_NO_MEMORY(error);
    *tls = (Tls){chain_path, key_path, PTHREAD_MUTEX_INITIALIZER};
    Status status = tls_reload(tls, error);
    if (status == STATUS_OK)
        *created = tls;
    else
        tls_destroy(tls);
    return status;
}

void tls_destroy(Tls *tls) {
    if (tls)
        certificate_release(tls->current);
    free(tls);
}

time_t tls_expiry(Tls *tls) {
    pthread_mutex_lock(&tls->lock);
    time_t expiry = tls->current->expiry;
    pthread_mutex_unlock(&tls->lock);
    return expiry;
}

Certificate *tls_equip(Tls *tls, gnutls_session_t session) {
    pthread_mutex_lock(&tls->lock);
    Certificate *certificate = tls->current;
    certificate->references++;
    pthread_mutex_unlock(&tls->lock);
    gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, certificate->credentials);
    return certificate;
}
