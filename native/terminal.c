// A terminal of the sandbox's own, with job control.
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>

#include "process.h"

int open_terminal(unsigned rows, unsigned columns, bool cooked_output, int *program_end) {
  int master = must(open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC), "open a terminal");
  must(unlockpt(master), "unlock the terminal");
  *program_end = must(ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC), "open a terminal");
  ioctl(master, TIOCSWINSZ, &(struct winsize){.ws_row = rows, .ws_col = columns});
  struct termios settings;
  must(tcgetattr(master, &settings), "read the terminal's settings");
  settings.c_iflag |= IUTF8;
  if (!cooked_output) settings.c_oflag &= ~OPOST;
  must(tcsetattr(master, TCSANOW, &settings), "set up the terminal");
  return master;
}

static _Noreturn void end_like(int status) {
  if (WIFEXITED(status)) _exit(WEXITSTATUS(status));
  sigset_t fatal;
  sigemptyset(&fatal);
  sigaddset(&fatal, WTERMSIG(status));
  signal(WTERMSIG(status), SIG_DFL);
  sigprocmask(SIG_UNBLOCK, &fatal, NULL);
  raise(WTERMSIG(status));
  _exit(128 + WTERMSIG(status));
}

// Mirrors the job to init: its signals go down, and its stop or end comes up.
static _Noreturn void lead_session(pid_t job, int terminal, const sigset_t *all) {
  syscall(SYS_close_range, 3, ~0U, 0);
  for (;;) {
    int status, number = sigwaitinfo(all, NULL);
    if (number == SIGINT || number == SIGQUIT) {
      pid_t foreground = tcgetpgrp(terminal);
      kill(foreground > 1 && foreground != getpid() ? -foreground : -job, number);
    } else if (number > 0 && number != SIGCHLD) {
      if (kill(-job, number) < 0) kill(job, number);
    } else if (waitpid(job, &status, WNOHANG | WUNTRACED) == job) {
      if (!WIFSTOPPED(status)) end_like(status);
      raise(SIGSTOP);
    }
  }
}

// The kernel ignores Ctrl-Z for a job whose parent is outside its session, as init is.
void become_foreground_job(int terminal) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, NULL);
  pid_t job = must(fork(), "start the foreground job");
  if (job > 0) lead_session(job, terminal, &all);
  must(setpgid(0, 0), "start a process group");
  must(tcsetpgrp(terminal, getpid()), "move to the foreground");
}
