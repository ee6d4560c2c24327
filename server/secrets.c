/* Rabin and Karp's search, with a random base so that its timing says nothing of a secret. */
#include "server/secrets.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "kernels/core/util.h"

enum {
    SHORTEST = 8,
    LONGEST_DECODED = 4096, /* room for all that is ever quoted, and a key that begins at its end */
};

typedef struct Window {
    size_t length;
    uint64_t power; /* the base's, by that length */
} Window;

static Status add_window(Secrets *secrets, size_t length, Error *error) {
    for (int i = 0; i < secrets->window_count; i++) {
        if (secrets->windows[i].length == length)
            return STATUS_OK;
    }
    Window *windows = reallocarray(secrets->windows, secrets->window_count + 1U, sizeof *windows);
    if (!windows)
        return FAIL_NO_MEMORY(error);
    Window window = {length, 1};
    for (size_t i = 0; i < length; i++)
        window.power *= secrets->base;
    secrets->windows = windows;
    windows[secrets->window_count++] = window;
    return STATUS_OK;
}

Status secrets_add(Secrets *secrets, const char *secret, Error *error) {
    if (strlen(secret) < SHORTEST)
        return STATUS_OK;
    if (secrets->base == 0 && getrandom(&secrets->base, sizeof secrets->base, 0) < 0)
        return FAIL(error, STATUS_UNAVAILABLE, "the system gives no random bytes");
    secrets->base |= 1;
    TRY(add_window(secrets, strlen(secret), error));
    uint64_t *sorted = reallocarray(secrets->fingerprints, secrets->count + 1U, sizeof *sorted);
    if (!sorted)
        return FAIL_NO_MEMORY(error);
    secrets->fingerprints = sorted;
    uint64_t fingerprint = 0;
    for (const char *at = secret; *at; at++)
        fingerprint = fingerprint * secrets->base + (unsigned char)*at;
    int place = secrets->count++;
    for (; place > 0 && sorted[place - 1] > fingerprint; place--)
        sorted[place] = sorted[place - 1];
    sorted[place] = fingerprint;
    return STATUS_OK;
}

void secrets_destroy(Secrets *secrets) {
    free(secrets->fingerprints);
    free(secrets->windows);
    *secrets = (Secrets){0};
}

static int compare(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static bool slide(const Secrets *secrets, const Window *window, const char *text, size_t length) {
    uint64_t fingerprint = 0;
    for (size_t i = 0; i < length; i++) {
        fingerprint = fingerprint * secrets->base + (unsigned char)text[i];
        if (i >= window->length)
            fingerprint -= window->power * (unsigned char)text[i - window->length];
        if (i + 1 >= window->length && bsearch(&fingerprint, secrets->fingerprints,
                                               (size_t)secrets->count, sizeof fingerprint, compare))
            return true;
    }
    return false;
}

static bool search(const Secrets *secrets, const char *text, size_t length) {
    for (int i = 0; i < secrets->window_count; i++) {
        const Window *window = &secrets->windows[i];
        if (window->length <= length && slide(secrets, window, text, length))
            return true;
    }
    return false;
}

/* A space was a plus, which libmicrohttpd has replaced. Returns the new length. */
static size_t decode(const char *text, size_t length, char decoded[LONGEST_DECODED]) {
    size_t count = 0;
    for (size_t at = 0; at < length && count < LONGEST_DECODED; at++) {
        char next = (char)(text[at] == ' ' ? '+' : text[at]);
        if (next == '%' && isxdigit((unsigned char)text[at + 1]) &&
            isxdigit((unsigned char)text[at + 2])) {
            next = (char)strtol((char[]){text[at + 1], text[at + 2], '\0'}, NULL, 16);
            at += 2;
        }
        decoded[count++] = next;
    }
    return count;
}

bool secrets_find(const Secrets *secrets, const char *text) {
    if (secrets->count == 0 || !text)
        return false;
    size_t length = strlen(text);
    if (search(secrets, text, length))
        return true;
    char decoded[LONGEST_DECODED];
    return strpbrk(text, "% ") && search(secrets, decoded, decode(text, length, decoded));
}
