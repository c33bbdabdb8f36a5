// Runs on the node and streams what tests want to know, so that they need no ssh in a loop.
// It only reads cgroups. Each output line starts with the node's clock, in seconds:
//   cgroup POD_UID CONTAINER_ID MAX HIGH CURRENT POD_MAX MARKED OOM_KILLS   on change; -1 is "max"
//   gone POD_UID CONTAINER_ID       the container's cgroup was removed
//   say TEXT                        a line that a workload wrote to /run/lab/reports
//   log CONTAINER TEXT              a line from a container in the namespace `memlift`
//   tick                            all that happened before has been reported
// Each input line names a gate: the probe creates /run/lab/NAME. It ends when its input does.
#define _GNU_SOURCE
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>

enum { PERIOD_MS = 50, SLOW_EVERY = 10, MAX_CGROUPS = 256, MAX_LOGS = 256, ID = 64, UID = 36, MIB = 1 << 20 };
enum { MAX, HIGH, CURRENT, POD_MAX, EVENTS, FILES };

static const char *const names[FILES] = {"memory.max", "memory.high", "memory.current", "../memory.max", "memory.events"};

struct sample { long long max, high, current, pod_max, marked, oom_kills; };
struct cgroup { char pod[UID + 1], id[ID + 1]; int dir, files[FILES]; struct sample last; };
struct lines { int fd; size_t used; char text[16384]; };
struct log { ino_t inode; char container[64]; struct lines lines; };

static struct cgroup cgroups[MAX_CGROUPS];
static struct log logs[MAX_LOGS];
static int cgroup_count, log_count, changes;

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_REALTIME, &t);
  return t.tv_sec + t.tv_nsec / 1e9;
}

// Hands each complete line to `each`. Returns 0 at the end of the input.
static int drain(struct lines *in, void (*each)(const char *, const char *), const char *context) {
  ssize_t got;
  while ((got = read(in->fd, in->text + in->used, sizeof in->text - in->used)) > 0) {
    char *line = in->text, *end = in->text + in->used + got;
    for (char *stop; (stop = memchr(line, '\n', end - line)); line = stop + 1) *stop = 0, each(context, line);
    in->used = (size_t)(end - line) % sizeof in->text;
    memmove(in->text, line, in->used);
  }
  return got != 0;
}

static void relay(const char *prefix, const char *line) { printf("%.3f %s %s\n", now(), prefix, line); }

static void open_gate(const char *dir, const char *name) {
  char path[512];
  snprintf(path, sizeof path, "%s/%.255s", dir, name);
  close(open(path, O_WRONLY | O_CREAT, 0644));
}

// Both drivers end a pod's directory with pod<uid>, and a container's with 64 hex digits.
static void add_cgroup(char *path) {
  char *leaf = strrchr(path, '/'), *id = strrchr(leaf, '-'), *uid = 0;
  id = id ? id + 1 : leaf + 1;
  if (strspn(id, "0123456789abcdef") != ID || cgroup_count == MAX_CGROUPS) return;
  for (int i = 0; i < cgroup_count; i++)
    if (!strncmp(cgroups[i].id, id, ID)) return;
  for (char *at = path; (at = strstr(at, "pod")) && at < leaf;) uid = at += 3;
  struct cgroup c = {.dir = open(path, O_RDONLY | O_DIRECTORY)};
  if (c.dir < 0) return;
  memcpy(c.id, id, ID);
  for (int i = 0; i < UID && uid[i] != '.' && uid[i] != '/'; i++) c.pod[i] = uid[i] == '_' ? '-' : uid[i];
  for (int f = 0; f < FILES; f++) c.files[f] = openat(c.dir, names[f], O_RDONLY);
  cgroups[cgroup_count++] = c;
}

static void find_cgroups(void) {
  static const char *const levels[] = {"/sys/fs/cgroup/kubepods*/", "/sys/fs/cgroup/kubepods*/*/",
                                       "/sys/fs/cgroup/kubepods*/*/*/", "/sys/fs/cgroup/kubepods*/*/*pod*/*/"};
  for (int level = 0; level < 4; level++) {
    glob_t found;
    if (glob(levels[level], GLOB_NOSORT, 0, &found)) continue;
    for (size_t i = 0; i < found.gl_pathc; i++) {
      char *path = found.gl_pathv[i];
      path[strlen(path) - 1] = 0;
      if (strlen(strrchr(path, '/')) <= ID || strstr(strrchr(path, '/'), "pod")) inotify_add_watch(changes, path, IN_CREATE);
      else add_cgroup(path);
    }
    globfree(&found);
  }
}

