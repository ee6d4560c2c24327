/* Keys are compared as SHA-256 digests, and every one is compared, so the time taken tells nothing
 * of a key's length, content or place. A key's owner is the first half of its digest. */
#include "server/keys.h"

#include <ctype.h>
#include <errno.h>
#include <gnutls/crypto.h>
#include <gnutls/gnutls.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "scheduler/run/store.h"

#define SCHEME "Bearer "
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

enum { DIGEST_BYTES = 32 };

typedef struct Key {
    unsigned char digest[DIGEST_BYTES];
    char owner[DIGEST_BYTES + 1];
} Key;

static size_t trimmed_length(const char *text) {
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    return length;
}

static Status digest_key(const char *text, unsigned char digest[DIGEST_BYTES], Error *error) {
    int code = gnutls_hash_fast(GNUTLS_DIG_SHA256, text, trimmed_length(text), digest);
    if (code != 0)
        return FAIL(error, STATUS_INTERNAL, "SHA-256 failed: %s", gnutls_strerror(code));
    return STATUS_OK;
}

static Status add_key(Keys *keys, const char *text, Error *error) {
    size_t length = trimmed_length(text);
    bool printable = length > 0;
    for (size_t i = 0; i < length; i++)
        printable &= isgraph((unsigned char)text[i]) != 0;
    if (!printable)
        return FAIL(
            error, STATUS_INVALID_ARGUMENT,
            "a key must be printable ASCII with no spaces; `openssl rand -hex 32` makes one");
    Key *grown = realloc(keys->keys, ((size_t)keys->count + 1) * sizeof *grown);
    if (!grown)
        return FAIL_NO_MEMORY(error);
    keys->keys = grown;
    Key *key = &grown[keys->count++];
    TRY(digest_key(text, key->digest, error));
    for (size_t i = 0; i < DIGEST_BYTES / 2; i++)
        snprintf(key->owner + 2 * i, 3, "%02x", key->digest[i]);
    return STATUS_OK;
}

static Status add_lines(Keys *keys, FILE *file, const char *path, Error *error) {
    char *line = NULL;
    size_t capacity = 0;
    int before = keys->count;
    Status status = STATUS_OK;
    for (int number = 1; status == STATUS_OK && getline(&line, &capacity, file) > 0; number++) {
        const char *text = line;
        if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
            text += strlen(BYTE_ORDER_MARK);
        text += strspn(text, " \t\r\n");
        if (text[0] != '\0' && text[0] != '#')
            status = add_key(keys, text, error);
        if (status != STATUS_OK)
            error_prefix(error, "--api-keys %s, line %d: ", path, number);
    }
    free(line);
    if (status == STATUS_OK && keys->count == before)
        return FAIL(error, STATUS_INVALID_ARGUMENT, "--api-keys %s holds no key; write one a line",
                    path);
    return status;
}

Status keys_load(Keys *keys, char *key, const char *path, Error *error) {
    if (key) {
        TRY(add_key(keys, key, error));
        memset(key, '*', strlen(key));
    }
    if (!path)
        return STATUS_OK;
    FILE *file = fopen(path, "re");
    if (!file)
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "cannot read the file that --api-keys names: %s", strerror(errno));
    Status status = add_lines(keys, file, path, error);
    fclose(file);
    return status;
}

void keys_destroy(Keys *keys) {
    free(keys->keys);
    *keys = (Keys){0};
}

Status keys_authenticate(const Keys *keys, const char *authorization, const char **owner,
                         Error *error) {
    *owner = keys->count == 0 ? STORE_DEFAULT_OWNER : NULL;
    if (*owner)
        return STATUS_OK;
    if (!authorization || strncasecmp(authorization, SCHEME, strlen(SCHEME)) != 0)
        return FAIL(error, STATUS_UNAUTHENTICATED,
                    "this server needs a key; send the header \"Authorization: Bearer KEY\"");
    const char *text = authorization + strlen(SCHEME);
    unsigned char digest[DIGEST_BYTES];
    TRY(digest_key(text + strspn(text, " "), digest, error));
    for (int i = 0; i < keys->count; i++) {
        if (gnutls_memcmp(digest, keys->keys[i].digest, DIGEST_BYTES) == 0)
            *owner = keys->keys[i].owner;
    }
    if (!*owner)
        return FAIL(error, STATUS_UNAUTHENTICATED,
                    "the key in the Authorization header is not one of this server's");
    return STATUS_OK;
}
