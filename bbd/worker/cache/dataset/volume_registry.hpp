// A worker's sealed volumes, and its answers to the other workers about them.
#pragma once

#include "bbd/worker/cache/dataset/volume.hpp"

namespace cistern::dataset {

class VolumeRegistry {
 public:
  explicit VolumeRegistry(Service& service) {
    service.add(this, &VolumeRegistry::prepare);
    service.add(this, &VolumeRegistry::start);
    service.add(this, &VolumeRegistry::get_index);
    service.add(this, &VolumeRegistry::read);
  }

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

  Async<BlockHolder> prepare(const Prepare& request) {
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
