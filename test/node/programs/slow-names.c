// Stands in for the resolver. Names that start with "dead" fail after a second, and all others are loopback.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints, struct addrinfo **found) {
  if (strncmp(name, "dead", 4) == 0) {
    sleep(1);
    return EAI_AGAIN;
  }
  __typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
  return real("127.0.0.1", service, hints, found);
}
