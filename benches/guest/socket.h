// An abstract socket: pods on the host's network share it, and it leaves no file on the node.
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

static struct sockaddr_un address_of(const char *name) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  strncpy(address.sun_path + 1, name, sizeof address.sun_path - 2);
  return address;
}
