// Reaches S3 on behalf of libckpt, which has no network code of its own since applications fork.
// It lists a checkpoint's versions there, and marks a version that a restore has found damaged.
#pragma once

#include "common/control/checkpoint_protocol.hpp"
#include "common/control/service.hpp"
#include "stage/backing.hpp"

namespace cistern::checkpoint {

/// The Worker owns one.
class ObjectStoreProxy {
 public:
  explicit ObjectStoreProxy(stage::Backing backing) : backing_(backing) {}

  /// Adds the handlers of ListStored and NoteDamage: see common/control/checkpoint_protocol.hpp.
  void serve(Service& applications);

 private:
  Async<> list(const ListStored& request, Caller& caller);
  Async<> note_damage(const NoteDamage& request);

  stage::Backing backing_;
};

}  // namespace cistern::checkpoint
