// One worker's share of a buffer's metadata.
//
// A request is checked against the state, becomes one journal record, and is answered once that has
// been written. Extents that the change left unreferenced are released before the answer too, so
// deleting a file frees its space at once.
//
// A file that a rename replaces lingers for a moment, unless its space is needed. Another node may
// have looked its name up and be about to open it, and that name never ceased to exist.
#pragma once

#include "bbd/fabric/rpc.hpp"
#include "bbd/meta/locks.hpp"
#include "bbd/meta/state.hpp"
#include "bbd/store/journal.hpp"

namespace cistern::meta {

class Shard {
 public:
  /// Serves the requests of meta/protocol.hpp through `rpc`.
  Shard(const store::Device& device, fabric::Rpc& rpc);
  Shard(const Shard&) = delete;
  Shard& operator=(const Shard&) = delete;
  ~Shard() { clock_.cancel(linger_timer_); }

  /// Blocks, and comes before any request.
  Status recover();
  /// Erases the files that have no name and that nobody has open.
  Async<> erase_orphans();

  /// An inode or transaction id that this shard has never issued.
  template <class Id>
  Id issue() {
    return issue_id<Id>(rpc_.self(), next_serial());
  }

  /// Records that a transaction is to be committed on several shards or, without steps, has been.
  Async<> log_intent(TransactionId transaction, const Steps& steps);
  [[nodiscard]] const std::map<TransactionId, Steps>& intents() const { return state_.intents; }

 private:
  Async<Found> lookup(const Lookup& request);
  Async<Attributes> get_attributes(const GetAttributes& request);
  Async<Attributes> set_attributes(const SetAttributes& request);
  Async<Attributes> create(const Create& request);
  Async<std::vector<NamedEntry>> list(const List& request);
  Result<std::string> read_link(const ReadLink& request);
  Async<> hold(const Hold& request);
  Async<> publish(const Publish& request);
  Result<Located> locate(const Locate& request);
  Async<> sync(const Sync& request);
  Async<bool> reclaim(const Reclaim& request);
  Async<> prepare(const Prepare& request);
  Async<> commit(const Commit& request);

  void let_linger(InodeId inode);
  void watch_lingering();
  Task<> erase_lingering(Instant due_by);

  uint64_t next_serial();
  [[nodiscard]] bool is_orphan(const Attributes& attributes) const;
  /// Applies changes at once, and returns the task that makes them last.
  Async<> record(const Changes& changes);
  Async<> settle(Garbage garbage);

  Clock& clock_;
  fabric::Rpc& rpc_;
  State state_;
  uint64_t serial_ = 0;
  std::map<InodeId, uint32_t> opens_;
  /// Each until when.
  std::map<InodeId, Instant> lingering_;
  TimerId linger_timer_{};
  Locks locks_;
  store::Journal journal_;
};

}  // namespace cistern::meta
