// The seam to the processes that checkpoint together. Everything above it is free of MPI.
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

/// What a rank brings to the start of a call.
struct Ballot {
  Status ready = kDone;
  /// An argument that must be the same on all ranks, and what to call it if it is not.
  int64_t argument = 0;
  std::string_view subject{};
  /// The largest of these is the outcome.
  int64_t vote = 0;
};

/// Every call but the first three is collective.
class Group {
 public:
  virtual ~Group() = default;

  [[nodiscard]] virtual uint32_t rank() const = 0;
  [[nodiscard]] virtual uint32_t size() const = 0;
  /// How many ranks share this one's memory, itself included.
  [[nodiscard]] virtual uint32_t neighbours() const = 0;

  /// Replaces each value by its largest on any rank.
  virtual void maximize(std::span<int64_t> values) = 0;
  virtual void broadcast(Bytes& bytes, uint32_t from) = 0;
  /// Every rank's bytes on rank 0, and nothing on the others.
  virtual std::vector<Bytes> gather(ByteView bytes) = 0;

  /// The first collective of every call. It has the same form in all, so ranks that make different
  /// calls get an error and not a hang.
  Result<int64_t> begin(Call call, const Ballot& ballot);

  /// The error of the lowest rank that has one, on all ranks. `values` are maximized on the way.
  Status agree(const Status& mine, std::span<int64_t> values = {});

  /// Runs `make` on rank 0, and gives its Result to all.
  template <class Make>
  std::invoke_result_t<Make> from_first(Make make) {
    Bytes bytes = rank() == 0 ? wire::encode(make()) : Bytes();
    broadcast(bytes, 0);
    return wire::Reader(bytes).next<std::invoke_result_t<Make>>();
  }

 private:
  /// Some ranks have closed their handles, so no collective could end.
  bool deserted_ = false;
};

}  // namespace cistern::ckpt
