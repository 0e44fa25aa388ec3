// The buffer's workers as staging's crew, within the site's limits on backing storage.
#pragma once

#include "bbd/fabric/rpc.hpp"
#include "bbd/worker/streams.hpp"
#include "stage/piece.hpp"

namespace cistern::worker {

/// To the leader, which alone can hold the whole buffer to its limits.
struct Pay {
  static constexpr std::string_view kName = "stage.pay";
  static constexpr bool kRepeatable = true;
  using Reply = Done;
  uint64_t bytes = 0;
  bool ahead = false;
};

/// What one worker has moved.
struct Tally {
  Moved staged_in;
  Moved drained;

  void count(const stage::Piece& piece, const stage::Piece::Reply& reply);
};

class Crew final : public stage::Crew {
 public:
  Crew(Clock& clock, fabric::Rpc& rpc, stage::Trees trees, const Assignment& assignment);

  [[nodiscard]] uint32_t size() const override { return rpc_.node_count(); }
  Async<stage::Piece::Reply> assign(NodeId worker, const stage::Piece& piece) override;
  Async<> before_replacing(std::vector<std::string> paths) override;
  Async<> pay(uint64_t bytes, bool ahead) override;
  Task<stage::Stream> take_stream(stage::Purpose purpose) override {
    return streams_.take(purpose);
  }

  Allowance& allowance() { return allowance_; }
  [[nodiscard]] const Tally& tally() const { return tally_; }

 private:
  Async<> take_payment(const Pay& request);
  Async<stage::Piece::Reply> carry_out(const stage::Piece& piece);

  fabric::Rpc& rpc_;
  stage::Trees trees_;
  Allowance allowance_;
  Streams streams_;
  /// An epoch in which no file has to be read from its source any more.
  Epoch complete_in_;
  bool is_cache_;
  Semaphore copiers_;
  Tally tally_;
};

}  // namespace cistern::worker
