// Stages to and from a persistent buffer, on the workers of a job that has attached it.
#pragma once

#include "bbd/worker/crew.hpp"
#include "bbd/worker/guest.hpp"
#include "stage/transfer.hpp"

namespace cistern::worker {

struct GuestPiece {
  static constexpr std::string_view kName = "stage.guest_piece";
  using Reply = stage::Piece::Reply;
  uint32_t volume = 0;
  stage::Piece piece;
};

class GuestCrews {
 public:
  /// By a volume's place in the plan.
  using FindGuest = std::function<Async<Guest*>(uint32_t)>;

  /// `staging` and `rpc` are those of the job's own buffer.
  GuestCrews(const stage::Context& staging, fabric::Rpc& rpc, FindGuest find);

  /// One worker directs all of them.
  Task<Outcome> run(uint32_t volume, const Staging& directive, const JobFacts& job,
                    const std::string& redirect);

  [[nodiscard]] const Tally& tally() const { return tally_; }

 private:
  class Crew;

  Async<stage::Piece::Reply> carry_out(const GuestPiece& request);

  const stage::Context& staging_;
  fabric::Rpc& rpc_;
  FindGuest find_;
  Tally tally_;
};

}  // namespace cistern::worker
