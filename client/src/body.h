/* The body of a message while libcurl sends it. */
#pragma once

#include <curl/curl.h>

#include "client/src/message.h"

typedef struct Body {
    Piece *pieces; /* one allocation, which also holds the bytes that were copied */
    size_t piece_count;
    size_t bytes;
    size_t piece;  /* the next byte to send is in this piece, */
    size_t offset; /* here */
} Body;

/* Copies the head and the list of pieces; the pieces' bytes stay borrowed. False without memory. */
bool body_create(Body *body, const Message *message);

/* Replaces the body of `curl`, also with one that is {0}. It must not move while it is in use. */
CURLcode body_attach(Body *body, CURL *curl);

void body_rewind(Body *body);

void body_destroy(Body *body);
