// Reads the directives for datasets and persistent buffers.
#pragma once

#include "common/plan/directive.hpp"
#include "common/plan/plan.hpp"
#include "common/plan/settings.hpp"

namespace cistern {

/// Whether `add_volume_directive` takes it.
bool is_volume_verb(std::string_view verb);
Status add_volume_directive(const Directive& directive, Plan& plan);

/// The settings of create_persistent, which `bbctl persistent create` has too.
Result<PersistentSpec> read_creation(std::span<const Setting> written);
Result<std::optional<uint32_t>> read_losses(const Settings& settings);
Status check_volume_name(std::string_view name);

/// A name as it stands in variables.
std::string variable_name(std::string_view name);
/// The variable that says where a job has it.
std::string variable_of(const Volume& volume);
/// If a path starts with the variable of a persistent buffer that the plan attaches, makes it start
/// with the like one of the job's own buffer, and returns that volume. Otherwise null.
Volume* take_volume(std::string& path, Plan& plan);

}  // namespace cistern
