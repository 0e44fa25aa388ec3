// Reads SCR's parameters. The environment overrides the user's file, which overrides SCR_Config.
#pragma once

#include "libckpt/compat/channel.hpp"
#include "libckpt/compat/parameters.hpp"

namespace cistern::ckpt::compat::scr {

/// When to checkpoint and when to halt. A value of 0 turns its rule off.
struct Timing {
  /// SCR_CHECKPOINT_INTERVAL, _SECONDS and _OVERHEAD, in that order.
  uint32_t calls = 0;
  uint32_t seconds = 0;
  double overhead_percent = 0;
  /// SCR_HALT_SECONDS: how long before the job's end to halt.
  uint32_t halt_seconds = 0;
  /// SCR_END_TIME, in seconds since 1970. If set, it is used in place of Slurm's end time.
  uint32_t end_time = 0;
};

/// The parameters that take effect. Rank 0 reads them in SCR_Init, and broadcasts them.
struct Setup {
  bool enabled = true;
  /// SCR_PREFIX as an absolute path. `real_prefix` also has its symbolic links resolved.
  std::string prefix;
  std::string real_prefix;
  ChannelOptions checkpoints;
  Timing timing;
  /// SCR_CURRENT: the name of the checkpoint to restart from, or empty.
  std::string current;
  /// SCR_FETCH: whether a restart may use a checkpoint that is not in the buffer.
  bool fetches = true;
  /// SCR_PREFIX_PURGE: whether SCR_Init deletes all datasets.
  bool purges = false;
  /// SCR_HALT_EXIT: whether the library ends the program when a halt is due.
  bool exits_on_halt = false;
};

/// Collects the calls of SCR_Config. A process has one.
class Config {
 public:
  /// Applies the text of an SCR_Config call. Returns the value if the text asks for one that is
  /// set. Setting a value fails unless `may_set`.
  Result<std::optional<std::string>> apply(std::string_view text, bool may_set);
  /// Merges the three sources, and warns of the parameters that have no effect.
  [[nodiscard]] Result<Setup> read_setup() const;

  /// Maps a key to its values, and each value to its own keys and values. Only a descriptor, such
  /// as "CKPT=0 TYPE=XOR", has several values or uses the inner map.
  using Table = std::map<std::string, std::map<std::string, std::map<std::string, std::string>>>;

 private:
  [[nodiscard]] Result<Table> merged() const;

  Table from_calls_;
};

}  // namespace cistern::ckpt::compat::scr
