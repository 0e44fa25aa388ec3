// Reads the directives for datasets and persistent buffers.
#pragma once

#include "common/plan/directive.hpp"
#include "common/plan/plan.hpp"
#include "common/plan/settings.hpp"

namespace cistern {

/// True for the verbs that add_volume_directive() takes.
bool is_volume_verb(std::string_view verb);
/// Adds a dataset, persistentdw, create_persistent or destroy_persistent directive to `plan`.
Status add_volume_directive(const Directive& directive, Plan& plan);

/// Reads the settings of create_persistent, which `bbctl persistent create` has too.
Result<PersistentSpec> read_creation(std::span<const Setting> written);
/// Returns the value of losses=, or nothing if it was not given. EINVAL unless it is from 1 to 4.
Result<std::optional<uint32_t>> read_losses(const Settings& settings);
/// EINVAL unless `name` can be part of an environment variable's name.
Status check_volume_name(std::string_view name);

/// Returns a volume's name as it appears in environment variables, with '_' for each '-'.
std::string variable_name(std::string_view name);
/// Returns the name of the variable that tells a job where the volume is mounted.
std::string variable_of(const Volume& volume);
/// If `path` starts with the variable of a persistent buffer that the plan attaches, returns that
/// volume. It also replaces the variable with the matching one of the job's own buffer, so that the
/// path can be resolved as usual. Otherwise returns null.
Volume* take_volume(std::string& path, Plan& plan);

}  // namespace cistern
