// Writes a stream of entries from stdin into a tree.
#include "tree.h"

static char path[UINT16_MAX + 1], chunk[64 * 1024];

static void take(void *data, size_t size) {
  if (fread(data, 1, size, stdin) != size) errno = EPIPE, die("receive files");
}

// A toolchain or the project is mounted there in this run, and stays as it is.
static bool is_mounted_over(void) { return errno == EBUSY || errno == EROFS || errno == EXDEV; }

// Returns -1 for a place that is mounted over.
static int enter_or_make(int parent, const char *name) {
  const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
  int fd = openat(parent, name, flags);
  if (fd >= 0) return fd;
  if (remove_entry(parent, name) < 0 && is_mounted_over()) return -1;
  must(mkdirat(parent, name, 0755), "make %s", path);
  return must(openat(parent, name, flags), "open %s", path);
}

// Opens the folder that holds `path`, one name at a time. `name` is left at the last one.
static int open_parent(int top, const char **name) {
  int folder = must(dup(top), "open %s", path);
  for (char *start = path;;) {
    char *slash = strchr(start, '/');
    if (slash) *slash = '\0';
    if (!*start || strcmp(start, ".") == 0 || strcmp(start, "..") == 0) errno = EINVAL, die("read a path");
    *name = start;
    if (!slash || folder < 0) return folder;
    int inner = enter_or_make(folder, start);
    close(folder);
    folder = inner;
    *slash = '/';
    start = slash + 1;
  }
}

// With -1 for the file, the content is skipped.
static void copy_content(int file, uint64_t size) {
  while (size) {
    size_t part = size < sizeof chunk ? size : sizeof chunk;
    take(chunk, part);
    if (file >= 0) must(write_all(file, chunk, part), "write %s", path);
    size -= part;
  }
}

static void import_file(int parent, const char *name, const struct entry_header *header) {
  int file = must(openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, header->mode & 0777), "create %s", path);
  copy_content(file, header->size);
  struct timespec time = {header->mtime_ms / 1000, header->mtime_ms % 1000 * 1000000};
  futimens(file, (struct timespec[]){time, time});
  close(file);
}

static void import_entry(int parent, const char *name, const struct entry_header *header) {
  if (header->kind != ENTRY_FOLDER && remove_entry(parent, name) < 0) {
    if (!is_mounted_over()) die("replace %s", path);
    return copy_content(-1, header->size);
  }
  if (header->kind == ENTRY_FILE) {
    import_file(parent, name, header);
  } else if (header->kind == ENTRY_LINK) {
    if (header->size >= PATH_MAX) errno = ENAMETOOLONG, die("link %s", path);
    take(chunk, header->size);
    chunk[header->size] = '\0';
    must(symlinkat(chunk, parent, name), "link %s", path);
  } else if (header->kind == ENTRY_FOLDER || header->kind == ENTRY_OPAQUE_FOLDER) {
    int folder = enter_or_make(parent, name);
    if (folder < 0) return;
    fchmod(folder, header->mode & 0777);
    close(folder);
  }
}

void import_tree(int top) {
  for (;;) {
    struct entry_header header;
    const char *name;
    take(&header, sizeof header);
    if (header.kind == ENTRY_END) return;
    take(path, header.path_size);
    path[header.path_size] = '\0';
    int parent = open_parent(top, &name);
    if (parent < 0) {
      copy_content(-1, header.size);
      continue;
    }
    import_entry(parent, name, &header);
    close(parent);
  }
}
