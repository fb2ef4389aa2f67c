#include "wire.h"

#include <stdarg.h>
#include <sys/uio.h>

enum { SMALL_FRAME = 4096 };

bool receive_frame(struct frame *frame) {
  static char usual[STREAM_CHUNK], *large;
  struct frame_header header;
  free(large);
  large = NULL;
  if (!read_all(CONTROL_FD, &header, sizeof header)) return false;
  char *payload = header.size <= sizeof usual ? usual : (large = allocate(header.size));
  *frame = (struct frame){header.type, header.id, payload, payload + header.size};
  return read_all(CONTROL_FD, payload, header.size);
}

bool has_field(const struct frame *frame) { return frame->next < frame->end; }

struct bytes field_bytes(struct frame *frame) {
  uint32_t size = 0;
  size_t left = frame->end - frame->next;
  if (left > sizeof size) memcpy(&size, frame->next, sizeof size);
  if (left <= sizeof size + size || frame->next[sizeof size + size] != '\0') {
    errno = EPROTO;
    die("read frame %d", frame->type);
  }
  struct bytes field = {frame->next + sizeof size, size};
  frame->next += sizeof size + size + 1;
  return field;
}

const char *field_text(struct frame *frame) { return field_bytes(frame).data; }

long long field_number(struct frame *frame) { return strtoll(field_text(frame), NULL, 10); }

size_t field_count(struct frame *frame) {
  size_t count = field_number(frame);
  if (count > (size_t)(frame->end - frame->next)) errno = EPROTO, die("read frame %d", frame->type);
  return count;
}

char **field_list(struct frame *frame) {
  size_t count = field_count(frame);
  char **list = allocate((count + 1) * sizeof *list);
  for (size_t i = 0; i < count; i++) list[i] = (char *)field_text(frame);
  return list;
}

int shared_channel = -1;

void take_turn(bool is_taken) {
  struct flock lock = {.l_type = is_taken ? F_WRLCK : F_UNLCK};
  while (fcntl(shared_channel, F_SETLKW, &lock) < 0 && errno == EINTR) continue;
}

static void send_shared(struct frame_header header, const void *data) {
  // Each write wakes the monitor, so a small frame goes in one.
  char joined[SMALL_FRAME];
  size_t early = header.size <= sizeof joined - sizeof header ? header.size : 0;
  memcpy(joined, &header, sizeof header);
  if (early) memcpy(joined + sizeof header, data, early);
  take_turn(true);
  write_all(shared_channel, joined, sizeof header + early);
  write_all(shared_channel, data, header.size - early);
  take_turn(false);
}

// By way of a pipe of our own, since the size has to be sent first and the workload could take bytes back.
ssize_t send_spliced(uint32_t id, int from, size_t most) {
  static int ends[2];
  if (!ends[0]) {
    must(pipe2(ends, O_CLOEXEC), "make a pipe");
    fcntl(ends[0], F_SETPIPE_SZ, SPLICED_CHUNK);
  }
  ssize_t size = splice(from, NULL, ends[1], NULL, most, SPLICE_F_NONBLOCK);
  if (size <= 0) return size;
  take_turn(true);
  write_all(shared_channel, &(struct frame_header){size, FRAME_DATA, id}, sizeof(struct frame_header));
  for (ssize_t left = size, sent; left > 0; left -= sent) {
    if ((sent = splice(ends[0], NULL, shared_channel, NULL, left, 0)) <= 0) _exit(0);
  }
  take_turn(false);
  return size;
}

// Blocking is safe: the supervisor always reads, because credit bounds what it has to hold.
void send_raw(enum frame_type type, uint32_t id, const void *data, size_t size) {
  struct frame_header header = {size, type, id};
  if (shared_channel >= 0) return send_shared(header, data);
  ssize_t sent = writev(CONTROL_FD, (struct iovec[]){{&header, sizeof header}, {(void *)data, size}}, 2);
  if (sent < (ssize_t)sizeof header) _exit(0);
  size_t done = sent - sizeof header;
  if (done < size && write_all(CONTROL_FD, (const char *)data + done, size - done) < 0) _exit(0);
}

void send_fields(enum frame_type type, uint32_t id, const char *kinds, ...) {
  char *payload = NULL, digits[16];
  size_t used = 0;
  va_list values;
  va_start(values, kinds);
  for (; *kinds; kinds++) {
    struct bytes field;
    if (*kinds == 'n') {
      field = (struct bytes){digits, snprintf(digits, sizeof digits, "%u", va_arg(values, unsigned))};
    } else if (*kinds == 's') {
      field.data = va_arg(values, const char *);
      field.size = strlen(field.data);
    } else {
      field = va_arg(values, struct bytes);
    }
    uint32_t size = field.size;
    if (!(payload = realloc(payload, used + sizeof size + size + 1))) die("allocate memory");
    memcpy(payload + used, &size, sizeof size);
    memcpy(payload + used + sizeof size, field.data, size);
    used += sizeof size + size;
    payload[used++] = '\0';
  }
  va_end(values);
  send_raw(type, id, payload, used);
  free(payload);
}

void send_failure(uint32_t id, const char *step) { send_fields(FRAME_FAIL, id, "ns", errno, step); }
