// The one place where a buffer's record is created, advanced and saved.
//
// An update gathers the Observations, runs the pure life cycle on a copy of the record, and writes
// that copy before anybody can see it. So no reply says what a restarted coordinator would not
// know.
#pragma once

#include <functional>

#include "bbd/coordinator/state/buffer_table.hpp"
#include "bbd/coordinator/state/failure_detector.hpp"
#include "bbd/coordinator/state/job_monitor.hpp"
#include "bbd/coordinator/state/node_registry.hpp"
#include "bbd/coordinator/state/traces.hpp"
#include "common/async/sync.hpp"
#include "common/site/config.hpp"

namespace cistern::coordinator {

/// The Coordinator owns the one instance.
class BufferUpdater {
 public:
  BufferUpdater(Clock& clock, const Config& config, BufferTable& buffers, Traces& traces,
                NodeRegistry& node_registry, JobMonitor& job_monitor,
                FailureDetector& failure_detector)
      : clock_(clock),
        config_(config),
        buffers_(buffers),
        traces_(traces),
        node_registry_(node_registry),
        job_monitor_(job_monitor),
        failure_detector_(failure_detector) {}

  /// Sets the one function that is called after every update that succeeds, whether or not the
  /// record has changed. Call it before load().
  void set_observer(std::function<void(Buffer&)> observer) { observer_ = std::move(observer); }
  /// Puts the buffers of an earlier coordinator in the table. Call it once, before serving.
  Status load();

  /// Gives a new record its key, saves it, and adds its buffer to the table.
  Result<BufferPtr> create(Record record);
  /// Advances `next`, saves it if more than usage figures have changed, and only then makes it the
  /// buffer's record. If it cannot be saved, the record stays as it was. After a change, it also
  /// updates the buffers that this one is attached to, or that are attached to it.
  ///
  /// It does nothing to a buffer that has left the table while its caller waited, since the
  /// record's file may belong to a new job with the same id.
  Status update(Buffer& buffer, Record next);
  /// Puts a node's report in the record, in one update with other nodes' reports. Returns once that
  /// has been saved, or at once if the report changes only usage figures.
  static Async<> record_report(Buffer& buffer, NodeId node, const NodeReport& report);
  /// Releases the buffers of leftovers that choose_evictions() picks.
  void evict_leftovers();

 private:
  /// Makes the buffer for a record that is on disk, and adds it to the table.
  BufferPtr add_buffer(Record record);
  Async<> flush_inbox(Buffer& buffer);
  /// Gathers what advance() needs to know beside `next`, the buffer's coming record.
  [[nodiscard]] Observations observe(const Buffer& buffer, const Record& next) const;
  void observe_predecessors(const Record& record, Observations& observed) const;
  void observe_attachments(const Record& record, Observations& observed) const;
  void update_attached(const Record& record);

  Clock& clock_;
  const Config& config_;
  BufferTable& buffers_;
  Traces& traces_;
  NodeRegistry& node_registry_;
  JobMonitor& job_monitor_;
  FailureDetector& failure_detector_;
  std::function<void(Buffer&)> observer_;
};

}  // namespace cistern::coordinator
