// The interface to the processes that checkpoint together. mpi/ implements it with a communicator
// and python/ with a Python object, so the code that uses it needs no MPI.
#pragma once

#include <span>
#include <vector>

#include "common/encoding/wire.hpp"

namespace cistern::ckpt {

/// The collective calls of the API.
enum class Call : uint8_t {
  kOpen,
  kRestore,
  kSave,
  kSaveDeferred,
  kSaveTensors,
  kWait,
  kShouldSave,
  kShouldStop,
  kBeginSave,
  kBeginRestore,
  kEnd,
  kClose,  // Last, so that it shows in a maximum.
};

/// One rank's input to Group::begin().
struct CallInput {
  /// An error here makes the call fail on all ranks.
  Status ready = kDone;
  /// A value that must be the same on all ranks.
  int64_t argument = 0;
  /// What to call `argument` in the error message if it differs.
  std::string_view subject{};
  /// begin() returns the largest of the ranks' votes.
  int64_t vote = 0;
};

/// A Checkpoint owns one. Every call but the first three is collective.
class Group {
 public:
  virtual ~Group() = default;

  [[nodiscard]] virtual uint32_t rank() const = 0;
  [[nodiscard]] virtual uint32_t size() const = 0;
  /// How many ranks run on this rank's node, itself included.
  [[nodiscard]] virtual uint32_t ranks_on_node() const = 0;

  /// Replaces each value by its maximum over all ranks.
  virtual void maximize(std::span<int64_t> values) = 0;
  /// Replaces `bytes` on every rank by those of rank `from`.
  virtual void broadcast(Bytes& bytes, uint32_t from) = 0;
  /// Returns every rank's bytes, in order of rank, on rank 0. The others get an empty vector.
  virtual std::vector<Bytes> gather(ByteView bytes) = 0;

  /// Checks that all ranks are ready, make the same call and pass the same argument, and returns
  /// the largest vote. It must be the first collective of every API call. It has the same form in
  /// all of them, so ranks that make different calls get an error and not a hang.
  Result<int64_t> begin(Call call, const CallInput& input);

  /// Returns on all ranks the error of the lowest rank that has one. It also replaces each of
  /// `values` by its maximum over all ranks.
  Status agree(const Status& mine, std::span<int64_t> values = {});

  /// Runs `make` on rank 0 only, and returns its result on all ranks.
  template <class Make>
  std::invoke_result_t<Make> run_on_rank_0(Make make) {
    Bytes bytes = rank() == 0 ? wire::encode(make()) : Bytes();
    broadcast(bytes, 0);
    return wire::Reader(bytes).next<std::invoke_result_t<Make>>();
  }

 private:
  /// True if some ranks have closed their handles and others have not. No collective could end
  /// then.
  bool some_have_closed_ = false;
};

}  // namespace cistern::ckpt
