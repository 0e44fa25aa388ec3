// What a job has mounted beside its own buffer, on one node.
#pragma once

#include <deque>

#include "bbd/worker/cache/dataset/volume_registry.hpp"
#include "bbd/worker/fuse/dataset_session.hpp"
#include "bbd/worker/fuse/session.hpp"
#include "bbd/worker/launch.hpp"
#include "bbd/worker/member.hpp"
#include "bbd/worker/volumes/persistent_client.hpp"
#include "bbd/worker/volumes/persistent_copy_pools.hpp"
#include "common/control/client.hpp"

namespace cistern::worker {

/// Lives as long as the process.
class Volumes {
 public:
  struct Setup {
    Loop& loop;
    Pool& device_pool;
    MemberHost& host;
    const Launch& launch;
    const Client& bbd;
    Engine& engine;
    /// May be null.
    report::Meter* meter;
  };

  explicit Volumes(const Setup& setup);

  /// Comes first.
  Status open();
  void converge_to(const DesiredState& desired);
  /// Adds their part.
  void describe(WorkerReport& report) const;

  /// For the job's end on this node. It tells the owner what has gone wrong.
  Task<> close();

  // For the leader alone.
  Task<Outcome> stage_in();
  Task<Outcome> stage_out(const Location& redirect);

 private:
  struct Attached {
    const Volume& planned;
    uint32_t number = 0;
    Fd device{};
    /// Unless the job writes it.
    dataset::Volume* read_only = nullptr;
    std::unique_ptr<fuse::DatasetSession> read_only_mount{};
    /// These are for a persistent buffer.
    std::unique_ptr<fabric::Transport> transport{};
    std::unique_ptr<PersistentClient> external_client{};
    std::unique_ptr<fuse::Session> mount{};
  };

  Status attach(Attached& volume, const Attachment& attach);
  Task<> mount_read_only(Attached& volume);
  static Task<> resume(Attached& volume);
  Async<std::pair<CacheDirectoryGrant, Fd>> open_cache_directory(uint32_t volume,
                                                                 CacheDirectoryRequest spec);
  Async<PersistentClient*> await_external_client(uint32_t volume);
  Task<Outcome> stage_in(Attached& volume);
  Task<Outcome> run(const Attached& volume, const Staging& directive, const Location& redirect);

  Setup setup_;
  const Assignment& assignment_;
  dataset::VolumeRegistry registry_;
  PersistentCopyPools copy_pools_;
  std::deque<Attached> volumes_;
  Signal admitted_;
  Phase phase_ = Phase::kForming;
  bool resumed_ = false;
};

}  // namespace cistern::worker
