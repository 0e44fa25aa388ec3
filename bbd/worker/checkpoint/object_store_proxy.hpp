// Lets libckpt see the versions in an object store. It has no network code of its own, since
// applications fork.
#pragma once

#include "common/control/checkpoint_protocol.hpp"
#include "common/control/service.hpp"
#include "stage/backing.hpp"

namespace cistern::checkpoint {

class ObjectStoreProxy {
 public:
  explicit ObjectStoreProxy(stage::Backing backing) : backing_(backing) {}

  void serve(Service& applications);

 private:
  Async<> list(const ListStored& request, Caller& caller);
  Async<> note_damage(const NoteDamage& request);

  stage::Backing backing_;
};

}  // namespace cistern::checkpoint
