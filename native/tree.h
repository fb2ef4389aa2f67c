// Work on the run's files, each done by a child of init with the stream as its stdin or stdout.
// A workload may be changing the files meanwhile, so no link is ever followed.
#pragma once
#include <dirent.h>
#include <limits.h>

#include "system.h"

enum entry_kind {
  ENTRY_END,
  ENTRY_FOLDER,
  ENTRY_OPAQUE_FOLDER,
  ENTRY_FILE,
  ENTRY_LINK,
  ENTRY_DELETED,
  ENTRY_SPECIAL,
  ENTRY_TOO_DEEP,
  ENTRY_TOO_SPARSE,
  ENTRY_PUT_OFF,
};

// Followed by the path, then by `size` bytes: a file's content or a link's target.
struct __attribute__((packed)) entry_header {
  uint8_t kind;
  uint16_t mode;
  uint16_t path_size;
  uint64_t size;
  int64_t mtime_ms;
};

// walk.c
DIR *open_listing(int parent, const char *name);
// Skips "." and "..".
struct dirent *next_entry(DIR *listing);
int remove_entry(int parent, const char *name);
void remove_contents(int folder);
uint64_t measure_folder(int folder);
bool is_large_folder(int parent, const char *name);

// `slack` bounds the bytes sent beyond those on disk, which holes and hard links would multiply.
// A large folder whose name is in `put_off`, where "*" stands for any, is sent without what it holds.
void export_tree(int folder, uint64_t slack, char **put_off);
void import_tree(int folder);
