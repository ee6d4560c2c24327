/* Follows the way to the server, and stops at the first thing that bars it. */
#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/doctor/doctor.h"
#include "client/cli/json.h"
#include "client/cli/options.h"
#include "client/cli/process.h"
#include "client/cli/session.h"
#include "client/cli/terminal.h"
#include "kernels/core/util.h"

enum { PATIENCE_MS = 5000 };
enum {
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_PROXY_LOGIN = 407,
    HTTP_BAD_GATEWAY = 502,
    HTTP_GATEWAY_TIMEOUT = 504
};

typedef struct Address {
    const char *host, *port, *path;
    const char *shown; /* without any password */
    bool has_tls;
} Address;

static const char *part_of(CURLU *url, CURLUPart which) {
    char *part = NULL;
    return curl_url_get(url, which, &part, CURLU_DEFAULT_PORT) == CURLUE_OK ? own(part, curl_free)
                                                                            : "";
}

static bool parse(const char *text, Address *address) {
    CURLU *url = curl_url();
    bool is_valid = url && curl_url_set(url, CURLUPART_URL, text,
                                        CURLU_GUESS_SCHEME | CURLU_NON_SUPPORT_SCHEME) == CURLUE_OK;
    if (is_valid) {
        const char *scheme = part_of(url, CURLUPART_SCHEME), *path = part_of(url, CURLUPART_PATH);
        *address =
            (Address){part_of(url, CURLUPART_HOST), part_of(url, CURLUPART_PORT),
                      strcmp(path, "/") ? path : "", .has_tls = strcmp(scheme, "https") == 0};
        address->shown =
            printed("%s://%s:%s%s", scheme, address->host, address->port, address->path);
    }
    curl_url_cleanup(url);
    return is_valid;
}

/* The first of these variables that is set, or NULL. */
static const char *first_set(const char *const *names) {
    for (; *names; names++) {
        const char *value = getenv(*names);
        if (value && *value)
            return *names;
    }
    return NULL;
}

/* By libcurl's rule for names. Its ranges of addresses are not looked at. */
static bool is_exempt(const char *host) {
    const char *variable = first_set(TP_NAMES("no_proxy", "NO_PROXY"));
    const char *list = variable ? getenv(variable) : NULL;
    if (list && strcmp(list, "*") == 0)
        return true;
    for (size_t length; list && *list; list += length) {
        list += strspn(list, ", .");
        length = strcspn(list, ", ");
        const char *tail = host + strlen(host) - min_size(length, strlen(host));
        if (length > 0 && strlen(tail) == length && strncasecmp(tail, list, length) == 0 &&
            (tail == host || tail[-1] == '.'))
            return true;
    }
    return false;
}

/* Like "http://proxy:3128 (from http_proxy)", or NULL. */
static const char *proxy_for(const Address *address) {
    const char *variable =
        address->has_tls
            ? first_set(TP_NAMES("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"))
            : first_set(TP_NAMES("http_proxy", "all_proxy", "ALL_PROXY"));
    if (!variable || is_exempt(address->host))
        return NULL;
    Address proxy;
    return printed("%s (from %s)", parse(getenv(variable), &proxy) ? proxy.shown : "that is no URL",
                   variable);
}

static tp_client *hurried(tp_client *client) {
    tp_client_set_retries(client, 0, 0, 0);
    if (!option_is_set(OPTION_TIMEOUT))
        tp_client_set_timeouts(client, 0, PATIENCE_MS);
    return client;
}

/* Whether the port answers under the other scheme. The key is not sent, as that may be in clear. */
static bool speaks_otherwise(const Address *address) {
    tp_client *client = hurried(session_create(
        printed("%s://%s:%s", address->has_tls ? "http" : "https", address->host, address->port)));
    tp_client_set_api_key(client, NULL);
    tp_status status = tp_get_json(client, "/v2/health/live", NULL);
    return status == TP_OK || status == TP_ERROR_SERVER ||
           strcmp(tp_last_error(client)->code, "certificate") == 0;
}

