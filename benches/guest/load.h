// What the workload's files share.
#include <stddef.h>

enum { MIB = 1 << 20, PAGE = 4096 };

struct timing { double took, stall; };

_Noreturn void fail(const char *what);
double now(void);
char *map(size_t bytes);
void touch(char *start, size_t bytes);

struct timing files(size_t pinned_mib, size_t file_mib);

int http_serve(void);
void http_fetch(int port);
double http_worst(void);
