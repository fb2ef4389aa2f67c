// Each target runs in a process of its own. Its input is on stdin and CONTROL_FD, and its output goes to stdout or
// CONTROL_FD. It accepts the input by returning, and refuses it by die().
#pragma once
#include "native/wire.h"

// Exits at the end of the input.
struct frame next_frame(void);

void fuzz_fields(void);
void fuzz_streams(void);
void fuzz_guest_channel(void);
void fuzz_trees(void);
void fuzz_file_service(void);
void fuzz_netlink(void);
void fuzz_ring(void);
void fuzz_trapped_calls(void);
void fuzz_hook_client(void);