static bool is_local(const Address *address) {
    return strncmp(address->host, "127.", 4) == 0 || strcmp(address->host, "localhost") == 0 ||
           strcmp(address->host, "[::1]") == 0;
}

/* libcurl's own words, which the client's message has in brackets. */
static const char *reason_in(const char *message) {
    const char *start = strchr(message, '('), *end = strrchr(message, ')');
    return start && end > start ? printed("%.*s", (int)(end - start - 1), start + 1) : message;
}

static void explain_silence(const Address *address, const tp_error *error) {
    const char *reason = reason_in(error->message);
    if (strcmp(error->code, "unresolved") == 0)
        finding(
            VERDICT_PROBLEM, "name",
            "Check its spelling, and this host's DNS. A cluster's names resolve only inside it.",
            "the name %s has no address", address->host);
    else if (strcmp(error->code, "refused") == 0)
        finding(VERDICT_PROBLEM, "connection",
                is_local(address)
                    ? "Start tensorpostd, or name another server with --url or TENSORPOST_URL."
                    : "Check the port and the route. For other hosts, tensorpostd needs --listen "
                      "0.0.0.0:PORT and a key.",
                "nothing accepts connections on port %s of %s", address->port, address->host);
    else if (strcmp(error->code, "timeout") == 0)
        finding(VERDICT_PROBLEM, "connection",
                "A firewall may drop the packets, or the server may hang. --timeout waits longer.",
                "no answer came in time: %s", reason);
    else if (strcmp(error->code, "certificate") == 0 || strcmp(error->code, "ca_file") == 0)
        finding(VERDICT_PROBLEM, "certificate",
                "It must be in date and name this host. For a private one, give its authority's "
                "PEM file with --ca-file or TENSORPOST_CA_FILE.",
                "the server's certificate cannot be trusted: %s", reason);
    else if (speaks_otherwise(address))
        finding(VERDICT_PROBLEM, "tls",
                printed("Use %s://%s:%s.", address->has_tls ? "http" : "https", address->host,
                        address->port),
                "that port speaks %s",
                address->has_tls ? "plain HTTP, not TLS" : "TLS, not plain HTTP");
    else
        finding(VERDICT_PROBLEM, "identity", "Check the port; another program may have it.",
                "something listens there, but does not answer in HTTP: %s", reason);
}

static void explain_stranger(const Address *address, const char *evidence) {
    finding(VERDICT_PROBLEM, "identity",
            *address->path ? printed("Try the URL without its path, %s.", address->path)
                           : "Check the port; another program may have it.",
            "what answers is not a tensorpost server: %s", evidence);
}

static void explain_failure(const Address *address, const char *proxy, const tp_error *error) {
    int status = error->http_status;
    bool is_ours = error->status == TP_ERROR_SERVER && *error->code;
    bool is_gateway = !is_ours && status >= HTTP_BAD_GATEWAY && status <= HTTP_GATEWAY_TIMEOUT;
    bool is_silent = error->status == TP_ERROR_CONNECTION || error->status == TP_ERROR_TIMEOUT;
    if (proxy && strcmp(error->code, "certificate") != 0 &&
        (is_silent || is_gateway || status == HTTP_PROXY_LOGIN ||
         (status == HTTP_FORBIDDEN && !is_ours)))
        finding(
            VERDICT_PROBLEM, "proxy",
            printed("If the server can be reached directly, add %s to no_proxy.", address->host),
            "the proxy did not get through: %s",
            status ? printed("it answered %d", status) : reason_in(error->message));
    else if (is_silent)
        explain_silence(address, error);
    else if (is_gateway)
        finding(VERDICT_PROBLEM, "balancer", "Check the replicas behind it, and their readiness.",
                "a load balancer answers %d, so it reaches no server", status);
    else if (is_ours && status == HTTP_UNAUTHORIZED && !*address->path)
        finding(VERDICT_PROBLEM, "key",
                "Set TENSORPOST_API_KEY, or use --key-file, with a key from the server's operator.",
                session_has_key() ? "the server does not accept the key"
                                  : "the server wants a key, and none is set");
    else if (is_ours && !*address->path)
        finding(VERDICT_PROBLEM, "access", NULL, "the server refuses: %s", error->message);
    else if (is_ours && status == HTTP_UNAUTHORIZED)
        finding(VERDICT_PROBLEM, "key",
                printed("Check TENSORPOST_API_KEY, and that the URL needs its path, %s.",
                        address->path),
                "the server wants a valid key");
    else if (error->status == TP_ERROR_ARGUMENT)
        finding(VERDICT_PROBLEM, "url", NULL, "%s", error->message);
    else
        explain_stranger(address, status ? printed("it answers %d for /v2", status)
                                         : "its reply is not JSON");
}

