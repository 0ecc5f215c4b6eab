// Preloaded into a node, this holds each sync for as many milliseconds as the file named by SLOW_SYNCS_FILE says.
// The file is read again during the wait, so a sync that hangs can be let go.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static const long poll_ms = 10;

static long delay_ms(void) {
  const char *path = getenv("SLOW_SYNCS_FILE");
  int file = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
  if (file < 0) return 0;
  char text[24] = {0};
  ssize_t length = read(file, text, sizeof text - 1);
  close(file);
  return length > 0 ? atol(text) : 0;
}

static long now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void hold(void) {
  int saved = errno;
  long start_ms = now_ms();
  for (long left_ms; (left_ms = start_ms + delay_ms() - now_ms()) > 0;) {
    usleep(1000 * (left_ms < poll_ms ? left_ms : poll_ms));
  }
  errno = saved;
}

#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

int fsync(int file) {
  hold();
  return NEXT(fsync)(file);
}

int fdatasync(int file) {
  hold();
  return NEXT(fdatasync)(file);
}

// The log syncs by writing to a file that is open with O_DSYNC.
ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t at) {
  int flags = fcntl(file, F_GETFL);
  if (flags >= 0 && (flags & O_DSYNC)) hold();
  return NEXT(pwrite64)(file, bytes, count, at);
}

ssize_t pwrite(int file, const void *bytes, size_t count, off_t at) {
  return pwrite64(file, bytes, count, at);
}
