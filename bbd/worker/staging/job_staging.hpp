// One member's part in moving a job's files between the buffer and backing storage.
//
// The leader runs the plan's stage_in and stage_out directives, and every member copies the work
// items that it is assigned. This class also wires up the other ways in which files move: lazy
// input and caches (cache/lazy/), drain on close (writeback/), and libckpt's transfers
// (transfers.hpp).
#pragma once

#include "bbd/worker/cache/lazy/lazy.hpp"
#include "bbd/worker/client/view.hpp"
#include "bbd/worker/staging/copy_pool.hpp"
#include "bbd/worker/staging/transfers.hpp"
#include "bbd/worker/writeback/change_notifier.hpp"
#include "bbd/worker/writeback/close_drainer.hpp"

namespace cistern::worker {

/// Each Engine owns one.
class JobStaging {
 public:
  /// `mount` is the view that FUSE serves, whose writers the change notifier follows.
  JobStaging(Clock& clock, fabric::Rpc& rpc, const Assignment& assignment,
             const stage::Trees& trees, metadata::Shard& shard, client::Stores& stores,
             client::View& mount);

  /// Recovers the state of lazy input and caches. Call it after the shard's recovery.
  void recover() { lazy_.recover(); }
  /// Call it each time the member enters an epoch.
  void join();
  /// Adds the handlers of libckpt's transfer requests. `meter` may be null.
  void serve(Service& applications, report::Meter* meter) { transfers_.serve(applications, meter); }

  /// Starts the work that runs behind the job: prefetching, a cache's write-back and drain on
  /// close. Call it whenever the desired state says that the job runs.
  void follow_job();
  /// Stops prefetching.
  void note_job_end() { lazy_.note_job_end(); }
  /// Refuses new transfers from libckpt, and returns when those that run have ended.
  Task<> close_transfers() { return transfers_.close(); }

  /// Runs the stage_in directives. Only for the leader.
  Task<Outcome> stage_in();
  /// Finishes libckpt's transfers and drain on close, runs the stage_out directives, and writes a
  /// cache back. Only for the leader. If `redirect` is not empty, all goes under that directory.
  Task<Outcome> stage_out(const Location& redirect);
  /// Makes later transfers look for the temporary files that an earlier attempt may have left.
  void note_failed_attempt() { context_.options.is_retry = true; }

  /// All that a transfer needs. Checkpoints and volumes use it for their own transfers.
  [[nodiscard]] const stage::Context& context() const { return context_; }
  StagingLimiter& limiter() { return copy_pool_.limiter(); }
  /// Null unless the job has a stage_out or a cache.
  writeback::ChangeNotifier* change_notifier() { return change_notifier_.get(); }
  /// Fills in how much this member has staged in and drained.
  void describe(Usage& usage) const;

 private:
  /// Finishes the drain of the files that when=closed has queued.
  Async<> drain_closed(const Location& redirect);
  /// Runs one stage_out directive, unless a marker says that an earlier attempt has finished it.
  Task<Outcome> stage_out_once(size_t index, const Location& redirect);
  /// Describes the *leftovers*: files that no directive saves, and that would be lost with the
  /// buffer. With a `redirect`, it copies them to "buffer" under that directory instead.
  Task<Outcome> check_leftovers(const Location& redirect);

  fabric::Rpc& rpc_;
  const Plan& plan_;
  /// The plan's stage_out and stage_in directives, both as written and with wildcards expanded.
  std::vector<Staging> directives_;
  CopyPool copy_pool_;
  stage::Context context_;
  Transfers transfers_;
  lazy::Lazy lazy_;
  std::unique_ptr<writeback::ChangeNotifier> change_notifier_;
  /// Null unless some directive has when=closed.
  std::unique_ptr<writeback::CloseDrainer> close_drainer_;
};

}  // namespace cistern::worker
