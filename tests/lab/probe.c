// Runs on the node and streams what tests want to know, so that they need no ssh in a loop.
// It only reads cgroups. Each output line starts with the node's clock, in seconds:
//   cgroup POD_UID CONTAINER_ID OWN POD OOM_KILLS   on change; OWN and POD are each MAX HIGH CURRENT
//                                   MARK; -1 is "max", and the mark is "-" or has commas for spaces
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
enum { MAX, HIGH, CURRENT, FILES };

static const char *const names[FILES] = {"memory.max", "memory.high", "memory.current"};

struct level { int dir, files[FILES]; };
struct reading { long long max, high, current; char mark[128]; };
struct sample { struct reading own, pod; long long oom_kills; };
struct cgroup { char pod[UID + 1], id[ID + 1]; struct level own, leaf, pod_level; int events; struct sample last; };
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

static void close_level(struct level *l) {
  close(l->dir);
  for (int f = 0; f < FILES; f++) close(l->files[f]);
  l->dir = -1;
}

static int open_level(struct level *l, int parent, const char *path) {
  if ((l->dir = openat(parent, path, O_RDONLY | O_DIRECTORY)) < 0) return 0;
  for (int f = 0; f < FILES; f++) l->files[f] = openat(l->dir, names[f], O_RDONLY);
  return 1;
}

// Both drivers end a pod's directory with pod<uid>, and a container's with 64 hex digits.
static void add_cgroup(char *path) {
  char *leaf = strrchr(path, '/'), *id = strrchr(leaf, '-'), *uid = 0;
  id = id ? id + 1 : leaf + 1;
  if (strspn(id, "0123456789abcdef") != ID || cgroup_count == MAX_CGROUPS) return;
  for (int i = 0; i < cgroup_count; i++)
    if (!strncmp(cgroups[i].id, id, ID)) return;
  for (char *at = path; (at = strstr(at, "pod")) && at < leaf;) uid = at += 3;
  struct cgroup c = {.leaf.dir = -1};
  if (!open_level(&c.own, AT_FDCWD, path)) return;
  memcpy(c.id, id, ID);
  for (int i = 0; i < UID && uid[i] != '.' && uid[i] != '/'; i++) c.pod[i] = uid[i] == '_' ? '-' : uid[i];
  open_level(&c.pod_level, c.own.dir, "..");
  c.events = openat(c.own.dir, "memory.events", O_RDONLY);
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

static int read_level(const struct level *l, struct reading *r) {
  ssize_t size = fgetxattr(l->dir, "user.memlift.brake", r->mark, sizeof r->mark - 1);
  r->mark[size > 0 ? size : 0] = 0;
  for (char *space; (space = strchr(r->mark, ' '));) *space = ',';
  return read_number(l->files[HIGH], "", &r->high) && read_number(l->files[MAX], "", &r->max) &&
         read_number(l->files[CURRENT], "", &r->current);
}

static long long lower(long long a, long long b) { return a < 0 || (b >= 0 && b < a) ? b : a; }

// crun keeps the processes in a leaf with limits of its own, and the lower of each pair binds.
static int read_sample(struct cgroup *c, struct sample *s) {
  struct reading leaf;
  if (!read_level(&c->own, &s->own) || !read_level(&c->pod_level, &s->pod) ||
      !read_number(c->events, "oom_kill ", &s->oom_kills))
    return 0;
  if (c->leaf.dir < 0) return 1;
  if (!read_level(&c->leaf, &leaf)) return close_level(&c->leaf), 1;
  if (*leaf.mark && (!*s->own.mark || leaf.max < s->own.max)) strcpy(s->own.mark, leaf.mark);
  s->own.max = lower(s->own.max, leaf.max);
  s->own.high = lower(s->own.high, leaf.high);
  return 1;
}

static int over(struct reading r) { return r.high >= 0 && r.current > r.high; }

static int same_settings(struct reading a, struct reading b) {
  return a.max == b.max && a.high == b.high && !strcmp(a.mark, b.mark);
}

static int same(struct reading a, struct reading b) {
  return same_settings(a, b) && over(a) == over(b) && llabs(a.current - b.current) < MIB;
}

static void print_reading(struct reading r) { printf(" %lld %lld %lld %s", r.max, r.high, r.current, *r.mark ? r.mark : "-"); }

// Returns 0 once the cgroup is gone.
static int sample(struct cgroup *c) {
  struct sample s, again;
  if (!read_sample(c, &s)) return 0;
  if (same(s.own, c->last.own) && same(s.pod, c->last.pod) && s.oom_kills == c->last.oom_kills) return 1;
  // The reads are not atomic: drop a sample that a writer cut through.
  if (!read_sample(c, &again)) return 0;
  if (!same_settings(s.own, again.own) || !same_settings(s.pod, again.pod)) return 1;
  c->last = s;
  printf("%.3f cgroup %s %s", now(), c->pod, c->id);
  print_reading(s.own);
  print_reading(s.pod);
  printf(" %lld\n", s.oom_kills);
  return 1;
}

static void sample_all(int slow) {
  for (int i = cgroup_count - 1; i >= 0; i--) {
    struct cgroup *c = &cgroups[i];
    if (slow && c->leaf.dir < 0) open_level(&c->leaf, c->own.dir, "container");
    if ((c->last.own.max < 0 && c->last.own.current > 0 && !slow) || sample(c)) continue;
    printf("%.3f gone %s %s\n", now(), c->pod, c->id);
    if (c->leaf.dir >= 0) close_level(&c->leaf);
    close_level(&c->own);
    close_level(&c->pod_level);
    close(c->events);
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
