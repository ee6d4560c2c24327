/* API keys, which can be replaced while requests use them. Only their digests are kept.
 * One thread creates, reloads and destroys; any may look, through a view of its own. */
#pragma once

#include <stdatomic.h>

#include "scheduler/run/store/store.h"
#include "server/key_file.h"
#include "server/secrets.h"

typedef struct Keys Keys;

enum { OWNER_BYTES = 33 };

/* What the keys of one label share. It lasts as long as the Keys, whatever is reloaded. */
typedef struct Account {
    char owner[OWNER_BYTES]; /* in the store */
    struct Account *next;
    _Alignas(64) atomic_size_t requests; /* in flight; counted only where they have a limit */
    atomic_size_t upload_bytes;
} Account;

/* Who a request comes from. */
typedef struct Caller {
    Account *account;
    Quota quota;                /* with no zero */
    char name[KEY_LABEL_BYTES]; /* for the log; empty without keys */
} Caller;

/* What it points to outlives the Keys. With neither a key nor a file, everyone is let in. */
typedef struct KeySources {
    const char *key;  /* or NULL */
    const char *path; /* or NULL */
    Quota quota;      /* the defaults */
} KeySources;

Status keys_create(const KeySources *sources, Keys **created, Error *error);
void keys_destroy(Keys *keys); /* after its views; NULL is fine */

/* Reads the file again. A failure changes nothing; a file with no key locks everyone out. */
Status keys_reload(Keys *keys, Error *error);

/* This never changes. */
bool keys_are_required(const Keys *keys);
int keys_count(const Keys *keys);

Status keys_give_quotas(const Keys *keys, Store *store, Error *error);

/* One thread's hold on the keys as they last were, which spares it a lock. Start from {keys}. */
typedef struct KeyView {
    Keys *keys;
    struct KeySet *set;
} KeyView;

/* `authorization` is that header's value, or NULL. */
Status key_view_authenticate(KeyView *view, const char *authorization, Caller *caller,
                             Error *error);

/* Valid until the view's next use. */
const Secrets *key_view_secrets(KeyView *view);

void key_view_destroy(KeyView *view);
