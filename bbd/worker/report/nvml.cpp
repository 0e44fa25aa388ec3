#include "bbd/worker/report/nvml.hpp"

#include <dlfcn.h>

#include "common/base/text.hpp"
#include "common/control/buffer_state.hpp"

namespace cistern::report {
namespace {

constexpr const char* kLibrary = "libnvidia-ml.so.1";

/// nvmlUtilization_t.
struct Utilisation {
  unsigned gpu = 0;
  unsigned memory = 0;
};

}  // namespace

template <class... Arguments>
Status Nvml::call(const char* function, Arguments... arguments) const {
  const auto found = reinterpret_cast<int (*)(Arguments...)>(::dlsym(library_, function));
  if (found == nullptr) return fail(ENOSYS, "{} has no {}", kLibrary, function);
  const int code = found(arguments...);
  return code == 0 ? Status(kDone) : fail(EIO, "{} failed with NVML's error {}", function, code);
}

/// The library is never unloaded, since it may have started threads.
Result<std::unique_ptr<Nvml>> Nvml::open(const std::vector<std::string>& gpus) {
  void* library = ::dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return fail(ENOENT, "{} cannot be loaded", kLibrary);
  std::unique_ptr<Nvml> nvml(new Nvml(library));
  TRY(nvml->call("nvmlInit_v2"));
  for (const std::string& gpu : gpus) TRY(nvml->add(gpu));
  if (nvml->devices_.empty()) return fail(ENODEV, "NVML finds no GPU");
  return nvml;
}

Nvml::~Nvml() { std::ignore = call("nvmlShutdown"); }

Status Nvml::add(const std::string& gpu) {
  if (gpu == kAllGpus) {
    unsigned count = 0;
    TRY(call("nvmlDeviceGetCount_v2", &count));
    for (unsigned index = 0; index < count; ++index) TRY(add(std::to_string(index)));
    return kDone;
  }
  void** device = &devices_.emplace_back();
  const Result<uint32_t> index = parse_count(gpu);
  return index ? call("nvmlDeviceGetHandleByIndex_v2", *index, device)
               : call("nvmlDeviceGetHandleByUUID", gpu.c_str(), device);
}

Result<std::vector<uint32_t>> Nvml::sample() const {
  std::vector<uint32_t> percents;
  for (void* device : devices_) {
    Utilisation utilisation;
    TRY(call("nvmlDeviceGetUtilizationRates", device, &utilisation));
    percents.push_back(std::min(utilisation.gpu, 100U));
  }
  return percents;
}

}  // namespace cistern::report
