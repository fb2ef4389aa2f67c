// Linked into the guest's init and launcher, in place of the functions that confine a workload. The workload is then
// the guest's real root: no user namespace, all capabilities, no filter, outside the sensor's cgroup, and with the
// guest's whole file tree at descriptor 9.
#include <sched.h>
#include <sys/mount.h>

#include "plan.h"

enum { GUEST_TREE_FD = 9 };

// The guest's init has none of these.
#pragma weak open_sources
__attribute__((weak)) void __real_join_container(const void *container);
__attribute__((weak)) void __real_leave_init(void);

static int guest_tree;
static bool is_workload;

int __wrap_setresuid(void) { return 0; }
int __wrap_setresgid(void) { return 0; }
void __wrap_drop_capabilities(void) {}
int __wrap_install_filter(void) { return -1; }

void __wrap_enter_namespaces(struct plan *plan) {
  guest_tree = must(open("/proc/1/root", O_RDONLY | O_DIRECTORY | O_CLOEXEC), "open the guest's root");
  must(unshare(CLONE_NEWNS | CLONE_NEWPID), "create namespaces");
  must(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "make mounts private");
  open_sources(plan, false);
}

void __wrap_join_container(const void *container) {
  int cgroup = must(openat(guest_tree, "sys/fs/cgroup/cgroup.procs", O_WRONLY | O_CLOEXEC), "open the top cgroup");
  must(write(cgroup, "0", 1), "leave the workload's cgroup");
  __real_join_container(container);
  is_workload = true;
}

// It closes every descriptor, so the tree passes through as the current folder.
void __wrap_leave_init(void) {
  if (is_workload) must(fchdir(guest_tree), "enter the guest's root");
  __real_leave_init();
  if (is_workload) must(dup2(open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC), GUEST_TREE_FD), "keep the guest's root");
}
