// The hook's client. A frame's three fields are the name server's answer, the agent's input and the supervisor's answer.
#include <sys/socket.h>

#include "harness.h"

enum { NAME_SERVER = 1, SUPERVISOR };

_Noreturn void start(const long *stack);

static struct bytes unread[3];

long call(long number, long a, long b, long c, long d, long e) {
  static char sent[1 << 17];
  (void)d, (void)e;
  if (number == SYS_socket) return b == SOCK_DGRAM ? NAME_SERVER : SUPERVISOR;
  if (number == SYS_exit_group) _exit(a ? 125 : 0);
  if (number == SYS_sendto || number == SYS_write) return memcpy(sent, (void *)b, c), c;
  if (number != SYS_read) return 0;
  size_t size = unread[a].size < (size_t)c ? unread[a].size : (size_t)c;
  memcpy((void *)b, unread[a].data, size);
  unread[a].data += size, unread[a].size -= size;
  return size;
}

void fuzz_hook_client(void) {
  struct frame frame = next_frame();
  unread[NAME_SERVER] = field_bytes(&frame);
  unread[STDIN_FILENO] = field_bytes(&frame);
  unread[SUPERVISOR] = field_bytes(&frame);
  start((long[]){2, (long)"hook", (long)"claude"});
}
