// The benchmarks' workload. `load SOCKET NAME` joins the conductor and answers each of its orders:
//   burst MIB MIB_PER_S THREADS   touch memory (rate 0: unthrottled) and free it: done SECONDS STALL
//   files PINNED_MIB FILE_MIB     see files.c: done SECONDS STALL
//   serve                         see http.c: serving PORT
//   fetch PORT                    ok
//   worst                         worst SECONDS
//   spin 1|0                      keep every CPU busy, or stop: ok
// `load MIB` touches that much once and exits, which warms a virtual machine's memory.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "load.h"
#include "socket.h"

enum { MOST_THREADS = 256 };

struct share { pthread_t thread; char *start; size_t mib; double rate, stall; };
static atomic_int spinning;

void fail(const char *what) { perror(what); exit(2); }

double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + t.tv_nsec / 1e9;
}

char *map(size_t bytes) {
  char *start = mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) fail("mmap");
  return start;
}

void touch(char *start, size_t bytes) {
  for (size_t at = 0; at < bytes; at += PAGE) ((volatile char *)start)[at] = 1;
}

static void *grow(void *arg) {
  struct share *s = arg;
  double due = now();
  for (size_t m = 0; m < s->mib; m++) {
    double before = now();
    touch(s->start + m * MIB, MIB);
    double after = now();
    if (after - before > s->stall) s->stall = after - before;
    if (!s->rate) continue;
    due += 1 / s->rate;
    if (due > after) usleep((due - after) * 1e6);
    // Catching up after a pause would hide the pause, and exceed the rate.
    else if (after - due > 0.05) due = after;
  }
  return 0;
}

static struct timing burst(size_t mib, double rate, int threads) {
  static struct share shares[MOST_THREADS];
  if (threads < 1 || threads > MOST_THREADS) fail("threads");
  char *start = map(mib * MIB);
  double began = now(), stall = 0;
  for (int i = 0; i < threads; i++) {
    size_t from = mib * i / threads, to = mib * (i + 1) / threads;
    shares[i] = (struct share){.start = start + from * MIB, .mib = to - from, .rate = rate / threads};
    if (pthread_create(&shares[i].thread, 0, grow, &shares[i])) fail("pthread_create");
  }
  for (int i = 0; i < threads; i++) {
    pthread_join(shares[i].thread, 0);
    if (shares[i].stall > stall) stall = shares[i].stall;
  }
  struct timing timing = {now() - began, stall};
  munmap(start, mib * MIB);
  return timing;
}

static void *spin(void *unused) {
  while (spinning) {}
  return unused;
}

static void set_spinning(int on) {
  spinning = on;
  for (long cpus = on ? sysconf(_SC_NPROCESSORS_ONLN) : 0; cpus > 0; cpus--) {
    pthread_t thread;
    if (!pthread_create(&thread, 0, spin, 0)) pthread_detach(thread);
  }
}

static void done(int conductor, struct timing timing) { dprintf(conductor, "done %.6f %.6f", timing.took, timing.stall); }

static void obey(int conductor, const char *order) {
  size_t mib, file_mib;
  double rate;
  int number;
  if (sscanf(order, "burst %zu %lf %d", &mib, &rate, &number) == 3) done(conductor, burst(mib, rate, number));
  else if (sscanf(order, "files %zu %zu", &mib, &file_mib) == 2) done(conductor, files(mib, file_mib));
  else if (!strcmp(order, "serve")) dprintf(conductor, "serving %d", http_serve());
  else if (sscanf(order, "fetch %d", &number) == 1) http_fetch(number), dprintf(conductor, "ok");
  else if (!strcmp(order, "worst")) dprintf(conductor, "worst %.6f", http_worst());
  else if (sscanf(order, "spin %d", &number) == 1) set_spinning(number), dprintf(conductor, "ok");
  else fail(order);
}

// Process 1 ignores SIGTERM unless it has a handler.
static void quit(int unused) { (void)unused, _exit(0); }

int main(int argc, char **argv) {
  signal(SIGTERM, quit);
  if (argc == 2) return burst(atol(argv[1]), 0, 2), 0;
  if (argc != 3) return fputs("usage: load SOCKET NAME | load MIB\n", stderr), 2;
  struct sockaddr_un address = address_of(argv[1]);
  int conductor = socket(AF_UNIX, SOCK_SEQPACKET, 0);
  if (connect(conductor, (struct sockaddr *)&address, sizeof address)) fail("connect to the conductor");
  dprintf(conductor, "%s", argv[2]);
  char order[256];
  for (ssize_t size; (size = read(conductor, order, sizeof order - 1)) > 0;) order[size] = 0, obey(conductor, order);
}
