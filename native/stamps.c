// Reads the change times of many host paths, before the sandbox exists. Node takes eight times as long.
#include "plan.h"

// Takes a root, a count, and that many paths from there, each ended by NUL. Answers with a ctime in
// milliseconds and an inode number for each, as doubles; both are 0 for a path that cannot be read.
void handle_stamp(struct frame *frame) {
  int root = open(field_text(frame), O_PATH | O_DIRECTORY | O_CLOEXEC);
  size_t count = field_count(frame);
  struct bytes paths = field_bytes(frame);
  double *stamps = allocate(2 * count * sizeof *stamps);
  const char *path = paths.data;
  for (size_t i = 0; i < count && path <= paths.data + paths.size; i++, path += strlen(path) + 1) {
    struct stat status;
    if (fstatat(root, path, &status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0) continue;
    stamps[2 * i] = status.st_ctim.tv_sec * 1e3 + status.st_ctim.tv_nsec / 1e6;
    stamps[2 * i + 1] = status.st_ino;
  }
  send_fields(FRAME_OK, frame->id, "b", (struct bytes){(char *)stamps, 2 * count * sizeof *stamps});
  free(stamps);
  close(root);
}
