/* The table of routes, and how a method, a path and a query are matched against it. */
#include "api/routes.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/core/names.h"
#include "kernels/core/util.h"

static const Route routes[] = {
    {"POST", "/v1/ops/{op}", route_run},
    {"POST", "/v1/run", route_run},
    {"POST", "/v1/models/{name}/run", route_model_run},
    {"POST", "/v2/models/{name}/infer", route_infer, ROUTE_VERSION},
    {"GET", "/v1/ops", route_ops, ROUTE_SLOW},
    {"GET", "/v1/ops/{op}", route_ops},
    {"GET", "/v1/tensors", route_tensor_list, ROUTE_SLOW},
    {"GET", "/v1/tensors/{name}", route_tensor_get, ROUTE_SLOW | ROUTE_FORMAT},
    {"PUT", "/v1/tensors/{name}", route_tensor_put, ROUTE_SLOW | ROUTE_FORMAT | ROUTE_CSV},
    {"DELETE", "/v1/tensors/{name}", route_tensor_delete, ROUTE_SLOW},
    {"GET", "/v1/models", route_model_list, ROUTE_SLOW},
    {"GET", "/v1/models/{name}", route_model_get, ROUTE_SLOW | ROUTE_FORMAT},
    {"PUT", "/v1/models/{name}", route_model_put, ROUTE_SLOW},
    {"DELETE", "/v1/models/{name}", route_model_delete, ROUTE_SLOW},
    {"POST", "/v1/models/{name}/calibrate", route_model_calibrate, ROUTE_SLOW},
    {"GET", "/v1/jobs", route_job_list, ROUTE_SLOW},
    {"GET", "/v1/jobs/{id}", route_job_get, ROUTE_SLOW},
    {"DELETE", "/v1/jobs/{id}", route_job_delete, ROUTE_SLOW},
    {"GET", "/v1/devices", route_devices},
    {"GET", "/v2/health/live", route_live, ROUTE_OPEN},
    {"GET", "/v2/health/ready", route_ready, ROUTE_OPEN},
    {"GET", "/v2", route_v2_server},
    {"GET", "/v2/models/stats", route_v2_statistics, ROUTE_SLOW},
    {"GET", "/v2/models/{name}/ready", route_v2_model_ready, ROUTE_VERSION},
    {"GET", "/v2/models/{name}/config", route_v2_config, ROUTE_VERSION},
    {"GET", "/v2/models/{name}/stats", route_v2_statistics, ROUTE_VERSION},
    {"GET", "/v2/models/{name}", route_v2_model, ROUTE_VERSION},
    {"POST", "/v2/repository/index", route_v2_index, ROUTE_SLOW},
    {"POST", "/v2/repository/models/{name}/load", route_v2_load, ROUTE_SLOW},
    {"POST", "/v2/repository/models/{name}/unload", route_v2_unload, ROUTE_SLOW},
    {"GET", "/metrics", route_metrics},
    {"GET", "/openapi.json", route_openapi, ROUTE_OPEN | ROUTE_SLOW},
    {"GET", "/", route_console, ROUTE_OPEN},
    {"GET", "/console/{file}", route_console_file, ROUTE_OPEN},
};

int route_count(void) {
    return COUNT_OF(routes);
}

const Route *route_at(int index) {
    return &routes[index];
}

/* The length of the part of a route's path that must match as it stands. */
static size_t fixed_length(const Route *route) {
    return strcspn(route->path, "{");
}

static bool has_name(const Route *route) {
    return route->path[fixed_length(route)] != '\0';
}

/* What follows the name in a route's path. */
static const char *tail_of(const Route *route) {
    return has_name(route) ? strchr(route->path, '}') + 1 : "";
}

static bool path_matches(const Route *route, const char *path, size_t length) {
    size_t fixed = fixed_length(route);
    size_t tail = strlen(tail_of(route));
    return (has_name(route) ? length > fixed + tail : length == fixed) &&
           memcmp(path, route->path, fixed) == 0 &&
           memcmp(path + length - tail, tail_of(route), tail) == 0;
}

/* Takes a final /versions/N off the name, and returns the length that is left. */
static size_t take_version(Call *call, const char *name, size_t length) {
    static const char LEAD[] = "/versions/";
    enum { MOST_DIGITS = 18 };
    size_t start = length;
    while (start > 0 && length - start < MOST_DIGITS && isdigit((unsigned char)name[start - 1]))
        start--;
    if (start == length || start <= strlen(LEAD) ||
        memcmp(name + start - strlen(LEAD), LEAD, strlen(LEAD)) != 0)
        return length;
    call->version = strtoll(name + start, NULL, 10);
    return start - strlen(LEAD);
}

/* `next` has room for `length` bytes and a NUL. */
static Status decode(const char *encoded, size_t length, char *next, Error *error) {
    if (!next)
        return FAIL_NO_MEMORY(error);
    for (size_t at = 0; at < length; at++) {
        if (encoded[at] != '%') {
            *next++ = encoded[at];
            continue;
        }
        if (length - at < 3 || !isxdigit((unsigned char)encoded[at + 1]) ||
            !isxdigit((unsigned char)encoded[at + 2]))
            return FAIL(error, STATUS_INVALID_ARGUMENT,
                        "the URL has \"%.3s\", and a %% needs two hexadecimal digits; write a "
                        "percent sign as %%25",
                        encoded + at);
        long code = strtol((char[]){encoded[at + 1], encoded[at + 2], '\0'}, NULL, 16);
        if (code == 0)
            return FAIL(error, STATUS_INVALID_ARGUMENT, "a name cannot hold a NUL (%%00)");
        *next++ = (char)code;
        at += 2;
    }
    *next = '\0';
    return STATUS_OK;
}

