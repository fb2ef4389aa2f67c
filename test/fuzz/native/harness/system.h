// Stands in for native/hook/system.h, whose system calls no sanitizer can see into. hook.c answers them.
#include <string.h>
#include <sys/syscall.h>

long call(long number, long a, long b, long c, long d, long e);

#define length_of(text) (long)strlen(text)
#define starts_with(text, start) (strncmp(text, start, strlen(start)) == 0)
