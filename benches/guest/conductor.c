// The harness's eyes and hands on the node: `conductor SOCKET CGROUP_ROOT`. It only reads cgroups.
// Every line that it prints is `KIND NAME UNIX_TIME VALUE...`. Orders come on stdin:
//   ping NAME            pong PAGE_BYTES
//   idle NAME            idle SECONDS that the average CPU has been idle
//   tell NAME TEXT       pass TEXT to that workload, whose answer is printed
//   watch NAME ID        watching (or missing), and `limits MAX HIGH POD_MAX POD_HIGH` at each change
//   poll NAME BYTES      sample memory.current every 100 ms; `over` once it reaches BYTES
//   trace NAME 1|0       `current BYTES` every 10 ms, or stop
//   usage NAME PID       usage CPU_SECONDS RESIDENT_KIB PEAK_KIB ANONYMOUS_KIB, or none if dead
// Workloads appear as `hello` and end as `gone`.
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "socket.h"

enum { ORDERS, LISTENER, INOTIFY, FIRST, SLOTS = 128, NAME = 96, PATH = 1024, DEEPEST = 8, LIMITS = 4 };
static const char *const LIMIT_FILES[LIMITS] = {"memory.max", "memory.high", "../memory.max", "../memory.high"};

static struct pollfd fds[SLOTS];
static struct load {
  char name[NAME], dir[PATH];
  struct limit { int watch, fd; char value[24]; } limits[LIMITS];
  int busy, traced;
  long long threshold;
  double due;
} loads[SLOTS];

static double seconds(clockid_t clock) {
  struct timespec t = {0};
  clock_gettime(clock, &t);
  return t.tv_sec + t.tv_nsec / 1e9;
}

// On the wall clock, because the agent's log is. The line is sent with the next `say`.
static void jot(const char *kind, const char *name, const char *values) {
  printf("%s %s %.6f %s\n", kind, name, seconds(CLOCK_REALTIME), values);
}

static void say(const char *kind, const char *name, const char *values) { jot(kind, name, values), fflush(stdout); }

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

static void idle(const char *name) {
  char values[32];
  double all_cpus = 0;
  sscanf(slurp("/proc", "uptime"), "%*f %lf", &all_cpus);
  snprintf(values, sizeof values, "%.3f", all_cpus / sysconf(_SC_NPROCESSORS_ONLN));
  say("idle", name, values);
}

// Returns whether it has changed.
static int reread(struct limit *limit) {
  char value[sizeof limit->value] = "";
  if (pread(limit->fd, value, sizeof value - 1, 0) <= 0) return 0;
  value[strcspn(value, "\n")] = 0;
  if (!strcmp(value, "max")) strcpy(value, "inf");
  return strcmp(value, limit->value) && strcpy(limit->value, value);
}

static void jot_limits(const struct load *load) {
  char values[128];
  const struct limit *l = load->limits;
  snprintf(values, sizeof values, "%s %s %s %s", l[0].value, l[1].value, l[2].value, l[3].value);
  jot("limits", load->name, values);
}

static void watch(struct load *load, const char *root, const char *id) {
  snprintf(load->dir, PATH, "%s", root);
  int found = find(load->dir, id, 0);
  for (int i = 0; found && i < LIMITS; i++) {
    char path[PATH + NAME];
    snprintf(path, sizeof path, "%s/%s", load->dir, LIMIT_FILES[i]);
    // Siblings share the watches on their pod, so none is ever removed.
    load->limits[i] = (struct limit){inotify_add_watch(fds[INOTIFY].fd, path, IN_MODIFY), open(path, O_RDONLY), ""};
    found = load->limits[i].watch > 0 && reread(&load->limits[i]);
  }
  if (found) jot_limits(load);
  say(found ? "watching" : "missing", load->name, "");
}

static void obey(const char *line, const char *root) {
  char verb[16], name[NAME], rest[256] = "";
  if (sscanf(line, "%15s %95s %255[^\n]", verb, name, rest) < 2) return;
  int slot = FIRST;
  while (slot < SLOTS && (fds[slot].fd < 0 || strcmp(loads[slot].name, name))) slot++;
  if (!strcmp(verb, "ping")) sprintf(rest, "%d", getpagesize()), say("pong", name, rest);
  else if (!strcmp(verb, "idle")) idle(name);
  else if (!strcmp(verb, "usage")) usage(name, atoi(rest));
  else if (slot == SLOTS) say("missing", name, "");
  else if (!strcmp(verb, "tell")) dprintf(fds[slot].fd, "%s", rest), loads[slot].busy = 1;
  else if (!strcmp(verb, "trace")) loads[slot].traced = atoi(rest), loads[slot].due = 0;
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
    for (int i = 0; i < LIMITS; i++)
      if (load->limits[i].fd > 0) close(load->limits[i].fd);
    close(fds[slot].fd);
    fds[slot].fd = -1, *load = (struct load){0};
  } else if (!load->name[0]) {
    strcpy(load->name, packet);
    say("hello", load->name, "");
  } else {
    char *values = packet, *kind = strsep(&values, " ");
    load->busy = 0;
    say(kind, load->name, values ? values : "");
  }
}

static void report_limits(void) {
  // Watches on files carry no names, so every event has the same size.
  struct inotify_event event;
  if (read(fds[INOTIFY].fd, &event, sizeof event) <= 0 || !(event.mask & IN_MODIFY)) return;
  int busy = 0;
  for (struct load *load = loads + FIRST; load < loads + SLOTS; load++) {
    busy |= load->busy;
    for (int i = 0; i < LIMITS; i++)
      if (load->limits[i].watch == event.wd && reread(&load->limits[i])) jot_limits(load);
  }
  // Sending would take the CPU from the burst and the agent that are being timed.
  if (!busy) fflush(stdout);
}

// Returns the milliseconds until something is due again.
static int sample(void) {
  double now = seconds(CLOCK_MONOTONIC), next = now + 60;
  for (struct load *load = loads + FIRST; load < loads + SLOTS; load++) {
    if (!load->threshold && !load->traced) continue;
    if (load->due <= now) {
      char *current = slurp(load->dir, "memory.current");
      current[strcspn(current, "\n")] = 0;
      load->due = now + (load->traced ? 0.01 : 0.1);
      if (load->traced) jot("current", load->name, current);
      else if (atoll(current) >= load->threshold) say("over", load->name, ""), load->threshold = 0;
    }
    if (load->due < next) next = load->due;
  }
  return (next - now) * 1000 + 1;
}

int main(int argc, char **argv) {
  if (argc != 3) return fputs("usage: conductor SOCKET CGROUP_ROOT\n", stderr), 2;
  static char unsent[1 << 20];
  setvbuf(stdout, unsent, _IOFBF, sizeof unsent);
  // Where it may, so that a burst's threads do not delay its timestamps.
  setpriority(PRIO_PROCESS, 0, -20);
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
