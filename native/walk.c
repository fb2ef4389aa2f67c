// Measures and removes trees that a workload made, however deep.
#include "tree.h"

enum { MOST_OPEN_FOLDERS = 512, BLOCK_SIZE = 512 };

struct measure {
  uint64_t smallest_cost, enough, total;
};

DIR *open_listing(int parent, const char *name) {
  int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  return fd < 0 ? NULL : fdopendir(fd);
}

struct dirent *next_entry(DIR *listing) {
  struct dirent *entry;
  do entry = readdir(listing);
  while (entry && (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0));
  return entry;
}

// What lies too deep is moved up to `top`, for a later pass.
static int remove_below(int parent, const char *name, int top, int depth) {
  static unsigned lifted;
  if (unlinkat(parent, name, 0) == 0 || errno == ENOENT) return 0;
  if (errno != EISDIR) return -1;
  if (depth > MOST_OPEN_FOLDERS) {
    char lifted_name[48];
    snprintf(lifted_name, sizeof lifted_name, "deep-%d-%u", getpid(), lifted++);
    return renameat(parent, name, top, lifted_name);
  }
  if (unlinkat(parent, name, AT_REMOVEDIR) == 0) return 0;
  DIR *listing = errno == ENOTEMPTY || errno == EEXIST ? open_listing(parent, name) : NULL;
  if (!listing) return -1;
  int error = 0;
  for (struct dirent *entry; !error && (entry = next_entry(listing));) {
    if (remove_below(dirfd(listing), entry->d_name, top, depth + 1) < 0) error = errno;
  }
  closedir(listing);
  errno = error;
  return error ? -1 : unlinkat(parent, name, AT_REMOVEDIR);
}

int remove_entry(int parent, const char *name) { return remove_below(parent, name, -1, 0); }

void remove_contents(int folder) {
  for (bool again = true; again;) {
    again = false;
    DIR *listing = open_listing(folder, ".");
    if (!listing) die("list the run's files");
    for (struct dirent *entry; (entry = next_entry(listing)); again = true) {
      must(remove_below(dirfd(listing), entry->d_name, folder, 0), "remove %s", entry->d_name);
    }
    closedir(listing);
  }
}

// False if the walk was cut short: by the tree's depth, or since `total` has passed `enough`.
static bool measure_below(int parent, const char *name, int depth, struct measure *measure) {
  if (depth > MOST_OPEN_FOLDERS) return false;
  DIR *listing = open_listing(parent, name);
  if (!listing) return true;
  bool is_complete = true;
  for (struct dirent *entry; is_complete && (entry = next_entry(listing));) {
    struct stat status;
    if (fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0) continue;
    uint64_t bytes = status.st_blocks * BLOCK_SIZE / (S_ISREG(status.st_mode) && status.st_nlink ? status.st_nlink : 1);
    measure->total += bytes > measure->smallest_cost ? bytes : measure->smallest_cost;
    is_complete = measure->total <= measure->enough;
    if (is_complete && S_ISDIR(status.st_mode)) is_complete = measure_below(dirfd(listing), entry->d_name, depth + 1, measure);
  }
  closedir(listing);
  return is_complete;
}

// A tree too deep to measure counts as endless, or it would be a place to hide from the limit.
uint64_t measure_folder(int folder) {
  struct measure measure = {.smallest_cost = BLOCK_SIZE, .enough = UINT64_MAX};
  return measure_below(folder, ".", 0, &measure) ? measure.total : UINT64_MAX;
}

// Past 8 MiB or 512 paths.
bool is_large_folder(int parent, const char *name) {
  return !measure_below(parent, name, 0, &(struct measure){.smallest_cost = 16 << 10, .enough = 8 << 20});
}
