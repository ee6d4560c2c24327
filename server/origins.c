/* Two attacks are met. A page of another origin shows in Sec-Fetch-Site or Origin, which no script
 * can set. A page whose own name has been rebound to this address is of the same origin in its
 * browser's eyes, and shows in Host. */
#include "server/origins.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "api/metrics/counters.h"

#define SEPARATORS ", "

typedef struct Slice {
    const char *start;
    size_t length;
} Slice;

static Slice slice_of(const char *text) {
    return (Slice){text, strlen(text)};
}

static bool is_same(Slice a, Slice b) {
    return a.length == b.length && strncasecmp(a.start, b.start, a.length) == 0;
}

static bool ends_with(Slice text, Slice end) {
    return text.length > end.length &&
           is_same((Slice){text.start + text.length - end.length, end.length}, end);
}

static bool is_made_of(Slice text, const char *marks, int (*is_in_class)(int)) {
    for (size_t i = 0; i < text.length; i++) {
        if (!is_in_class((unsigned char)text.start[i]) && !strchr(marks, text.start[i]))
            return false;
    }
    return text.length > 0;
}

/* Start from {list}. False after the last. */
static bool next_entry(Slice *entry) {
    entry->start += entry->length;
    entry->start += strspn(entry->start, SEPARATORS);
    entry->length = strcspn(entry->start, SEPARATORS);
    return entry->length > 0;
}

static bool is_any(Slice entry) {
    return is_same(entry, slice_of("*"));
}

/* What follows the scheme of an origin; empty if it has none. */
static Slice authority_of(Slice origin) {
    const char *mark = memmem(origin.start, origin.length, "://", 3);
    if (!mark)
        return (Slice){origin.start, 0};
    return (Slice){mark + 3, origin.length - (size_t)(mark + 3 - origin.start)};
}

/* As a browser writes it: with no final slash, and no port that is the scheme's own. */
static Slice normal_origin(Slice origin) {
    origin.length -= ends_with(origin, slice_of("/"));
    Slice port = slice_of(strncasecmp(origin.start, "https:", 6) == 0 ? ":443" : ":80");
    origin.length -= ends_with(origin, port) ? port.length : 0;
    return origin;
}

static Slice without_port(Slice host) {
    size_t end = host.length;
    while (end > 0 && isdigit((unsigned char)host.start[end - 1]))
        end--;
    return end > 0 && host.start[end - 1] == ':' ? (Slice){host.start, end - 1} : host;
}

Status origins_validate(const Origins *origins, Error *error) {
    for (Slice entry = {origins->allowed_origins}; next_entry(&entry);) {
        if (is_any(entry) && !origins->has_keys)
            return FAIL(error, STATUS_INVALID_ARGUMENT,
                        "--allow-origin * would let every web page use this server; name the "
                        "origins, or set a key");
        if (!is_any(entry) &&
            !is_made_of(authority_of(normal_origin(entry)), ORIGIN_MARKS, isalnum))
            return FAIL(error, STATUS_INVALID_ARGUMENT,
                        "--allow-origin has \"%.*s\"; give a scheme, a host and any port, like "
                        "http://localhost:3000",
                        (int)entry.length, entry.start);
    }
    for (Slice entry = {origins->allowed_hosts}; next_entry(&entry);) {
        size_t star = strncmp(entry.start, "*.", 2) == 0;
        Slice name = without_port((Slice){entry.start + star, entry.length - star});
        if (!is_any(entry) && !is_made_of(name, "._-", isalnum))
            return FAIL(error, STATUS_INVALID_ARGUMENT,
                        "--allow-host has \"%.*s\"; give a name like gpu.example.com, or "
                        "*.example.com",
                        (int)entry.length, entry.start);
    }
    return STATUS_OK;
}

bool origins_share_with(const Origins *origins, const Head *head) {
    if (!head->origin)
        return false;
    for (Slice entry = {origins->allowed_origins}; next_entry(&entry);) {
        if (is_any(entry) || is_same(normal_origin(entry), slice_of(head->origin)))
            return true;
    }
    return false;
}

/* No stranger's DNS answers for an address, for localhost, or for a name without a dot. */
static bool cannot_be_rebound(Slice host) {
    bool is_address = host.start[0] == '[' || is_made_of(host, ".", isdigit);
    return is_address || !memchr(host.start, '.', host.length) ||
           is_same(host, slice_of("localhost.")) || ends_with(host, slice_of(".localhost"));
}

static bool is_own_host(const Origins *origins, Slice host) {
    if (cannot_be_rebound(host) || is_same(host, without_port(slice_of(origins->listen))))
        return true;
    host.length -= ends_with(host, slice_of("."));
    for (Slice entry = {origins->allowed_hosts}; next_entry(&entry);) {
        Slice name = without_port(entry);
        if (name.start[0] == '*' ? ends_with(host, (Slice){name.start + 1, name.length - 1})
                                 : is_same(host, name))
            return true;
    }
    return false;
}

/* Sec-Fetch-Site is right even behind a proxy that rewrites Host, but browsers send it only to
 * HTTPS and to loopback. */
static bool is_from_elsewhere(const Head *head) {
    if (head->fetch_site)
        return strcmp(head->fetch_site, "same-origin") != 0 &&
               strcmp(head->fetch_site, "none") != 0;
    if (!head->origin)
        return false;
    return !head->host || !is_same(authority_of(slice_of(head->origin)), slice_of(head->host));
}

static bool follows_link(const Head *head) {
    return strcmp(head->method, "GET") == 0 && head->fetch_mode &&
           strcmp(head->fetch_mode, "navigate") == 0;
}

bool origins_is_preflight(const Head *head) {
    return head->origin && head->preflight_method && strcmp(head->method, "OPTIONS") == 0;
}

Status origins_check(const Origins *origins, const Head *head, bool is_public, Error *error) {
    if (origins->has_keys) {
        if (!origins_is_preflight(head) || origins_share_with(origins, head))
            return STATUS_OK;
        return REFUSE(REFUSAL_ORIGIN, error, STATUS_FORBIDDEN,
                      "this page's origin is not among the server's --allow-origin");
    }
    /* Beyond loopback it has names that it cannot know, unless it is told them. */
    bool knows_names = origins->is_loopback || origins->allowed_hosts[0] != '\0';
    if (knows_names && head->host && !is_own_host(origins, without_port(slice_of(head->host))))
        return REFUSE(REFUSAL_HOST, error, STATUS_FORBIDDEN,
                      "this server has no key, and does not answer to the Host \"%.100s\", which a "
                      "web page may have rebound to it; use localhost or an address, or start it "
                      "with --allow-host NAME",
                      head->host);
    if (!is_from_elsewhere(head) || origins_share_with(origins, head) ||
        (is_public && follows_link(head)))
        return STATUS_OK;
    return REFUSE(REFUSAL_ORIGIN, error, STATUS_FORBIDDEN,
                  "this server has no key, so a web page of another origin (%.100s) may not use "
                  "it; if the page is yours, start the server with --allow-origin ORIGIN",
                  head->origin ? head->origin : "by Sec-Fetch-Site");
}
