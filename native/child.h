// Init's children. Each has the id of the request that made it, and ends with an EXIT frame.
#pragma once
#include "wire.h"

// Like fork(). In the child, die() fails the request. On -1 the request has been failed already.
pid_t fork_child(uint32_t id);
// In a child: answers its request. Its seccomp listener is handed to init, and it can report no more.
void report_started(int listener, uint32_t container);
// In a child: closes all of init's descriptors, apart from the standard streams.
void leave_init(void);
// Adds a child that was forked some other way.
void adopt_child(uint32_t id, pid_t pid, void (*on_exit)(uint32_t id));
void start_reaping(void);
void handle_signal(struct frame *frame);
