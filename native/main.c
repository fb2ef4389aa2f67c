// The launcher. It reads a plan from the supervisor, enters new namespaces, and forks the sandbox's
// init. It decides nothing: every path, id and limit comes from the plan.
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>

#include "jail/jail.h"
#include "plan.h"
#include "process.h"
#include "sensor.h"

#ifndef MFD_EXEC
#define MFD_EXEC 0x10U
#endif

static void report_to_supervisor(int error, const char *step) {
  errno = error;
  send_failure(0, step);
  // Leaving first would fail the supervisor's next write, and it would never read why.
  char ignored[4096];
  while (read(CONTROL_FD, ignored, sizeof ignored) > 0) continue;
}

// A script can name /proc/self/exe as its interpreter, and so get a handle on the file that we run
// from. Running from a sealed copy keeps it from rewriting the launcher on the host.
static _Noreturn void run_sealed_copy(char *option) {
  int original = must(open("/proc/self/exe", O_RDONLY | O_CLOEXEC), "open the launcher");
  int copy = memfd_create("cordon-init", MFD_CLOEXEC | MFD_ALLOW_SEALING | MFD_EXEC);
  if (copy < 0 && errno == EINVAL) copy = memfd_create("cordon-init", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  must(copy, "copy the launcher to memory");
  while (must(sendfile(copy, original, NULL, 1 << 24), "copy the launcher to memory") > 0) continue;
  must(fcntl(copy, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE), "seal the launcher");
  fexecve(copy, (char *[]){"cordon-init", "sealed", option, NULL}, (char *[]){NULL});
  die("run the launcher from memory");
}

static struct plan read_plan(void) {
  struct frame frame;
  for (;;) {
    if (!receive_frame(&frame)) _exit(0);
    if (frame.type != FRAME_STAMP) break;
    handle_stamp(&frame);
  }
  if (frame.type != FRAME_PREPARE) _exit(0);
  struct plan plan = {.request = frame.id};
  plan.uid_map = field_text(&frame);
  plan.gid_map = field_text(&frame);
  plan.uid = field_number(&frame);
  plan.gid = field_number(&frame);
  plan.scratch_path = field_text(&frame);
  plan.cgroup_files = field_list(&frame);
  plan.step_count = field_count(&frame);
  plan.steps = allocate(plan.step_count * sizeof *plan.steps);
  for (struct step *step = plan.steps; step < plan.steps + plan.step_count; step++) {
    step->kind = field_text(&frame);
    step->path = field_text(&frame);
    step->option = field_text(&frame);
    step->data = field_bytes(&frame);
  }
  return plan;
}

// A change of ids clears the death signal, so this comes after it. The poll closes the race with a
// supervisor that died just before.
static void die_with_parent(void) {
  must(prctl(PR_SET_PDEATHSIG, SIGKILL), "follow the supervisor");
  if (poll(&(struct pollfd){.fd = CONTROL_FD, .events = POLLRDHUP}, 1, 0) > 0) _exit(0);
}

int main(int argc, char **argv) {
  report_failure = report_to_supervisor;
  const char *mode = argc > 1 ? argv[1] : "";
  bool is_jail = argc == 3 && strcmp(mode, "jail") == 0, is_in_guest = strcmp(mode, "guest") == 0;
  // A jail has no /proc, and in a guest the file is root's.
  if (!is_jail && !is_in_guest && strcmp(mode, "sealed") != 0) run_sealed_copy(argv[1]);
  if (strcmp(argv[argc - 1], "one-of-many") == 0) ring_bytes /= 2;
  prctl(PR_SET_NAME, is_jail ? "cordon-jail" : "cordon-init");
  signal(SIGPIPE, SIG_IGN);
  if (is_in_guest) shared_channel = GUEST_CHANNEL_FD;
  int last_passed = is_in_guest ? GUEST_CHANNEL_FD : CONTROL_FD + (is_jail ? atoi(argv[2]) : 0);
  must(syscall(SYS_close_range, last_passed + 1, ~0U, 0), "close descriptors");
  must(fcntl(CONTROL_FD, F_SETFL, 0), "use the control channel");
  // A guest's init has done this, while it was root.
  if (!is_jail && !is_in_guest) start_probe_loader();

  struct plan plan = read_plan();
  if (is_jail) enter_jail(&plan);
  prepare_for_spawning(plan.cgroup_files);
  enter_namespaces(&plan);
  // From here on, /proc shows the workload neither our memory nor our descriptors.
  must(prctl(PR_SET_DUMPABLE, 0), "hide from the workload");
  die_with_parent();

  pid_t init = must(fork(), "start init");
  if (init == 0) {
    die_with_parent();
    build_root(&plan);
    serve(&plan);
  }
  // Only a child can be pid 1 of the new namespace. When this process ends, all of the sandbox has.
  must(syscall(SYS_close_range, CONTROL_FD, ~0U, 0), "close descriptors");
  reap_probe_loader();
  end_with(init);
}
