// The harness's eyes and hands on the node: `conductor SOCKET CGROUP_ROOT`. It only reads cgroups.
// Every line that it prints is `KIND NAME UNIX_TIME VALUE...`. Orders come on stdin:
//   ping NAME            pong
//   tell NAME TEXT       pass TEXT to that workload, whose answers are printed
//   watch NAME ID        watching (or missing), then `max BYTES` at each write of memory.max
//   poll NAME BYTES      sample memory.current every 100 ms; `over` once it reaches BYTES
//   usage NAME PID       usage CPU_SECONDS RESIDENT_KIB PEAK_KIB ANONYMOUS_KIB, or none if dead
//   follow NAME PID      the same every 5 s
// Workloads appear as `hello` and end as `gone`.
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <time.h>
#include <unistd.h>

#include "socket.h"

enum { ORDERS, LISTENER, INOTIFY, FIRST, SLOTS = 128, NAME = 96, PATH = 1024, DEEPEST = 8 };

static struct pollfd fds[SLOTS];
static struct load { char name[NAME], dir[PATH]; int watch; long long threshold; double due; } loads[SLOTS];
static struct { char name[NAME]; int pid; double due; } followed;

static double seconds(clockid_t clock) {
  struct timespec t = {0};
  clock_gettime(clock, &t);
  return t.tv_sec + t.tv_nsec / 1e9;
}

// The wall clock, because the agent's log is on it.
static void say(const char *kind, const char *name, const char *values) {
  printf("%s %s %.6f %s\n", kind, name, seconds(CLOCK_REALTIME), values);
}

static char *slurp(const char *dir, const char *file) {
  static char text[4096];
  char path[PATH + NAME];
  snprintf(path, sizeof path, "%s/%s", dir, file);
  int fd = open(path, O_RDONLY);
  ssize_t size = fd < 0 ? 0 : read(fd, text, sizeof text - 1);
  if (fd >= 0) close(fd);
  text[size > 0 ? size : 0] = 0;
  return text;
}

// Extends `path` to the directory of the container `id`.
static int find(char *path, const char *id, int depth) {
  size_t length = strlen(path);
  DIR *dir = depth < DEEPEST ? opendir(path) : 0;
  int found = 0;
  for (struct dirent *entry; dir && !found && (entry = readdir(dir));) {
    const char *name = entry->d_name;
    if (entry->d_type != DT_DIR || name[0] == '.' || strstr(name, "conmon")) continue;
    snprintf(path + length, PATH - length, "/%s", name);
    found = strstr(name, id) || (!strstr(name, ".scope") && !strstr(name, ".service") && find(path, id, depth + 1));
  }
  if (dir) closedir(dir);
  if (!found) path[length] = 0;
  return found;
}

static long field(const char *status, const char *key) {
  const char *at = strstr(status, key);
  return at ? atol(at + strlen(key)) : 0;
}

static void usage(const char *name, int pid) {
  char dir[32], values[128] = "";
  clockid_t cpu;
  snprintf(dir, sizeof dir, "/proc/%d", pid);
  const char *status = slurp(dir, "status");
  if (field(status, "VmRSS:") && !clock_getcpuclockid(pid, &cpu))
    snprintf(values, sizeof values, "%.6f %ld %ld %ld", seconds(cpu), field(status, "VmRSS:"),
             field(status, "VmHWM:"), field(status, "RssAnon:"));
  say("usage", name, values);
}

static void watch(struct load *load, const char *root, const char *id) {
  char path[PATH + NAME];
  snprintf(load->dir, PATH, "%s", root);
  int found = find(load->dir, id, 0);
  snprintf(path, sizeof path, "%s/memory.max", load->dir);
  load->watch = found ? inotify_add_watch(fds[INOTIFY].fd, path, IN_MODIFY) : -1;
  say(load->watch > 0 ? "watching" : "missing", load->name, "");
}

