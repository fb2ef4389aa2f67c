// Who the sandbox is: its user namespace, and giving up what that namespace grants.
#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "plan.h"

static int hold_namespace(void *unused) {
  (void)unused;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (;;) pause();
  return 0;
}

// Only a process outside a user namespace may map it to other ids than its own. Needs root.
int make_user_namespace(const char *uid_map, const char *gid_map) {
  static char stack[32 * 1024] __attribute__((aligned(16)));
  char path[64];
  pid_t holder = must(clone(hold_namespace, stack + sizeof stack, CLONE_NEWUSER | CLONE_FILES | SIGCHLD, NULL),
                      "create a user namespace");
  snprintf(path, sizeof path, "/proc/%d/uid_map", holder);
  must(write_text(path, uid_map), "map user ids");
  snprintf(path, sizeof path, "/proc/%d/gid_map", holder);
  must(write_text(path, gid_map), "map group ids");
  snprintf(path, sizeof path, "/proc/%d/ns/user", holder);
  int fd = must(open(path, O_RDONLY | O_CLOEXEC), "open the user namespace");
  kill(holder, SIGKILL);
  waitpid(holder, NULL, 0);
  return fd;
}

static void enter_mount_and_pid_namespaces(void) {
  must(unshare(CLONE_NEWNS | CLONE_NEWPID), "use the user namespace");
  must(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "use the user namespace");
}

// Root opens the host's trees first, while it can still reach them and shift their owners. An ordinary
// user may only clone a mount afterwards.
void enter_namespaces(struct plan *plan) {
  if (geteuid() == 0) {
    int users = make_user_namespace(plan->uid_map, plan->gid_map);
    open_sources(plan, true);
    must(setgroups(0, NULL), "leave root's groups");
    must(setns(users, CLONE_NEWUSER), "enter the user namespace");
    close(users);
    must(setresgid(plan->gid, plan->gid, plan->gid), "take the sandbox's group id");
    must(setresuid(plan->uid, plan->uid, plan->uid), "take the sandbox's user id");
    enter_mount_and_pid_namespaces();
  } else {
    must(unshare(CLONE_NEWUSER), "create a user namespace");
    must(write_text("/proc/self/setgroups", "deny"), "use the user namespace");
    must(write_text("/proc/self/uid_map", plan->uid_map), "use the user namespace");
    must(write_text("/proc/self/gid_map", plan->gid_map), "use the user namespace");
    enter_mount_and_pid_namespaces();
    open_sources(plan, false);
  }
}

void drop_capabilities(void) {
  for (int capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0; capability++) continue;
  if (errno != EINVAL) die("empty the capability bounding set");
  struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
  struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
  must(syscall(SYS_capset, &header, none), "drop capabilities");
  must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "forbid new privileges");
}
