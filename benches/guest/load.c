// The benchmarks' workload. `load SOCKET NAME` joins the conductor and obeys it:
//   burst MIB MIB_PER_S THREADS   touch memory (rate 0: unthrottled), report, and free it
//   spin 1|0                      keep every CPU busy, or stop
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

#include "socket.h"

enum { MIB = 1 << 20, PAGE = 4096, MOST_THREADS = 256 };

struct share { pthread_t thread; char *start; size_t mib; double rate, stall; };
static atomic_int spinning;

static void fail(const char *what) { perror(what); exit(2); }

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + t.tv_nsec / 1e9;
}

static void *touch(void *arg) {
  struct share *s = arg;
  double due = now();
  for (size_t m = 0; m < s->mib; m++) {
    double before = now();
    for (size_t at = 0; at < MIB; at += PAGE) s->start[m * MIB + at] = 1;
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

// How often the kernel has found this container above memory.high.
static long times_over_high(void) {
  long count = 0;
  FILE *events = fopen("/sys/fs/cgroup/memory.events", "r");
  if (!events || fscanf(events, "low %*d high %ld", &count) != 1) count = -1;
  if (events) fclose(events);
  return count;
}

static void burst(int conductor, size_t mib, double rate, int threads) {
  static struct share shares[MOST_THREADS];
  char *start = mmap(0, mib * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED || threads < 1 || threads > MOST_THREADS) fail("burst");
  double began = now(), stall = 0;
  for (int i = 0; i < threads; i++) {
    size_t from = mib * i / threads, to = mib * (i + 1) / threads;
    shares[i] = (struct share){.start = start + from * MIB, .mib = to - from, .rate = rate / threads};
    if (pthread_create(&shares[i].thread, 0, touch, &shares[i])) fail("pthread_create");
  }
  for (int i = 0; i < threads; i++) {
    pthread_join(shares[i].thread, 0);
    if (shares[i].stall > stall) stall = shares[i].stall;
  }
  double took = now() - began;
  munmap(start, mib * MIB);
  if (conductor >= 0) dprintf(conductor, "done %.6f %.6f %ld", took, stall, times_over_high());
}

static void *spin(void *unused) {
  while (spinning) {}
  return unused;
}

// Process 1 ignores SIGTERM unless it has a handler.
static void quit(int unused) { (void)unused, _exit(0); }

int main(int argc, char **argv) {
  signal(SIGTERM, quit);
  if (argc == 2) return burst(-1, atol(argv[1]), 0, 2), 0;
  if (argc != 3) return fputs("usage: load SOCKET NAME | load MIB\n", stderr), 2;
  struct sockaddr_un address = address_of(argv[1]);
  int conductor = socket(AF_UNIX, SOCK_SEQPACKET, 0);
  if (connect(conductor, (struct sockaddr *)&address, sizeof address)) fail("connect to the conductor");
  dprintf(conductor, "%s", argv[2]);
  char order[256];
  for (ssize_t size; (size = read(conductor, order, sizeof order - 1)) > 0;) {
    size_t mib;
    double rate;
    int number;
    order[size] = 0;
    if (sscanf(order, "burst %zu %lf %d", &mib, &rate, &number) == 3) burst(conductor, mib, rate, number);
    else if (sscanf(order, "spin %d", &number) == 1) {
      spinning = number;
      for (long cpus = number ? sysconf(_SC_NPROCESSORS_ONLN) : 0; cpus > 0; cpus--) {
        pthread_t thread;
        if (!pthread_create(&thread, 0, spin, 0)) pthread_detach(thread);
      }
    }
  }
}
