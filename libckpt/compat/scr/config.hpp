// SCR's parameters. The environment comes first, then the user's file, and then SCR_Config.
#pragma once

#include "libckpt/compat/channel.hpp"
#include "libckpt/compat/parameters.hpp"

namespace cistern::ckpt::compat::scr {

/// When to checkpoint and to halt. 0 turns each off.
struct Timing {
  uint32_t calls = 0;
  uint32_t seconds = 0;
  double overhead_percent = 0;
  uint32_t halt_seconds = 0;
  /// Since 1970. It takes the place of Slurm's.
  uint32_t end_time = 0;
};

struct Setup {
  bool enabled = true;
  /// As it was written, and with its links resolved.
  std::string prefix;
  std::string real_prefix;
  ChannelOptions checkpoints;
  Timing timing;
  std::string current;
  bool fetches = true;
  bool purges = false;
  bool exits_on_halt = false;
};

class Config {
 public:
  /// Takes the text of an SCR_Config call, and returns the answer if it is a question.
  Result<std::optional<std::string>> apply(std::string_view text, bool may_set);
  /// It warns of the parameters that have no effect.
  [[nodiscard]] Result<Setup> read_setup() const;

  /// A key's values, each with the keys below it. Only a descriptor has several, or any below.
  using Table = std::map<std::string, std::map<std::string, std::map<std::string, std::string>>>;

 private:
  [[nodiscard]] Result<Table> merged() const;

  Table from_calls_;
};

}  // namespace cistern::ckpt::compat::scr
