#include "network.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "stream.h"

enum { CATCH_ALL_PORT = 1, DNS_PORT = 53, LARGEST_DNS_QUERY = 1232 };

struct listener {
  struct watch watch;
  uint32_t container;
  bool is_dns;
  struct listener *next;
};

union address {
  struct sockaddr any;
  struct sockaddr_in v4;
  struct sockaddr_in6 v6;
};

static union address parse_address(const char *text, uint16_t port) {
  union address address = {.v4 = {.sin_family = AF_INET, .sin_port = htons(port)}};
  if (inet_pton(AF_INET, text, &address.v4.sin_addr) == 1) return address;
  address.v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
  inet_pton(AF_INET6, text, &address.v6.sin6_addr);
  return address;
}

static void enable(int fd, int level, int option) { setsockopt(fd, level, option, &(int){1}, sizeof(int)); }

static void accept_connection(struct watch *watch, uint32_t events) {
  (void)events;
  int fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC);
  if (fd < 0) return;
  union address meant;
  if (!has_room_for_connection() || getsockname(fd, &meant.any, &(socklen_t){sizeof meant}) < 0) return (void)close(fd);
  // The only IPv6 listeners are on ::1, which stands for the same loopback.
  const char *address = meant.any.sa_family == AF_INET ? inet_ntoa(meant.v4.sin_addr) : "127.0.0.1";
  uint32_t id = next_stream_id();
  enable(fd, IPPROTO_TCP, TCP_NODELAY);
  send_fields(FRAME_CONNECTION, id, "nsn", ((struct listener *)watch)->container, address, ntohs(meant.v4.sin_port));
  open_stream(id, fd, STREAM_SOCKET);
}

static void relay_dns_query(struct watch *watch, uint32_t events) {
  (void)events;
  char query[LARGEST_DNS_QUERY];
  struct sockaddr_in asker;
  ssize_t size = recvfrom(watch->fd, query, sizeof query, 0, (struct sockaddr *)&asker, &(socklen_t){sizeof asker});
  if (size < 0) return;
  send_fields(FRAME_DNS_QUERY, ((struct listener *)watch)->container, "snb", inet_ntoa(asker.sin_addr),
              ntohs(asker.sin_port), (struct bytes){query, size});
}

static int add_listener(struct container *container, int type, union address address, bool transparent) {
  int fd = socket(address.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0) return -1;
  bool is_dns = type == SOCK_DGRAM;
  if (transparent) enable(fd, IPPROTO_IP, IP_TRANSPARENT);
  if (!is_dns) enable(fd, SOL_SOCKET, SO_REUSEADDR);
  if (bind(fd, &address.any, sizeof address) < 0 || (!is_dns && listen(fd, SOMAXCONN) < 0)) {
    close(fd);
    return -1;
  }
  struct listener *listener = allocate(sizeof *listener);
  *listener = (struct listener){
      {.fd = fd, .ready = is_dns ? relay_dns_query : accept_connection}, container->id, is_dns, container->listeners};
  container->listeners = listener;
  watch_for(&listener->watch, EPOLLIN);
  return 0;
}

static void raise_loopback(void) {
  int fd = must(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "raise loopback");
  must(ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}), "raise loopback");
  close(fd);
  // A convenience for dev servers, which applies to this namespace alone.
  write_text("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
}

bool set_up_network(struct container *container, const char *address, bool wants_all_ports) {
  raise_loopback();
  if (!*address) return false;
  union address dns = parse_address(address, DNS_PORT);
  route_everything_locally(dns.v4.sin_addr);
  must(add_listener(container, SOCK_DGRAM, dns, false), "listen for DNS");
  if (!wants_all_ports || !divert_tcp(dns.v4.sin_addr, CATCH_ALL_PORT)) return false;
  must(add_listener(container, SOCK_STREAM, parse_address(address, CATCH_ALL_PORT), true), "listen for connections");
  return true;
}

void close_listeners(struct container *container) {
  for (struct listener *listener = container->listeners, *next; listener; listener = next) {
    next = listener->next;
    close_watch(&listener->watch);
    free(listener);
  }
}

// Reads a container, an address and a port, and moves init to that container's network.
static struct container *enter_network(struct frame *frame, union address *address) {
  struct container *container = container_of(frame);
  if (!container) return NULL;
  const char *text = field_text(frame);
  *address = parse_address(text, field_number(frame));
  must(setns(container->network, CLONE_NEWNET), "enter a container's network");
  return container;
}

void handle_listen(struct frame *frame) {
  union address address;
  struct container *container = enter_network(frame, &address);
  if (!container) return;
  if (add_listener(container, SOCK_STREAM, address, false) < 0) return send_failure(frame->id, "listen");
  send_fields(FRAME_OK, frame->id, "");
}

struct dial {
  struct watch watch;
  uint32_t request, stream;
};

static void finish_dial(struct watch *watch, uint32_t events) {
  (void)events;
  struct dial *dial = (struct dial *)watch;
  int error = 0;
  getsockopt(watch->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
  if (error) {
    close_watch(watch);
    errno = error;
    send_failure(dial->request, "connect");
  } else {
    watch_for(watch, 0);
    send_fields(FRAME_OK, dial->request, "");
    open_stream(dial->stream, watch->fd, STREAM_SOCKET);
  }
  free(dial);
}

void handle_dial(struct frame *frame) {
  union address address;
  if (!enter_network(frame, &address)) return;
  errno = EMFILE;
  int fd = has_room_for_connection() ? socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0) : -1;
  if (fd < 0 || (connect(fd, &address.any, sizeof address) < 0 && errno != EINPROGRESS)) {
    send_failure(frame->id, "connect");
    if (fd >= 0) close(fd);
    return;
  }
  enable(fd, IPPROTO_TCP, TCP_NODELAY);
  struct dial *dial = allocate(sizeof *dial);
  *dial = (struct dial){{.fd = fd, .ready = finish_dial}, frame->id, field_number(frame)};
  watch_for(&dial->watch, EPOLLOUT);
}

void handle_dns_answer(struct frame *frame) {
  struct container *container = find_container(frame->id);
  const char *text = field_text(frame);
  union address asker = parse_address(text, field_number(frame));
  struct bytes answer = field_bytes(frame);
  for (struct listener *listener = container ? container->listeners : NULL; listener; listener = listener->next) {
    if (listener->is_dns) sendto(listener->watch.fd, answer.data, answer.size, 0, &asker.any, sizeof asker);
  }
}
