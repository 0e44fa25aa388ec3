// Creates, finds, lists and destroys persistent buffers, for bbctl and for jobs' directives, and
// queues the pending jobs that want them.
//
// A persistent buffer is an ordinary entry of the BufferTable whose job never ends. Which jobs are
// attached to it is decided in lifecycle/attachments.hpp.
#pragma once

#include "bbd/coordinator/services/attach_queue.hpp"
#include "bbd/coordinator/slurm/scheduler.hpp"
#include "bbd/coordinator/state/buffer_table.hpp"
#include "bbd/coordinator/state/buffer_updater.hpp"
#include "bbd/coordinator/state/node_registry.hpp"
#include "common/async/sync.hpp"
#include "common/async/thread_pool.hpp"
#include "common/control/service.hpp"
#include "common/control/volume_protocol.hpp"
#include "common/site/config.hpp"

namespace cistern::coordinator {

/// The Coordinator owns the one instance.
class PersistentRegistry {
 public:
  PersistentRegistry(Clock& clock, ThreadPool& pool, Scheduler& scheduler, const Config& config,
                     BufferTable& buffers, NodeRegistry& node_registry, BufferUpdater& updater)
      : clock_(clock),
        pool_(pool),
        scheduler_(scheduler),
        config_(config),
        buffers_(buffers),
        node_registry_(node_registry),
        updater_(updater) {}

  void add_handlers(Service& service);

  /// Carries out a new job's directives to destroy and then to create persistent buffers, and
  /// enters in `record` those that the job attaches. It stops at the first error, and undoes
  /// nothing.
  Status apply_directives(Record& record);
  /// Takes a job out of the attach queue, because it has started or is no longer pending.
  void leave_attach_queue(uint32_t job) { attach_queue_.leave(job); }

 private:
  Result<BufferId> create_persistent(const CreatePersistent& request, Caller& caller);
  Async<> destroy_persistent(const DestroyPersistent& request, Caller& caller);
  Async<bool> await_persistent(const AwaitPersistent& request, Caller& caller);
  Result<std::vector<PersistentStatus>> list_persistent(const ListPersistent& request,
                                                        Caller& caller);
  Async<bool> await_attach_slot(const AwaitAttachSlot& request, Caller& caller);

  /// Creates a buffer over all of the site's nodes for persistent buffers that are up. If the user
  /// has one with the same name and settings already, returns that one.
  Result<BufferId> create(uint32_t uid, const PersistentSpec& spec, uint32_t creator_job = 0);
  /// Releases a user's buffer. EBUSY while a job uses it or waits for it.
  Result<BufferPtr> destroy(uint32_t uid, const std::string& name);
  /// Returns the persistent buffers that have not been destroyed.
  [[nodiscard]] std::vector<BufferPtr> live_buffers() const;
  /// Returns null if the user has no persistent buffer of that name.
  [[nodiscard]] BufferPtr find_own(uint32_t uid, const std::string& name) const;
  /// Returns the buffer that a job's volume names, or why the user may not attach it so.
  [[nodiscard]] Result<BufferId> find_attachable(uint32_t uid, const Volume& volume) const;

  Clock& clock_;
  ThreadPool& pool_;
  Scheduler& scheduler_;
  const Config& config_;
  BufferTable& buffers_;
  NodeRegistry& node_registry_;
  BufferUpdater& updater_;
  AttachQueue attach_queue_{clock_};
};

}  // namespace cistern::coordinator