/* Edits between the path and the route's, leaving out the part that would be its name. A
 * piece of the route, like /health, counts as one. */
static int route_distance(const Route *route, const char *path) {
    char typed[64];
    char fixed[64];
    snprintf(typed, sizeof typed, "%s", path);
    snprintf(fixed, sizeof fixed, "%.*s", (int)fixed_length(route), route->path);
    if (strstr(fixed, typed))
        return 1;
    NameSearch whole = {.typed = typed};
    names_offer(&whole, fixed);
    int distance = whole.distance;
    for (char *slash; has_name(route) && (slash = strrchr(typed, '/')) && slash > typed;) {
        slash[1] = '\0';
        NameSearch start = {.typed = typed};
        names_offer(&start, fixed);
        distance = start.distance < distance ? start.distance : distance;
        *slash = '\0';
    }
    return distance;
}

static Status fail_no_route(const char *method, const char *path, Error *error) {
    const Route *nearest = &routes[0];
    int least = INT32_MAX;
    for (int i = 0; i < COUNT_OF(routes); i++) {
        int distance = 2 * route_distance(&routes[i], path);
        distance += strcmp(method, routes[i].method) != 0;
        if (distance < least) {
            nearest = &routes[i];
            least = distance;
        }
    }
    return FAIL(error, STATUS_NOT_FOUND,
                "there is no route %.200s; the nearest is %s %s, and /openapi.json lists them all",
                path, nearest->method, nearest->path);
}

static void allow_method(Call *call, const char *method) {
    if (strstr(call->allow, method))
        return;
    size_t used = strlen(call->allow);
    snprintf(call->allow + used, sizeof call->allow - used, "%s%s%s", used ? ", " : "", method,
             strcmp(method, "GET") == 0 ? ", HEAD" : "");
}

Status call_route(Call *call, const char *method, const char *path, Error *error) {
    size_t length = strlen(path);
    if (length > 1 && path[length - 1] == '/')
        length--;
    const char *served_as = strcmp(method, "HEAD") == 0 ? "GET" : method;
    for (const Route *route = routes; route < routes + COUNT_OF(routes); route++) {
        if (strcmp(served_as, route->method) != 0 || !path_matches(route, path, length))
            continue;
        call->route = route;
        call->version = -1;
        const char *name = path + fixed_length(route);
        size_t name_length = length - fixed_length(route) - strlen(tail_of(route));
        if (route->flags & ROUTE_VERSION)
            name_length = take_version(call, name, name_length);
        if (has_name(route)) {
            call->name = malloc(name_length + 1);
            TRY(decode(name, name_length, call->name, error));
        }
        bool slow = route->flags & ROUTE_SLOW;
        return call_continue(call, slow ? CALL_NEEDS_WORKER : CALL_NEEDS_NOTHING, route->step);
    }
    for (int i = 0; i < COUNT_OF(routes); i++) {
        if (path_matches(&routes[i], path, length))
            allow_method(call, routes[i].method);
    }
    if (call->allow[0] == '\0')
        return fail_no_route(served_as, path, error);
    return FAIL(error, STATUS_METHOD_NOT_ALLOWED, "%.200s takes %s, not %.20s", path, call->allow,
                method);
}

bool call_needs_key(const Call *call) {
    return !call->route || !(call->route->flags & ROUTE_OPEN);
}

/* Where the value of a query key goes; NULL if the route takes no such key. */
static const char **find_query_key(Call *call, const char *key, NameSearch *search) {
    if (!(call->route->flags & ROUTE_FORMAT))
        return NULL;
    names_offer(search, "format");
    for (int i = 0; call->route->flags & ROUTE_CSV && i < CSV_KEY_COUNT; i++) {
        if (strcmp(key, csv_key_names[i]) == 0)
            return &call->csv.values[i];
        names_offer(search, csv_key_names[i]);
    }
    return strcmp(key, "format") == 0 ? &call->format : NULL;
}

Status call_add_query(Call *call, const char *key, const char *value, Error *error) {
    const Route *route = call->route;
    /* Probes and the Open Inference Protocol's clients add keys of their own. */
    if (strncmp(route->path, "/v1/", 4) != 0 || (key[0] == '\0' && !value))
        return STATUS_OK;
    NameSearch search = {.typed = key};
    const char **slot = find_query_key(call, key, &search);
    if (!slot)
        return INVALID(error, key, "the query key \"%.100s\" means nothing to %s %s%s%s", key,
                       route->method, route->path,
                       search.nearest ? "; the nearest that it takes is " : ", which takes none",
                       search.nearest ? search.nearest : "");
    if (*slot)
        return INVALID(error, key, "the query gives \"%s\" twice; give it once", key);
    size_t length = value ? strlen(value) : 0;
    char *decoded = REGION_NEW(&call->query_text, char, length + 1);
    *slot = decoded;
    return decode(value, length, decoded, error);
}
