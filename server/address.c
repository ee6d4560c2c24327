/* Parses and prints IPv4 and IPv6 socket addresses. */
#include "server/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <netdb.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_port(const char *text) {
    char *end;
    return isdigit((unsigned char)text[0]) && strtol(text, &end, 10) <= UINT16_MAX && *end == '\0';
}

Status address_resolve(const char *text, Address *address, Error *error) {
    const char *colon = strrchr(text, ':');
    if (!colon || !is_port(colon + 1))
        return FAIL(error, STATUS_INVALID_ARGUMENT,
                    "--listen is \"%s\"; give HOST:PORT, like 127.0.0.1:8000 or [::1]:8000", text);
    int brackets = text[0] == '[' && colon[-1] == ']';
    char host[NI_MAXHOST];
    snprintf(host, sizeof host, "%.*s", (int)(colon - text) - 2 * brackets, text + brackets);

    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    int code = getaddrinfo(host[0] ? host : "0.0.0.0", colon + 1, &hints, &found);
    if (code != 0)
        return FAIL(error, STATUS_INVALID_ARGUMENT, "--listen names the host \"%s\": %s", host,
                    gai_strerror(code));
    /* For a name with both kinds, like localhost, more clients try IPv4. */
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next)
        chosen = chosen->ai_next;
    *address = (Address){0};
    memcpy(address, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(found);
    return STATUS_OK;
}

static bool is_v4(const Address *address) {
    return address->any.sa_family == AF_INET;
}

socklen_t address_size(const Address *address) {
    return is_v4(address) ? sizeof address->v4 : sizeof address->v6;
}

bool address_is_loopback(const Address *address) {
    if (is_v4(address))
        return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

Address address_from_inside(const Address *address) {
    Address inside = *address;
    if (is_v4(address) && address->v4.sin_addr.s_addr == htonl(INADDR_ANY))
        inside.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (!is_v4(address) && IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr))
        inside.v6.sin6_addr = in6addr_loopback;
    return inside;
}

AddressText address_text(const Address *address) {
    char host[INET6_ADDRSTRLEN];
    AddressText text;
    if (is_v4(address))
        snprintf(text.text, sizeof text.text, "%s:%u",
                 inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host),
                 ntohs(address->v4.sin_port));
    else
        snprintf(text.text, sizeof text.text, "[%s]:%u",
                 inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof host),
                 ntohs(address->v6.sin6_port));
    return text;
}
