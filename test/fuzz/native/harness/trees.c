// Imports a tree, and exports what that made.
#include "harness.h"
#include "native/tree.h"

static void abort_if_touched(int error, const char *step) {
  (void)error, (void)step;
  char content[16] = "";
  struct stat folder, root;
  if (!read_all(open("/outside/canary", O_RDONLY), content, strlen("untouched")) || strcmp(content, "untouched") != 0) abort();
  // In this file system, a folder's size counts its entries.
  if (stat("/outside", &folder) < 0 || stat("/", &root) < 0 || folder.st_size != 3 * 20 || root.st_size != 5 * 20) abort();
}

static void abort_at_once(int error, const char *step) { (void)error, (void)step, abort(); }

void fuzz_trees(void) {
  int tree = open("/tree", O_PATH | O_DIRECTORY);
  // Whatever the last input left, however deep, can be removed.
  report_failure = abort_at_once;
  remove_contents(tree);
  report_failure = abort_if_touched;
  import_tree(tree);
  abort_if_touched(0, "");
  report_failure = abort_at_once;
  measure_folder(tree);
  export_tree(tree, 0, (char *[]){"*", NULL});
}