static void obey(const char *line, const char *root) {
  char verb[16], name[NAME], rest[256] = "";
  if (sscanf(line, "%15s %95s %255[^\n]", verb, name, rest) < 2) return;
  int slot = FIRST;
  while (slot < SLOTS && (fds[slot].fd < 0 || strcmp(loads[slot].name, name))) slot++;
  if (!strcmp(verb, "ping")) say("pong", name, "");
  else if (!strcmp(verb, "usage")) usage(name, atoi(rest));
  else if (!strcmp(verb, "follow")) strcpy(followed.name, name), followed.pid = atoi(rest), followed.due = 0;
  else if (slot == SLOTS) say("missing", name, "");
  else if (!strcmp(verb, "tell")) dprintf(fds[slot].fd, "%s", rest);
  else if (!strcmp(verb, "watch")) watch(&loads[slot], root, rest);
  else if (!strcmp(verb, "poll")) loads[slot].threshold = atoll(rest), loads[slot].due = 0;
}

static void read_orders(const char *root) {
  static char buffer[8192];
  static size_t held;
  ssize_t size = read(0, buffer + held, sizeof buffer - held);
  if (size <= 0) exit(0);
  held += size;
  for (char *end; (end = memchr(buffer, '\n', held));) {
    *end++ = 0;
    obey(buffer, root);
    held -= end - buffer;
    memmove(buffer, end, held);
  }
}

static void admit(void) {
  int fd = accept(fds[LISTENER].fd, 0, 0), slot = FIRST;
  while (slot < SLOTS && fds[slot].fd >= 0) slot++;
  if (slot == SLOTS) close(fd);
  else fds[slot].fd = fd, loads[slot] = (struct load){0};
}

static void hear(int slot) {
  struct load *load = &loads[slot];
  char packet[NAME] = "";
  if (read(fds[slot].fd, packet, sizeof packet - 1) <= 0) {
    if (load->name[0]) say("gone", load->name, "");
    if (load->watch > 0) inotify_rm_watch(fds[INOTIFY].fd, load->watch);
    close(fds[slot].fd);
    fds[slot].fd = -1, *load = (struct load){0};
  } else if (!load->name[0]) {
    strcpy(load->name, packet);
    say("hello", load->name, "");
  } else {
    char *values = packet, *kind = strsep(&values, " ");
    say(kind, load->name, values ? values : "");
  }
}

static void report_limits(void) {
  // Watches on files carry no names, so every event has the same size.
  struct inotify_event event;
  if (read(fds[INOTIFY].fd, &event, sizeof event) <= 0 || !(event.mask & IN_MODIFY)) return;
  for (int slot = FIRST; slot < SLOTS; slot++) {
    if (loads[slot].watch != event.wd) continue;
    char *limit = slurp(loads[slot].dir, "memory.max");
    limit[strcspn(limit, "\n")] = 0;
    say("max", loads[slot].name, limit);
  }
}

// Returns the milliseconds until something is due again.
static int sample(void) {
  double now = seconds(CLOCK_MONOTONIC), next = now + 5;
  if (followed.pid && followed.due <= now) usage(followed.name, followed.pid), followed.due = next;
  if (followed.pid) next = followed.due;
  for (struct load *load = loads + FIRST; load < loads + SLOTS; load++) {
    if (load->threshold && load->due <= now) {
      load->due = now + 0.1;
      if (atoll(slurp(load->dir, "memory.current")) >= load->threshold) say("over", load->name, ""), load->threshold = 0;
    }
    if (load->threshold && load->due < next) next = load->due;
  }
  return (next - now) * 1000 + 1;
}

int main(int argc, char **argv) {
  if (argc != 3) return fputs("usage: conductor SOCKET CGROUP_ROOT\n", stderr), 2;
  setvbuf(stdout, 0, _IOLBF, 0);
  signal(SIGPIPE, SIG_IGN);
  for (int slot = 0; slot < SLOTS; slot++) fds[slot] = (struct pollfd){-1, POLLIN, 0};
  struct sockaddr_un address = address_of(argv[1]);
  int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
  if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, SLOTS)) return perror("listen"), 2;
  fds[ORDERS].fd = 0, fds[LISTENER].fd = listener, fds[INOTIFY].fd = inotify_init();
  if (fds[INOTIFY].fd < 0) return perror("inotify"), 2;
  for (;;) {
    if (poll(fds, SLOTS, sample()) <= 0) continue;
    if (fds[INOTIFY].revents) report_limits();
    for (int slot = FIRST; slot < SLOTS; slot++)
      if (fds[slot].revents) hear(slot);
    if (fds[LISTENER].revents) admit();
    if (fds[ORDERS].revents) read_orders(argv[2]);
  }
}