static void check_devices(void) {
    tp_result *result;
    if (tp_get_json(session(), "/v2/health/ready", NULL) != TP_OK)
        finding(VERDICT_PROBLEM, "ready",
                "It may be starting or stopping, or a device may have failed. Its log says which.",
                "the server is not ready: %s", tp_last_error(session())->message);
    if (tp_list_devices(session(), &result) != TP_OK) {
        finding(VERDICT_PROBLEM, "devices", NULL, "it does not list its devices: %s",
                tp_last_error(session())->message);
        return;
    }
    const json_t *devices = json_object_get(json_of_result(own_result(result)), "devices");
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *device = json_array_get(devices, i);
        bool is_gpu = strncmp(json_text_at(device, "name"), "cuda", 4) == 0;
        finding(is_gpu ? VERDICT_OK : VERDICT_NOTE, "devices",
                is_gpu
                    ? NULL
                    : "If it should use a GPU, see its log, or run `tensorpost doctor host` there.",
                "it runs on %s (%s)", json_text_at(device, "name"), json_text_at(device, "model"));
    }
}

static void check_answer(const Address *address, const json_t *server, double microseconds) {
    const char *name = json_text_at(server, "name"), *version = json_text_at(server, "version");
    if (strcmp(name, "tensorpost") != 0) {
        explain_stranger(address, *name ? printed("it calls itself \"%s\"", name)
                                        : "it does not give that name");
        return;
    }
    finding(VERDICT_OK, "identity", NULL, "tensorpost %s answers in %s%s", version,
            phrase_of_time(microseconds).text, address->has_tls ? ", over TLS" : "");
    if (strcmp(version, tp_version()) != 0)
        finding(VERDICT_NOTE, "version",
                "They work together, but one may lack the other's newer features.",
                "this command is release %s", tp_version());
    if (session_has_key() && !address->has_tls && !is_local(address))
        finding(VERDICT_NOTE, "key", "Use https outside a network that you trust.",
                "the key travels in clear");
    check_devices();
}

void doctor_server(void) {
    Address address;
    if (!parse(session_url(), &address) || strncmp(address.shown, "http", 4) != 0) {
        finding(VERDICT_PROBLEM, "url", "One looks like http://127.0.0.1:8000.",
                "the server's address is no http or https URL");
        return;
    }
    const char *origin = option_is_set(OPTION_URL)               ? "from --url"
                         : first_set(TP_NAMES("TENSORPOST_URL")) ? "from TENSORPOST_URL"
                                                                 : "the default";
    finding(VERDICT_OK, "url", NULL, "its address is %s (%s)", address.shown, origin);
    const char *proxy = proxy_for(&address);
    if (proxy)
        finding(VERDICT_NOTE, "proxy", NULL, "requests go through the proxy %s", proxy);
    tp_client *client = hurried(session());
    tp_result *result;
    int64_t start = clock_ns();
    if (tp_get_json(client, "/v2", &result) == TP_OK)
        check_answer(&address, json_of_result(own_result(result)),
                     (double)(clock_ns() - start) / 1e3);
    else
        explain_failure(&address, proxy, tp_last_error(client));
}
