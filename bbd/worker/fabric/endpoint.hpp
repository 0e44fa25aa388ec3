// One libfabric RDM (reliable datagram) endpoint with its registered memory. Only the subset of the
// API that is portable between providers is used: messages, RMA reads and manual progress.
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

/// Owns a libfabric object, and closes it.
template <class Object>
using Owned = std::unique_ptr<Object, CloseFid>;

/// Says where to open an endpoint: on the named `domain`, or on the interface that has the numeric
/// address `source`. If both are empty, the provider's first domain is used.
struct Port {
  std::string provider;
  std::string domain{};
  std::string source{};

  bool operator==(const Port&) const = default;
};

/// Returns the domains on which a provider has all the features that a worker needs, sorted by
/// name.
std::vector<std::string> list_domains(const std::string& provider);

/// Each Rail (rails.hpp) has one. Keep the fields in this order: they are closed in reverse, as
/// libfabric requires.
struct Endpoint {
  /// Opens an endpoint and registers `memory`, which must outlive it. ENODEV if there is no such
  /// port, and EIO if libfabric fails to open it.
  static Result<Endpoint> open(const Port& port, ByteSpan memory);

  [[nodiscard]] std::string provider() const { return info->fabric_attr->prov_name; }
  /// The key that a peer needs to read `memory` by RMA.
  [[nodiscard]] uint64_t key() const { return fi_mr_key(registration.get()); }
  /// True if key() is 64 random bits that this process chose. A provider that picks keys itself
  /// picks short ones, often consecutive, which can be guessed.
  [[nodiscard]] bool has_secret_key() const {
    return (info->domain_attr->mr_mode & FI_MR_PROV_KEY) == 0 &&
           info->domain_attr->mr_key_size >= sizeof(uint64_t);
  }

  /// Returns the address by which a peer reads a byte of `memory`. Depending on the provider, that
  /// is a virtual address or an offset.
  [[nodiscard]] uint64_t remote_address(const std::byte* byte) const;

  ByteSpan memory;
  std::unique_ptr<fi_info, void (*)(fi_info*)> info{nullptr, fi_freeinfo};
  Owned<fid_fabric> fabric;
  Owned<fid_domain> domain;
  Owned<fid_av> peers;
  Owned<fid_cq> completions;
  Owned<fid_mr> registration;
  Owned<fid_ep> endpoint;
  /// A descriptor that is readable when there is progress to make, or -1 if the provider must be
  /// polled.
  int wait_fd = -1;
  /// The endpoint's name, which peers insert into their address vectors.
  Bytes address;
};

}  // namespace cistern::fabric
