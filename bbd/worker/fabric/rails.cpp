#include "bbd/worker/fabric/rails.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <array>

#include "bbd/worker/fabric/links.hpp"
#include "common/base/text.hpp"
#include "common/runtime/log.hpp"
#include "common/system/directory.hpp"
#include "common/system/posix.hpp"

namespace cistern::fabric {
namespace {

constexpr std::string_view kTcp = "tcp";
/// The providers to try, best first.
constexpr auto kProviders = std::to_array<std::string_view>({"cxi", "efa", "verbs", kTcp});

/// Opens rails and collects them. It remembers the first error, in case no rail opens.
class Opener {
 public:
  explicit Opener(ByteSpan memory) : memory_(memory) {}

  bool open(const Port& port) {
    if (rails_.size() == kMaxRails) return false;
    auto endpoint = Endpoint::open(port, memory_);
    if (endpoint) rails_.push_back({std::move(*endpoint)});
    if (!endpoint && failure_) failure_ = endpoint.error();
    if (endpoint.code() == EIO) log::warn("fabric: {}", endpoint.error().message);
    return static_cast<bool>(endpoint);
  }

  /// Opens as many of the ports as leave room for the home rail. Returns true if any opened.
  bool open_all(std::span<const Port> ports) {
    const size_t before = rails_.size();
    for (const Port& port : ports) {
      if (rails_.size() + 1 < kMaxRails) open(port);
    }
    return rails_.size() > before;
  }

  /// Call it last: the home rail must be the last of the rails.
  void open_home(const Port& port, bool is_fast) {
    if (!open(port)) return;
    rails_.back().is_home = true;
    rails_.back().is_fallback = !is_fast && rails_.size() > 1;
  }

  Result<std::vector<Rail>> finish() {
    if (rails_.empty()) return failure_.error();
    return std::move(rails_);
  }

 private:
  ByteSpan memory_;
  std::vector<Rail> rails_;
  Status failure_ = kDone;
};

std::vector<Port> ports_of(std::string_view provider) {
  std::vector<Port> ports;
  for (const std::string& domain : list_domains(std::string(provider)))
    ports.push_back({std::string(provider), domain});
  return ports;
}

void open_named(Opener& opener, const FabricConfig& config) {
  for (const std::string& name : config.interfaces) {
    if (config.provider != kAnyProvider) {
      opener.open({config.provider, name});
      continue;
    }
    const auto* best = std::ranges::find_if(kProviders, [&](std::string_view provider) {
      return provider == kTcp || std::ranges::count(list_domains(std::string(provider)), name) > 0;
    });
    opener.open({std::string(*best), name});
  }
}

bool is_loopback(const std::string& source) {
  return source.starts_with("127.") || source == "::1";
}

/// Returns the device's name, or an empty string if there is none.
std::string find_active_rdma_device() {
  const std::string devices = "/sys/class/infiniband";
  for (const std::string& device : names_in(devices)) {
    const std::string ports = fmt::format("{}/{}/ports", devices, device);
    for (const std::string& port : names_in(ports)) {
      const auto state = read_file(fmt::format("{}/{}/state", ports, port), kKiB);
      if (state && state->find("ACTIVE") != std::string::npos) return device;
    }
  }
  const std::vector<std::string> slingshot = names_in("/sys/class/cxi");
  return slingshot.empty() ? "" : slingshot.front();
}

void open_best(Opener& opener, const FabricConfig& config, const std::string& source) {
  const std::string tcp(config.provider == kAnyProvider ? kTcp : config.provider);
  const Port home{.provider = tcp, .source = source};
  for (const std::string_view provider : kProviders) {
    if (config.provider != kAnyProvider || is_loopback(source) || provider == kTcp) break;
    if (!opener.open_all(ports_of(provider))) continue;
    opener.open_home(home, false);
    return;
  }
  std::vector<Port> ports;
  for (const Link& link : fastest_links(list_links(), source))
    ports.push_back({.provider = tcp, .source = link.address});
  const bool is_fast = std::erase(ports, home) > 0;
  opener.open_all(ports);
  opener.open_home(home, is_fast);
}

}  // namespace

Result<std::vector<Rail>> open_rails(const FabricConfig& config, const std::string& source,
                                     ByteSpan memory) {
  Opener opener(memory);
  if (!config.interfaces.empty()) {
    open_named(opener, config);
  } else if (config.provider == kAnyProvider || config.provider.starts_with(kTcp)) {
    open_best(opener, config, source);
  } else if (!opener.open_all(ports_of(config.provider))) {
    opener.open({config.provider});  // This records why the provider cannot be used.
  }
  return opener.finish();
}

FabricUse use_of(std::span<const Rail> rails, const FabricConfig& config,
                 const std::string& source) {
  FabricUse used{describe(rails), rails.front().endpoint.provider()};
  if (config.provider != kAnyProvider || !config.interfaces.empty() || is_loopback(source) ||
      !used.provider.starts_with(kTcp))
    return used;
  const std::string device = find_active_rdma_device();
  if (device.empty()) return used;
  rlimit locked{};
  ::getrlimit(RLIMIT_MEMLOCK, &locked);
  const bool is_short = locked.rlim_cur < rails.front().endpoint.memory.size();
  used.unused_rdma = fmt::format(
      "workers use TCP, though {} is up; {}, or set provider = \"tcp\" if that is meant", device,
      is_short ? "give bbd.service LimitMEMLOCK=infinity"
               : "see bbd's log, and check with fi_info that libfabric has its provider");
  return used;
}

std::string describe(std::span<const Rail> rails) {
  std::vector<std::string> each;
  for (const Rail& rail : rails) {
    each.push_back(fmt::format("{} on {}{}", rail.endpoint.provider(),
                               rail.endpoint.info->domain_attr->name,
                               rail.is_fallback ? " as a fallback" : ""));
  }
  return join(each, ", ");
}

}  // namespace cistern::fabric
