// Writes a file that is larger than the cache has room for, and reads it back.
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "load.h"

struct timing files(size_t pinned_mib, size_t file_mib) {
  static char block[MIB];
  memset(block, 1, MIB);
  char *pinned = map(pinned_mib * MIB);
  touch(pinned, pinned_mib * MIB);
  int fd = open("scratch", O_RDWR | O_CREAT | O_TRUNC, 0600);
  if (fd < 0 || unlink("scratch")) fail("scratch");
  double began = now(), stall = 0;
  for (size_t step = 0; step < 2 * file_mib; step++) {
    double before = now();
    off_t at = step % file_mib * MIB;
    if ((step < file_mib ? pwrite(fd, block, MIB, at) : pread(fd, block, MIB, at)) != MIB) fail("scratch");
    double took = now() - before;
    if (took > stall) stall = took;
  }
  struct timing timing = {now() - began, stall};
  close(fd);
  munmap(pinned, pinned_mib * MIB);
  return timing;
}
