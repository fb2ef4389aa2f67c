// Brings a sanitizer's report out of any process of the launcher. Those have no stderr, close their descriptors, change
// their root and filter their system calls. A shared mapping of the file REPORTS outlasts all of that, and each fork.
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// As in sanitized.ts.
enum place { NOWHERE, IN_INIT, BEFORE_THE_COMMAND, IN_THE_FILE_SERVICE };
enum fault { OVERRUN, OVERFLOW };

static struct {
  uint32_t starts, used, planted_place, planted_fault;
  char text[65536];
} *reports;

__attribute__((constructor)) static void map_reports(void) {
  int file = open(REPORTS, O_RDWR);
  reports = mmap(NULL, sizeof *reports, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (reports == MAP_FAILED) abort();
  close(file);
  __atomic_add_fetch(&reports->starts, 1, __ATOMIC_RELAXED);
}

// The leak checker would trace its process. Symbols are looked up afterwards, where the program's file is in reach.
const char *__asan_default_options(void) { return "detect_leaks=0:symbolize=0:allocator_may_return_null=1:print_legend=0"; }
const char *__ubsan_default_options(void) { return "symbolize=0"; }

void __sanitizer_on_print(const char *text) {
  if (!reports) return;
  for (; *text && reports->used < sizeof reports->text; text++) {
    reports->text[__atomic_fetch_add(&reports->used, 1, __ATOMIC_RELAXED) % sizeof reports->text] = *text;
  }
}

// This serves longjmp(), which we never call, and makes a system call that the file service's filter refuses.
void __wrap___asan_handle_no_return(void) {}

// The controls: a test can ask for a fault in each of the places that are hardest to hear from.
static void pass(enum place place) {
  if (reports->planted_place != place) return;
  volatile int largest = INT_MAX, size = 8;
  if (reports->planted_fault == OVERFLOW) largest++;
  else memset(malloc(size), 0, size + 1);
}

void __real_run_loop(void);
void __wrap_run_loop(void) { pass(IN_INIT), __real_run_loop(); }

int __real_execvp(const char *program, char **argv);
int __wrap_execvp(const char *program, char **argv) { return pass(BEFORE_THE_COMMAND), __real_execvp(program, argv); }

int __real_open_node(uint64_t node, int flags);
int __wrap_open_node(uint64_t node, int flags) { return pass(IN_THE_FILE_SERVICE), __real_open_node(node, flags); }
