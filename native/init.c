// The sandbox's pid 1. It owns the mounts, and does what the supervisor's frames ask. When the
// supervisor goes, it exits, and the kernel ends every container with it.
#include <poll.h>
#include <sys/mount.h>

#include "child.h"
#include "container.h"
#include "network.h"
#include "plan.h"
#include "process.h"
#include "seccomp.h"
#include "sensor.h"
#include "stream.h"
#include "tree.h"

enum { FRAMES_AT_A_TURN = 64 };

static int scratch;

// A folder cannot be removed while something is mounted on it.
static void discard(int folder, char **mounts) {
  for (; *mounts; mounts++) umount2(*mounts, MNT_DETACH | UMOUNT_NOFOLLOW);
  remove_contents(folder);
}

// In a child. An absolute path is one inside the sandbox; any other names a folder of the scratch space.
static void run_file_job(struct frame *frame, int pipe_end) {
  const char *where = field_text(frame);
  int folder = must(where[0] == '/' ? open(where, O_PATH | O_DIRECTORY) : openat(scratch, where, O_PATH | O_DIRECTORY),
                    "open %s", where);
  dup2(pipe_end, frame->type == FRAME_IMPORT ? STDIN_FILENO : STDOUT_FILENO);
  folder = dup2(folder, STDERR_FILENO);
  leave_init();
  // A helper outlives the process that it works for, and may be halfway through moving a folder.
  if (frame->type != FRAME_MEASURE) wait_for_helpers();
  if (frame->type == FRAME_EXPORT) {
    uint64_t slack = field_number(frame);
    export_tree(folder, slack, has_field(frame) ? field_list(frame) : (char *[]){NULL});
  } else if (frame->type == FRAME_IMPORT) import_tree(folder);
  else if (frame->type == FRAME_MEASURE) dprintf(STDOUT_FILENO, "%ju", (uintmax_t)measure_folder(folder));
  else discard(folder, field_list(frame));
}

static void handle_file_job(struct frame *frame) {
  int ends[2];
  bool is_input = frame->type == FRAME_IMPORT;
  must(pipe2(ends, O_CLOEXEC), "make a pipe");
  open_stream(field_number(frame), ends[is_input], is_input ? STREAM_TO_PIPE : STREAM_FROM_PIPE);
  forget_ended_helpers();
  if (fork_child(frame->id) == 0) {
    run_file_job(frame, ends[!is_input]);
    _exit(0);
  }
  close(ends[!is_input]);
}

static void (*const handlers[])(struct frame *frame) = {
    [FRAME_DATA] = handle_stream_frame,  [FRAME_END] = handle_stream_frame,
    [FRAME_RESET] = handle_stream_frame, [FRAME_CREDIT] = handle_stream_frame,
    [FRAME_DRAIN] = handle_stream_frame, [FRAME_CONTAINER] = handle_container,
    [FRAME_SPAWN] = handle_spawn,        [FRAME_SIGNAL] = handle_signal,
    [FRAME_RESIZE] = handle_resize,      [FRAME_LISTEN] = handle_listen,
    [FRAME_DIAL] = handle_dial,          [FRAME_DNS_ANSWER] = handle_dns_answer,
    [FRAME_EXPORT] = handle_file_job,    [FRAME_IMPORT] = handle_file_job,
    [FRAME_MEASURE] = handle_file_job,   [FRAME_DISCARD] = handle_file_job,
    [FRAME_EXEC_ANSWER] = handle_exec_answer, [FRAME_SENSOR] = handle_sensor_frame,
    [FRAME_FILE_CALL] = handle_file_call,
};

static void handle_next_frame(void) {
  struct frame frame;
  if (!receive_frame(&frame)) _exit(0);
  if (frame.type >= sizeof handlers / sizeof *handlers || !handlers[frame.type]) {
    errno = EPROTO;
    die("read frame %d", frame.type);
  }
  handlers[frame.type](&frame);
}

// Several at a turn, so that a busy workload cannot keep the frame that ends it waiting.
static void dispatch(struct watch *watch, uint32_t events) {
  (void)events;
  int left = FRAMES_AT_A_TURN;
  do handle_next_frame();
  while (--left && poll(&(struct pollfd){.fd = watch->fd, .events = POLLIN}, 1, 0) > 0);
}

void serve(struct plan *plan) {
  static struct watch control = {.fd = CONTROL_FD, .ready = dispatch};
  scratch = plan->scratch;
  start_reaping();
  watch_for(&control, EPOLLIN);
  send_fields(FRAME_OK, plan->request, "b", (struct bytes){plan->left_out, plan->left_out_size});
  free(plan->steps);
  run_loop();
}
