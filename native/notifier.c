// Receives the calls that the filter traps. What a call points to can change after it is read, so
// nothing here is a boundary.
#include <sys/ioctl.h>
#include <sys/uio.h>

#include "loop.h"
#include "seccomp.h"

void continue_call(int listener, const struct seccomp_notif *call) {
  ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND,
        &(struct seccomp_notif_resp){.id = call->id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE});
}

void finish_call(int listener, const struct seccomp_notif *call, int error) {
  ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &(struct seccomp_notif_resp){.id = call->id, .error = -error});
}

bool read_call_text(int listener, const struct seccomp_notif *call, uint64_t address, char *text, size_t size) {
  // A read that runs into an unmapped page is cut short, not refused.
  ssize_t got = process_vm_readv(call->pid, &(struct iovec){text, size}, 1, &(struct iovec){(void *)address, size}, 1, 0);
  return got > 0 && memchr(text, '\0', got) && ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) == 0;
}

static void receive_call(struct watch *watch, uint32_t events) {
  if (!(events & EPOLLIN)) {
    close_watch(watch);  // The last process under this filter has gone.
    return free(watch);
  }
  struct seccomp_notif call = {0};
  if (ioctl(watch->fd, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0) handle_rename(watch->fd, &call);
}

void watch_trapped_calls(int listener) {
  struct watch *watch = allocate(sizeof *watch);
  *watch = (struct watch){.fd = listener, .ready = receive_call};
  watch_for(watch, EPOLLIN);
}
