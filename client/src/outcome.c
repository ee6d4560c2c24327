/* Turns libcurl's codes and the reply's status into the library's errors. */
#include "client/src/outcome.h"

#include <stdio.h>
#include <string.h>

#include "client/src/result.h"

enum { HTTP_BUSY = 429, HTTP_FAILED = 500, HTTP_BAD_GATEWAY = 502, HTTP_UNAVAILABLE = 503 };

static bool is_refusal(int answer) {
    return answer > HTTP_OK && answer != HTTP_ACCEPTED;
}

/* Whether the network failed, in a way that may pass. */
static bool is_passing(CURLcode code) {
    switch (code) {
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_GOT_NOTHING:
    case CURLE_PARTIAL_FILE:
    case CURLE_ABORTED_BY_CALLBACK: /* libcurl wanted to send it a second time */
        return true;
    default:
        return false;
    }
}

/* Envoy, for one, answers 503 when the server breaks off in mid-run. So only the server's own 503,
 * or one in its format, promises that nothing was done. */
static bool was_turned_away(const Transfer *transfer, int answer) {
    if (answer != HTTP_UNAVAILABLE)
        return answer == HTTP_BUSY;
    Failure told;
    failure_from_reply(&told, answer, tp_result_json(transfer->result));
    return *transfer->origin.replica || strcmp(told.code, "unavailable") == 0;
}

bool outcome_is_unknown(const Transfer *transfer) {
    int answer = transfer_http_status(transfer);
    if (is_refusal(answer))
        return answer >= HTTP_FAILED && !*transfer->origin.replica &&
               !was_turned_away(transfer, answer);
    return transfer->sends > 0 && transfer->failure.status != TP_ERROR_SERVER;
}

Ending outcome_ending(const Transfer *transfer, CURLcode code) {
    int answer = transfer_http_status(transfer);
    if (transfer->failure.status != TP_OK)
        return ENDING_FINAL;
    if (was_turned_away(transfer, answer))
        return ENDING_NOT_DONE;
    if (answer == HTTP_BAD_GATEWAY || answer == HTTP_UNAVAILABLE)
        return ENDING_LOST;
    if (is_refusal(answer) || !is_passing(code))
        return ENDING_FINAL;
    return transfer->sends > 0 ? ENDING_LOST : ENDING_NOT_DONE;
}

/* The error's `code`, and how its message starts and ends. */
typedef struct Cause {
    const char *code;
    const char *lead;
    const char *advice;
} Cause;

static Cause cause_of(CURLcode code) {
    switch (code) {
    case CURLE_OPERATION_TIMEDOUT:
        return (Cause){"timeout", "it took too long to hear from", ""};
    case CURLE_COULDNT_RESOLVE_HOST:
        return (Cause){"unresolved", "cannot find the host of", "; check its name"};
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_PROXY:
        return (Cause){"proxy", "cannot use the proxy for",
                       "; check http_proxy, https_proxy and no_proxy"};
    case CURLE_COULDNT_CONNECT:
        return (Cause){"refused", "cannot reach", "; is tensorpostd running there?"};
    case CURLE_SSL_CONNECT_ERROR:
        return (Cause){"tls", "cannot start TLS with", "; does it speak plain http?"};
    case CURLE_PEER_FAILED_VERIFICATION:
        return (Cause){"certificate", "cannot trust the certificate of",
                       "; TENSORPOST_CA_FILE names the authority of a private one"};
    case CURLE_SSL_CACERT_BADFILE:
        return (Cause){"ca_file", "cannot read the CA file for", "; it must hold PEM certificates"};
    default:
        return (Cause){"lost", "lost the connection to", ""};
    }
}

/* `url` without any password, which no message shows. A mistyped one may hold '/' or '@'. */
static void show_url(const char *url, char *shown, size_t size) {
    const char *scheme_end = strstr(url, "://");
    const char *host = scheme_end ? scheme_end + strlen("://") : url;
    const char *at = strrchr(host, '@');
    snprintf(shown, size, "%.*s%s", (int)(host - url), url, at ? at + 1 : host);
}

static tp_status explain(const Transfer *transfer, const char *url, CURLcode code,
                         Failure *failure) {
    const char *why = *transfer->curl_message ? transfer->curl_message : curl_easy_strerror(code);
    char shown[512];
    show_url(url, shown, sizeof shown);
    if (code == CURLE_OUT_OF_MEMORY)
        return failure_no_memory(failure);
    if (code == CURLE_UNSUPPORTED_PROTOCOL && transfer->sends > 0)
        return failure_set(failure, TP_ERROR_PROTOCOL,
                           "%s does not answer in HTTP; is this a tensorpost server?", shown);
    if (code == CURLE_URL_MALFORMAT || code == CURLE_UNSUPPORTED_PROTOCOL)
        return failure_set(failure, TP_ERROR_ARGUMENT,
                           "cannot use the URL '%s' (%s); one looks like http://127.0.0.1:8000",
                           shown, why);
    /* On a second send, libcurl's code is about that one, and hides that the first was lost. */
    bool was_lost = transfer->sends > 0 && code != CURLE_OPERATION_TIMEDOUT;
    Cause cause = cause_of(was_lost ? CURLE_RECV_ERROR : code);
    failure_set(failure, code == CURLE_OPERATION_TIMEDOUT ? TP_ERROR_TIMEOUT : TP_ERROR_CONNECTION,
                "%s %s (%s)%s", cause.lead, shown,
                code == CURLE_ABORTED_BY_CALLBACK ? "no reply came" : why, cause.advice);
    snprintf(failure->code, sizeof failure->code, "%s", cause.code);
    return failure->status;
}

tp_status outcome_judge(Transfer *transfer, const char *url, CURLcode code, Failure *failure) {
    if (transfer->failure.status != TP_OK) {
        *failure = transfer->failure;
        return failure->status;
    }
    /* A server that refuses early may hang up in mid-upload; its answer says more than that. */
    int answer = transfer_http_status(transfer);
    if (is_refusal(answer))
        return failure_from_reply(failure, answer, tp_result_json(transfer->result));
    if (code != CURLE_OK)
        return explain(transfer, url, code, failure);
    if (transfer->has_events && !transfer->events.is_done)
        return failure_set(failure, TP_ERROR_PROTOCOL, "the events ended before the loop did");
    result_set_origin(transfer->result, &transfer->origin);
    return result_finish(transfer->result, failure);
}
