// Makes plain cgroups for the lab's guest. For each line `DIRECTORY LIMIT pod|container` on stdin
// it makes one with that memory.max, and leaves a sleeping process in each container.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void put(const char *dir, const char *file, const char *value) {
  char path[1024];
  snprintf(path, sizeof path, "%s/%s", dir, file);
  int fd = open(path, O_WRONLY);
  if (fd < 0 || write(fd, value, strlen(value)) < 0) perror(path), _exit(2);
  close(fd);
}

int main(void) {
  char dir[512], limit[32], kind[16];
  while (scanf("%511s %31s %15s", dir, limit, kind) == 3) {
    if (mkdir(dir, 0755)) return perror(dir), 2;
    put(dir, "memory.max", limit);
    if (!strcmp(kind, "pod")) {
      put(dir, "cgroup.subtree_control", "+memory");
      continue;
    }
    pid_t child = fork();
    if (child < 0) return perror("fork"), 2;
    if (child) continue;
    put(dir, "cgroup.procs", "0");
    // An open stream would keep the ssh session from ending.
    setsid(), close(0), close(1), close(2);
    for (;;) pause();
  }
}
