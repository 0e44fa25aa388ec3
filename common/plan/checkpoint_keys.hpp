// Reads the settings of a checkpoint. The checkpoint directive and libckpt's options both use these
// keys.
#pragma once

#include <array>

#include "common/plan/plan.hpp"
#include "common/plan/settings.hpp"

namespace cistern {

/// The buffer and create_persistent directives have this key too.
inline constexpr KeyRule kProtectionKey{"protection", "none|mirror|parity"};
/// Returns the value of protection=, or nothing if it was not given.
std::optional<Protection> read_protection(const Settings& settings);

inline constexpr auto kCheckpointKeys = std::to_array<KeyRule>({
    {"destination"},
    {"keep"},
    {"drain_every"},
    {"max_restarts"},
    {"interval"},
    {"mtbf"},
    {"shared", "no|yes"},
    kProtectionKey,
});

/// Returns `policy`, with each key that `settings` has overriding its value there.
Result<CheckpointPolicy> read_checkpoint_keys(const Settings& settings, const JobFacts& job,
                                              CheckpointPolicy policy = {});

/// EINVAL if the policy asks for something that its destination cannot do: max_restarts with S3.
Status check_destination(const CheckpointPolicy& policy);

}  // namespace cistern
