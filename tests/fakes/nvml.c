// A fake libnvidia-ml.so.1, for a machine with three GPUs that are 20%, 95% and 97% busy. A fourth
// index answers as a GPU that has fallen off its bus.
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))

enum { kSuccess = 0, kUninitialized = 1, kInvalidArgument = 2, kNotFound = 6, kGpuIsLost = 15 };

struct Utilisation {
  unsigned gpu;
  unsigned memory;
};

static const unsigned kPercents[] = {20, 95, 97, 0};
static int users;

// NOLINTBEGIN(misc-use-internal-linkage): they are found by name.
EXPORTED int nvmlInit_v2(void) {
  ++users;
  return kSuccess;
}

EXPORTED int nvmlShutdown(void) { return users-- > 0 ? kSuccess : kUninitialized; }

EXPORTED int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = 3;
  return users > 0 ? kSuccess : kUninitialized;
}

EXPORTED int nvmlDeviceGetHandleByIndex_v2(unsigned index, const unsigned** device) {
  if (index > 3) return kInvalidArgument;
  *device = &kPercents[index];
  return users > 0 ? kSuccess : kUninitialized;
}

EXPORTED int nvmlDeviceGetHandleByUUID(const char* uuid, const unsigned** device) {
  return strcmp(uuid, "GPU-third") == 0 ? nvmlDeviceGetHandleByIndex_v2(2, device) : kNotFound;
}

EXPORTED int nvmlDeviceGetUtilizationRates(const unsigned* device, struct Utilisation* rates) {
  *rates = (struct Utilisation){*device, 1};
  return device == &kPercents[3] ? kGpuIsLost : kSuccess;
}
// NOLINTEND(misc-use-internal-linkage)
