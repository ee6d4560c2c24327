/* What the end of a transfer means. `code` is libcurl's. */
#pragma once

#include "client/src/transfer.h"

typedef enum Ending {
    ENDING_FINAL,    /* it went well, or another attempt would not mend it */
    ENDING_NOT_DONE, /* the request was not sent, or was turned away */
    ENDING_LOST,     /* no whole answer came, so the request may have been served */
} Ending;

Ending outcome_ending(const Transfer *transfer, CURLcode code);

/* Of an attempt that failed: whether it was sent, and the server's own verdict did not come. */
bool outcome_is_unknown(const Transfer *transfer);

/* TP_OK if the transfer's result is whole and good. */
tp_status outcome_judge(Transfer *transfer, const char *url, CURLcode code, Failure *failure);
