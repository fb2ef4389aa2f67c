#include "loop.h"

static int poller = -1;

void watch_for(struct watch *watch, uint32_t events) {
  if (events == watch->events) return;
  if (poller < 0) poller = must(epoll_create1(EPOLL_CLOEXEC), "create the event loop");
  int operation = !events ? EPOLL_CTL_DEL : watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
  must(epoll_ctl(poller, operation, watch->fd, &(struct epoll_event){events, {.ptr = watch}}), "watch a descriptor");
  watch->events = events;
}

void close_watch(struct watch *watch) {
  if (watch->fd < 0) return;
  watch_for(watch, 0);
  close(watch->fd);
  watch->fd = -1;
}

void run_loop(void) {
  for (;;) {
    // One event at a time, so that a handler may free any other watch.
    struct epoll_event event;
    if (epoll_wait(poller, &event, 1, -1) < 1) continue;
    struct watch *watch = event.data.ptr;
    watch->ready(watch, event.events);
  }
}
