// One libfabric RDM endpoint with its registered memory, held to the portable subset of the API.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <memory>

#include "common/bytes.hpp"
#include "common/config.hpp"
#include "common/result.hpp"

namespace cistern::fabric {

struct CloseFid {
  template <class Object>
  void operator()(Object* object) const {
    fi_close(&object->fid);
  }
};

template <class Object>
using Owned = std::unique_ptr<Object, CloseFid>;

/// Members close in the reverse of this order, as libfabric requires.
struct Endpoint {
  /// `source` is a numeric address to bind when the configuration names no interface. `memory` is
  /// registered, and must outlive the endpoint.
  static Result<Endpoint> open(const FabricConfig& config, const std::string& source,
                               ByteSpan memory);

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
