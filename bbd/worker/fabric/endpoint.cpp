#include "bbd/worker/fabric/endpoint.hpp"

#include <rdma/fi_cm.h>
#include <sodium.h>

#include <cstring>
#include <set>

#include "common/base/text.hpp"

namespace cistern::fabric {
namespace {

constexpr uint32_t kApiVersion = FI_VERSION(1, 11);

Status checked(int returned, const char* call) {
  if (returned == 0) return kDone;
  return fail(EIO, "{}: {}", call, fi_strerror(-returned));
}

/// Calls `opener` with the address at which libfabric should leave the new object.
template <class Object, class Opener>
Status open_into(Owned<Object>& owner, const char* call, Opener opener) {
  Object* object = nullptr;
  TRY(checked(opener(&object), call));
  owner.reset(object);
  return kDone;
}

using Infos = decltype(Endpoint::info);

/// ofi_rxd emulates RMA over datagrams in software, and efa-direct cannot send more than one
/// packet. A device that has either also has a better provider.
bool is_unsuited(const fi_info& info, const std::string& wanted) {
  const std::string_view provider = info.fabric_attr->prov_name;
  return (provider.ends_with("ofi_rxd") && provider != wanted) ||
         info.fabric_attr->name == std::string_view("efa-direct");
}

Result<Infos> find(const Port& port) {
  const auto& [provider, interface, source] = port;
  const Infos hints(fi_allocinfo(), fi_freeinfo);
  hints->caps = FI_MSG | FI_RMA | FI_SEND | FI_RECV | FI_READ | FI_REMOTE_READ;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  hints->domain_attr->mr_mode =
      FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
  hints->fabric_attr->prov_name = ::strdup(provider.c_str());
  if (!interface.empty()) hints->domain_attr->name = ::strdup(interface.c_str());

  const bool bind_source = !source.empty();
  fi_info* found = nullptr;
  const int error = fi_getinfo(kApiVersion, bind_source ? source.c_str() : nullptr, nullptr,
                               bind_source ? FI_SOURCE : 0, hints.get(), &found);
  const Infos all(error == 0 ? found : nullptr, fi_freeinfo);
  Infos suitable(nullptr, fi_freeinfo);
  fi_info* last = nullptr;
  for (const fi_info* each = all.get(); each != nullptr; each = each->next) {
    // In 1.17, ofi_rxm answers with every domain, whichever was asked for.
    if ((!interface.empty() && each->domain_attr->name != interface) ||
        is_unsuited(*each, provider))
      continue;
    fi_info* copy = fi_dupinfo(each);
    if (last == nullptr) suitable.reset(copy);
    if (last != nullptr) last->next = copy;
    last = copy;
  }
  if (suitable) return suitable;
  return fail(ENODEV,
              "libfabric has no usable provider {} on {} ({}); compare [fabric] in "
              "bbd.toml with fi_info -t FI_EP_RDM",
              quote(provider),
              source.empty() && interface.empty() ? "this node" : quote(source + interface),
              fi_strerror(error != 0 ? -error : FI_ENODATA));
}

Status open_completions(Endpoint& self, fi_wait_obj wait) {
  fi_cq_attr attributes{};
  attributes.format = FI_CQ_FORMAT_MSG;
  attributes.wait_obj = wait;
  TRY(open_into(self.completions, "fi_cq_open", [&](fid_cq** queue) {
    return fi_cq_open(self.domain.get(), &attributes, queue, nullptr);
  }));
  if (wait == FI_WAIT_NONE) return kDone;
  return checked(fi_control(&self.completions->fid, FI_GETWAIT, &self.wait_fd), "FI_GETWAIT");
}

Status open_endpoint(Endpoint& self) {
  fi_av_attr table{};
  table.type = FI_AV_TABLE;
  TRY(open_into(self.peers, "fi_av_open",
                [&](fid_av** av) { return fi_av_open(self.domain.get(), &table, av, nullptr); }));
  if (!open_completions(self, FI_WAIT_FD)) TRY(open_completions(self, FI_WAIT_NONE));
  TRY(open_into(self.endpoint, "fi_endpoint", [&](fid_ep** endpoint) {
    return fi_endpoint(self.domain.get(), self.info.get(), endpoint, nullptr);
  }));
  fid_ep* endpoint = self.endpoint.get();
  TRY(checked(fi_ep_bind(endpoint, &self.peers->fid, 0), "fi_ep_bind"));
  TRY(checked(fi_ep_bind(endpoint, &self.completions->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind"));
  TRY(checked(fi_enable(endpoint), "fi_enable"));

  size_t length = FI_NAME_MAX;
  self.address.resize(length);
  TRY(checked(fi_getname(&endpoint->fid, self.address.data(), &length), "fi_getname"));
  self.address.resize(length);
  return kDone;
}

Status register_memory(Endpoint& self) {
  // Where the provider lets us choose, the key is a secret that only authenticated frames carry.
  const fi_domain_attr& domain = *self.info->domain_attr;
  uint64_t key = 0;
  randombytes_buf(&key, std::min(sizeof key, domain.mr_key_size));
  TRY(open_into(self.registration, "fi_mr_reg", [&](fid_mr** registration) {
    return fi_mr_reg(self.domain.get(), self.memory.data(), self.memory.size(),
                     FI_SEND | FI_RECV | FI_READ | FI_REMOTE_READ, 0, key, 0, registration,
                     nullptr);
  }));
  if ((domain.mr_mode & FI_MR_ENDPOINT) == 0) return kDone;
  TRY(checked(fi_mr_bind(self.registration.get(), &self.endpoint->fid, 0), "fi_mr_bind"));
  return checked(fi_mr_enable(self.registration.get()), "fi_mr_enable");
}

}  // namespace

std::vector<std::string> list_domains(const std::string& provider) {
  const auto found = find({provider});
  std::set<std::string> names;
  for (const fi_info* each = found ? found->get() : nullptr; each != nullptr; each = each->next)
    names.insert(each->domain_attr->name);
  return {names.begin(), names.end()};
}

Result<Endpoint> Endpoint::open(const Port& port, ByteSpan memory) {
  TRY_LET(found, find(port));
  Endpoint self{.memory = memory, .info = std::move(found)};
  TRY(open_into(self.fabric, "fi_fabric", [&](fid_fabric** opened) {
    return fi_fabric(self.info->fabric_attr, opened, nullptr);
  }));
  TRY(open_into(self.domain, "fi_domain", [&](fid_domain** opened) {
    return fi_domain(self.fabric.get(), self.info.get(), opened, nullptr);
  }));
  TRY(open_endpoint(self));
  TRY(register_memory(self));
  return self;
}

uint64_t Endpoint::remote_address(const std::byte* byte) const {
  if ((info->domain_attr->mr_mode & FI_MR_VIRT_ADDR) != 0) return reinterpret_cast<uint64_t>(byte);
  return static_cast<uint64_t>(byte - memory.data());
}

}  // namespace cistern::fabric
