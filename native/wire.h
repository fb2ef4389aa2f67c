// The framed protocol between the supervisor and init. docs/architecture/protocols.md describes each frame, and
// src/sandbox/protocol/frames.ts is the other end.
#pragma once
#include "system.h"

enum { CONTROL_FD = 3, GUEST_CHANNEL_FD = 5, STREAM_WINDOW = 512 * 1024, STREAM_CHUNK = 64 * 1024 };
// In a guest each switch between processes is dear, so a pipe's bytes go out in larger steps.
enum { SPLICED_CHUNK = 1024 * 1024, GUEST_PIPE_WINDOW = 4 * 1024 * 1024 };

enum frame_type {
  FRAME_DATA = 1,
  FRAME_END,
  FRAME_RESET,
  FRAME_CREDIT,
  FRAME_DRAIN,

  FRAME_OK = 16,
  FRAME_FAIL,
  FRAME_EXIT,
  FRAME_SUSPENDED,
  FRAME_CONNECTION,
  FRAME_DNS_QUERY,
  FRAME_EXEC,
  FRAME_EXEC_WITHDRAWN,
  FRAME_EFFECTS,

  FRAME_FILE_CALL = 30,
  FRAME_SENSOR,
  FRAME_PREPARE,
  FRAME_CONTAINER,
  FRAME_SPAWN,
  FRAME_SIGNAL,
  FRAME_RESIZE,
  FRAME_LISTEN,
  FRAME_DIAL,
  FRAME_DNS_ANSWER,
  FRAME_EXPORT,
  FRAME_IMPORT,
  FRAME_MEASURE,
  FRAME_DISCARD,
  FRAME_STAMP,
  FRAME_EXEC_ANSWER,

  // To a launcher that is a jail.
  FRAME_RUN_MONITOR = 46,
  FRAME_SERVE_FILES,

  // From here on, frames are for a guest's init, which keeps them from the launcher behind it.
  FRAME_HELLO = 48,
  FRAME_START,
  FRAME_STATUS,
  FRAME_RELAX,
  FRAME_FILE_REQUEST,
  FRAME_FILE_ANSWER,
  FRAME_RAW_SPEED,
};

// Both architectures that we build for are little-endian, as the protocol is.
struct __attribute__((packed)) frame_header {
  uint32_t size;
  uint8_t type;
  uint32_t id;
};

struct bytes {
  const char *data;
  size_t size;
};

// A frame from the supervisor. Reading a field moves `next`.
struct frame {
  enum frame_type type;
  uint32_t id;
  char *next, *end;
};

// Blocks for a whole frame, which is valid until the next call. False once the supervisor is gone.
bool receive_frame(struct frame *frame);
bool has_field(const struct frame *frame);
struct bytes field_bytes(struct frame *frame);
const char *field_text(struct frame *frame);
long long field_number(struct frame *frame);
// How many items follow. Each takes a byte at least, so the room for them cannot overflow.
size_t field_count(struct frame *frame);
// A count, then that many texts. Ends with NULL; the caller frees the array.
char **field_list(struct frame *frame);

// In a guest, frames go out straight on the channel, which init and the launcher take turns at. Elsewhere it is -1.
extern int shared_channel;
void take_turn(bool is_taken);

void send_raw(enum frame_type type, uint32_t id, const void *data, size_t size);
// Sends what a pipe holds as one data frame, without copying it. Returns what read() would. Needs a shared channel.
ssize_t send_spliced(uint32_t id, int from, size_t most);
// One letter of `kinds` for each field: n (unsigned), s (char *), b (struct bytes).
void send_fields(enum frame_type type, uint32_t id, const char *kinds, ...);
// Fails one request with errno. The id 0 stands for the whole sandbox.
void send_failure(uint32_t id, const char *step);
