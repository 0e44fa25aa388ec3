#include "bbd/worker/volumes/persistent_copy_pools.hpp"

#include "stage/copy/directives.hpp"

namespace cistern::worker {

/// Assigns work items to the job's workers in rotation. It ignores the worker that the caller
/// suggests, since that may be a member of the persistent buffer and not of the job's own.
class PersistentCopyPools::CopyPool final : public stage::CopyPool {
 public:
  CopyPool(PersistentCopyPools& owner, uint32_t volume) : owner_(owner), volume_(volume) {}

  [[nodiscard]] uint32_t size() const override { return owner_.rpc_.node_count(); }

  Async<stage::WorkItem::Reply> assign(NodeId /*worker*/,
                                       const stage::WorkItem& work_item) override {
    const stage::StreamSlot stream =
        co_await owner_.staging_.copy_pool.take_stream(work_item.purpose());
    CO_TRY(co_await owner_.staging_.copy_pool.throttle(work_item.bytes(), false));
    const NodeId next{next_worker_++ % size()};
    const PersistentWorkItem request{volume_, work_item};
    co_return co_await owner_.rpc_.call(owner_.rpc_.member(next).failover_target.value_or(next),
                                        request);
  }

  Async<> before_replacing(std::vector<Location> paths) override {
    return owner_.staging_.copy_pool.before_replacing(std::move(paths));
  }

 private:
  PersistentCopyPools& owner_;
  uint32_t volume_;
  uint32_t next_worker_ = 0;
};

PersistentCopyPools::PersistentCopyPools(const stage::Context& staging, fabric::Rpc& rpc,
                                         FindClient find)
    : staging_(staging), rpc_(rpc), find_(std::move(find)) {
  rpc.service().add(this, &PersistentCopyPools::carry_out);
}

Task<Outcome> PersistentCopyPools::run(uint32_t volume, const Staging& directive,
                                       const JobFacts& job, const Location& redirect) {
  const auto external_client = co_await find_(volume);
  if (!external_client)
    co_return Outcome{.failure = external_client.error().within(directive.written_at).message};
  CopyPool copy_pool(*this, volume);
  const stage::Context context{staging_.clock,
                               {(*external_client)->tree(), staging_.trees.backing()},
                               copy_pool,
                               staging_.options};
  co_return co_await stage::run_directives(context, {&directive, 1}, job, redirect);
}

Async<stage::WorkItem::Reply> PersistentCopyPools::carry_out(const PersistentWorkItem& request) {
  CO_TRY_LET(external_client, co_await find_(request.volume));
  const stage::Trees trees{external_client->tree(), staging_.trees.backing()};
  stage::WorkItem::Reply reply = co_await stage::carry_out(trees, request.work_item);
  tally_.count(request.work_item, reply);
  co_return reply;
}

}  // namespace cistern::worker
