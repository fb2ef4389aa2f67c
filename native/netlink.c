// Sets up addresses, routes and one nftables rule by raw netlink, so that neither `ip` nor `nft` is needed.
#include <arpa/inet.h>
#include <sys/socket.h>

#include "network.h"
// The kernel's headers must follow the C library's.
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/rtnetlink.h>

enum { LOOPBACK_INDEX = 1, MANGLE_PRIORITY = -150, DESTINATION_OFFSET = 16 };

static _Alignas(struct nlmsghdr) char buffer[2048];
static size_t used;
static struct nlmsghdr *message;

static void *append(const void *data, size_t size) {
  void *start = buffer + used;
  memset(start, 0, NLMSG_ALIGN(size));
  memcpy(start, data, size);
  used += NLMSG_ALIGN(size);
  message->nlmsg_len = buffer + used - (char *)message;
  return start;
}

static void begin_message(uint16_t type, uint16_t flags, const void *body, size_t size) {
  message = (struct nlmsghdr *)(buffer + used);
  append(&(struct nlmsghdr){.nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST | flags}, sizeof *message);
  append(body, size);
}

static void put(uint16_t type, const void *data, size_t size) {
  append(&(struct nlattr){NLA_HDRLEN + size, type}, NLA_HDRLEN);
  append(data, size);
}

static void put_text(uint16_t type, const char *text) { put(type, text, strlen(text) + 1); }

static void put_big_endian(uint16_t type, uint32_t value) { put(type, &(uint32_t){htonl(value)}, sizeof value); }

static struct nlattr *begin_nest(uint16_t type) { return append(&(struct nlattr){0, type | NLA_F_NESTED}, NLA_HDRLEN); }

static void end_nest(struct nlattr *nest) { nest->nla_len = buffer + used - (char *)nest; }

#define NESTED(type) for (struct nlattr *nest = begin_nest(type); nest; end_nest(nest), nest = NULL)
#define EXPRESSION(name) NESTED(NFTA_LIST_ELEM) if (put_text(NFTA_EXPR_NAME, name), true) NESTED(NFTA_EXPR_DATA)

// The kernel handles the messages within send(), and answers only those that failed.
static int submit(int fd) {
  ssize_t sent = send(fd, buffer, used, 0);
  used = 0;
  if (sent < 0) return -1;
  if (recv(fd, buffer, sizeof buffer, MSG_DONTWAIT) < 0) return errno == EAGAIN ? 0 : -1;
  errno = -((struct nlmsgerr *)NLMSG_DATA((struct nlmsghdr *)buffer))->error;
  return -1;
}

void route_everything_locally(struct in_addr own_address) {
  int fd = must(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE), "open netlink");
  // With loopback addresses alone, getaddrinfo() with AI_ADDRCONFIG would not ask for IPv4 at all.
  struct ifaddrmsg address = {.ifa_family = AF_INET, .ifa_prefixlen = 32, .ifa_index = LOOPBACK_INDEX};
  begin_message(RTM_NEWADDR, NLM_F_CREATE, &address, sizeof address);
  put(IFA_LOCAL, &own_address, sizeof own_address);

  struct rtmsg route = {.rtm_family = AF_INET,
                        .rtm_table = RT_TABLE_LOCAL,
                        .rtm_protocol = RTPROT_BOOT,
                        .rtm_scope = RT_SCOPE_HOST,
                        .rtm_type = RTN_LOCAL};
  begin_message(RTM_NEWROUTE, NLM_F_CREATE, &route, sizeof route);
  put(RTA_OIF, &(uint32_t){LOOPBACK_INDEX}, sizeof(uint32_t));
  // Replies then go to our own address, which the rule below leaves alone.
  put(RTA_PREFSRC, &own_address, sizeof own_address);
  must(submit(fd), "route the sandbox's traffic");
  close(fd);
}

static void begin_nftables(uint16_t type) {
  begin_message(NFNL_SUBSYS_NFTABLES << 8 | type, NLM_F_CREATE, &(struct nfgenmsg){.nfgen_family = NFPROTO_IPV4},
                sizeof(struct nfgenmsg));
}

static void mark_batch(uint16_t type) {
  begin_message(type, 0, &(struct nfgenmsg){.res_id = htons(NFNL_SUBSYS_NFTABLES)}, sizeof(struct nfgenmsg));
}

static void require_destination_not(const void *prefix, size_t size) {
  EXPRESSION("payload") {
    put_big_endian(NFTA_PAYLOAD_DREG, NFT_REG_1);
    put_big_endian(NFTA_PAYLOAD_BASE, NFT_PAYLOAD_NETWORK_HEADER);
    put_big_endian(NFTA_PAYLOAD_OFFSET, DESTINATION_OFFSET);
    put_big_endian(NFTA_PAYLOAD_LEN, size);
  }
  EXPRESSION("cmp") {
    put_big_endian(NFTA_CMP_SREG, NFT_REG_1);
    put_big_endian(NFTA_CMP_OP, NFT_CMP_NEQ);
    NESTED(NFTA_CMP_DATA) put(NFTA_DATA_VALUE, prefix, size);
  }
}

static void load_register(uint32_t number, const void *value, size_t size) {
  EXPRESSION("immediate") {
    put_big_endian(NFTA_IMMEDIATE_DREG, number);
    NESTED(NFTA_IMMEDIATE_DATA) put(NFTA_DATA_VALUE, value, size);
  }
}

// In nft's words: ip daddr != OWN ip daddr != 127.0.0.0/8 tproxy to OWN:PORT. UDP finds no such socket, and passes.
bool divert_tcp(struct in_addr own_address, uint16_t port) {
  // Left open: closing it would wait for the kernel to finish the transaction's clean-up.
  int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);
  if (fd < 0) return false;
  mark_batch(NFNL_MSG_BATCH_BEGIN);
  begin_nftables(NFT_MSG_NEWTABLE);
  put_text(NFTA_TABLE_NAME, "cordon");

  begin_nftables(NFT_MSG_NEWCHAIN);
  put_text(NFTA_CHAIN_TABLE, "cordon");
  put_text(NFTA_CHAIN_NAME, "divert");
  put_text(NFTA_CHAIN_TYPE, "filter");
  NESTED(NFTA_CHAIN_HOOK) {
    put_big_endian(NFTA_HOOK_HOOKNUM, NF_INET_PRE_ROUTING);
    put_big_endian(NFTA_HOOK_PRIORITY, MANGLE_PRIORITY);
  }

  begin_nftables(NFT_MSG_NEWRULE);
  put_text(NFTA_RULE_TABLE, "cordon");
  put_text(NFTA_RULE_CHAIN, "divert");
  NESTED(NFTA_RULE_EXPRESSIONS) {
    require_destination_not(&own_address, sizeof own_address);
    require_destination_not(&(uint8_t){IN_LOOPBACKNET}, 1);
    load_register(NFT_REG_1, &own_address, sizeof own_address);
    load_register(NFT_REG_2, &(uint16_t){htons(port)}, sizeof port);
    EXPRESSION("tproxy") {
      put_big_endian(NFTA_TPROXY_FAMILY, NFPROTO_IPV4);
      put_big_endian(NFTA_TPROXY_REG_ADDR, NFT_REG_1);
      put_big_endian(NFTA_TPROXY_REG_PORT, NFT_REG_2);
    }
  }
  mark_batch(NFNL_MSG_BATCH_END);
  return submit(fd) == 0;
}
