// Makes renaming a folder of the host work. An unprivileged overlay refuses that with EXDEV, which `mv`
// copes with, but `git mv` and most programs do not. So such a folder is first rebuilt in the upper
// layer, under its own name, by a helper that has no more rights than the caller.
#include <linux/magic.h>
#include <sys/vfs.h>

#include "plan.h"
#include "seccomp.h"
#include "tree.h"

enum { MOST_DEPTH = 256, EXCHANGE = 1 << 1 };

// A path as the caller meant it.
struct place {
  int start;
  char path[PATH_MAX];
};

static int open_of_caller(const struct seccomp_notif *call, const char *name) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%u/%s", call->pid, name);
  return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

// `which` is 0 for the old name, and 1 for the new.
static bool read_place(int listener, const struct seccomp_notif *call, int which, struct place *place) {
  const __u64 *arguments = call->data.args;
  bool has_folders = call->data.nr == SYS_renameat || call->data.nr == SYS_renameat2;
  int folder = has_folders ? (int)arguments[2 * which] : AT_FDCWD;
  char name[32];
  if (!read_call_text(listener, call, arguments[has_folders ? 2 * which + 1 : which], place->path, PATH_MAX)) return false;
  snprintf(name, sizeof name, "fd/%d", folder);
  place->start = open_of_caller(call, place->path[0] == '/' ? "root" : folder == AT_FDCWD ? "cwd" : name);
  return place->start >= 0;
}

static bool is_overlay_folder(const struct place *place) {
  int fd = openat(place->start, place->path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (fd < 0) return false;
  struct statfs filesystem;
  bool found = fstatfs(fd, &filesystem) == 0 && filesystem.f_type == OVERLAYFS_SUPER_MAGIC;
  close(fd);
  return found;
}

static int rebuild(int parent, const char *name, int depth);

static int move_all(int from, int to, int depth) {
  DIR *listing = open_listing(from, ".");
  if (!listing) return -1;
  int error = 0;
  for (struct dirent *entry; !error && (entry = next_entry(listing));) {
    const char *name = entry->d_name;
    if (renameat(from, name, to, name) == 0 || errno == ENOENT) continue;
    if (errno != EXDEV || rebuild(from, name, depth + 1) < 0 || renameat(from, name, to, name) < 0) error = errno;
  }
  closedir(listing);
  errno = error;
  return error ? -1 : 0;
}

// Moves the contents to a new folder, which then takes the old one's place. On failure they move back.
static int rebuild(int parent, const char *name, int depth) {
  char draft[48];
  struct stat status;
  if (depth > MOST_DEPTH) return errno = EXDEV, -1;
  snprintf(draft, sizeof draft, ".cordon-rename-%d-%d", getpid(), depth);
  int old = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  if (old < 0 || fstat(old, &status) < 0 || mkdirat(parent, draft, 0700) < 0) return -1;
  int new = openat(parent, draft, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  fchmod(old, status.st_mode | S_IRWXU);
  int result = move_all(old, new, depth) < 0 ? -1 : renameat(parent, draft, parent, name);
  int error = errno;
  if (result < 0) {
    move_all(new, old, depth);
    unlinkat(parent, draft, AT_REMOVEDIR);
  }
  fchmod(result < 0 ? old : new, status.st_mode);
  futimens(result < 0 ? old : new, (struct timespec[]){status.st_atim, status.st_mtim});
  close(old);
  close(new);
  errno = error;
  return result;
}

// Splits off the last name, and opens the folder that holds it.
static int open_parent_of(const struct place *place, char name[static PATH_MAX]) {
  char folder[PATH_MAX];
  size_t end = strlen(strcpy(folder, place->path));
  while (end > 1 && folder[end - 1] == '/') folder[--end] = '\0';
  char *slash = strrchr(folder, '/');
  strcpy(name, slash ? slash + 1 : folder);
  if (slash) slash[1] = '\0';
  return openat(place->start, slash ? folder : ".", O_PATH | O_DIRECTORY);
}

static bool on_one_filesystem(int first, int second) {
  struct stat a, b;
  return fstat(first, &a) == 0 && fstat(second, &b) == 0 && a.st_dev == b.st_dev;
}

// Returns 0 or an errno, as the call would.
static int rename_folder(const struct place *from, const struct place *to, unsigned flags) {
  char old_name[PATH_MAX], new_name[PATH_MAX];
  if (syscall(SYS_renameat2, from->start, from->path, to->start, to->path, flags) == 0) return 0;
  if (errno != EXDEV) return errno;
  int old_parent = open_parent_of(from, old_name), new_parent = open_parent_of(to, new_name);
  if (!on_one_filesystem(old_parent, new_parent)) return EXDEV;
  if (rebuild(old_parent, old_name, 0) < 0) return errno;
  if (syscall(SYS_renameat2, old_parent, old_name, new_parent, new_name, flags) == 0) return 0;
  // An exchange moves the other folder too.
  if (errno != EXDEV || !(flags & EXCHANGE) || rebuild(new_parent, new_name, 0) < 0) return errno;
  return syscall(SYS_renameat2, old_parent, old_name, new_parent, new_name, flags) == 0 ? 0 : errno;
}

// In the helper. Init's other descriptors are closed, so that no path can lead to one.
static _Noreturn void help_rename(int listener, const struct seccomp_notif *call, struct place *from) {
  struct place to;
  dup2(listener, 0);
  dup2(from->start, 1);
  listener = 0, from->start = 1;
  syscall(SYS_close_range, 3, ~0U, 0);
  int root = open_of_caller(call, "root");
  if (root < 0 || !read_place(listener, call, 1, &to) || fchdir(root) < 0 || chroot(".") < 0) {
    continue_call(listener, call);
    _exit(0);
  }
  drop_capabilities();
  finish_call(listener, call, rename_folder(from, &to, call->data.nr == SYS_renameat2 ? call->data.args[4] : 0));
  _exit(0);
}

void handle_rename(int listener, const struct seccomp_notif *call) {
  struct place from;
  if (!read_place(listener, call, 0, &from)) return continue_call(listener, call);
  pid_t helper = is_overlay_folder(&from) ? fork_helper() : -1;
  if (helper == 0) help_rename(listener, call, &from);
  if (helper < 0) continue_call(listener, call);
  close(from.start);
}
