// One libfabric RDM endpoint with its registered memory, held to the portable subset of the API.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <memory>
#include <string>
#include <vector>

#include "common/base/bytes.hpp"
#include "common/base/result.hpp"

namespace cistern::fabric {

struct CloseFid {
  template <class Object>
  void operator()(Object* object) const {
    fi_close(&object->fid);
  }
};

template <class Object>
using Owned = std::unique_ptr<Object, CloseFid>;

/// Where an endpoint is opened: on a domain, from a numeric address, or else on the provider's
/// first.
struct Port {
  std::string provider;
  std::string domain{};
  std::string source{};

  bool operator==(const Port&) const = default;
};

/// Those on which a provider has all that we need, in order of name.
std::vector<std::string> list_domains(const std::string& provider);

/// Members close in the reverse of this order, as libfabric requires.
struct Endpoint {
  /// ENODEV if there is no such port. `memory` is registered, and must outlive the endpoint.
  static Result<Endpoint> open(const Port& port, ByteSpan memory);

  [[nodiscard]] std::string provider() const { return info->fabric_attr->prov_name; }
  [[nodiscard]] uint64_t key() const { return fi_mr_key(registration.get()); }
  /// A provider that picks keys itself picks short ones, often in order.
  [[nodiscard]] bool has_secret_key() const {
    return (info->domain_attr->mr_mode & FI_MR_PROV_KEY) == 0 &&
           info->domain_attr->mr_key_size >= sizeof(uint64_t);
  }

  /// How a peer names a place in `memory`.
  [[nodiscard]] uint64_t remote_address(const std::byte* place) const;

  ByteSpan memory;
  std::unique_ptr<fi_info, void (*)(fi_info*)> info{nullptr, fi_freeinfo};
  Owned<fid_fabric> fabric;
  Owned<fid_domain> domain;
  Owned<fid_av> peers;
  Owned<fid_cq> completions;
  Owned<fid_mr> registration;
  Owned<fid_ep> endpoint;
  /// Readable when there is progress to make; -1 if the provider must be polled.
  int wait_fd = -1;
  Bytes address;
};

}  // namespace cistern::fabric
