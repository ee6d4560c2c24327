/* Telling a client that is too slow, or has stalled, from one that is getting on. libmicrohttpd's
 * own timeout counts only silence, so a byte now and then would hold a connection for ever. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What a connection waits for. */
typedef enum Stage {
    STAGE_FIRST_HEAD,
    STAGE_NEXT_HEAD,
    STAGE_BODY,
    STAGE_SERVER, /* or the reader of a stream, which may take its time */
    STAGE_READER,
    STAGE_COUNT,
} Stage;

typedef struct PaceLimits {
    int64_t patience_ns; /* for a head, and for each `least_bytes` of a body or a reply */
    size_t least_bytes;
    int64_t idle_ns; /* between requests */
} PaceLimits;

/* Start from {0}. The connection's loop writes the first group, and one watcher has the rest. */
typedef struct Pace {
    _Atomic uint64_t turn; /* grows with each stage, which is its remainder by STAGE_COUNT */
    atomic_size_t body_bytes;

    uint64_t seen_turn;
    int64_t since_ns;
    uint64_t mark; /* the bytes that had moved by then */
    bool head_has_begun;
} Pace;

void pace_enter(Pace *pace, Stage stage);
void pace_note_body(Pace *pace, size_t bytes);

typedef enum Lag { LAG_NONE, LAG_IDLE, LAG_HEAD, LAG_BODY, LAG_READER } Lag;

/* For the watcher, several times a second. It looks at an idle socket only if `thoroughly`. */
Lag pace_judge(Pace *pace, int socket, const PaceLimits *limits, int64_t now_ns, bool thoroughly);
