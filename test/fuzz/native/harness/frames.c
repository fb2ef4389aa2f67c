// What reads frames, and the answers of netlink.
#include <arpa/inet.h>

#include "harness.h"
#include "native/guest/guest.h"
#include "native/jail/jail.h"
#include "native/network.h"
#include "native/stream.h"

// In the real reader's large buffer, a read past the frame's end would go unseen.
bool __real_receive_frame(struct frame *frame);
bool __wrap_receive_frame(struct frame *frame) {
  static char *exact;
  free(exact);
  exact = NULL;
  if (!__real_receive_frame(frame)) return false;
  size_t size = frame->end - frame->next;
  frame->next = exact = memcpy(malloc(size), frame->next, size);
  frame->end = exact + size;
  return true;
}

struct frame next_frame(void) {
  struct frame frame;
  if (!receive_frame(&frame)) _exit(0);
  return frame;
}

// Any frame but a stamp holds a list, and then single fields. Each is sent back.
void fuzz_fields(void) {
  for (;;) {
    struct frame frame = next_frame();
    if (frame.type == FRAME_STAMP) {
      handle_stamp(&frame);
      continue;
    }
    for (char **text = field_list(&frame); *text; text++) send_fields(FRAME_OK, frame.id, "s", *text);
    while (has_field(&frame)) send_fields(FRAME_OK, frame.id, "b", field_bytes(&frame));
  }
}

// A stream of each kind, with the ids 1, 3, 5 and 7. Each leads to a small pipe that nobody empties.
void fuzz_streams(void) {
  for (enum stream_kind kind = STREAM_FROM_PIPE; kind <= STREAM_TERMINAL; kind++) {
    int ends[2];
    must(pipe(ends), "make a pipe");
    fcntl(ends[1], F_SETPIPE_SZ, 4096);
    write_all(ends[1], "output", 6);
    open_stream(2 * kind + 1, ends[kind != STREAM_FROM_PIPE], kind);
  }
  for (;;) {
    struct frame frame = next_frame();
    (frame.type == FRAME_RESIZE ? handle_resize : handle_stream_frame)(&frame);
  }
}

void fuzz_guest_channel(void) {
  struct frame_reader reader = {.fd = CONTROL_FD};
  for (struct bytes frames; (frames = read_frames(&reader)).size;) write_all(STDOUT_FILENO, frames.data, frames.size);
  if (reader.used) die("read a whole frame");
}

void fuzz_file_service(void) {
  static char live[] = "\1\0\0\0" "1\0" "\4\0\0\0" "/app";
  serve_files(&(struct frame){FRAME_SERVE_FILES, 1, live, live + sizeof live});
}

// The input's first byte is dropped, so that a sample can stand for no answer.
ssize_t __wrap_recv(int fd, void *data, size_t size, int flags) {
  (void)fd, (void)flags;
  ssize_t got = read_all(STDIN_FILENO, data, 1) ? read(STDIN_FILENO, data, size) : 0;
  return got > 0 ? got : (errno = EAGAIN, -1);
}

void fuzz_netlink(void) { route_everything_locally((struct in_addr){htonl(0xc6120001)}); }
