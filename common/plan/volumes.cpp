#include "common/plan/volumes.hpp"

#include "common/base/text.hpp"
#include "common/plan/checkpoint_keys.hpp"
#include "common/plan/paths.hpp"

namespace cistern {
namespace {

constexpr size_t kMaxVolumes = 16;
constexpr size_t kMaxVolumeNameBytes = 64;
constexpr uint32_t kMaxLosses = 4;

constexpr auto kDatasetKeys = std::to_array<KeyRule>({{"name"}, {"source"}, {"mode", "lazy|wait"}});
constexpr auto kAttachmentKeys = std::to_array<KeyRule>({{"name"}, {"mode", "rw|ro"}, {"owner"}});
constexpr auto kDestructionKeys = std::to_array<KeyRule>({{"name"}});
/// The last three keys are DataWarp's, and have no effect.
constexpr auto kCreationKeys = std::to_array<KeyRule>({
    {"name"},
    {"capacity"},
    kProtectionKey,
    {"losses"},
    {"group"},
    {"access_mode", "striped"},
    {"type", "scratch"},
    {"pool"},
});

bool is_in_variable(unsigned char c) { return std::isalnum(c) != 0 || c == '_'; }

Result<std::string> read_name(const Settings& settings) {
  TRY_LET(name, settings.require("name"));
  TRY(check_volume_name(name));
  return name;
}

Result<Volume> read_volume(const Directive& directive, const JobFacts& job) {
  const bool is_dataset = directive.verb == "dataset";
  TRY_LET(settings, is_dataset ? Settings::check(directive.settings, kDatasetKeys)
                               : Settings::check(directive.settings, kAttachmentKeys));
  TRY_LET(name, read_name(settings));
  Volume volume{directive.written_at, name};
  if (!is_dataset) {
    volume.owner = settings.find("owner").value_or("");
    volume.kind = settings.is("mode", "ro") ? Volume::Kind::kReading : Volume::Kind::kWriting;
    return volume;
  }
  TRY_LET(written, settings.require("source"));
  TRY_LET(source, resolve_backing_path(written, job));
  volume.source = source;
  volume.waits = settings.is("mode", "wait");
  return volume;
}

Status add_volume(const Directive& directive, Plan& plan) {
  TRY_LET(volume, read_volume(directive, plan.facts));
  for (const Volume& other : plan.volumes) {
    if (other.is_persistent() == volume.is_persistent() &&
        variable_name(other.name) == variable_name(volume.name)) {
      return fail(EINVAL, "{} has the same variable as the name in {}; keep one, or rename it",
                  quote(volume.name), other.written_at);
    }
  }
  if (plan.volumes.size() == kMaxVolumes) {
    return fail(EINVAL, "a job can have {} datasets and persistent buffers; join some",
                kMaxVolumes);
  }
  plan.volumes.push_back(std::move(volume));
  return kDone;
}

Result<PersistentSpec> read_destruction(std::span<const Setting> written) {
  TRY_LET(settings, Settings::check(written, kDestructionKeys));
  TRY_LET(name, read_name(settings));
  return PersistentSpec{.name = name};
}

Status add_spec(const Directive& directive, Plan& plan) {
  const bool creates = directive.verb == "create_persistent";
  TRY_LET(spec, (creates ? read_creation : read_destruction)(directive.settings));
  std::vector<PersistentSpec>& specs = creates ? plan.creations : plan.destructions;
  if (specs.size() == kMaxVolumes)
    return fail(EINVAL, "a job can have {} such lines; use bbctl persistent", kMaxVolumes);
  spec.written_at = directive.written_at;
  specs.push_back(std::move(spec));
  return kDone;
}

/// The length of "$NAME" or "${NAME}" at the start of a path, or 0.
size_t variable_at_start(std::string_view path, const std::string& name) {
  if (path.starts_with("${" + name + "}")) return name.size() + 3;
  const size_t length = name.size() + 1;
  const bool goes_on =
      path.size() > length && is_in_variable(static_cast<unsigned char>(path[length]));
  return path.starts_with("$" + name) && !goes_on ? length : 0;
}

}  // namespace

bool is_volume_verb(std::string_view verb) {
  return verb == "dataset" || verb == "persistentdw" || verb == "create_persistent" ||
         verb == "destroy_persistent";
}

Status add_volume_directive(const Directive& directive, Plan& plan) {
  return directive.verb.ends_with("_persistent") ? add_spec(directive, plan)
                                                 : add_volume(directive, plan);
}

Result<PersistentSpec> read_creation(std::span<const Setting> written) {
  TRY_LET(settings, Settings::check(written, kCreationKeys));
  TRY_LET(name, read_name(settings));
  TRY_LET(size, settings.require("capacity"));
  TRY_LET(bytes, parse_size(size));
  if (bytes < kMiB) return fail(EINVAL, "the capacity is too small; ask for 1MiB or more");
  TRY_LET(losses, read_losses(settings));
  return PersistentSpec{.name = name,
                        .capacity_bytes = bytes,
                        .protection = read_protection(settings).value_or(Protection::kNone),
                        .losses = losses,
                        .group = settings.find("group").value_or("")};
}

Result<std::optional<uint32_t>> read_losses(const Settings& settings) {
  const auto written = settings.find("losses");
  if (!written) return std::optional<uint32_t>();
  TRY_LET(losses, parse_count(*written));
  if (losses > 0 && losses <= kMaxLosses) return std::optional(losses);
  return fail(EINVAL, "losses= is how many nodes may be lost at once; use 1 to {}", kMaxLosses);
}

Status check_volume_name(std::string_view name) {
  if (!name.empty() && name.size() <= kMaxVolumeNameBytes &&
      std::ranges::all_of(variable_name(name), is_in_variable)) {
    return kDone;
  }
  return fail(EINVAL, "{} cannot be part of a variable; use up to {} letters, digits, '_' and '-'",
              quote(name), kMaxVolumeNameBytes);
}

std::string variable_name(std::string_view name) {
  std::string variable(name);
  std::ranges::replace(variable, '-', '_');
  return variable;
}

std::string variable_of(const Volume& volume) {
  return (volume.is_persistent() ? "BB_PERSISTENT_" : "BB_DATASET_") + variable_name(volume.name);
}

Volume* take_volume(std::string& path, Plan& plan) {
  for (Volume& volume : plan.volumes) {
    if (!volume.is_persistent()) continue;
    for (const auto& [theirs, ours] : {std::pair("BB_PERSISTENT_", "${BB_JOB}"),
                                       {"DW_PERSISTENT_STRIPED_", "${DW_JOB_STRIPED}"}}) {
      const size_t length = variable_at_start(path, theirs + variable_name(volume.name));
      if (length == 0) continue;
      path.replace(0, length, ours);
      return &volume;
    }
  }
  return nullptr;
}

}  // namespace cistern
