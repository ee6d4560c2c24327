/* A socket address, as --listen gives it. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#include "kernels/core/error.h"

typedef union Address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} Address;

/* Takes "HOST:PORT", with an IPv6 host in brackets. An empty host means every IPv4 address. */
Status address_resolve(const char *text, Address *address, Error *error);

socklen_t address_size(const Address *address);
bool address_is_loopback(const Address *address);

/* Where this machine reaches a server that listens at `address`. */
Address address_from_inside(const Address *address);

typedef struct AddressText {
    char text[INET6_ADDRSTRLEN + sizeof "[]:65535"];
} AddressText;

AddressText address_text(const Address *address);
