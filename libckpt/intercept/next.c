#include "libckpt/intercept/next.h"

#include <dlfcn.h>
#include <pthread.h>

static struct Next hidden;
static _Atomic bool is_looked_up;

static void look_up(void) {
#define LOOK_UP(name) *(void**)&hidden.name = dlsym(RTLD_NEXT, #name);
  FOR_EACH_HIDDEN(LOOK_UP)
#undef LOOK_UP
  is_looked_up = true;
}

bool has_next(void) { return is_looked_up; }

const struct Next* next(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (!is_looked_up) pthread_once(&once, look_up);
  return &hidden;
}
