// A small HTTP service on the loopback address, and a client that times it from another container.
#define _GNU_SOURCE
#include <netinet/in.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "load.h"

// A request that took no fresh memory would never meet the brake.
enum { REQUEST_BYTES = 256 << 10, PAUSE_US = 10000 };

static pthread_t client;
static atomic_int fetching;
static double worst;

static struct sockaddr_in loopback(int port) {
  return (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
}

// Sends or takes one message without a body. Both return 0 once the peer has gone.
static int put(int fd, const char *head) { return send(fd, head, strlen(head), MSG_NOSIGNAL) > 0; }

static int take(int fd) {
  char head[512];
  for (ssize_t held = 0, size; (size = read(fd, head + held, sizeof head - held)) > 0;)
    if (memmem(head, held += size, "\r\n\r\n", 4)) return 1;
  return 0;
}

static void *serve(void *listener) {
  for (int fd; (fd = accept((intptr_t)listener, 0, 0)) >= 0; close(fd)) {
    while (take(fd)) {
      char *scratch = map(REQUEST_BYTES);
      touch(scratch, REQUEST_BYTES);
      munmap(scratch, REQUEST_BYTES);
      put(fd, "HTTP/1.1 204 No Content\r\n\r\n");
    }
  }
  fail("accept");
}

// Starts the service, once, and returns its port.
int http_serve(void) {
  static int port;
  if (port) return port;
  struct sockaddr_in address = loopback(0);
  socklen_t size = sizeof address;
  pthread_t server;
  intptr_t fd = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(fd, (struct sockaddr *)&address, size) || listen(fd, 1) || getsockname(fd, (struct sockaddr *)&address, &size) ||
      pthread_create(&server, 0, serve, (void *)fd))
    fail("serve");
  return port = ntohs(address.sin_port);
}

static int get(int fd) { return put(fd, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n") && take(fd); }

static void *fetch(void *connection) {
  int fd = (intptr_t)connection;
  do {
    double before = now();
    if (!get(fd)) worst = -1;
    else if (now() - before > worst) worst = now() - before;
    usleep(PAUSE_US);
  } while (fetching && worst >= 0);
  close(fd);
  return 0;
}

// Sends requests, one after another, until `http_worst`. The first is not timed.
void http_fetch(int port) {
  if (fetching) http_worst();
  struct sockaddr_in address = loopback(port);
  intptr_t fd = socket(AF_INET, SOCK_STREAM, 0);
  worst = 0, fetching = 1;
  if (connect(fd, (struct sockaddr *)&address, sizeof address) || !get(fd) || pthread_create(&client, 0, fetch, (void *)fd))
    fail("fetch");
}

// The slowest request's seconds, or -1 if one went unanswered.
double http_worst(void) {
  if (!atomic_exchange(&fetching, 0)) return -1;
  pthread_join(client, 0);
  return worst;
}
