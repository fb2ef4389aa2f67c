// A container's network: loopback only, with listeners that pass all else to the supervisor.
#pragma once
#include <netinet/in.h>

#include "container.h"

// netlink.c. Both act on the network namespace that init is in.
void route_everything_locally(struct in_addr own_address);
bool divert_tcp(struct in_addr own_address, uint16_t port);

// network.c
// With an empty address there is only loopback. Returns whether connections to every port are caught.
bool set_up_network(struct container *container, const char *address, bool wants_all_ports);
void close_listeners(struct container *container);
void handle_listen(struct frame *frame);
void handle_dial(struct frame *frame);
void handle_dns_answer(struct frame *frame);
