/* Which web pages may use the server, and by which names it may be called. A browser sends a page's
 * requests to any address, loopback included, so a server without keys must tell them apart. */
#pragma once

#include "server/head.h"

#define ORIGIN_MARKS "._-:[]" /* in a host and its port */

/* Its strings outlive it. Read-only once checked. */
typedef struct Origins {
    const char *allowed_origins; /* with commas between them */
    const char *allowed_hosts;
    const char *listen; /* HOST:PORT */
    bool has_keys;
    bool is_loopback;
} Origins;

/* Refuses a list with an entry that could never match, or that is unsafe. */
Status origins_validate(const Origins *origins, Error *error);

/* Whether the request comes from a page that may read the reply although its origin is another. */
bool origins_share_with(const Origins *origins, const Head *head);

/* `is_public` is for a route that needs no key, to which any page may link. */
Status origins_check(const Origins *origins, const Head *head, bool is_public, Error *error);

/* Whether it is a browser's question of whether it may send a request. */
bool origins_is_preflight(const Head *head);