static int read_number(int fd, const char *after, long long *number) {
  char text[256];
  ssize_t got = pread(fd, text, sizeof text - 1, 0);
  if (got <= 0) return 0;
  text[got] = 0;
  char *at = strstr(text, after);
  *number = !at || !strncmp(text, "max", 3) ? -1 : atoll(at + strlen(after));
  return 1;
}

static int marked(const struct cgroup *c) { return fgetxattr(c->dir, "user.memlift.brake", 0, 0) >= 0; }

static int over(struct sample s) { return s.high >= 0 && s.current > s.high; }

// Returns 0 once the cgroup is gone.
static int sample(struct cgroup *c) {
  struct sample s, last = c->last;
  long long high_again;
  s.marked = marked(c);
  if (!read_number(c->files[HIGH], "", &s.high) || !read_number(c->files[MAX], "", &s.max) ||
      !read_number(c->files[CURRENT], "", &s.current) || !read_number(c->files[POD_MAX], "", &s.pod_max) ||
      !read_number(c->files[EVENTS], "oom_kill ", &s.oom_kills) || !read_number(c->files[HIGH], "", &high_again))
    return 0;
  // The reads are not atomic: drop a sample that a writer cut through.
  if (s.high != high_again || s.marked != marked(c)) return 1;
  if (s.max == last.max && s.high == last.high && s.pod_max == last.pod_max && s.marked == last.marked &&
      s.oom_kills == last.oom_kills && over(s) == over(last) && llabs(s.current - last.current) < MIB)
    return 1;
  c->last = s;
  printf("%.3f cgroup %s %s %lld %lld %lld %lld %lld %lld\n", now(), c->pod, c->id, s.max, s.high, s.current,
         s.pod_max, s.marked, s.oom_kills);
  return 1;
}

static void sample_all(int also_unlimited) {
  for (int i = cgroup_count - 1; i >= 0; i--) {
    struct cgroup *c = &cgroups[i];
    if ((c->last.max < 0 && c->last.current > 0 && !also_unlimited) || sample(c)) continue;
    printf("%.3f gone %s %s\n", now(), c->pod, c->id);
    close(c->dir);
    for (int f = 0; f < FILES; f++) close(c->files[f]);
    *c = cgroups[--cgroup_count];
  }
}

// Logs stay open, so their last lines are still read after the kubelet has removed them.
static void find_logs(void) {
  glob_t found;
  if (glob("/var/log/pods/memlift_*/*/*.log", 0, 0, &found)) return;
  for (size_t i = 0; i < found.gl_pathc && log_count < MAX_LOGS; i++) {
    struct stat file;
    int known = stat(found.gl_pathv[i], &file);
    for (int l = 0; l < log_count && !known; l++) known = logs[l].inode == file.st_ino;
    if (known) continue;
    struct log *log = &logs[log_count++];
    log->inode = file.st_ino;
    log->lines.fd = open(found.gl_pathv[i], O_RDONLY);
    strcpy(log->container, "log ");
    sscanf(found.gl_pathv[i], "/var/log/pods/%*[^/]/%59[^/]", log->container + 4);
  }
  globfree(&found);
}

int main(void) {
  static struct lines gates, reports;
  // Times must stay true while workloads saturate the CPUs.
  if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1})) perror("real-time priority");
  umask(0);
  mkdir("/run/lab", 0755);
  mkfifo("/run/lab/reports", 0666);
  reports.fd = open("/run/lab/reports", O_RDWR | O_NONBLOCK);
  changes = inotify_init1(IN_NONBLOCK);
  if (reports.fd < 0 || changes < 0) return perror("probe"), 1;
  fcntl(gates.fd, F_SETFL, O_NONBLOCK);
  for (unsigned round = 0; drain(&gates, open_gate, "/run/lab"); round++) {
    char ignored[4096];
    int slow = round % SLOW_EVERY == 0, created = 0;
    while (read(changes, ignored, sizeof ignored) > 0) created = 1;
    if (created || round % (20 * SLOW_EVERY) == 0) find_cgroups();
    sample_all(slow);
    drain(&reports, relay, "say");
    if (slow) {
      if (round % (4 * SLOW_EVERY) == 0) find_logs();
      for (int l = 0; l < log_count; l++) drain(&logs[l].lines, relay, logs[l].container);
      printf("%.3f tick\n", now());
    }
    if (fflush(stdout)) return 1;
    // A report ends the wait, so that its time is exact.
    poll((struct pollfd[]){{.fd = gates.fd, .events = POLLIN}, {.fd = reports.fd, .events = POLLIN}}, 2, PERIOD_MS);
  }
}
