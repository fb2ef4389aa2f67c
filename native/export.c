// Writes a tree to stdout as a stream of entries.
#include <sys/xattr.h>

#include "tree.h"

enum { MOST_DEPTH = 256, BLOCK_SIZE = 512 };

static char path[PATH_MAX + NAME_MAX + 2], chunk[64 * 1024];
static uint64_t slack;
static char **put_off;

static void put(const void *data, size_t size) {
  if (fwrite(data, 1, size, stdout) != size) die("send the run's files");
}

static void put_header(enum entry_kind kind, const struct stat *status, uint64_t size) {
  int64_t mtime_ms = status->st_mtim.tv_sec * 1000ULL + status->st_mtim.tv_nsec / 1000000;
  put(&(struct entry_header){kind, status->st_mode & 07777, strlen(path), size, mtime_ms}, sizeof(struct entry_header));
  put(path, strlen(path));
}

// A live workload can remove or replace an entry between two of our calls.
static void unless_vanished(void) {
  if (errno != ENOENT && errno != ELOOP && errno != ENOTDIR && errno != EINVAL && errno != ENXIO) die("read %s", path);
}

static void export_file(int parent, const char *name) {
  struct stat status;
  int fd = openat(parent, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (fd < 0) return unless_vanished();
  must(fstat(fd, &status), "read %s", path);
  uint64_t size = status.st_size, on_disk = status.st_blocks * BLOCK_SIZE / (status.st_nlink ? status.st_nlink : 1);
  uint64_t excess = size > on_disk ? size - on_disk : 0;
  if (!S_ISREG(status.st_mode) || excess > slack) {
    put_header(S_ISREG(status.st_mode) ? ENTRY_TOO_SPARSE : ENTRY_SPECIAL, &status, 0);
    return (void)close(fd);
  }
  slack -= excess;
  put_header(ENTRY_FILE, &status, size);
  while (size) {
    size_t wanted = size < sizeof chunk ? size : sizeof chunk;
    size_t got = must(read(fd, chunk, wanted), "read %s", path);
    // The size is already sent, so a file that shrinks is padded.
    if (got == 0) memset(chunk, 0, got = wanted);
    put(chunk, got);
    size -= got;
  }
  close(fd);
}

static void export_link(int parent, const char *name, const struct stat *status) {
  ssize_t size = readlinkat(parent, name, chunk, PATH_MAX);
  if (size < 0) return unless_vanished();
  put_header(ENTRY_LINK, status, size);
  put(chunk, size);
}

static void export_listing(DIR *listing, int depth);

static bool is_put_off(int parent, const char *name) {
  for (char **listed = put_off; *listed; listed++) {
    if (strcmp(*listed, name) == 0 || strcmp(*listed, "*") == 0) return is_large_folder(parent, name);
  }
  return false;
}

static void export_folder(int parent, const char *name, const struct stat *status, int depth) {
  if (is_put_off(parent, name)) return put_header(ENTRY_PUT_OFF, status, 0);
  DIR *listing = open_listing(parent, name);
  if (!listing) return unless_vanished();
  char opaque = 'n';
  fgetxattr(dirfd(listing), "user.overlay.opaque", &opaque, 1);
  put_header(opaque == 'y' ? ENTRY_OPAQUE_FOLDER : ENTRY_FOLDER, status, 0);
  export_listing(listing, depth + 1);
}

static void export_listing(DIR *listing, int depth) {
  size_t prefix = strlen(path);
  int parent = dirfd(listing);
  for (struct dirent *entry; (entry = next_entry(listing));) {
    const char *name = entry->d_name;
    struct stat status;
    snprintf(path + prefix, sizeof path - prefix, "%s%s", prefix ? "/" : "", name);
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0) unless_vanished();
    else if (strlen(path) >= PATH_MAX || depth >= MOST_DEPTH) put_header(ENTRY_TOO_DEEP, &status, 0);
    else if (S_ISDIR(status.st_mode)) export_folder(parent, name, &status, depth);
    else if (S_ISREG(status.st_mode)) export_file(parent, name);
    else if (S_ISLNK(status.st_mode)) export_link(parent, name, &status);
    else put_header(S_ISCHR(status.st_mode) && status.st_rdev == 0 ? ENTRY_DELETED : ENTRY_SPECIAL, &status, 0);
  }
  closedir(listing);
}

void export_tree(int folder, uint64_t allowed_slack, char **names_put_off) {
  static char output[64 * 1024];
  setvbuf(stdout, output, _IOFBF, sizeof output);
  slack = allowed_slack;
  put_off = names_put_off;
  DIR *listing = open_listing(folder, ".");
  if (!listing) die("list the run's files");
  export_listing(listing, 0);
  put(&(struct entry_header){ENTRY_END}, sizeof(struct entry_header));
  if (fflush(stdout) != 0) die("send the run's files");
}
