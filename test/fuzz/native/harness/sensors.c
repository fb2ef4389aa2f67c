// Both sensors. The first frame starts one, as the supervisor does. Each later frame is one deed of a workload, which
// chooses its texts and numbers, but not the form in which the kernel hands them over.
#include <linux/bpf.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "harness.h"
#include "native/seccomp.h"
#include "native/sensor.h"

enum { LONGEST_NAME = 255, MOST_ARGUMENTS = 64 };

static struct container container = {.id = 1, .root = -1, .pid_namespace = 1};

struct container *__wrap_find_container(uint32_t id) { return (void)id, &container; }
struct container *__wrap_container_with_pids(uint32_t namespace) { return (void)namespace, &container; }
struct process *__wrap_caller_of(pid_t thread, const struct container *its) {
  return (void)its, find_process(thread) ?: add_process(thread, thread, 1, false);
}

// The ring is a file in memory here, which cannot be watched.
void __real_watch_for(struct watch *watch, uint32_t events);
void __wrap_watch_for(struct watch *watch, uint32_t events) {
  if (fcntl(watch->fd, F_GET_SEALS) < 0) __real_watch_for(watch, events);
}

static void take_deeds(void (*take)(struct frame *deed)) {
  struct frame frame = next_frame();
  handle_sensor_frame(&frame);
  while (receive_frame(&frame)) take(&frame);
  flush_effects();
  send_all_folds();
  flush_effects();
}

static char *ring;

// Each of these returns the end of what it wrote, and keeps to the bounds of native/bpf/sensor.bpf.c.
static char *put_text(char *next, const char *text, size_t longest) {
  *(next = mempcpy(next, text, strnlen(text, longest))) = '\0';
  return next + 1;
}

static char *put_trail(char *next, const char *path) {
  char *start = next, *names = strdup(path);
  for (char *slash; next - start < LONGEST_PATH && (slash = strrchr(names, '/')); *slash = '\0') {
    if (slash[1]) next = put_text(next, slash + 1, LONGEST_NAME);
  }
  return next;
}

// A deed's type is the kind of event, and its id the pid. Its fields are the kind of call, flags, a value and four texts.
static void add_event(struct frame *deed) {
  size_t page = getpagesize();
  unsigned long *produced = (unsigned long *)(ring + page);
  char *record = ring + 2 * page + *produced;
  struct probe_event *event = (struct probe_event *)(record + BPF_RINGBUF_HDR_SZ);
  *event = (struct probe_event){.pid_namespace = 1, .pid = deed->id, .parent = deed->id / 2, .kind = deed->type % (PROBE_CALL + 1)};
  event->call = (uint64_t)field_number(deed) % CALL_LINK + 1;
  event->flags = field_number(deed);
  event->value = field_number(deed);
  if (event->kind >= PROBE_OPENED) event->value %= 512;
  if (event->kind == PROBE_OPENED) event->call = CALL_OPEN;
  char *next = (char *)(event + 1);
  for (int i = 0; i < 4 && has_field(deed); i++) {
    struct bytes text = field_bytes(deed);
    char *start = next;
    if (i % 2 == 0) next = put_trail(next, text.data);
    else if (i == 3 && event->kind == PROBE_EXEC) next = mempcpy(next, text.data, text.size < KEPT_ARGUMENT_BYTES ? text.size : KEPT_ARGUMENT_BYTES);
    else next = put_text(next, text.data, LONGEST_PATH - 1);
    event->sizes[i] = next - start;
  }
  *(uint32_t *)record = next - (char *)event;
  *produced += (next - record + 7) & ~7UL;
  if (*produced > ring_bytes / 2) die("fill the ring");
}

// Two files in memory take the place of the kernel's maps.
void fuzz_ring(void) {
  int loader[2];
  size_t size = 2 * getpagesize() + 2 * ring_bytes;
  must(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, loader), "stand in for the loader");
  if (loader[0] != SENSOR_FD) abort();
  for (int i = 0; i < 2; i++) {
    int map = memfd_create("map", 0);
    must(ftruncate(map, size) | send_packet(loader[1], &(int){0}, sizeof(int), map), "hand over a map");
    if (i == 0) ring = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, map, 0);
  }
  send_packet(loader[1], &(int){0}, sizeof(int), -1);
  note_cgroup("/app/tasks");
  take_deeds(add_event);
}

// Where the caller's memory ends, so that a text with no NUL runs into nothing.
static uint64_t at_an_edge(const void *data, size_t size) {
  size_t page = getpagesize(), room = (size / page + 1) * page;
  char *memory = mmap(NULL, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(memory + room, page, PROT_NONE);
  return (uint64_t)memcpy(memory + room - size, data, size);
}

// A field that starts with # is a number, one with * a list of texts, and any other is bytes to point to.
static uint64_t argument_of(struct bytes field) {
  if (field.data[0] == '#') return strtoll(field.data + 1, NULL, 10);
  uint64_t start = at_an_edge(field.data, field.size), list[MOST_ARGUMENTS + 1] = {0};
  if (field.data[0] != '*') return start;
  size_t count = 0;
  for (size_t at = 1; at < field.size && count < MOST_ARGUMENTS; at += strlen(field.data + at) + 1) list[count++] = start + at;
  return at_an_edge(list, (count + 1) * sizeof *list);
}

// This process is its own workload. The call is only observed, never made.
static void trap_call(struct frame *deed) {
  const int numbers[] = {SYS_openat, SYS_openat2, SYS_renameat2, SYS_linkat, SYS_unlinkat, SYS_execve, SYS_execveat, SYS_connect};
  struct seccomp_notif call = {.pid = getpid(), .data.nr = numbers[deed->type % (sizeof numbers / sizeof *numbers)]};
  for (int i = 0; i < 6 && has_field(deed); i++) call.data.args[i] = argument_of(field_bytes(deed));
  waits_only_for_init(&call);
  observe_call(&call, container.id);
}

void __wrap_collect_exits(void) {}

void fuzz_trapped_calls(void) {
  must(chdir("/app") | dup2(open("src", O_PATH), 9), "open /app/src");
  take_deeds(trap_call);
}
