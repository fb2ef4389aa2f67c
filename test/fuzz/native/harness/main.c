// `harness TARGET FOLDER` reads inputs, each a length and its bytes. It answers each with a wait status, a length and
// the target's output. It has no network, and its root is a small file system in memory, mounted on FOLDER.
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "harness.h"

enum { MOST_BYTES = 16 << 20, MOST_PROCESSOR_SECONDS = 20 };

static const struct target {
  const char *name;
  void (*run)(void);
  bool needs_proc;
} targets[] = {
    {"fields", fuzz_fields, false},     {"streams", fuzz_streams, false},    {"guest", fuzz_guest_channel, false},
    {"trees", fuzz_trees, false},       {"files", fuzz_file_service, false}, {"netlink", fuzz_netlink, false},
    {"hook", fuzz_hook_client, false},  {"ring", fuzz_ring, true},           {"calls", fuzz_trapped_calls, true},
};

static char input[MOST_BYTES], output[MOST_BYTES];

static void report_to_stderr(int error, const char *step) { fprintf(stderr, "Cannot %s: %s\n", step, strerror(error)); }

static void confine(const char *folder, bool needs_proc) {
  char users[32], groups[32];
  snprintf(users, sizeof users, "0 %u 1", getuid());
  snprintf(groups, sizeof groups, "0 %u 1", getgid());
  must(unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET), "create namespaces");
  must(write_text("/proc/self/setgroups", "deny") | write_text("/proc/self/uid_map", users) | write_text("/proc/self/gid_map", groups), "map ids");
  must(mount("fuzz", folder, "tmpfs", 0, "size=16m,nr_inodes=64k"), "mount %s", folder);
  must(chdir(folder), "enter %s", folder);
  if (needs_proc) must(mkdir("proc", 0755) | mount("/proc", "proc", NULL, MS_BIND | MS_REC, NULL), "mount /proc");
  must(chroot("."), "change the root");

  for (const char **path = (const char *[]){"/tree", "/outside", "/app", "/app/src", NULL}; *path; path++) must(mkdir(*path, 0755), "make %s", *path);
  for (const char **path = (const char *[]){"/outside/canary", "/app/run", "/app/src/a.txt", "/app/pids.max", NULL}; *path; path++) {
    must(mknod(*path, S_IFREG | 0755, 0) | write_text(*path, "untouched"), "write %s", *path);
  }
  must(symlink("src", "/app/link") | symlink("loop", "/app/loop") | mkfifo("/app/fifo", 0644), "fill /app");
}

// Writes the input and reads the output side by side, since either may be more than a socket holds.
static uint32_t converse(int socket, uint32_t size) {
  uint32_t sent = 0, received = 0;
  for (;;) {
    if (sent == size) shutdown(socket, SHUT_WR);
    poll(&(struct pollfd){.fd = socket, .events = POLLIN | (sent < size ? POLLOUT : 0)}, 1, -1);
    ssize_t taken = sent < size ? send(socket, input + sent, size - sent, MSG_DONTWAIT) : 0;
    sent = taken >= 0 ? sent + taken : errno == EAGAIN ? sent : size;
    ssize_t got = recvfrom(socket, output + received, sizeof output - received, MSG_DONTWAIT, NULL, NULL);
    if (got > 0) received += got;
    else if (got == 0 || errno != EAGAIN) return received;
  }
}

static _Noreturn void run(const struct target *target, int socket) {
  setrlimit(RLIMIT_CPU, &(struct rlimit){MOST_PROCESSOR_SECONDS, MOST_PROCESSOR_SECONDS});
  dup2(socket, STDIN_FILENO), dup2(socket, STDOUT_FILENO), dup2(socket, CONTROL_FD);
  dup2(memfd_create("unread", 0), STDERR_FILENO);
  close_all_but(CONTROL_FD);
  report_failure = NULL;
  target->run();
  _exit(0);
}

int main(int argc, char **argv) {
  const struct target *target = targets;
  while (argc == 3 && strcmp(target->name, argv[1]) != 0) target++;
  report_failure = report_to_stderr;
  signal(SIGPIPE, SIG_IGN);
  confine(argv[2], target->needs_proc);
  for (uint32_t size; read_all(STDIN_FILENO, &size, sizeof size) && size <= sizeof input && read_all(STDIN_FILENO, input, size);) {
    int pair[2], status;
    must(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), "make a socket");
    if (must(fork(), "start the target") == 0) run(target, pair[1]);
    close(pair[1]);
    uint32_t received = converse(pair[0], size);
    close(pair[0]);
    wait(&status);
    write_all(STDOUT_FILENO, (uint32_t[]){status, received}, 2 * sizeof(uint32_t));
    write_all(STDOUT_FILENO, output, received);
  }
  _exit(0);
}
