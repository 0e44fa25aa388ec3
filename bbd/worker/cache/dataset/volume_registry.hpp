// Owns a worker's read-only volumes, and passes each request in protocol.hpp to the volume that it
// names. A request for an unknown volume fails with ENOENT.
#pragma once

#include "bbd/worker/cache/dataset/volume.hpp"

namespace cistern::dataset {

/// Each worker has one, in its worker::Volumes.
class VolumeRegistry {
 public:
  explicit VolumeRegistry(Service& service) {
    service.add(this, &VolumeRegistry::prepare);
    service.add(this, &VolumeRegistry::start);
    service.add(this, &VolumeRegistry::get_index);
    service.add(this, &VolumeRegistry::read);
  }

  /// Creates a volume, which lives as long as the registry.
  Volume& add(Volume::Setup&& setup) {
    const uint32_t number = setup.volume;
    return volumes_.try_emplace(number, std::move(setup)).first->second;
  }

 private:
  Result<Volume*> find(uint32_t number) {
    const auto found = volumes_.find(number);
    if (found == volumes_.end()) return fail(ENOENT);
    return &found->second;
  }

  Async<ChunkHolder> prepare(const Prepare& request) {
    CO_TRY_LET(volume, find(request.volume));
    co_return co_await volume->prepare();
  }
  Async<bool> start(const Start& request) {
    CO_TRY_LET(volume, find(request.volume));
    co_return co_await volume->start(request.holders);
  }
  Result<IndexPage> get_index(const GetIndex& request) {
    TRY_LET(volume, find(request.volume));
    return volume->index_page(request.page);
  }
  Async<fabric::BulkData> read(const Read& request) {
    CO_TRY_LET(volume, find(request.volume));
    co_return co_await volume->serve(request);
  }

  std::map<uint32_t, Volume> volumes_;
};

}  // namespace cistern::dataset
