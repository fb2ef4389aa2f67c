// The seccomp filter. docs/isolation/container.md says what it breaks.
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "seccomp.h"
#include "sensor.h"

#if defined(__x86_64__)
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__aarch64__) && defined(__AARCH64EL__)
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#error "Cordon runs on x86-64 and arm64"
#endif

#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5)
#endif

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define FAIL_WITH(error) (SECCOMP_RET_ERRNO | (error))

// Numbers from 424 on are the same on every architecture, and older headers lack their names.
enum {
  CALL_QUOTACTL_FD = 443,
  CALL_MEMFD_SECRET = 447,
  CALL_STATMOUNT = 457,
  CALL_LISTMOUNT = 458,
  CALL_LSM_SET_SELF_ATTR = 460,
  LAST_REVIEWED_CALL = 466,  // removexattrat. This also shuts out the x32 numbers.
  NEW_TIME_NAMESPACE = 0x80,
};

static const int forbidden[] = {
    // Programs and probes in the kernel
    SYS_bpf, SYS_perf_event_open, SYS_userfaultfd, SYS_fanotify_init, SYS_lookup_dcookie, SYS_syslog,
    // Keyrings
    SYS_add_key, SYS_request_key, SYS_keyctl,
    // Modules and the machine
    SYS_init_module, SYS_finit_module, SYS_delete_module, SYS_kexec_load, SYS_kexec_file_load, SYS_reboot, SYS_swapon,
    SYS_swapoff, SYS_acct, SYS_quotactl, CALL_QUOTACTL_FD, SYS_settimeofday, SYS_clock_settime, SYS_vhangup,
    CALL_LSM_SET_SELF_ATTR,
    // Mounts and namespaces
    SYS_mount, SYS_umount2, SYS_pivot_root, SYS_chroot, SYS_open_tree, SYS_move_mount, SYS_fsopen, SYS_fsconfig,
    SYS_fsmount, SYS_fspick, SYS_mount_setattr, SYS_setns, SYS_open_by_handle_at,
#ifdef __x86_64__
    SYS_iopl, SYS_ioperm, SYS_modify_ldt, SYS_uselib,
#endif
};

// Programs fall back to older calls when these seem not to exist. The flags of clone3 are out of a filter's sight.
static const int absent[] = {SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register, SYS_clone3,
                             CALL_MEMFD_SECRET,  CALL_STATMOUNT,     CALL_LISTMOUNT};

static const int trapped[] = {
#ifdef SYS_rename
    SYS_rename,
#endif
    SYS_renameat, SYS_renameat2};

static struct sock_filter program[512];
static unsigned length;

static void add(uint16_t code, uint32_t value, uint8_t if_true, uint8_t if_false) {
  if (length >= COUNT(program)) abort();
  program[length++] = (struct sock_filter){code, if_true, if_false, value};
}

static void load(uint32_t offset) { add(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0); }

// The low half only: the kernel ignores the rest of each argument that is checked here.
static void load_argument(int index) { load(offsetof(struct seccomp_data, args) + index * sizeof(uint64_t)); }

static void answer(uint32_t result) { add(BPF_RET | BPF_K, result, 0, 0); }

static void answer_if(uint16_t test, uint32_t value, uint32_t result) {
  add(BPF_JMP | test | BPF_K, value, 0, 1);
  answer(result);
}

static struct sock_filter *begin_case(uint32_t value) {
  add(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 0);
  return &program[length - 1];
}

// The block runs if the loaded value equals this one, and must end in an answer.
#define WHEN(value) \
  for (struct sock_filter *test = begin_case(value); test; test->jf = &program[length - 1] - test, test = NULL)

static void forbid_flags(uint32_t flags) {
  load_argument(0);
  answer_if(BPF_JSET, flags, FAIL_WITH(EPERM));
  answer(SECCOMP_RET_ALLOW);
}

static void allow_only_tcp_udp_and_icmp(void) {
  const int protocols[] = {0, IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMP, IPPROTO_ICMPV6};
  load_argument(1);
  add(BPF_ALU | BPF_AND | BPF_K, ~(SOCK_NONBLOCK | SOCK_CLOEXEC), 0, 0);
  // The higher types would pick SCTP or DCCP by default.
  answer_if(BPF_JGT, SOCK_DGRAM, FAIL_WITH(EPERM));
  load_argument(2);
  for (size_t i = 0; i < COUNT(protocols); i++) answer_if(BPF_JEQ, protocols[i], SECCOMP_RET_ALLOW);
  answer(FAIL_WITH(EPROTONOSUPPORT));
}

static void allow_usual_sockets(void) {
  load_argument(0);
  answer_if(BPF_JEQ, AF_UNIX, SECCOMP_RET_ALLOW);
  WHEN(AF_INET) allow_only_tcp_udp_and_icmp();
  WHEN(AF_INET6) allow_only_tcp_udp_and_icmp();
  WHEN(AF_NETLINK) {
    load_argument(2);
    answer_if(BPF_JEQ, NETLINK_ROUTE, SECCOMP_RET_ALLOW);
    answer_if(BPF_JEQ, NETLINK_SOCK_DIAG, SECCOMP_RET_ALLOW);
    answer(FAIL_WITH(EPROTONOSUPPORT));
  }
  answer(FAIL_WITH(EAFNOSUPPORT));
}

