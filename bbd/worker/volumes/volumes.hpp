// Serves a job's *volumes* on one node: the datasets and persistent buffers that the job has
// mounted beside its own buffer. There are three kinds:
//
//   A dataset is a dataset::Volume that reads backing storage, and caches it on the node.
//   A read-only persistent buffer is a dataset::Volume that reads through a PersistentClient.
//   A writable persistent buffer is an ordinary FUSE mount over a PersistentClient.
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

/// The Worker owns one, which lives as long as the process.
class Volumes {
 public:
  struct Setup {
    Loop& loop;
    ThreadPool& lanes;
    MemberHost& host;
    const Launch& launch;
    const Client& bbd;
    /// The engine of the worker's own member, in the job's own buffer.
    Engine& engine;
    /// Measures I/O for the job's report. May be null.
    report::Meter* meter;
  };

  explicit Volumes(const Setup& setup);

  /// Sets up each of the plan's volumes, and opens a fabric endpoint for each persistent buffer.
  /// Call it once, before anything else.
  Status open();
  /// Connects to each persistent buffer once `desired` has this worker's credential for it, and
  /// follows its membership from then on. In a worker that has restarted while the job runs, it
  /// also resumes the read-only volumes.
  void converge_to(const DesiredState& desired);
  /// Adds the volumes' usage to `report`, and this worker's address as a client of each.
  void describe(WorkerReport& report) const;

  /// Stops the read-only volumes' background work, and syncs what the job wrote to persistent
  /// buffers. Call it at the job's end on this node. Failures become warnings in the job's output.
  Task<> close();

  /// Checks that each persistent buffer answers, has every worker serve the read-only volumes, and
  /// runs the stage_in directives of the others. Stops at the first failure. Only for the leader.
  Task<Outcome> stage_in();
  /// Runs the stage_out directives of the persistent buffers, except those that an earlier attempt
  /// has finished. Only for the leader. If `redirect` is not empty, all goes under that directory.
  Task<Outcome> stage_out(const Location& redirect);

 private:
  /// One volume's state on this node.
  struct Attached {
    const Volume& planned;
    /// The volume's index in Plan::volumes.
    uint32_t number = 0;
    /// The /dev/fuse connection of its mount, until a session takes that over.
    Fd device{};
    /// Owned by `registry_`. Null if the job writes the volume, or the worker has no mounts.
    dataset::Volume* read_only = nullptr;
    std::unique_ptr<fuse::DatasetSession> read_only_mount{};
    /// Null for a dataset.
    std::unique_ptr<fabric::Transport> transport{};
    /// Null for a dataset, and until the persistent buffer has admitted this worker.
    std::unique_ptr<PersistentClient> external_client{};
    /// Null unless the volume is a persistent buffer that the job writes.
    std::unique_ptr<fuse::Session> mount{};
  };

  Status attach(Attached& volume, const Attachment& attachment);
  Task<> mount_read_only(Attached& volume);
  /// Resumes a read-only volume. If that fails, it closes the FUSE connection, so that calls on the
  /// mount fail and do not hang.
  static Task<> resume(Attached& volume);
  /// Asks bbd for the directory in which this node caches a dataset, and for room in it.
  Async<std::pair<CacheDirectoryGrant, Fd>> open_cache_directory(uint32_t volume,
                                                                 CacheDirectoryRequest spec);
  /// Returns the client of a persistent buffer. EIO if this worker is not admitted within 60 s.
  Async<PersistentClient*> await_external_client(uint32_t volume);
  Task<Outcome> stage_in(Attached& volume);
  /// Runs one directive of a persistent buffer.
  Task<Outcome> run(const Attached& volume, const Staging& directive, const Location& redirect);

  Setup setup_;
  const Assignment& assignment_;
  dataset::VolumeRegistry registry_;
  PersistentCopyPools copy_pools_;
  std::deque<Attached> volumes_;
  /// Notified each time a persistent buffer admits this worker.
  Signal admitted_;
  Phase phase_ = Phase::kStarting;
  bool resumed_ = false;
};

}  // namespace cistern::worker
