// Preloaded into a node, it keeps a copy of each database file as it was when it was last synced: all that a cut of
// power is sure to leave. A sync takes a few milliseconds, as on a real disk.
#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

int fsync(int file) {
  static char buffer[1 << 16];
  char link[64], path[PATH_MAX] = {0}, partial[PATH_MAX + 16], whole[PATH_MAX + 16];
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  if (readlink(link, path, sizeof path - 1) < 0 || !strstr(path, "skillhost.db")) return 0;
  snprintf(partial, sizeof partial, "%s.partial", path);
  snprintf(whole, sizeof whole, "%s.synced", path);

  pthread_mutex_lock(&turn);
  int copy = open(partial, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  ssize_t count;
  for (off_t at = 0; (count = pread(file, buffer, sizeof buffer, at)) > 0; at += count)
    if (write(copy, buffer, count) != count) abort();
  close(copy);
  usleep(5000);
  if (count < 0 || rename(partial, whole)) abort();
  pthread_mutex_unlock(&turn);
  return 0;
}

int fdatasync(int file) { return fsync(file); }