// The call seems to succeed, because ssh-agent and gpg give up if they cannot set this limit to 0.
static void keep_core_limit(void) {
  WHEN(SYS_setrlimit) {
    load_argument(0);
    answer_if(BPF_JEQ, RLIMIT_CORE, FAIL_WITH(0));
    answer(SECCOMP_RET_ALLOW);
  }
  WHEN(SYS_prlimit64) {
    load_argument(1);
    WHEN(RLIMIT_CORE) {
      const uint32_t new_limit = offsetof(struct seccomp_data, args[2]);
      load(new_limit);
      answer_if(BPF_JGT, 0, FAIL_WITH(0));
      load(new_limit + sizeof(uint32_t));
      answer_if(BPF_JGT, 0, FAIL_WITH(0));
      answer(SECCOMP_RET_ALLOW);
    }
    answer(SECCOMP_RET_ALLOW);
  }
}

// Opening a folder is no effect, and programs that walk a tree do little else.
static void trap_effects(void) {
  answer_if(BPF_JEQ, SYS_connect, SECCOMP_RET_USER_NOTIF);
  WHEN(SYS_prctl) {
    load_argument(0);
    answer_if(BPF_JEQ, PR_SET_PTRACER, SECCOMP_RET_USER_NOTIF);
    answer(SECCOMP_RET_ALLOW);
  }
  WHEN(SYS_rt_sigaction) {
    load_argument(1);
    answer_if(BPF_JEQ, 0, SECCOMP_RET_ALLOW);
    load_argument(0);
    for (const int *signal = recurring_signals; *signal; signal++) answer_if(BPF_JEQ, *signal, SECCOMP_RET_USER_NOTIF);
    answer(SECCOMP_RET_ALLOW);
  }
  for (unsigned number = 0; number < CALL_NUMBERS; number++) {
    const struct call_shape *shape = shape_of(number);
    if (!shape) continue;
    WHEN(number) {
      if (shape->kind == CALL_OPEN) {
        load_argument(shape->flags);
        answer_if(BPF_JSET, O_DIRECTORY, SECCOMP_RET_ALLOW);
      }
      answer(SECCOMP_RET_USER_NOTIF);
    }
  }
}

static void build_program(bool traps_exec, bool is_sensed) {
  const uint32_t namespaces =
      CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;
  load(offsetof(struct seccomp_data, arch));
  add(BPF_JMP | BPF_JEQ | BPF_K, OWN_ARCHITECTURE, 1, 0);
  answer(SECCOMP_RET_KILL_PROCESS);

  load(offsetof(struct seccomp_data, nr));
  answer_if(BPF_JGT, LAST_REVIEWED_CALL, FAIL_WITH(ENOSYS));
  WHEN(SYS_ioctl) {
    load_argument(1);
    answer_if(BPF_JEQ, TIOCSTI, FAIL_WITH(EPERM));
    answer_if(BPF_JEQ, TIOCLINUX, FAIL_WITH(EPERM));
    answer_if(BPF_JEQ, TIOCSETD, FAIL_WITH(EPERM));
    answer(SECCOMP_RET_ALLOW);
  }
  // A child of init's own would escape being waited for under its request's id.
  WHEN(SYS_clone) forbid_flags(namespaces | CLONE_PARENT);
  WHEN(SYS_unshare) forbid_flags(namespaces | NEW_TIME_NAMESPACE);
  keep_core_limit();
  WHEN(SYS_socket) allow_usual_sockets();
  WHEN(SYS_socketpair) {
    load_argument(0);
    answer_if(BPF_JEQ, AF_UNIX, SECCOMP_RET_ALLOW);
    answer(FAIL_WITH(EAFNOSUPPORT));
  }
  if (is_sensed) trap_effects();
  if (traps_exec || is_sensed) {
    answer_if(BPF_JEQ, SYS_execve, SECCOMP_RET_USER_NOTIF);
    answer_if(BPF_JEQ, SYS_execveat, SECCOMP_RET_USER_NOTIF);
  }
  for (size_t i = 0; i < COUNT(trapped); i++) answer_if(BPF_JEQ, trapped[i], SECCOMP_RET_USER_NOTIF);
  for (size_t i = 0; i < COUNT(absent); i++) answer_if(BPF_JEQ, absent[i], FAIL_WITH(ENOSYS));
  for (size_t i = 0; i < COUNT(forbidden); i++) answer_if(BPF_JEQ, forbidden[i], FAIL_WITH(EPERM));
  answer(SECCOMP_RET_ALLOW);
}

int install_filter(bool traps_exec, bool is_sensed) {
  build_program(traps_exec, is_sensed);
  struct sock_fprog filter = {length, program};
  const unsigned long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER;
  // From Linux 5.19, a signal cannot interrupt a call that init is already working on.
  int listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, &filter);
  if (listener < 0 && errno == EINVAL) listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter);
  return must(listener, "install the seccomp filter");
}
